// The one line that says what went wrong.

import { Unreachable } from "./api.js";
import { byId } from "./dom.js";
import { words } from "./words.js";

let shown = null;

/** One that `isOnCard` is in sight there, and is put here only for screen readers. */
export function showProblem(error, { isOnCard = false } = {}) {
  if (error.name === "AbortError") return;
  shown = error;
  byId("problem").textContent = error.message;
  byId("problem").classList.toggle("unseen", isOnCard);
}

/** For a caller that will try again. */
export function showRetrying(error) {
  showProblem(error);
  if (error instanceof Unreachable) byId("problem").append(` ${words.tryingAgain}`);
}

export function clearProblem() {
  shown = null;
  byId("problem").textContent = "";
}

export function serverAnswered() {
  if (shown instanceof Unreachable) clearProblem();
}
