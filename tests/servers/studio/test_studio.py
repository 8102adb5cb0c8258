import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest
from command import free_port, wait_until
from langgraph_sdk import get_sync_client
from paths import ROOT
from scripted import call, say

from pawl import Agent

STUDIO = "https://smith.langchain.com"
APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def serve(provider, tmp_path_factory):
    """Takes what starts a server, given its port and log, and returns the address once it answers."""
    with ExitStack() as stack:

        def started(start):
            log, port = tmp_path_factory.mktemp("log") / "studio.log", free_port()
            server = stack.enter_context(start(str(port), stack.enter_context(log.open("w"))))
            stack.callback(stop, server)

            def is_up():
                assert server.poll() is None, log.read_text()
                with suppress(httpx.TransportError):
                    return httpx.get(f"http://127.0.0.1:{port}/ok", timeout=60).is_success

            wait_until(is_up, 240)
            return f"http://127.0.0.1:{port}"

        yield started


def stop(server):
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(10)
    server.kill()


@pytest.fixture
def studio(pawl, serve):
    return serve(lambda port, log: pawl.start("studio", "--port", port, "--no-browser", "--pii", "redact", stderr=log))


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def listed(client, **filters):
    return {row["metadata"].get("title"): row["status"] for row in client.threads.search(**filters)}


