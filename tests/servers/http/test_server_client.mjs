// What test_server.py has the official JavaScript SDK do. Prints what it saw.

import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, apiKey] = process.argv.slice(2);
const { assistants, threads, runs } = new Client({ apiUrl, apiKey, callerOptions: { maxRetries: 0 } });
const user = (text) => ({ messages: [{ id: crypto.randomUUID(), type: "human", content: [{ type: "text", text }] }] });

async function textOf(stream) {
  let text = "";
  for await (const { event, data } of stream) {
    if (event === "messages" && data[0].type === "AIMessageChunk") text += data[0].content;
  }
  return text;
}

const [{ assistant_id: agent }] = await assistants.search();
const { thread_id: thread } = await threads.create();
await runs.wait(thread, agent, { input: user("Write it") });
const { tasks, checkpoint } = await threads.getState(thread);
const [pause] = tasks[0].interrupts;
const seen = { asked: pause.value.action_requests[0].name };
seen.waiting = (await threads.search({ status: "interrupted" })).map((each) => each.metadata.title);

const command = { resume: { [pause.id]: { decisions: [{ type: "approve" }] } } };
let runId;
const how = { streamMode: ["messages-tuple", "values"], onRunCreated: (run) => (runId = run.run_id) };
seen.streamed = await textOf(runs.stream(thread, agent, { command, checkpoint, ...how }));
seen.replayed = await textOf(runs.joinStream(thread, runId, { lastEventId: "-1", streamMode: ["messages-tuple"] }));
seen.types = (await threads.getHistory(thread))[0].values.messages.map((message) => message.type);
seen.repeated = await runs.create(thread, agent, { command }).catch((error) => error.status);

const slow = await runs.create(thread, agent, { input: user("Take your time") });
await runs.cancel(thread, slow.run_id, true);
seen.statuses = (await runs.list(thread)).map((run) => run.status);
await threads.delete(thread);
seen.left = await threads.count();
console.log(JSON.stringify(seen));
