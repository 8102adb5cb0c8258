// The one line that says what went wrong.

import { Unreachable } from "./api.js";
import { byId } from "./dom.js";

let shown = null;

export function showProblem(error) {
  if (error.name === "AbortError") return;
  shown = error;
  byId("problem").textContent = error.message;
}

export function clearProblem() {
  shown = null;
  byId("problem").textContent = "";
}

export function serverAnswered() {
  if (shown instanceof Unreachable) clearProblem();
}
