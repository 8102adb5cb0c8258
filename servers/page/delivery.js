// Starts a run exactly once over a connection that may lose the request, or only its response.

import * as api from "./api.js";
import { sleep } from "./dom.js";
import { showRetrying } from "./problem.js";

const RETRY_MS = 1000;

/** `crypto.randomUUID` is there only on loopback and over HTTPS. */
export function newId() {
  const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replaceAll("x", digit);
}

/** Repeats `attempt(isRetry)` while the server cannot be reached, until `signal` gives up. */
export async function persistently(attempt, signal) {
  const warn = (event) => event.preventDefault();
  try {
    for (let isRetry = false; ; isRetry = true) {
      try {
        return await attempt(isRetry);
      } catch (error) {
        if (!(error instanceof api.Unreachable)) throw error;
        showRetrying(error);
      }
      addEventListener("beforeunload", warn);
      await sleep(RETRY_MS);
      signal.throwIfAborted();
    }
  } finally {
    removeEventListener("beforeunload", warn);
  }
}

/** Resolves to the run. `lastRunId` is the thread's latest before it. */
export function deliver(thread, fields, lastRunId, signal) {
  const message = fields.input?.messages[0];

  async function arrived() {
    const run = await api.latestRun(thread);
    if (!message) return run?.run_id !== lastRunId && run;
    const stored = (await api.state(thread)).values?.messages ?? [];
    return stored.some(({ id }) => id === message.id) && api.latestRun(thread);
  }

  return persistently(async (isRetry) => {
    if (!isRetry) return api.startRun(thread, fields);
    // The earlier request may also arrive between the look and the retry, which is then refused.
    const unlessArrived = async (refusal) => (await arrived()) || Promise.reject(refusal);
    return (await arrived()) || api.startRun(thread, fields).catch(unlessArrived);
  }, signal);
}
