// The open thread. The server holds the truth: this draws its state and follows its live run, whoever started it.

import * as api from "./api.js";
import { cardsFor } from "./cards.js";
import { showPhase } from "./composer.js";
import { deliver, newId, persistently } from "./delivery.js";
import { byId, focusForTyping, kept, make, setChildren } from "./dom.js";
import { clearProblem, showProblem, showRetrying } from "./problem.js";
import { scrollToNode } from "./scrolling.js";
import { hasOpenCalls, Transcript } from "./transcript.js";
import { words } from "./words.js";

const TITLE_CHARS = 80;
const isLive = (run) => ["pending", "running"].includes(run?.status);

function dropRetryNotices() {
  for (const notice of byId("notices").querySelectorAll(".retry")) notice.remove();
}

export class Conversation {
  #transcript = new Transcript();
  #closed = new AbortController();
  #pauses = new Map();
  #host;
  // What the server said of the thread when it was last drawn.
  #version = null;
  #starts = 0;
  // A run that this tab is starting or following.
  #run = null;
  // Ends the attempts to start it.
  #giveUp = null;
  #latestRunId;
  #lastFollowed = null;
  #find;
  #failure = null;

  /** `id` is null for a thread not yet made. `host` has `rowOf(id)`, `created(id)` and `changed()`. */
  constructor(id, host, find) {
    [this.id, this.#host, this.#find] = [id, host, find];
    byId("transcript").replaceChildren(this.#transcript.node);
    byId("notices").replaceChildren();
    byId("cards").replaceChildren();
    byId("welcome").hidden = Boolean(id);
    this.#show("idle");
  }

  close() {
    this.#closed.abort();
  }

  /** For a change that the thread's row does not show. */
  invalidate() {
    this.#version = null;
  }

  /** Cheap unless something has changed. */
  async sync() {
    if (!this.id || this.#run) return;
    const [row, run] = [this.#host.rowOf(this.id), await api.latestRun(this.id, this.#closed.signal)];
    const version = JSON.stringify([row, run?.run_id, run?.status]);
    if (version === this.#version) return;
    const starts = this.#starts;
    const [state, record] = await Promise.all([api.state(this.id, this.#closed.signal), api.record(this.id)]);
    const messages = state.values?.messages ?? [];
    // A call at work in the terminal has no result yet, and would pass for one of unknown outcome.
    const isElsewhere = row?.status === "running" && !isLive(run);
    const calls = hasOpenCalls(messages) && !isElsewhere ? await api.openCalls(this.id) : null;
    // This tab has started a run meanwhile, so the answer is out of date.
    if (this.#run || starts !== this.#starts || this.#closed.signal.aborted) return;
    [this.#version, this.#latestRunId] = [version, run?.run_id];
    if (!record && run?.status === "interrupted") this.#transcript.keepStoppedAnswer(messages.at(-1));
    this.#transcript.draw(messages, record ?? undefined);
    this.#transcript.updateCalls(calls ?? {});
    if (isLive(run)) this.#follow(run, { isOwn: false });
    else if (isElsewhere) this.#showElsewhere();
    else this.#settle(state, run, row, record);
    const match = this.#find && this.#transcript.find(this.#find);
    if (match) scrollToNode(match);
    this.#failure = this.#find = null;
  }

  /** Like the other ways to start a run, resolves to whether the server took it. */
  async send(text) {
    byId("welcome").hidden = true;
    const shown = this.#transcript.addFromUser(text);
    const title = [...text.trim().replace(/\s+/g, " ")].slice(0, TITLE_CHARS).join("");
    const isTaken = await this.#start({ input: { messages: [{ role: "user", content: text, id: newId() }] } }, { title });
    if (!isTaken) shown.remove();
    return isTaken;
  }

  async stop() {
    this.#giveUp?.abort();
    const run = await this.#run;
    // 409 says that it has just ended by itself.
    if (run) await api.cancel(this.id, run.run_id).catch((error) => error.status === 409 || Promise.reject(error));
  }

  /** `prepare` runs first. `showRefusal` is given the server's reason for not taking the run. */
  async #start(fields, { title, prepare, showRefusal } = {}) {
    if (this.#run) return false;
    this.#starts++;
    clearProblem();
    this.#show("working");
    for (const pause of this.#pauses.values()) pause.disabled = true;
    this.#run = this.#create(fields, title, prepare).catch((error) => {
      const isOnCard = Boolean(showRefusal) && error.status === 422;
      if (isOnCard) showRefusal(error.message);
      showProblem(error, { isOnCard });
      // After Stop, nothing is being tried any more.
      if (error.name === "AbortError") this.#show("idle");
    });
    const run = await this.#run;
    if (run) this.#follow(run, { isOwn: true });
    else this.#release();
    this.#host.changed();
    if (!this.#closed.signal.aborted) focusForTyping(byId("message"));
    return Boolean(run);
  }

  async #create(fields, title, prepare) {
    const { signal } = (this.#giveUp = new AbortController());
    if (!this.id) {
      const id = newId();
      this.id = (await persistently(() => api.createThread(id, title), signal)).thread_id;
      if (!this.#closed.signal.aborted) this.#host.created(this.id);
    }
    if (prepare) await persistently(prepare, signal);
    return deliver(this.id, fields, this.#latestRunId, signal);
  }

  #release() {
    [this.#run, this.#version] = [null, null];
    for (const pause of this.#pauses.values()) pause.disabled = false;
    if (!this.id) this.#show("idle");
  }

  async #follow(run, { isOwn }) {
    if (this.#closed.signal.aborted) return;
    const isAgain = run.run_id === this.#lastFollowed;
    this.#run = run;
    this.#lastFollowed = this.#latestRunId = run.run_id;
    this.#show("working");
    // The cards that were put off stay in sight, until the run asks for them again in a new pause.
    for (const pause of this.#pauses.values()) pause.disabled = true;
    this.#pauses.clear();
    byId("notices").replaceChildren();
    // Another tab's message may not have been stored when the state was read. It is by the time the model starts.
    let mayLackInput = !isOwn;
    try {
      for await (const [name, data] of api.runEvents(this.id, run.run_id, this.#closed.signal)) {
        if (name === "error") this.#failure = data.message ?? data.error;
        if (name !== "custom") continue;
        if (mayLackInput && data.type === "model_start") {
          mayLackInput = false;
          this.#transcript.draw((await api.state(this.id, this.#closed.signal)).values.messages);
        }
        this.#transcript.apply(data);
        this.#dropDecidedCards(data);
        this.#notify(data);
      }
      dropRetryNotices();
      this.#release();
      // A stream that keeps ending before its run does is left to the poll.
      if (!isAgain) this.#host.changed();
    } catch (error) {
      // The next poll finds the run again, if it is still there.
      this.#release();
      showRetrying(error);
    }
  }

  #dropDecidedCards({ type, id, decision, purpose }) {
    if (type === "model_start" && !purpose) this.#showPauses([]);
    if (type !== "decision" || decision === "ask") return;
    for (const card of byId("cards").querySelectorAll(".card")) if (card.dataset.request === id) card.remove();
  }

  #notify({ type, text, reason }) {
    if (["retry", "text", "model_end"].includes(type)) dropRetryNotices();
    const notice = { notice: text, retry: `${words.retrying} ${reason}`, compacted: words.compacted }[type];
    if (notice) byId("notices").append(make(`p.${type}`, notice));
  }

  #showElsewhere() {
    this.#showPauses([]);
    this.#show("elsewhere");
  }

  #settle(state, run, row, record) {
    const interrupts = state.interrupts?.length ? state.interrupts : state.tasks.flatMap((task) => task.interrupts ?? []);
    this.#showPauses(interrupts, record?.rules);
    this.#transcript.rest(interrupts.flatMap((pause) => pause.value?.action_requests ?? []));
    const last = state.values?.messages?.at(-1);
    if (interrupts.length) return this.#show("paused");
    const hasFailed = row ? row.status === "failed" : run?.status === "error";
    // The server's latest run is not the thread's latest if the terminal has had the thread since.
    const ownError = !record || record.last_run_id === run?.run_id ? run?.error_message : null;
    if (hasFailed) return this.#show("broken", ownError ?? state.tasks.find((task) => task.error)?.error);
    // A run that failed before it stored anything leaves no mark on the thread.
    if (this.#failure) showProblem(new Error(this.#failure));
    if (state.next.length || (last && last.type !== "ai")) this.#show("stopped");
    else this.#show(last?.response_metadata?.pawl_stopped ? "limit" : "idle");
  }

  #showPauses(interrupts, rules = {}) {
    const resume = (answer, how) => this.#start({ command: { resume: answer } }, how);
    const before = this.#pauses;
    const entry = (pause, key) => [key, kept(before, key, () => cardsFor(this.id, pause, rules, resume))];
    this.#pauses = new Map(interrupts.map((pause) => entry(pause, JSON.stringify(pause))));
    setChildren(byId("cards"), [...this.#pauses.values()]);
  }

  #show(phase, failure) {
    // Aegra takes no input only together with a checkpoint, and an empty one means the latest.
    const resume = () => this.#start({ input: null, checkpoint: {} });
    if (!this.#closed.signal.aborted) showPhase(phase, failure, resume);
  }
}