def test_studio_runs_pauses_and_approves_and_only_studio_may(studio, provider, pawl, workspace):
    client = get_sync_client(url=studio)
    (assistant,) = client.assistants.search()
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    for schema in (schemas["input_schema"], schemas["state_schema"]):
        assert {"HumanMessage", "AIMessage", "ToolMessage"} <= schema["$defs"].keys()
        assert schema["properties"]["messages"]["items"]["oneOf"]
    drawn = {node["id"] for node in client.assistants.get_graph("agent")["nodes"]}
    assert {"model", "tools", "approval"} <= drawn

    provider.add(call("write_file", path="note.txt", content="hello"), say("Written."))
    thread = client.threads.create()["thread_id"]
    paused = client.runs.wait(thread, "agent", input=said("write a note"))
    (pause,) = paused["__interrupt__"]
    assert pause["value"]["action_requests"][0]["name"] == "write_file"
    assert [row["status"] for row in pawl.json("threads")] == ["waiting"]

    approval = {"resume": {pause["id"]: APPROVE}}
    forged = json.dumps({"assistant_id": "agent", "command": approval})
    for headers in ({"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "example.com"}):
        assert httpx.post(f"{studio}/threads/{thread}/runs/wait", content=forged, headers=headers).status_code == 403
    asked = httpx.options(f"{studio}/threads", headers={"Origin": STUDIO, "Access-Control-Request-Method": "POST"})
    assert asked.headers["Access-Control-Allow-Origin"] == STUDIO
    assert not (workspace / "note.txt").exists()

    assert client.runs.wait(thread, "agent", command=approval)["messages"][-1]["content"] == "Written."
    assert (workspace / "note.txt").read_text() == "hello"
    assert [path.name for path in workspace.iterdir()] == ["note.txt"]
    with Agent() as agent:
        assert [each.interface for each in agent.threads.resolutions(thread)] == ["studio"]

    provider.add(say("Still here."))
    assert pawl("run", "-t", thread, "and now?").stdout == "Still here.\n"
    assert len(client.threads.get_state(thread)["values"]["messages"]) == 6


def test_studio_and_the_terminal_list_open_and_approve_each_others_threads(studio, provider, pawl, workspace):
    client = get_sync_client(url=studio)
    assert listed(client) == {}
    provider.add(call("write_file", path="a.txt", content="a"), say("Wrote a."))
    thread = pawl.json("run", "from the terminal", code=3)["thread_id"]
    assert listed(client, metadata={"graph_id": "agent"}, status="interrupted") == {"from the terminal": "interrupted"}
    [[pause]] = client.threads.get(thread)["interrupts"].values()
    assert [each["id"] for each in client.threads.get_state(thread)["interrupts"]] == [pause["id"]]
    assert len(client.threads.get_history(thread)) > 1
    client.runs.wait(thread, "agent", command={"resume": {pause["id"]: APPROVE}})
    assert (workspace / "a.txt").read_text() == "a"

    provider.add(call("write_file", path="b.txt", content="b"), say("Wrote b."))
    own = client.threads.create()["thread_id"]
    client.runs.wait(own, "agent", input=said("from Studio"))
    [request] = pawl.json("show", own)["pending"]
    assert pawl("approve", request["id"]).stdout == "Wrote b.\n"
    assert listed(client) == {"from the terminal": "idle", "from Studio": "idle"}
    assert client.threads.get(own)["values"]["messages"][-1]["content"] == "Wrote b."

    pawl("delete", own)
    assert listed(client) == {"from the terminal": "idle"}
    client.threads.delete(thread)
    assert (listed(client), pawl.json("threads")) == ({}, [])


def test_a_programs_unkeyed_answer_is_taken_only_for_a_pause_that_was_read(studio, provider, workspace):
    client = get_sync_client(url=studio)
    provider.add(*(call("write_file", path=f"{n}.txt", content="x") for n in range(7)), say("Written."))
    thread = client.threads.create()["thread_id"]

    def approve(way="wait", **headers):
        body = {"assistant_id": "agent", "command": {"resume": APPROVE}}
        return httpx.post(f"{studio}/threads/{thread}/runs/{way}", json=body, headers=headers, timeout=60)

    [*client.runs.stream(thread, "agent", input=said("write"))]
    approve("stream").raise_for_status()
    for written, read in enumerate([client.threads.get_state, client.threads.get_history, client.threads.get], 1):
        refusal = approve()
        assert (refusal.status_code, "{interrupt_id: " in refusal.text) == (422, True)
        assert len([*workspace.glob("*.txt")]) == written
        read(thread)
        [pause] = approve().json()["__interrupt__"]
    client.runs.wait(thread, "agent", command={"resume": {pause["id"]: APPROVE}})
    approve().raise_for_status()
    assert approve(Origin=STUDIO).json()["messages"][-1]["content"] == "Written."


def test_a_repeated_answer_that_names_its_checkpoint_approves_nothing_later(studio, provider, workspace):
    client = get_sync_client(url=studio)
    provider.add(*(call("write_file", path=f"{n}.txt", content="x") for n in range(3)))
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "agent", input=said("write"))
    checkpoint = client.threads.get_state(thread)["checkpoint"]
    for _ in range(2):
        client.runs.wait(thread, "agent", command={"resume": APPROVE}, checkpoint=checkpoint, raise_error=False)
    assert [path.name for path in workspace.iterdir()] == ["0.txt"]


def test_a_run_has_the_terminals_events_trace_memory_masking_and_step_limit(studio, provider, pawl):
    client = get_sync_client(url=studio)
    thread = client.threads.create()["thread_id"]
    sums = (call("calculate", expression=f"{n} + 1") for n in range(24))
    provider.add(call("remember", fact="Likes tea"), *sums, say("Out of steps."), say("Finished."))
    config = {"recursion_limit": 25, "configurable": {"__pregel_pawl_saver": "forged"}}
    parts = client.runs.stream(thread, "agent", input=said("I am kim@example.com"), config=config, stream_mode="custom")
    events = [part.data for part in parts if part.event == "custom"]
    assert "".join(event["text"] for event in events if event["type"] == "text") == "Out of steps."
    assert sum(event["type"] == "tool_end" for event in events) == 25

    [row] = pawl.json("threads")
    assert row["status"] == "limit"
    assert "kim@" not in json.dumps([row, provider.requests])
    assert pawl.json("trace", thread)["totals"]["tool_calls"] == 25
    assert "Likes tea" in pawl("memory").stdout
    assert "Likes tea" in str(client.store.search_items(["pawl"]))
    assert client.runs.wait(thread, "agent", input=None)["messages"][-1]["content"] == "Finished."


def test_plain_langgraph_dev_shows_the_threads_that_were_there_before_it(serve, provider, pawl, workspace):
    provider.add(call("write_file", path="a.txt", content="a"), say("Written."))
    thread = pawl.json("run", "earlier", code=3)["thread_id"]
    # A stand-in for the clone, since the server leaves files where it runs.
    (clone := workspace / "clone").mkdir()
    shutil.copy(ROOT / "langgraph.json", clone)
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port"]
    client = get_sync_client(
        url=serve(lambda port, log: subprocess.Popen([*command, port], cwd=clone, stdout=log, stderr=log))
    )
    assert listed(client) == {"earlier": "interrupted"}
    client.threads.get_state(thread)
    client.runs.wait(thread, "agent", command={"resume": APPROVE})
    assert (workspace / "a.txt").read_text() == "a"
