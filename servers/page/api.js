// The LangGraph HTTP API, as far as the page needs it, and Pawl's optional additions.

import { askForToken, token } from "./token.js";
import { words } from "./words.js";

export class Unreachable extends Error {}

// The page names the pause in each answer, so what it reads must not let through an answer that names none.
const KEYED = { "X-Pawl-Keyed": "1" };

async function send(path, { body, headers, signal } = {}) {
  for (;;) {
    const bearer = token();
    if (bearer) {
      const response = await fetch(path, {
        method: body ? "POST" : "GET",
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

const json = async (path, options) => parseJson(await (await send(path, options)).text());
const at = (thread) => `/threads/${encodeURIComponent(thread)}`;

/** Null where the server lacks the addition. */
const optional = (path) => json(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const searchText = (text) => optional(`/pawl/threads?search=${encodeURIComponent(text)}`);
export const trace = (thread) => optional(`/pawl${at(thread)}/trace`);
export const openCalls = (thread) => optional(`${at(thread)}/calls`);

export const createThread = (title) => json("/threads", { body: { metadata: { title, graph_id: "agent" } } });
export const state = (thread, signal) => json(`${at(thread)}/state`, { signal });
export const latestRun = async (thread, signal) => (await json(`${at(thread)}/runs?limit=1`, { signal }))[0];
export const cancel = (thread, run) => send(`${at(thread)}/runs/${run}/cancel`, { body: {} });

// Without a selection each row may carry its whole thread, but Aegra refuses one.
let select = ["thread_id", "status", "metadata", "updated_at"];

export async function recentThreads(limit) {
  const body = { limit, select, sort_by: "updated_at", sort_order: "desc" };
  try {
    return await json("/threads/search", { body });
  } catch (error) {
    if (error.status !== 422 || !body.select) throw error;
    select = undefined;
    return recentThreads(limit);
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
