// The message box, and the line above it that says what the thread is doing.

import { byId, focusForTyping, keepDraft, make, submitOnEnter } from "./dom.js";
import { showProblem } from "./problem.js";
import { words } from "./words.js";

const field = byId("message");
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
    byId("scroller").scrollTop = byId("scroller").scrollHeight;
    if (await conversation().send(text)) return;
    field.value = [text, field.value].filter(Boolean).join("\n");
    field.oninput();
  };
}

export function loadDraft(thread) {
  draft = keepDraft(field, `pawl.draft.${thread}`);
  focusForTyping(field);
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
  byId("send").disabled = phase === "working" || phase === "elsewhere";
  byId("send").hidden = phase === "working";
  byId("stop").hidden = phase !== "working";
  const answer = document.querySelector(".card.question textarea");
  if (answer && document.activeElement === field && !field.value) focusForTyping(answer);
}
