import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import pawl
from pawl.common.errors import PawlError, UsageError
from pawl.models.local import model as embedded
from pawl.models.local.model import local_model

pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")
WEIGHTS = b"GGUF" + bytes(200_000)

FETCH = """
import sys
from pawl.common.errors import PawlError
from pawl.common.events import listening
from pawl.models.local.files import model_file
try:
    with listening(lambda notice: print(notice["text"], file=sys.stderr)):
        print(model_file(sys.argv[1]))
except PawlError as error:
    print(f"{type(error).__name__}: {error}")
"""

CHAT = """
import os, signal
from pawl.models.local.model import local_model
model = local_model(max_tokens=4)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print(model.openai_api_base, flush=True)
    input()
    os._exit(0)
except KeyboardInterrupt:
    print(bool(model.invoke("Say hello.").text))
"""


def python(script, *args, **env):
    return subprocess.Popen(
        [sys.executable, "-P", "-c", script, *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | env,
        start_new_session=True,
    )


def output(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out.strip()


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        name = path.removeprefix("/acme/tiny/resolve/main/")
        listing = {"id": "acme/tiny", "siblings": [{"rfilename": file} for file in hub.files]}
        body = json.dumps(listing).encode() if path == "/api/models/acme/tiny" else hub.files.get(name, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{len(body)}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        if self.command == "HEAD":
            return
        if name in hub.files:
            hub.downloads.append(name)
            hub.downloading.set()
            hub.may_send.wait()
        self.wfile.write(body)

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    """A model hub that has one repository, `acme/tiny`."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.cache = cache
        self.files = dict.fromkeys(["mmproj-Q4_K_M.gguf", "tiny-F16.gguf", "tiny-Q4_K_M.gguf"], WEIGHTS)
        self.downloads = []
        self.downloading, self.may_send = threading.Event(), threading.Event()
        self.may_send.set()

    def fetch(self, name="acme/tiny", prelude=""):
        endpoint = f"http://127.0.0.1:{self.server_port}"
        return python(prelude + FETCH, name, HF_ENDPOINT=endpoint, XDG_CACHE_HOME=str(self.cache), HF_TOKEN="unused")

    def stop(self):
        self.may_send.set()
        self.shutdown()
        self.server_close()

    def stored(self):
        return [path.name for path in (self.cache / "pawl/models").iterdir() if path.is_dir()]


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
    yield hub
    hub.stop()


def test_importing_loads_nothing_heavy():
    loaded = output(python("import sys, pawl.models.local.model; print(*sys.modules)")).split()
    assert not {"langchain_core", "huggingface_hub", "numpy", "xllamacpp"} & set(loaded)


def test_without_the_extra_both_ways_to_a_model_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"PAWL_BASE_URL.*pip install .*\[local\]"):
        local_model()


@pytest.mark.parametrize("name", ["gone.gguf", "nowhere/gone.gguf", "models/old/gone.gguf", "models", Path("a/b")])
def test_a_missing_file_is_not_looked_for_on_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    with pytest.raises(UsageError, match="Cannot read the model file"):
        local_model(name)


@pytest.mark.parametrize(("content", "message"), [(b"<html>", "not a GGUF file"), (b"GGUF\x03\0\0\0", "Cannot run")])
def test_a_bad_file_is_one_error_and_no_noise(content, message, tmp_path, capfd):
    (tmp_path / "bad.gguf").write_bytes(content)
    with pytest.raises(PawlError, match=message):
        local_model(tmp_path / "bad.gguf")
    assert capfd.readouterr() == ("", "")


def test_a_downloaded_model_needs_no_network(hub):
    path = output(hub.fetch())
    hub.stop()
    assert output(hub.fetch()) == path
    assert Path(path).read_bytes() == WEIGHTS
    assert hub.downloads == ["tiny-Q4_K_M.gguf"]


def test_a_named_file_comes_with_its_other_parts(hub):
    parts = ["big/tiny-00001-of-00002.gguf", "big/tiny-00002-of-00002.gguf"]
    hub.files |= dict.fromkeys(parts, WEIGHTS)
    assert Path(output(hub.fetch(f"acme/tiny/{parts[1]}"))).match(parts[0])
    assert hub.downloads == parts


def test_two_processes_share_one_download(hub):
    hub.may_send.clear()
    first = hub.fetch()
    assert hub.downloading.wait(60)
    second = hub.fetch()
    assert second.stderr.readline().startswith("Waiting for another process")
    hub.may_send.set()
    assert output(second) == output(first)
    assert len(hub.downloads) == 1


def test_a_killed_download_is_not_taken_for_a_model(hub):
    hub.may_send.clear()
    with hub.fetch() as killed:
        assert hub.downloading.wait(60)
        killed.kill()
    hub.may_send.set()
    assert Path(output(hub.fetch())).read_bytes() == WEIGHTS
    assert hub.stored() == ["acme--tiny"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/other", "Hugging Face does not offer acme/other"),
        ("acme/tiny/other.gguf", "acme/tiny has no file other.gguf"),
        ("acme/tiny", "acme/tiny holds no GGUF file"),
    ],
)
def test_an_unusable_name_is_refused_before_any_weights_are_fetched(hub, name, message):
    hub.files = {"config.json": b'{"model_type": "gpt2"}', "model.safetensors": WEIGHTS}
    assert output(hub.fetch(name)).startswith(f"UsageError: {message}")
    assert "model.safetensors" not in hub.downloads
    assert hub.stored() == []


def test_no_network(hub):
    hub.stop()
    assert output(hub.fetch()).startswith("PawlError: Cannot download acme/tiny")


@posix_only
def test_no_room_on_the_disk(hub):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    assert output(hub.fetch(prelude=full_disk)).startswith("PawlError: Cannot store acme/tiny")
    assert hub.stored() == []


def calculate(expression: str):
    """Evaluate an arithmetic expression."""


@pytest.mark.real_model
def test_the_model_streams_a_structured_tool_call_and_then_its_answer():
    model, question = local_model().bind_tools([calculate]), "What is 47 * 89?"
    first, *rest = model.stream(question)
    reply = sum(rest, first)
    [call] = reply.tool_calls
    assert (call["name"], call["args"]["expression"].replace(" ", "")) == ("calculate", "47*89")
    result = {"role": "tool", "tool_call_id": call["id"], "content": "4183"}
    pieces = [chunk.text for chunk in model.stream([question, reply, result])]
    assert len(pieces) > 2
    assert "4183" in "".join(pieces).replace(",", "")


@pytest.mark.real_model
def test_a_long_reply_is_cut_at_a_quarter_of_the_context():
    reply = local_model(context_tokens=256).invoke("Write a long story about a lighthouse.")
    assert reply.usage_metadata["output_tokens"] == 64


@pytest.mark.real_model
def test_one_server_serves_every_call_and_asks_for_its_key():
    model, again = local_model(), local_model(temperature=0.5)
    assert (again.openai_api_base, again.temperature, again.small) == (model.openai_api_base, 0.5, True)
    address = urlsplit(model.openai_api_base)
    assert address.hostname == "127.0.0.1"
    connection = HTTPConnection(address.netloc)
    connection.request("POST", "/v1/chat/completions", json.dumps({"messages": [{"role": "user", "content": "Hi"}]}))
    assert connection.getresponse().status == 401


def accepts_connections(address):
    with socket.socket() as probe:
        return probe.connect_ex((address.hostname, address.port)) == 0


@pytest.mark.real_model
@pytest.mark.parametrize("killed", [True, False], ids=["killed", "os._exit"])
def test_the_server_ends_with_its_parent(killed):
    parent = python(CHAT)
    address = urlsplit(parent.stdout.readline().strip())
    assert accepts_connections(address)
    if killed:
        parent.kill()
    parent.communicate("\n")
    deadline = time.monotonic() + 60
    while accepts_connections(address):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@posix_only
@pytest.mark.real_model
def test_a_chat_goes_on_after_ctrl_c_and_past_any_proxy(hub):
    local_model()  # downloaded before the proxy is in the way
    proxy = f"http://127.0.0.1:{hub.server_port}"
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY", "OPENAI_PROXY"], proxy)
    with python(CHAT, **proxies, no_proxy="", NO_PROXY="") as parent:
        parent.stdout.readline()
        os.killpg(parent.pid, signal.SIGINT)
        assert (parent.stdout.read(), parent.stderr.read()) == ("True\n", "")


@pytest.mark.real_model
def test_an_agent_starts_a_dead_server_again(workspace):
    with pawl.Agent("local") as agent:
        address = agent.warm_up().spec.model.openai_api_base
        (server,) = [each for each in embedded._servers.values() if address.startswith(each.address)]
        server.process.kill()
        server.process.wait()
        assert "4183" in agent.run("What is 47 * 89?").answer.replace(",", "")
