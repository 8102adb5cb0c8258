// One tool call in the transcript: a line that opens to its arguments and result. A plan also lists its steps.

import { kept, make, revealed } from "./dom.js";
import { duration, words } from "./words.js";

const GIST_CHARS = 160;
const LIVE_OUTPUT_CHARS = 4000;
const COMMAND_FAILED = /(exit code -?[1-9]\d*|timed out.*)\]$/;

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function argumentList(args) {
  const pairs = Object.entries(args).map(([name, value]) => [make("dt", revealed(name)), make("dd", revealed(asText(value)))]);
  return make("dl.arguments", pairs.flat());
}

export class Call {
  #gist = make("span.gist");
  #state = make("span.state");
  #arguments = make("div");
  #output = make("pre.output");
  #stepList = make("div.steps");
  #steps = new Map();
  #details;

  constructor(tool) {
    this.tool = tool;
    const line = make("summary", make("code", revealed(tool)), this.#gist, this.#state);
    this.#details = make("details", line, this.#arguments, this.#output);
    this.node = make("div.call", this.#details, this.#stepList);
    this.setStatus("pending");
  }

  describe(args) {
    const isPlan = this.tool === "plan" && Array.isArray(args.steps);
    if (isPlan) for (const step of args.steps) this.step(step?.id, step?.tool).describe(Object(step?.args));
    const gist = isPlan ? "" : asText(Object.values(args)[0] ?? "");
    this.#gist.replaceChildren(...revealed(gist.slice(0, GIST_CHARS)));
    this.#arguments.replaceChildren(argumentList(args));
    return this;
  }

  step(id, tool) {
    return kept(this.#steps, String(id), () => {
      const step = new Call(String(tool));
      this.#stepList.append(step.node);
      return step;
    });
  }

  setStatus(status, seconds) {
    if (status === this.status && seconds === undefined) return;
    this.status = this.node.dataset.status = status;
    this.#state.textContent = [words[status], seconds !== undefined && duration(seconds)].filter(Boolean).join(" · ");
  }

  addOutput(text) {
    this.#details.open ||= !this.#output.textContent;
    this.#output.textContent = (this.#output.textContent + text).slice(-LIVE_OUTPUT_CHARS);
    this.#output.scrollTop = this.#output.scrollHeight;
  }

  /** `outcome` is success, error or uncertain. */
  finish(outcome, result, seconds) {
    const failure = result.startsWith("User rejected") ? "rejected" : "failed";
    const success = this.tool === "run_command" && COMMAND_FAILED.test(result.slice(-100)) ? "failed" : "done";
    this.setStatus({ success, error: failure }[outcome] ?? "uncertain", seconds);
    if (this.#output.textContent === result) return;
    this.#output.textContent = result;
    // The person's own answer is part of the conversation.
    if (this.tool === "ask_user" && outcome === "success") this.#details.open = true;
    if (this.#steps.size) this.#finishSteps(result);
  }

  /** For a call that no run is working on. */
  rest(status) {
    if (!["pending", "running", "waiting"].includes(this.status)) return;
    this.setStatus(this.status === "running" && status === "pending" ? "uncertain" : status);
    for (const step of this.#steps.values()) if (step.status === "running") step.setStatus("uncertain");
  }

  /** A plan's result has an entry for each step, in order: `[id] tool: status: result`. */
  #finishSteps(report) {
    let rest = `\n${report}`;
    for (const [id, step] of [...this.#steps].reverse()) {
      const heading = `\n[${id}] ${step.tool}: `;
      const at = rest.lastIndexOf(heading);
      if (at < 0) continue;
      const entry = rest.slice(at + heading.length);
      const [, status, result] = entry.match(/^(done|failed|skipped|not run)?(?:: )?(.*)/s);
      if (status === "skipped" || status === "not run") step.setStatus("skipped");
      else step.finish({ done: "success", failed: "error" }[status], result);
      rest = rest.slice(0, at);
    }
  }
}
