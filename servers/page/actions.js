// The open thread's menu: rename, fork, export, undo and delete.

import * as api from "./api.js";
import { byId, make } from "./dom.js";
import { showProblem } from "./problem.js";
import { addressOf } from "./threads.js";
import { isFromUser, textOf } from "./transcript.js";
import { words } from "./words.js";

const TITLE_CHARS = 200;
const CHOICE_CHARS = 60;

/** `changed` is called after an action that may have changed a thread. */
export function setUpActions(conversation, changed) {
  const actions = { rename, fork, exportMarkdown: download("md"), exportJson: download("json"), undo, delete: remove };
  for (const [name, act] of Object.entries(actions)) {
    const onclick = async () => {
      byId("actions").hidePopover();
      await act(conversation()).catch(showProblem);
      changed();
    };
    byId("actions").append(make("button.quiet", { onclick }, words[name]));
  }
}

/** Asks before `act`, and stays open with the cause if that fails. Resolves when the dialog has closed. */
function confirm(label, body, act) {
  const [problem, submit] = [make("p.refusal", { role: "alert" }), make("button.primary", label)];
  const cancel = make("button", { type: "button", onclick: () => dialog.close() }, words.cancel);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    await act().then(() => dialog.close(), (error) => (problem.textContent = error.message));
    submit.disabled = false;
  };
  const form = make("form", { onsubmit }, make("h2", label), body, problem, make("div.actions", cancel, submit));
  const dialog = document.body.appendChild(make("dialog.confirm", { ariaLabel: label }, form));
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.remove())));
}

function rename({ id }) {
  const value = byId("title").textContent;
  const field = make("input", { value, required: true, pattern: ".*\\S.*", maxLength: TITLE_CHARS, ariaLabel: words.title });
  field.onfocus = () => field.select();
  return confirm(words.rename, field, () => api.rename(id, field.value));
}

async function fork({ id }) {
  const messages = (await api.state(id)).values.messages;
  const before = (message, at) => make("option", { value: at }, `${words.before} ${textOf(message).slice(0, CHOICE_CHARS)}`);
  const earlier = messages.map((message, at) => at > 0 && isFromUser(message) && before(message, at));
  const choice = make("select", { ariaLabel: words.forkHint }, make("option", { value: "" }, words.wholeThread), earlier);
  await confirm(words.fork, [make("p", words.forkHint), choice], async () => {
    location.hash = addressOf((await api.fork(id, Number(choice.value) || null)).thread_id);
  });
}

function download(format) {
  return async ({ id }) => {
    const href = URL.createObjectURL(await api.exported(id, format));
    make("a", { href, download: `pawl-${id}.${format}` }).click();
    URL.revokeObjectURL(href);
  };
}

function undo(conversation) {
  return confirm(words.undo, make("p", words.undoHint), async () => {
    const { restored, removed, not_covered } = await api.undo(conversation.id);
    const lists = { restored, removed, notUndone: [...new Set(not_covered.map(({ tool }) => tool))] };
    const lines = Object.entries(lists).filter(([, all]) => all.length).map(([name, all]) => `${words[name]} ${all.join(", ")}`);
    byId("notices").replaceChildren(...(lines.length ? lines : [words.nothingToUndo]).map((line) => make("p", line)));
    conversation.invalidate();
  });
}

function remove({ id }) {
  return confirm(words.delete, make("p", words.deleteHint), async () => {
    await api.remove(id);
    location.replace("#");
    // Until the page has left the thread, a poll would report it missing.
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  });
}
