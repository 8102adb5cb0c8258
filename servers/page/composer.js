// The message box, and the line above it that says what the thread is doing.

import { byId, focusForTyping, keepDraft, make, submitOnEnter } from "./dom.js";
import { showProblem } from "./problem.js";
import { followEnd } from "./scrolling.js";
import { words } from "./words.js";

const field = byId("message");
const draftKey = (thread) => `pawl.draft.${thread}`;
let draft;

export function setUpComposer(conversation) {
  submitOnEnter(field);
  byId("stop").onclick = () => conversation().stop().catch(showProblem);
  byId("composer").onsubmit = async (event) => {
    event.preventDefault();
    const text = field.value;
    if (!text.trim() || byId("send").disabled) return;
    field.value = "";
    draft.forget();
    followEnd();
    const sender = conversation();
    if (await sender.send(text)) return;
    // The person may have opened another thread meanwhile.
    const key = draftKey(sender.id);
    sessionStorage.setItem(key, [text, sessionStorage.getItem(key)].filter(Boolean).join("\n"));
    if (conversation().id === sender.id) loadDraft(sender.id);
  };
}

export function loadDraft(thread) {
  draft = keepDraft(field, draftKey(thread));
  focusForTyping(field);
}

/** What was typed while a new thread was being made is that thread's draft. */
export function moveDraftTo(thread) {
  sessionStorage.setItem(draftKey(thread), field.value);
  draft.forget();
  loadDraft(thread);
}

/** `phase` is idle, working, elsewhere, paused, stopped, limit or broken. */
export function showPhase(phase, detail, resume) {
  const status = byId("status");
  const canResume = ["stopped", "limit", "broken"].includes(phase);
  const text = [words[phase], detail].filter(Boolean).join(" ");
  if (status.dataset.phase === phase && status.firstChild.textContent === text) return;
  status.dataset.phase = phase;
  status.replaceChildren(make("span", text), canResume ? make("button", { onclick: resume }, words.resume) : "");
  field.placeholder = phase === "paused" ? words.promptInstead : words.prompt;
  const losesFocus = document.activeElement === byId("stop") && phase !== "working";
  byId("send").disabled = phase === "working" || phase === "elsewhere";
  byId("send").hidden = phase === "working";
  byId("stop").hidden = phase !== "working";
  if (losesFocus) {
    byId("send").focus();
    focusForTyping(field);
  }
  const answer = document.querySelector(".card.question textarea");
  if (answer && document.activeElement === field && !field.value) focusForTyping(answer);
}
