import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from command import wait_until
from node_packages import MCP_SERVERS, node_packages  # noqa: F401
from paths import MCP_SERVER
from web_site import Site

from pawl.common.errors import UsageError
from pawl.common.events import listening
from pawl.tools.mcp.adapter import tool_name
from pawl.tools.mcp.connection import disconnect_all
from pawl.tools.mcp.tools import ServerConfig, mcp_tools, read_servers
from pawl.tools.traits import NothingDone, OutcomeUnknown

pytestmark = pytest.mark.slow
# The reference server has no setting for its address, and would listen on all of them.
ON_LOOPBACK = """import net from "node:net";
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, Number(port), "127.0.0.1", ...rest) };
"""


def scripted(*flags, extra=0):
    return {"command": sys.executable, "args": [str(MCP_SERVER), extra, *flags]}


def python(code, **entry):
    return {"command": sys.executable, "args": ["-c", code], **entry}


def read(folder, **entries):
    return read_servers(json.dumps({"mcpServers": entries}), folder / ".mcp.json")


def result(tool, **arguments):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": arguments})


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def notices():
    texts = []
    with listening(lambda event: texts.append(event["text"])):
        yield texts


@pytest.fixture
def load(tmp_path):
    def load(timeout=60, **entries):
        return {tool.name: tool for tool in mcp_tools(read(tmp_path, **entries), tmp_path, timeout=timeout)}

    yield load
    disconnect_all()


@pytest.fixture(scope="module")
def programs(node_packages):  # noqa: F811
    return node_packages(*MCP_SERVERS) / ".bin"


@contextmanager
def listening_server(programs, folder, transport, port):
    (folder / "loopback.mjs").write_text(ON_LOOPBACK)
    command = ["node", "--import", folder / "loopback.mjs", programs / "mcp-server-everything", transport]
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"], "PORT": str(port)}) as server:
        try:
            wait_until(lambda: accepts(port))
            yield server
        finally:
            server.kill()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def test_a_standard_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    servers = read(
        tmp_path,
        local={"command": "run", "args": ["${UNSET_NAME:-plain}", 1], "env": {"KEY": "${TOKEN}"}, "cwd": "sub", "x": 1},
        web={"type": "streamable-http", "url": "http://localhost/mcp", "headers": {"X-Key": "is ${TOKEN:-none}"}},
        old={"url": "http://localhost/sse"},
        off={"command": "${UNSET_NAME}", "disabled": True},
    )
    assert servers == {
        "local": ServerConfig("stdio", "run", ("plain", "1"), (("KEY", "secret"),), tmp_path / "sub"),
        "web": ServerConfig("http", url="http://localhost/mcp", headers=(("X-Key", "is secret"),)),
        "old": ServerConfig("sse", url="http://localhost/sse"),
    }
    assert "secret" not in repr(servers)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("run", "must be an object"),
        ({}, 'needs a "command"'),
        ({"command": ["run"]}, "not text"),
        ({"command": "run", "args": "-y"}, "must be a list"),
        ({"command": "run", "env": ["A=1"]}, "must be an object"),
        ({"command": "${UNSET_NAME}"}, "UNSET_NAME is not set"),
        ({"type": "ws", "url": "ws://localhost"}, "stdio, http or sse"),
        ({"type": "http"}, "must begin with http"),
    ],
)
def test_a_bad_entry_costs_only_itself(tmp_path, notices, entry, problem):
    assert list(read(tmp_path, bad=entry, good={"command": "run"})) == ["good"]
    assert len(notices) == 1 and "'bad'" in notices[0] and problem in notices[0]


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": []}'])
def test_a_bad_file_is_named(text):
    with pytest.raises(UsageError, match=r"\.mcp\.json"):
        read_servers(text, Path(".mcp.json"))


def test_names_are_valid_and_never_collide():
    parts = ["read", "file", "a", "a_", "_a", "a_a", "a__a", "a.a", "a a", "文件", "地图", "", "x" * 99, "x" * 100]
    names = [tool_name(server, tool) for server in parts for tool in parts]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and "__" in name for name in names)
    assert tool_name("my_files", "read-file") == "my_files__read-file"


def test_the_filesystem_server(load, programs, tmp_path):
    tools = load(files={"command": str(programs / "mcp-server-filesystem"), "args": ["."]})
    assert result(tools["files__write_file"], path=str(tmp_path / "a.txt"), content="你好").status == "success"
    assert result(tools["files__read_text_file"], path=str(tmp_path / "a.txt")).content == "你好"
    missing = result(tools["files__read_text_file"], path=str(tmp_path / "b.txt"))
    assert missing.status == "error" and "ENOENT" in missing.content
    assert all(tool.metadata == {"mcp": True, "untrusted": True} for tool in tools.values())


