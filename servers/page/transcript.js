// A thread's messages: those that are stored, then what a live run adds.

import { Call } from "./calls.js";
import { kept, make, setChildren } from "./dom.js";
import { GrowingMarkdown, markdown } from "./markdown.js";
import { words } from "./words.js";

const MESSAGES_AT_A_TIME = 60;
// A plan has the first of these that one of its steps has.
const PLAN_STATUSES = ["running", "waiting", "unknown", "failed", "declined"];

export const isFromUser = (message) => message.type === "human" && !message.response_metadata?.pawl_note;

export function hasOpenCalls(messages) {
  const reply = messages.findLastIndex((message) => message.type === "ai");
  return messages[reply]?.tool_calls?.length > messages.slice(reply + 1).filter(({ type }) => type === "tool").length;
}

export function textOf({ content }) {
  return typeof content === "string" ? content : content.map((block) => block.text ?? (block.type ? "" : block)).join("");
}

const reasoningOf = (message) => message.additional_kwargs?.reasoning_content ?? "";
const folded = (title, body) => make("details.aside", make("summary", title), body);
const fromUser = (text) => make("div.user", { dir: "auto" }, text);

function callStateOf(message) {
  const outcome = message.status === "error" ? "failed" : "done";
  return { outcome, result: textOf(message), ...message.response_metadata?.pawl_call };
}

function drawn(message) {
  const [text, reasoning] = [textOf(message), reasoningOf(message)];
  if (message.type !== "ai") return isFromUser(message) ? fromUser(text) : folded(words.note, make("p", text));
  return make("div.reply", reasoning && folded(words.reasoning, make("p", reasoning)), text.trim() && markdown(text));
}

const stoppedAnswer = (text) => make("div.reply.stopped", markdown(text), make("span.badge", words.halted));
const plain = (text) => text.normalize("NFKC").toLowerCase();

export class Transcript {
  node = make("div.messages");
  #earlier = make("button.quiet.earlier", { onclick: () => this.#showEarlier() }, words.earlier);
  #messages = [];
  #record = { decisions: [], stopped_answers: [] };
  #first = null;
  #nodes = new Map();
  #calls = new Map();
  #storedReplies = new Set();
  #reply = null;

