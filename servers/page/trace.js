// The trace as a waterfall: a bar for each model call and tool call, and a dot for each decision.

import * as api from "./api.js";
import { argumentList } from "./calls.js";
import { byId, make, revealed } from "./dom.js";
import { duration, language, words } from "./words.js";

const ROWS_AT_A_TIME = 200;
// A person may take hours to answer, which would leave no room for the bars.
const LONGEST_GAP_SECONDS = 0.2;
const DETAILS = ["status", "purpose", "decision", "by", "reason", "error", "args", "result"];

const tokensIn = (tokens) => ((tokens?.input ?? 0) + (tokens?.output ?? 0)).toLocaleString(language);

/** Resolves to false if the server keeps no traces. */
export async function showTrace(thread) {
  const trace = await api.trace(thread);
  if (!trace) return false;
  draw(trace, ROWS_AT_A_TIME);
  byId("trace").showModal();
  return true;
}

function draw(trace, limit) {
  const { entries, totals } = trace;
  if (!entries.length) return byId("waterfall").replaceChildren(make("p", words.noTrace));
  const figures = [
    [words.activeTime, duration(totals.seconds)],
    [words.modelCalls, totals.model_calls],
    [words.toolCalls, totals.tool_calls],
    [words.tokens, tokensIn(totals.tokens)],
  ];
  const more = make("button.quiet", { onclick: () => draw(trace, 2 * limit) }, words.more);
  byId("waterfall").replaceChildren(
    make("dl.totals", figures.map(([name, figure]) => make("div", make("dt", name), make("dd", String(figure))))),
    entries.length > limit ? more : "",
    ...rows(entries.slice(-limit)),
  );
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
  const figure = entry.kind === "decision" ? (words[entry.decision] ?? entry.decision) : duration(entry.seconds);
  const line = make(
    "summary",
    make("code", revealed(entry.name)),
    make("span.track", bar),
    make("span.figure", figure),
    make("span.figure.tokens", entry.kind === "model" && `${tokensIn(entry.tokens)} tok`),
  );
  const details = Object.fromEntries(DETAILS.filter((name) => entry[name]).map((name) => [name, entry[name]]));
  const node = make(`details.span.${entry.kind}`, line, argumentList(details));
  node.dataset.status = entry.status ?? "";
  return node;
}
