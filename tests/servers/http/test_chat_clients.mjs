// A chat with approvals, through each of the two React hooks. Prints what the hook held after each step.

import { useStream as useLegacyStream } from "@langchain/langgraph-sdk/react";
import { useStream } from "@langchain/react";
import { createElement, useState } from "react";
import renderer from "react-test-renderer";

const [apiUrl, apiKey, client] = process.argv.slice(2);
const seen = {};
let stream, threadId;

function mount(hook, options) {
  function Chat() {
    const [id, setId] = useState(threadId ?? null);
    const onThreadId = (made) => setId((threadId = made));
    stream = hook({ apiUrl, apiKey, assistantId: "agent", threadId: id, onThreadId, ...options });
    return null;
  }
  stream = undefined;
  return renderer.create(createElement(Chat));
}

const textOf = ({ content }) => (typeof content === "string" ? content : content.map((block) => block.text ?? "").join(""));
const human = (text) => ({ id: crypto.randomUUID(), type: "human", content: [{ type: "text", text }] });
const asked = () => stream.interrupt?.value?.action_requests[0].args.path;
const said = () => stream.messages.length && !stream.interrupt && textOf(stream.messages.at(-1));

async function until(isReached, { isLoading = false } = {}) {
  for (const end = Date.now() + 60_000; !stream || stream.isLoading !== isLoading || !isReached(); ) {
    if (Date.now() > end) throw new Error(`${isReached}: ${stream.error} ${JSON.stringify(stream.values)}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

// Makes the calls that Agent Chat UI makes, with its options.
async function agentChatUi() {
  mount(useLegacyStream, { fetchStateHistory: true, onCustomEvent() {} });
  const options = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };
  await until(() => true);
  await stream.submit({ messages: [human("Write")], context: undefined }, options);
  for (const path of ["a.txt", "b.txt"]) {
    await until(() => asked() === path);
    await stream.submit({}, { command: { resume: { decisions: [{ type: "approve" }] } } });
  }
  await until(() => asked() === "c.txt");
  const [{ id, name }] = stream.messages.at(-1).tool_calls;
  const madeUp = { type: "tool", tool_call_id: id, id: `do-not-render-${id}`, name, content: "Successfully handled." };
  await stream.submit({ messages: [madeUp, human("Not that one")] }, options);
  await until(() => asked() === "d.txt");
  await stream.submit({}, { command: { goto: "__end__" } });
  await until(() => !stream.interrupt);
  await stream.submit({ messages: [human("Thanks")] }, options);
  await until(() => said() === "That is all for now.");
}

async function react() {
  const first = mount(useStream);
  await until(() => true);
  await stream.submit({ messages: [human("Write")] });
  await until(() => asked() === "a.txt");
  const [answered, approve] = [stream.interrupt.id, { decisions: [{ type: "approve" }] }];
  await stream.respond(approve);
  await until(() => asked() === "b.txt");
  seen.calls = stream.toolCalls.map((call) => [call.name, call.status]);
  seen.repeated = await stream.respond(approve, { interruptId: answered }).catch((error) => error.message);

  // As after a reload.
  first.unmount();
  mount(useStream);
  await until(() => asked() === "b.txt");
  const editedAction = { name: "write_file", args: { path: "b.txt", content: "edited" } };
  await stream.respond({ decisions: [{ type: "edit", editedAction }] }, { interruptId: stream.interrupt.id });
  await until(() => asked() === "c.txt");
  await stream.submit({ messages: [human("Not that one")] });
  await until(() => asked() === "d.txt");
  await stream.respondAll({ [stream.interrupt.id]: { decisions: [{ type: "reject" }] } });
  await until(() => said() === "That is all for now.");
}

await { agentChatUi, react }[client]();
seen.types = stream.messages.map((message) => message.type + (message.tool_calls?.length ? "+call" : ""));
seen.error = stream.error?.message ?? null;
if (client === "react") {
  await stream.submit({ messages: [human("Fail")] });
  seen.failure = stream.error?.message ?? (await until(() => stream.error), stream.error.message);
  stream.submit({ messages: [human("Take your time")] });
  await until(() => said() === "Well", { isLoading: true });
  await stream.stop();
}
console.log(JSON.stringify({ ...seen, threadId }));
process.exit();