def test_the_everything_server(load, programs, monkeypatch, notices):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    tools = load(all={"command": str(programs / "mcp-server-everything"), "env": {"GIVEN": "yes"}})
    environment = json.loads(tools["all__get-env"].invoke({}))
    assert environment["GIVEN"] == "yes" and "OPENAI_API_KEY" not in environment
    [image] = [block for block in result(tools["all__get-tiny-image"]).content if block["type"] == "image"]
    assert image["mime_type"] == "image/png" and image["base64"].startswith("iVBOR")
    assert "temperature" in json.loads(tools["all__get-structured-content"].invoke({"location": "Chicago"}))
    assert "](demo://" in tools["all__get-resource-links"].invoke({"count": 1})
    assert notices == []


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_an_http_server_that_restarts_and_then_dies_in_a_call(load, programs, tmp_path, port, transport, path):
    with listening_server(programs, tmp_path, transport, port):
        tools = load(all={"type": transport, "url": f"http://127.0.0.1:{port}/{path}"})
        assert await tools["all__echo"].ainvoke({"message": "one"}) == "Echo: one"
    with listening_server(programs, tmp_path, transport, port) as server:
        assert await tools["all__echo"].ainvoke({"message": "two"}) == "Echo: two"
        call = asyncio.create_task(tools["all__trigger-long-running-operation"].ainvoke({"duration": 60}))
        await asyncio.sleep(1)
        server.kill()
        with pytest.raises(OutcomeUnknown):
            await call
    with pytest.raises(NothingDone, match="was not sent"):
        await tools["all__echo"].ainvoke({"message": "three"})


def test_a_server_of_the_newest_protocol_keeps_its_connection(load):
    code = "import os; from mcp.server.mcpserver import MCPServer; s = MCPServer('new')"
    tool = load(new=python(f"{code}; s.tool('pid')(lambda: os.getpid()); s.run()"))["new__pid"]
    assert int(tool.invoke({})) == int(tool.invoke({}))


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_headers_are_sent_and_a_refusal_is_named(load, notices, transport):
    with Site() as site:
        entry = {"type": transport, "url": site.page("/mcp", status=401), "headers": {"Authorization": "Bearer key"}}
        assert load(web=entry) == {}
    assert site.requests[0].headers["Authorization"] == "Bearer key"
    assert "HTTP 401" in notices[0]


def test_one_connection_serves_every_task_thread_and_loop(load):
    first, second = load(s=scripted())["s__pid"], load(s=scripted())["s__pid"]
    assert first is second
    assert first.invoke({}) == asyncio.run(first.ainvoke({})) == asyncio.run(first.ainvoke({}))


def test_results_and_awkward_argument_names(load):
    tools = load(s=scripted())
    arguments = {"config": 1, "callbacks": 2, "run_manager": 3, "self": 4}
    assert json.loads(tools["s__echo"].invoke(arguments)) == arguments
    assert tools["s__structured"].invoke({}) == '{"城市": 1}'
    refused = result(tools["s__refuse"])
    assert (refused.status, refused.content) == ("error", "Error: Not today")


def test_a_lost_call_is_not_sent_again_and_the_next_one_reconnects(load, tmp_path):
    tools = load(s=scripted())
    with pytest.raises(OutcomeUnknown):
        tools["s__crash"].invoke({})
    pid = int(tools["s__pid"].invoke({}))
    os.kill(pid, signal.SIGKILL)
    assert int(tools["s__pid"].invoke({})) != pid
    assert (tmp_path / "calls.log").read_text().split() == ["crash", "pid", "pid"]


async def test_a_cancelled_call_leaves_the_connection_usable(load, tmp_path):
    tools = load(s=scripted())
    pid = await tools["s__pid"].ainvoke({})
    call = asyncio.create_task(tools["s__slow"].ainvoke({"seconds": 0.5}))
    await asyncio.to_thread(wait_until, lambda: "slow" in (tmp_path / "calls.log").read_text())
    call.cancel()
    assert await asyncio.gather(tools["s__pid"].ainvoke({}), tools["s__pid"].ainvoke({})) == [pid, pid]


def test_bad_servers_cost_only_their_own_tools(load, notices, capfd):
    tools = load(
        good=scripted("--broken"),
        missing={"command": "./no-such-program"},
        dying=python("import os; exit('bad key ' + os.environ['KEY'])", env={"KEY": "sk-0123456789"}),
        flooding=python("while True: print('y')"),
        unreachable={"url": "http://127.0.0.1:9/mcp"},
    )
    assert len(tools) == 6 and tools["good__echo"].invoke({}) == "{}"
    said = "\n".join(notices)
    expected = ["no-such-program", "bad key ***", "not MCP", "'unreachable' failed", "'bad_type'", "'bad_ref'"]
    assert [text for text in expected if text not in said] == []
    assert capfd.readouterr() == ("", "")


def test_a_slow_server_is_waited_for_once_and_joins_when_it_is_ready(load, notices, tmp_path):
    gate = 'until [ -e go ]; do sleep 0.05; done; exec "$@"'
    entry = {"command": "sh", "args": ["-c", gate, "sh", sys.executable, *scripted()["args"]]}
    assert load(1, slow=entry) == {} and "did not answer within 1 seconds" in notices[0]
    # These would take two minutes if each waited again.
    began = time.monotonic()
    assert not any(load(1, slow=entry) for _ in range(120)) and time.monotonic() - began < 60
    (tmp_path / "go").touch()
    wait_until(lambda: "slow__pid" in load(1, slow=entry))


def test_200_tools_load(load):
    assert len(load(s=scripted(extra=194))) == 200


def test_a_server_ends_when_pawl_does_and_prints_nothing(tmp_path):
    code = """import pathlib, sys; from pawl.tools.mcp.tools import *
print(mcp_tools(read_servers(sys.argv[1], pathlib.Path()), pathlib.Path(), timeout=60)[0].invoke({}))"""
    servers = json.dumps({"mcpServers": {"s": scripted("--linger")}})
    done = subprocess.run([sys.executable, "-c", code, servers], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == "" and not is_running(int(done.stdout))
