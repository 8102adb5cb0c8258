// The trace as a waterfall: a bar for each model call and tool call, and a dot for each decision.

import * as api from "./api.js";
import { argumentList } from "./calls.js";
import { byId, make, revealed, sleep } from "./dom.js";
import { duration, language, words } from "./words.js";

const ROWS_AT_A_TIME = 200;
// A person may take hours to answer, which would leave no room for the bars.
const LONGEST_GAP_SECONDS = 0.2;
const DETAILS = ["status", "purpose", "decision", "by", "user", "interface", "reason", "error", "retries", "args", "result"];
const REDRAW_MS = 1000;

const count = (number = 0) => number.toLocaleString(language);
const dollars = (cost) => `$${cost.toLocaleString("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 3 })}`;
const isRunning = (entry) => entry.status === "running";
// The server gives a call its length only when it ends.
const timed = (entry) => (isRunning(entry) ? { ...entry, seconds: Math.max(0, Date.now() / 1000 - entry.start) } : entry);
let [limit, latestOpening] = [ROWS_AT_A_TIME, null];

/** Resolves to false if the server keeps no traces. */
export async function showTrace(thread) {
  const trace = await api.trace(thread);
  if (!trace) return false;
  const opening = (latestOpening = { thread });
  limit = ROWS_AT_A_TIME;
  byId("waterfall").replaceChildren();
  draw(trace);
  byId("trace").showModal();
  // A failure leaves the last drawing, and the page's own poll reports it.
  keepDrawing(opening, trace).catch(() => {});
  return true;
}

async function keepDrawing(opening, trace) {
  while (trace.entries.some(isRunning)) {
    await sleep(REDRAW_MS);
    trace = await api.trace(opening.thread);
    if (opening !== latestOpening || !byId("trace").open) return;
    draw(trace);
  }
}

function costOf({ cost, unpriced_calls }) {
  return cost === null ? words.noPrice : `${unpriced_calls ? "≥ " : ""}${dollars(cost)}`;
}

function draw(trace) {
  const [entries, totals] = [trace.entries.map(timed), trace.totals];
  if (!entries.length) return byId("waterfall").replaceChildren(make("p", words.noTrace));
  const figures = [
    [words.activeTime, duration(totals.seconds)],
    [words.modelCalls, totals.model_calls],
    [words.toolCalls, totals.tool_calls],
    [words.retries, totals.retries],
    [words.inputTokens, count(totals.tokens.input)],
    [words.outputTokens, count(totals.tokens.output)],
    [words.cost, costOf(totals)],
  ];
  const onclick = () => {
    limit *= 2;
    draw(trace);
  };
  const more = make("button.quiet", { onclick }, words.more);
  const opened = new Set([...byId("waterfall").querySelectorAll(".span[open]")].map((span) => span.dataset.start));
  byId("waterfall").replaceChildren(
    make("dl.totals", figures.map(([name, figure]) => make("div", make("dt", name), make("dd", String(figure))))),
    entries.length > limit ? more : "",
    ...rows(entries.slice(-limit)),
  );
  for (const span of byId("waterfall").querySelectorAll(".span")) span.open = opened.has(span.dataset.start);
}

function rows(entries) {
  let [skipped, reached] = [entries[0].start, entries[0].start];
  const offsets = entries.map(({ start, seconds }) => {
    skipped += Math.max(0, start - reached - LONGEST_GAP_SECONDS);
    reached = Math.max(reached, start + seconds);
    return start - skipped;
  });
  const whole = reached - skipped || 1;
  return entries.map((entry, at) => row(entry, offsets[at] / whole, entry.seconds / whole));
}

function row(entry, offset, length) {
  const bar = make("span.bar");
  Object.assign(bar.style, { left: `${100 * offset}%`, width: `${100 * length}%` });
  const time = entry.status === "unfinished" ? "?" : `${duration(entry.seconds)}${isRunning(entry) ? "…" : ""}`;
  const figure = entry.kind === "decision" ? (words[entry.decision] ?? entry.decision) : time;
  const tokens = entry.kind === "model" && `${count(entry.tokens.input)} → ${count(entry.tokens.output)} tok`;
  const line = make(
    "summary",
    make("code", revealed(entry.name), entry.retries?.length > 0 && ` ↻${entry.retries.length}`),
    make("span.track", bar),
    make("span.figure", figure),
    make("span.figure.tokens", tokens),
  );
  const known = DETAILS.filter((name) => entry[name] && entry[name].length !== 0).map((name) => [name, entry[name]]);
  const details = { ...Object.fromEntries(known), ...(tokens && { tokens }), ...(entry.cost && { cost: dollars(entry.cost) }) };
  const node = make(`details.span.${entry.kind}`, line, argumentList(details));
  Object.assign(node.dataset, { status: entry.status ?? "", start: entry.start });
  return node;
}