  /** Replaces whatever was live. Only the latest messages get nodes, so that a long thread opens at once. */
  draw(messages, record = this.#record) {
    [this.#messages, this.#record] = [messages, record];
    this.#first = this.#pageBefore(messages.length, this.#first ?? Infinity);
    this.#reply = null;
    const task = messages.slice(messages.findLastIndex(isFromUser) + 1).filter((message) => message.type === "ai");
    this.#storedReplies = new Set(task.map((message) => reasoningOf(message) + textOf(message)));
    setChildren(this.node, [this.#first > 0 && this.#earlier, ...this.#nodesOf(messages.slice(this.#first))]);
    this.#showDecisions();
  }

  /** For a server that stores no stopped answers: this tab keeps what it saw. */
  keepStoppedAnswer(after) {
    if (this.#reply?.text) this.#record.stopped_answers.push({ after: after?.id, text: this.#reply.text, time: Date.now() });
  }

  /** Draws and marks the latest message that has most words of `text`, and returns its node. */
  find(text) {
    const wanted = plain(text).split(/\s+/);
    const scores = this.#messages.map((message) => {
      const said = message.type === "ai" || isFromUser(message) ? plain(textOf(message)) : "";
      return wanted.filter((word) => said.includes(word)).length;
    });
    const best = scores.reduce((most, score) => Math.max(most, score), 0);
    if (!best) return null;
    const at = scores.lastIndexOf(best);
    this.#first = Math.min(this.#first, at);
    this.draw(this.#messages);
    const [node] = this.#nodesOf([this.#messages[at]]);
    node.classList.add("found");
    return [...node.querySelectorAll(".markdown > *")].find((block) => plain(block.textContent).includes(wanted[0])) ?? node;
  }

  /** Takes the server's states of the calls that have no result message, by id. */
  updateCalls(states) {
    for (const [id, state] of Object.entries(states)) this.#calls.get(id)?.update(state);
  }

  /** For when no run is at work. `requests` are those that wait for a person. */
  rest(requests) {
    for (const call of this.#calls.values()) call.rest(requests.length ? "waiting" : "pending");
    for (const { call_id, name, args, kind } of requests.filter((request) => request.call_id)) {
      const call = this.#liveCall(call_id, name).describe(args);
      if (kind !== "uncertain") call.setStatus("waiting");
      else if (call.status !== "done" && call.status !== "failed") call.setStatus("unknown");
    }
  }

  addFromUser(text) {
    return this.node.appendChild(fromUser(text));
  }

  /** Takes one event of a run. A replay may repeat what is stored already, which then shows once. */
  apply(event) {
    if (event.purpose) return;
    switch (event.type) {
      case "model_start":
      case "retry":
        return this.#endReply({ keep: false });
      case "reasoning":
      case "text":
        return this.#addToReply(event);
      case "model_end":
        return this.#endReply({ keep: true });
      case "decision":
        return this.#find(event.call_id)?.decide(event);
      case "tool_start":
        return this.#liveCall(event.id, event.tool).start(event.args);
      case "tool_output":
        return this.#find(event.id)?.addOutput(event.text);
      case "tool_end":
        return this.#liveCall(event.id, event.tool).update({ outcome: event.outcome, result: event.result }, event.seconds);
      case "plan":
        return this.#updatePlan(event);
    }
  }

  #pageBefore(end, atMost = Infinity) {
    let first = Math.max(0, Math.min(end - MESSAGES_AT_A_TIME, atMost));
    while (first > 0 && this.#messages[first].type === "tool") first--;
    return first;
  }

  #showEarlier() {
    const [end, top] = [this.#first, this.#earlier.nextElementSibling];
    this.#first = this.#pageBefore(end);
    this.#earlier.after(...this.#nodesOf(this.#messages.slice(this.#first, end)));
    if (!this.#first) this.#earlier.remove();
    this.#showDecisions();
    top.scrollIntoView({ block: "center" });
  }

  #showDecisions() {
    const byCall = Map.groupBy(this.#record.decisions, (decision) => decision.call_id);
    for (const [id, decisions] of byCall) this.#find(id)?.showDecisions(decisions);
  }

  #nodesOf(messages) {
    const stopped = Map.groupBy(this.#record.stopped_answers, (answer) => answer.after);
    const nodeOf = ({ time, text }) => kept(this.#nodes, time, () => stoppedAnswer(text));
    return messages.flatMap((message) => [...this.#nodesOfOne(message), ...(stopped.get(message.id) ?? []).map(nodeOf)]);
  }

  #nodesOfOne(message) {
    if (message.type === "tool") {
      this.#calls.get(message.tool_call_id)?.update(callStateOf(message));
      return [];
    }
    const calls = [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])];
    return kept(this.#nodes, message.id ?? message, () => [
      drawn(message),
      ...calls.map(({ id, name, args }) => this.#call(id, name).describe(typeof args === "object" ? { ...args } : {}).node),
    ]);
  }

  #call(id, tool) {
    return kept(this.#calls, id, () => new Call(tool ?? "?"));
  }

  #find(id = "", tool) {
    // A step's id is its plan's, a dot, and its own.
    for (let dot = id.indexOf("."); dot > 0; dot = id.indexOf(".", dot + 1)) {
      const plan = this.#calls.get(id.slice(0, dot));
      if (plan?.tool === "plan") return plan.step(id.slice(dot + 1), tool);
    }
    return this.#calls.get(id);
  }

  #liveCall(id, tool) {
    const call = this.#find(id, tool) ?? this.#call(id, tool);
    if (!call.node.parentNode) this.node.append(call.node);
    return call;
  }

  #updatePlan({ id, steps }) {
    const plan = this.#liveCall(id, "plan");
    for (const step of steps) plan.step(step.id, step.tool).setStatus(step.status);
    const status = PLAN_STATUSES.find((each) => steps.some((step) => step.status === each));
    plan.setStatus(status ?? "done");
  }

  #addToReply({ type, text }) {
    this.#reply ??= { node: this.node.appendChild(make("div.reply")), text: "", reasoning: "" };
    const reply = this.#reply;
    reply[type] += text;
    if (type === "text") {
      if (!reply.growing) reply.node.append((reply.growing = new GrowingMarkdown()).node);
      reply.growing.add(text);
    } else {
      if (!reply.thoughts) reply.node.prepend(folded(words.reasoning, (reply.thoughts = make("p"))));
      reply.thoughts.append(text);
    }
  }

  #endReply({ keep }) {
    const reply = this.#reply;
    this.#reply = null;
    if (!reply) return;
    if (keep && !this.#storedReplies.has(reply.reasoning + reply.text)) reply.growing?.node.replaceWith(markdown(reply.text));
    else reply.node.remove();
  }
}
