// One tool call in the transcript: a line that opens to its arguments and result. A plan also lists its steps.

import { kept, make, revealed, setChildren } from "./dom.js";
import { dateAndTime, duration, words } from "./words.js";

const GIST_CHARS = 160;
const LIVE_OUTPUT_CHARS = 4000;

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function argumentList(args) {
  const pairs = Object.entries(args).map(([name, value]) => [make("dt", revealed(name)), make("dd", revealed(asText(value)))]);
  return make("dl.arguments", pairs.flat());
}

export class Call {
  #gist = make("span.gist");
  #edited = make("span.edited", { hidden: true }, words.edited);
  #state = make("span.state");
  #arguments = make("div");
  #output = make("pre.output");
  #record = make("div.record");
  #approved = make("div.approved");
  #stepList = make("div.steps");
  #steps = new Map();
  #details;
  #described;

  constructor(tool) {
    this.tool = tool;
    const line = make("summary", make("code", revealed(tool)), this.#gist, this.#edited, this.#state);
    this.#details = make("details", line, this.#arguments, this.#approved, this.#output);
    this.node = make("div.call", this.#details, this.#record, this.#stepList);
    this.setStatus("pending");
  }

  describe(args) {
    // Drawing the same again would drop what the person has selected.
    if (this.#described === JSON.stringify(args)) return this;
    this.#described = JSON.stringify(args);
    const isPlan = this.tool === "plan" && Array.isArray(args.steps);
    const steps = isPlan ? args.steps.map((step) => this.step(step?.id, step?.tool).describe(Object(step?.args))) : [];
    setChildren(this.#stepList, steps.map((step) => step.node));
    const gist = isPlan ? "" : asText(Object.values(args)[0] ?? "");
    this.#gist.replaceChildren(...revealed(gist.slice(0, GIST_CHARS)));
    this.#arguments.replaceChildren(argumentList(args));
    return this;
  }

  step(id, tool) {
    // An edit of the plan may have given the step another tool.
    if (tool && this.#steps.get(String(id))?.tool !== String(tool)) this.#steps.delete(String(id));
    return kept(this.#steps, String(id), () => {
      const step = new Call(String(tool));
      this.#stepList.append(step.node);
      return step;
    });
  }

  /** `status` is an outcome, or running or waiting. */
  setStatus(status, seconds) {
    if (status === this.status && seconds === undefined) return;
    this.status = this.node.dataset.status = status;
    this.#state.textContent = [words[status], seconds !== undefined && duration(seconds)].filter(Boolean).join(" · ");
  }

  start(args) {
    this.describe(args).setStatus("running");
    this.#output.textContent = "";
  }

  addOutput(text) {
    this.#details.open ||= !this.#output.textContent;
    this.#output.textContent = (this.#output.textContent + text).slice(-LIVE_OUTPUT_CHARS);
    this.#output.scrollTop = this.#output.scrollHeight;
  }

  /** Takes a `decision` event. */
  decide({ decision, reason }) {
    if (decision === "edit" || decision === "forbid") this.#edited.hidden = decision === "forbid";
    if (decision === "forbid") this.update({ outcome: "failed", result: reason });
    // Not to run a call again says nothing of what it did the first time.
    if (decision === "reject" && this.#isUnstarted) this.setStatus("declined");
  }

  /** Takes every stored decision on this call, oldest first. */
  showDecisions(decisions) {
    if (decisions.length === this.#record.children.length) return;
    const line = ({ decision, user, interface: through, time }) =>
      [words[`${decision}Record`], user, through, dateAndTime(time)].filter(Boolean).join(" · ");
    // The preview of an edit is of the call as it stood before.
    const what = ({ decision, preview, args }) => (decision === "approve" && preview) || asText(args);
    const approvals = decisions.filter(({ decision }) => decision === "approve" || decision === "edit");
    this.#record.replaceChildren(...decisions.map((each) => make("div", line(each))));
    this.#approved.replaceChildren(...approvals.map((each) => make("div", words.whatWasApproved, make("pre", revealed(what(each))))));
  }

  /** Takes the server's state of the call. `args` is there only if a person edited them. */
  update({ outcome, args, result, steps = [] }, seconds) {
    if (args) this.describe(args).#edited.hidden = false;
    this.setStatus(outcome, outcome === "unknown" ? undefined : seconds);
    for (const step of steps) this.step(step.id, step.tool).update(step);
    if (!result || this.#output.textContent === result) return;
    this.#output.textContent = result;
    // The person's own answer is part of the conversation.
    if (this.tool === "ask_user" && outcome === "done") this.#details.open = true;
  }

  /** For a call that no run is working on. `status` is pending or waiting. */
  rest(status) {
    if (this.status === "running") this.setStatus(this.#steps.size ? status : "unknown");
    else if (this.#isUnstarted) this.setStatus(status);
    for (const step of this.#steps.values()) step.rest("pending");
  }

  get #isUnstarted() {
    return ["pending", "waiting"].includes(this.status);
  }
}
