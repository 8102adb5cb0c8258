import json
import subprocess
from contextlib import suppress

import httpx
import pytest
from command import free_port, wait_until
from langgraph_sdk import get_sync_client
from scripted import call, say

STUDIO = "https://smith.langchain.com"


@pytest.fixture
def studio(pawl, provider, tmp_path_factory):
    port = free_port()
    with (tmp_path_factory.mktemp("log") / "studio.log").open("w") as log:
        server = pawl.start("studio", "--port", port, "--no-browser", "--json", stderr=log)
        url = json.loads(server.stdout.readline())["url"]

        def is_up():
            assert server.poll() is None, open(log.name).read()  # noqa: SIM115
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/ok").is_success

        try:
            wait_until(is_up)
            yield url
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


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
    paused = client.runs.wait(thread, "agent", input={"messages": [{"role": "user", "content": "write a note"}]})
    (pause,) = paused["__interrupt__"]
    assert pause["value"]["action_requests"][0]["name"] == "write_file"
    assert [row["status"] for row in pawl.json("threads")] == ["waiting"]

    approval = {"resume": {pause["id"]: {"decisions": [{"type": "approve"}]}}}
    forged = json.dumps({"assistant_id": "agent", "command": approval})
    for headers in ({"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "example.com"}):
        assert httpx.post(f"{studio}/threads/{thread}/runs/wait", content=forged, headers=headers).status_code == 403
    asked = httpx.options(f"{studio}/threads", headers={"Origin": STUDIO, "Access-Control-Request-Method": "POST"})
    assert asked.headers["Access-Control-Allow-Origin"] == STUDIO
    assert not (workspace / "note.txt").exists()

    assert client.runs.wait(thread, "agent", command=approval)["messages"][-1]["content"] == "Written."
    assert (workspace / "note.txt").read_text() == "hello"
    assert [path.name for path in workspace.iterdir()] == ["note.txt"]

    provider.add(say("Still here."))
    assert pawl("run", "-t", thread, "and now?").stdout == "Still here.\n"
    assert len(client.threads.get_state(thread)["values"]["messages"]) == 6
