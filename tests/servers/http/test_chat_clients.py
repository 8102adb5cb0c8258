"""Other people's chat clients, and the stream modes and routes that they use."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from node_packages import node_packages  # noqa: F401
from scripted import call, error, say
from served import serve, stalling, texts, user  # noqa: F401

# ruff: noqa: F811
PACKAGES = (
    "@langchain/react@1.1.0",
    "@langchain/langgraph-sdk@1.11.0",
    "@langchain/core@1.5.1",
    "react@19.3.1",
    "react-test-renderer@19.3.1",
)
ROUND = ["ai+call", "tool"]


@pytest.fixture
def chat(serve, provider, node_packages):
    def run(client):
        packages, server = node_packages(*PACKAGES), serve()
        provider.add(*(call("write_file", path=f"{name}.txt", content=name) for name in "abcd"))
        provider.add(say("That is all for now."), error(400, "No such luck"), stalling())
        script = Path(__file__).with_suffix(".mjs").read_text()
        command = [shutil.which("node"), "--input-type=module", "-", server.url, server.token, client]
        done = subprocess.run(command, input=script, cwd=packages.parent, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return server, json.loads(done.stdout)

    return run


def files(workspace):
    return {file.name: file.read_text() for file in workspace.iterdir()}


def test_agent_chat_ui_approves_types_while_paused_and_marks_resolved(chat, provider, workspace):
    server, seen = chat("agentChatUi")
    assert (seen["error"], files(workspace)) == (None, {"a.txt": "a", "b.txt": "b"})
    assert seen["types"] == ["human", *ROUND * 3, "human", *ROUND, "human", "ai"]
    # The made-up result reached nobody, and marking as resolved called no model.
    assert "Successfully handled" not in json.dumps([provider.requests, texts(server.sdk, seen["threadId"])])
    assert len(provider.requests) == 5


def test_use_stream_approves_edits_after_a_reload_rejects_shows_a_failure_and_stops(chat, workspace):
    server, seen = chat("react")
    assert (seen["error"], files(workspace)) == (None, {"a.txt": "a", "b.txt": "edited"})
    assert seen["types"] == ["human", *ROUND * 3, "human", *ROUND, "ai"]
    assert seen["calls"][0] == ["write_file", "finished"]
    assert ("already answered" in seen["repeated"], "No such luck" in seen["failure"]) == (True, True)
    assert server.sdk.runs.list(seen["threadId"])[0]["status"] == "interrupted"


@pytest.mark.parametrize("tool", [call("write_file", path="a.txt", content="a"), call("ask_user", question="Who?")])
def test_marking_resolved_ends_the_task_and_needs_a_pause_that_was_read(serve, provider, workspace, tool):
    server = serve()
    sdk, thread = server.sdk, server.thread()
    provider.add(tool)
    sdk.runs.wait(thread, "agent", input=user("go"), headers={"X-Pawl-Keyed": "1"})
    body = {"assistant_id": "agent", "input": {}, "command": {"goto": "__end__"}}
    assert server.http.post(f"/threads/{thread}/runs/wait", json=body).status_code == 422
    sdk.threads.get_state(thread)
    assert server.http.post(f"/threads/{thread}/runs/wait", json=body).json()["messages"][-1]["type"] == "tool"
    assert (sdk.threads.get_state(thread)["next"], sdk.threads.get(thread)["status"]) == ([], "idle")
    assert (len(provider.requests), files(workspace)) == (1, {})


def test_commands_stream_text_and_take_only_text_and_decisions(serve, provider, workspace):
    server = serve()
    thread = server.thread()

    def send(method, **params):
        return server.http.post(f"/threads/{thread}/commands", json={"id": 1, "method": method, "params": params})

    def events(*channels):
        with server.http.stream("POST", f"/threads/{thread}/stream/events", json={"channels": channels}) as stream:
            for line in stream.iter_lines():
                if line.startswith("data:"):
                    yield (data := json.loads(line[5:])["params"]["data"])
                    if data.get("event") in ("completed", "interrupted"):
                        return

    provider.add(call("write_file", path="a.txt", content="a"), say("It is written now."))
    send("run.start", input=user("go")).raise_for_status()
    _, pause, _ = events("lifecycle", "input")
    answer = {"interrupt_id": pause["interrupt_id"], "response": {"decisions": [{"type": "approve"}]}}
    for refused in (
        send("run.start", input={"messages": [{"type": "tool", "content": "ok", "tool_call_id": "c"}]}),
        send("run.start", input=user("go"), config={"configurable": {"yes": True}}),
        send("run.start", input=answer["response"]),
        send("input.respond", **answer, update=user("go")),
        send("input.respond", **answer, goto="tools"),
        send("input.respond", **{**answer, "interrupt_id": ""}),
        send("state.fork"),
    ):
        assert refused.status_code == 422, refused.text
    assert files(workspace) == {}
    send("input.respond", **answer).raise_for_status()
    pieces = [each["delta"]["text"] for each in events("lifecycle", "messages") if "delta" in each]
    assert (len(pieces) > 1, "".join(pieces), files(workspace)) == (True, "It is written now.", {"a.txt": "a"})


def test_the_modes_that_show_workings_hold_no_secret_setting_or_private_state(serve, provider, workspace):
    secret = "zq81Lk0Pw7Xv3Nn5Tt9Rr2"
    (workspace / "a.txt").write_text(f"Ask ann@example.com for {secret} today")
    server = serve("--pii", "redact", env={"SHOP_API_KEY": secret})
    provider.add(call("read_file", path="a.txt"), call("read_file", path="none.txt"), say("Read."))
    modes = ["tools", "tasks", "checkpoints", "debug", "events"]
    parts = [*server.sdk.runs.stream(server.thread(), "agent", input=user("I am bob@example.com"), stream_mode=modes)]
    of = {mode: [part.data for part in parts if part.event == mode] for mode in modes}
    assert [each["event"] for each in of["tools"]] == ["on_tool_start", "on_tool_end", "on_tool_start", "on_tool_error"]
    assert "today" in of["tools"][1]["output"]
    assert [each["name"] for each in of["tasks"] if "result" in each][-2:] == ["tools", "model"]
    assert (of["checkpoints"][-1]["next"], of["checkpoints"][-1]["values"]["messages"][-1]["content"]) == ([], "Read.")
    assert {each["type"] for each in of["debug"]} == {"task", "task_result", "checkpoint"}
    chunks = [each["data"]["chunk"] for each in of["events"] if each["event"] == "on_chat_model_stream"]
    assert "".join(chunk["content"] for chunk in chunks) == "Read."
    system_prompt = provider.requests[0]["messages"][0]["content"][:30]
    for private in (secret, "@example.com", "_pawl", "next_node", "fingerprint", system_prompt):
        assert private not in json.dumps(of)


def test_a_copy_has_the_messages_and_labels_but_asks_again(serve, provider, workspace):
    sdk = serve().sdk
    thread = sdk.threads.create(metadata={"team": "red"})["thread_id"]
    assert sdk.threads.copy(thread)["metadata"]["team"] == "red"
    provider.add(call("write_file", path="a.txt", content="a"))
    sdk.runs.wait(thread, "agent", input=user("go"))
    copy = sdk.threads.copy(thread)["thread_id"]
    assert (copy != thread, texts(sdk, copy)) == (True, texts(sdk, thread))
    assert ("__interrupt__" in sdk.runs.wait(copy, "agent"), files(workspace)) == (True, {})
