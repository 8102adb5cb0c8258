"""The HTTP API, through the official SDKs."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import bank
import pytest
from command import results_sent, wait_until
from langgraph_sdk.errors import ConflictError, NotFoundError
from node_packages import node_packages  # noqa: F401
from paths import ROOT
from scripted import Stream, call, calls, delta, error, say
from served import decide, serve, stalling, texts, user  # noqa: F401

# ruff: noqa: F811
ALL_MODES = ["values", "updates", "messages-tuple", "messages", "custom"]


def test_a_run_streams_in_every_mode_and_leaves_state_history_and_a_trace(serve, provider):
    server = serve()
    sdk, thread, created = server.sdk, server.thread(), []
    provider.add(call("calculate", expression="6 * 7"), say("It is 42, 对吧"))
    parts = [*sdk.runs.stream(thread, "agent", input=user("sum"), stream_mode=ALL_MODES, on_run_created=created.append)]

    def of(event):
        return [part.data for part in parts if part.event == event]

    assert (parts[0].data["run_id"], parts[-1].data) == (created[0]["run_id"], {"status": "success"})
    assert [next(iter(update)) for update in of("updates")] == ["model", "tools", "model"]
    assert [piece["content"] for piece, about in of("messages") if about["langgraph_node"] == "tools"] == ["42"]
    assert "".join(piece["content"] for piece, _ in of("messages")) == "42It is 42, 对吧"
    assert {"It is", "It is 42, 对吧"} <= {so_far["content"] for (so_far,) in of("messages/partial")}
    assert "".join(event["text"] for event in of("custom") if event["type"] == "text") == "It is 42, 对吧"
    assert [event["result"] for event in of("custom") if event["type"] == "tool_end"] == ["42"]

    state = sdk.threads.get_state(thread)
    assert (state["values"], state["next"]) == (of("values")[-1], [])
    assert [message["type"] for message in state["values"]["messages"]] == ["human", "ai", "tool", "ai"]
    newest, before = sdk.threads.get_history(thread, limit=2)
    assert (newest["checkpoint"], newest["parent_checkpoint"]) == (state["checkpoint"], before["checkpoint"])
    assert sdk.threads.get_history(thread, limit=1, before=newest["checkpoint"]) == [before]
    assert sdk.threads.get_state(thread, before["checkpoint"])["next"] == ["model"]
    entries = server.http.get(f"/pawl/threads/{thread}/trace").json()["entries"]
    assert "calculate" in [entry["name"] for entry in entries]

    (assistant,) = sdk.assistants.search()
    assert sdk.assistants.get("agent") == assistant
    assert {"model", "approval", "tools"} <= {node["id"] for node in sdk.assistants.get_graph("agent")["nodes"]}
    assert "messages" in sdk.assistants.get_schemas(assistant["assistant_id"])["input_schema"]["properties"]


def test_threads_are_labelled_found_and_deleted(serve, provider):
    server = serve()
    sdk, chosen = server.sdk, str(uuid4())
    sdk.threads.create(thread_id=chosen, metadata={"team": "red"})
    with pytest.raises(ConflictError):
        sdk.threads.create(thread_id=chosen)
    assert sdk.threads.create(thread_id=chosen, if_exists="do_nothing")["metadata"]["team"] == "red"
    provider.add(say("报销 is done"), call("ask_user", question="Which?"), error(401, "bad key"))
    sdk.runs.wait(chosen, "agent", input={"messages": [["user", "one"], {"type": "human", "content": "two"}]})
    waiting, failed = str(uuid4()), server.thread()
    assert "__interrupt__" in sdk.runs.wait(waiting, "agent", input=user("ask me"), if_not_exists="create")
    *_, failure, _ = sdk.runs.stream(failed, "agent", input=user("fail"))

    def found(**filters):
        return [each["thread_id"] for each in sdk.threads.search(**filters)]

    assert found() == [failed, waiting, chosen]
    assert found(sort_by="created_at", sort_order="asc") == [chosen, failed, waiting]
    assert [found(status=each) for each in ("idle", "interrupted", "error")] == [[chosen], [waiting], [failed]]
    assert (found(metadata={"team": "red"}), found(limit=1, offset=1), sdk.threads.count()) == ([chosen], [waiting], 3)
    assert (sdk.threads.get(chosen)["metadata"]["title"], texts(sdk, chosen)[:2]) == ("one two", ["one", "two"])
    assert sdk.threads.update(chosen, metadata={"title": "Costs"})["metadata"]["team"] == "red"
    assert [row["title"] for row in server.http.get("/pawl/threads?search=报销").json()] == ["Costs"]

    (run,) = sdk.runs.list(failed)
    assert (run["status"], run["error"], failure.event) == ("error", failure.data["message"], "error")
    assert "bad key" in run["error"]
    assert sdk.runs.join(failed, run["run_id"])["__error__"] == failure.data
    provider.add(say("Recovered."))
    assert sdk.runs.wait(failed, "agent")["messages"][-1]["content"] == "Recovered."

    sdk.threads.delete(chosen)
    for gone in (chosen, waiting[:8]):
        with pytest.raises(NotFoundError):
            sdk.threads.get(gone)


def test_a_run_outlives_its_client_and_is_replayed_from_any_event(serve, provider):
    server, go = serve(), threading.Event()
    sdk, thread = server.sdk, server.thread()
    # More than the server keeps in memory.
    long = "x" * 400_000
    provider.add(Stream([delta(content=long), go.wait, delta(content=" end"), delta("stop")]))
    stream = sdk.runs.stream(thread, "agent", input=user("hi"), stream_mode=["custom", "values"])
    seen = [next(stream)]
    while seen[-1].data.get("type") != "text":
        seen.append(next(stream))
    stream.close()
    run = seen[0].data["run_id"]

    assert (sdk.threads.get(thread)["status"], sdk.runs.get(thread, run)["status"]) == ("busy", "running")
    for refused in (lambda: sdk.runs.create(thread, "agent", input=user("again")), lambda: sdk.threads.delete(thread)):
        with pytest.raises(ConflictError):
            refused()
    again = sdk.runs.join_stream(thread, run, last_event_id="-1")
    assert [next(again) for _ in seen] == seen
    go.set()
    rest = [*again]
    assert [part.data["text"] for part in rest if part.data.get("type") == "text"] == [" end"]
    assert [*sdk.runs.join_stream(thread, run, last_event_id=seen[-1].id)] == rest
    only_values = [part.event for part in sdk.runs.join_stream(thread, run, stream_mode=["values"])]
    assert only_values == ["metadata", "values", "values", "end"]
    assert texts(sdk, thread) == ["hi", f"{long} end"]


def test_runs_are_cancelled_and_limited(serve, provider):
    server = serve("--max-runs", 1)
    sdk, thread = server.sdk, server.thread()
    provider.add(stalling(), stalling(), say("Finished."))
    run = sdk.runs.create(thread, "agent", input=user("hi"))["run_id"]
    wait_until(lambda: provider.requests)
    refused = server.http.post(f"/threads/{server.thread()}/runs", json={"assistant_id": "agent", "input": user("hi")})
    assert (refused.status_code, "--max-runs" in refused.text) == (429, True)
    sdk.runs.cancel(thread, run, wait=True)
    assert (sdk.runs.get(thread, run)["status"], sdk.threads.get_state(thread)["next"]) == ("interrupted", ["model"])
    assert [*sdk.runs.join_stream(thread, run)][-1].data == {"status": "interrupted"}

    stream = sdk.runs.stream(thread, "agent", on_disconnect="cancel")
    run = next(stream).data["run_id"]
    wait_until(lambda: len(provider.requests) == 2)
    stream.close()
    sdk.runs.join(thread, run)
    assert len(sdk.runs.list(thread, status="interrupted")) == 2
    assert sdk.runs.wait(thread, "agent")["messages"][-1]["content"] == "Finished."


def test_an_answer_counts_once_and_only_for_its_own_pause(serve, provider):
    server = serve("--tools", bank.__file__)
    sdk, thread = server.sdk, server.thread()
    provider.add(calls(("pay", {"amount": 1}), ("pay", {"amount": 2})), call("pay", amount=3), say("Paid."))
    (first,) = sdk.runs.wait(thread, "agent", input=user("pay"))["__interrupt__"]
    state = sdk.threads.get_state(thread)
    assert state["interrupts"] == state["tasks"][0]["interrupts"] == [first]

    def answer(command):
        return server.http.post(f"/threads/{thread}/runs", json={"assistant_id": "agent", "command": command})

    def edit(name, **args):
        return {"type": "edit", "edited_action": {"name": name, "args": args}}

    for command, cause in [
        (decide(first, "approve"), "2 calls are waiting"),
        (decide(first, "approve", "maybe"), "decisions.1.type"),
        (decide(first, "approve", "edit"), "edited_action"),
        (decide(first, "approve", edit("pay", amount="much")), "amount"),
        (decide(first, "approve", edit("wire", amount=2)), "not the tool"),
        (decide({"id": "0" * 32}, "approve", "approve"), "not this thread's"),
        ({"resume": True}, "resume"),
    ]:
        refused = answer(command)
        assert (refused.status_code, cause in refused.json()["detail"]) == (422, True), refused.text
    assert (len(sdk.runs.list(thread)), sdk.threads.get(thread)["status"], bank.logged()) == (1, "interrupted", [])

    with ThreadPoolExecutor(4) as pool:
        replies = [*pool.map(answer, [decide(first, "reject", edit("pay", amount=20))] * 4)]
    (taken,) = [reply.json() for reply in replies if reply.status_code not in (409, 422)]
    (second,) = sdk.runs.join(thread, taken["run_id"])["__interrupt__"]
    assert "already answered" in answer(decide(first, "approve")).text
    assert (bank.logged(), results_sent(provider)[1].endswith("paid 20")) == (["20"], True)
    # As Agent Chat UI answers: with no id.
    sdk.runs.wait(thread, "agent", command={"resume": {"decisions": [{"type": "approve"}]}})
    assert "Nothing is waiting" in answer(decide(second, "approve")).text
    assert bank.logged() == ["20", "3"]


def test_the_example_in_the_docs(serve, provider, workspace, monkeypatch, capsys):
    monkeypatch.setenv("PAWL_TOKEN", "example-token")
    provider.add(call("write_file", path="a.txt", content="hi"), say("Written."))
    example = (ROOT / "docs" / "server.md").read_text().split("```py\n")[1].partition("```")[0]
    exec(example.replace("http://127.0.0.1:7295", serve().url), {})
    assert (capsys.readouterr().out, (workspace / "a.txt").read_text()) == ("Written.\n", "hi")


def test_the_javascript_sdk(serve, provider, workspace, node_packages):
    packages = node_packages("@langchain/langgraph-sdk@1.17.0", "@langchain/core@1.3.2")
    server = serve()
    provider.add(call("write_file", path="a.txt", content="hello"), say("It is written."), stalling())
    script = Path(__file__).with_name("test_server_client.mjs").read_text()
    command = [shutil.which("node"), "--input-type=module", "-", server.url, server.token]
    done = subprocess.run(command, input=script, cwd=packages.parent, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "asked": "write_file",
        "waiting": ["Write it"],
        "streamed": "It is written.",
        "replayed": "It is written.",
        "types": ["human", "ai", "tool", "ai"],
        "repeated": 422,
        "statuses": ["interrupted", "success", "success"],
        "left": 0,
    }
    assert (workspace / "a.txt").read_text() == "hello"
