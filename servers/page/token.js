// The bearer token: taken from the link, shared by this origin's tabs, and asked for when it is missing or wrong.

import { byId } from "./dom.js";
import { words } from "./words.js";

const KEY = "pawl.token";
let asking = null;

export const token = () => localStorage.getItem(KEY);

export function takeTokenFromAddress() {
  const fields = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  if (!fields.has("token")) return;
  // Anything else cannot be sent in a header.
  if (/^[!-~]+$/.test(fields.get("token"))) localStorage.setItem(KEY, fields.get("token"));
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
    dialog.onsubmit = () => localStorage.setItem(KEY, byId("token").value.trim());
    onstorage = (event) => event.key === KEY && dialog.close();
    dialog.onclose = () => {
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  await asking;
}
