// The LangGraph HTTP API, as far as the page needs it, and Pawl's optional additions.

import { askForToken, token } from "./token.js";
import { words } from "./words.js";

export class Unreachable extends Error {}

const MOST_ROWS_A_REQUEST = 1000;
const STATUSES = { interrupted: "waiting", busy: "running", error: "failed" };

// The page names the pause in each answer, so what it reads must not let through an answer that names none.
const KEYED = { "X-Pawl-Keyed": "1" };

async function send(path, { body, headers, signal, method = body ? "POST" : "GET" } = {}) {
  for (;;) {
    const bearer = token();
    if (bearer) {
      const response = await fetch(path, {
        method,
        headers: { Authorization: `Bearer ${bearer}`, ...KEYED, ...(body && { "Content-Type": "application/json" }), ...headers },
        body: body && JSON.stringify(body),
        cache: "no-store",
        signal,
      }).catch(unreachable);
      if (response.ok) return response;
      // From a proxy, about the server behind it.
      if ([502, 504].includes(response.status)) unreachable(response);
      if (response.status !== 401) throw await refusal(response);
    }
    await askForToken(bearer);
  }
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Unreachable(words.offline);
}

async function refusal(response) {
  const { detail, message } = await response.json().catch(() => ({}));
  const cause = detail ?? message ?? `HTTP ${response.status}`;
  return Object.assign(new Error(typeof cause === "string" ? cause : JSON.stringify(cause)), { status: response.status });
}

/** Keeps the digits of an integer that a JavaScript number would round, such as a 64-bit id in a call's arguments. */
export function parseJson(text) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, context) => (context && isRounded(value) ? JSON.rawJSON(context.source) : value));
}

const json = async (path, options) => parseJson(await (await send(path, options)).text().catch(unreachable));
const at = (thread) => `/threads/${encodeURIComponent(thread)}`;

/** Null where the server lacks the addition. */
const optional = (path) => json(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const record = (thread) => (hasOverview ? json(`/pawl${at(thread)}/record`) : null);
export const trace = (thread) => optional(`/pawl${at(thread)}/trace`);
export const openCalls = (thread) => optional(`${at(thread)}/calls`);

export const fork = (thread, step) => json(`/pawl${at(thread)}/fork`, { body: { at: step } });
export const undo = (thread) => json(`/pawl${at(thread)}/undo`, { body: {} });
export const allowAlways = (thread, request_id) => json(`/pawl${at(thread)}/always`, { body: { request_id } });
export const exported = async (thread, format) => (await send(`/pawl${at(thread)}/export?format=${format}`)).blob();

export const createThread = (thread_id, title) =>
  json("/threads", { body: { thread_id, if_exists: "do_nothing", metadata: { title, graph_id: "agent" } } });
export const rename = (thread, title) => send(at(thread), { method: "PATCH", body: { metadata: { title } } });
export const remove = (thread) => send(at(thread), { method: "DELETE" });
export const state = (thread, signal) => json(`${at(thread)}/state`, { signal });
export const latestRun = async (thread, signal) => (await json(`${at(thread)}/runs?limit=1`, { signal }))[0];
export const cancel = (thread, run) => send(`${at(thread)}/runs/${run}/cancel`, { body: {} });

let hasOverview = true;

/** Takes `limit`, `search` and the open `thread`. Gives `rows`, `has_more`, the `opened` row and the waiting `requests`. */
export async function overview(wanted) {
  const own = hasOverview && (await optional(`/pawl/overview?${new URLSearchParams(wanted)}`));
  hasOverview = Boolean(own);
  return own || standardOverview(wanted);
}

/** As much as the standard API can tell. */
async function standardOverview({ limit, search, thread }) {
  const [waiting, recent] = await Promise.all([listThreads(Infinity, "interrupted"), listThreads(limit)]);
  const rows = [...new Map([...waiting, ...recent].map((row) => [row.thread_id, row])).values()];
  const matches = (row) => `${row.title} ${row.thread_id}`.toLowerCase().includes(search.toLowerCase());
  const opened = thread && (rows.find((row) => row.thread_id === thread) ?? asRow(await json(at(thread))));
  return { rows: rows.filter(matches), has_more: recent.length >= limit, opened: opened || null };
}

function asRow({ thread_id, metadata, status, updated_at }) {
  const [title, workspace] = [metadata?.title ?? metadata?.thread_name, metadata?.workspace];
  return { thread_id, title, workspace, status: STATUSES[status], updated: updated_at };
}

// Without a selection each row may carry its whole thread, but Aegra refuses one.
let select = ["thread_id", "status", "metadata", "updated_at"];

async function listThreads(count, status, offset = 0) {
  const limit = Math.min(count - offset, MOST_ROWS_A_REQUEST);
  const body = { limit, offset, status, select, sort_by: "updated_at", sort_order: "desc" };
  try {
    const rows = (await json("/threads/search", { body })).map(asRow);
    return rows.length < limit || offset + limit === count ? rows : [...rows, ...(await listThreads(count, status, offset + limit))];
  } catch (error) {
    if (error.status !== 422 || !body.select) throw error;
    select = undefined;
    return listThreads(count, status, offset);
  }
}

export function startRun(thread, fields) {
  const how = { assistant_id: "agent", stream_mode: ["custom"], stream_resumable: true, multitask_strategy: "reject" };
  return json(`${at(thread)}/runs`, { body: { ...how, durability: "sync", ...fields } });
}

/** A run's events from its start, as [name, data]. `EventSource` could not send the token. */
export async function* runEvents(thread, run, signal) {
  const response = await send(`${at(thread)}/runs/${run}/stream`, { headers: { "Last-Event-ID": "-1" }, signal });
  let [name, data] = ["", []];
  for await (const line of lines(response.body)) {
    if (line.startsWith("event:")) name = line.slice(6).trim();
    if (line.startsWith("data:")) data.push(line.slice(5));
    if (line) continue;
    if (data.join("").trim()) yield [name, parseJson(data.join("\n"))];
    [name, data] = ["", []];
  }
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const parts = value.split("\n");
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop();
    for (const part of parts) yield part.replace(/\r$/, "");
  }
}
