// The bearer token: taken from the link, shared by this origin's tabs, and asked for when it is missing or wrong.

import { byId } from "./dom.js";
import { words } from "./words.js";

const KEY = "pawl.token";
let asking = null;

export const token = () => localStorage.getItem(KEY);

const fieldsOf = (link) => new URLSearchParams(link.slice(link.indexOf("#") + 1).replaceAll("+", "%2B"));
// Anything else cannot be sent in a header.
const keep = (text) => /^[!-~]+$/.test(text) && localStorage.setItem(KEY, text);

export function takeTokenFromAddress() {
  const fields = fieldsOf(location.hash);
  if (!fields.has("token")) return;
  keep(fields.get("token"));
  fields.delete("token");
  history.replaceState(null, "", location.pathname + (fields.size ? `#${fields}` : ""));
  byId("sign-in").close();
}

/** Resolves when there is another token to try than the `refused` one. */
export async function askForToken(refused) {
  if (token() !== refused) return;
  const dialog = byId("sign-in");
  asking ??= new Promise((resolve) => {
    byId("token-hint").textContent = refused ? words.tokenWrong : words.tokenHint;
    byId("token").value = "";
    dialog.onsubmit = () => {
      const typed = byId("token").value.trim();
      keep(fieldsOf(typed).get("token") ?? typed);
    };
    onstorage = (event) => event.key === KEY && dialog.close();
    dialog.onclose = () => {
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  await asking;
}
