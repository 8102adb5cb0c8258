"""A real `pawl serve` in a process of its own. Import the fixture `serve`; `serve("--yes")` then starts one."""

import json
import signal
from urllib.parse import unquote

import httpx
import pytest
import warm
from command import wait_until
from langgraph_sdk import get_sync_client
from scripted import Stream, delta

# No name resolves, so the browser reaches nothing but 127.0.0.1.
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Served:
    """`link` opens the page, `sdk` is the official client, and `http` a plain one that sends the token."""

    def __init__(self, *options, port=0, **where):
        self.process = warm.start("serve", "--port", port, *options, **where)
        wait_until(lambda: self.process.stdout.endswith("\n") or self.process.code is not None)
        assert self.process.code is None, self.process.stderr
        printed = json.loads(self.process.stdout)
        self.url, self.link = printed["url"], printed["link"]
        self.port, self.token = int(self.url.rpartition(":")[2]), unquote(self.link.partition("#token=")[2])
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self.sdk = get_sync_client(url=self.url, api_key=None, headers=headers)

    def thread(self):
        return self.sdk.threads.create()["thread_id"]

    def stop(self, number=signal.SIGKILL):
        self.process.signal(number).wait()
        self.http.close()
        self.sdk.close()
        assert "Traceback" not in self.process.stderr, self.process.stderr


def user(text):
    return {"messages": [{"role": "user", "content": text}]}


def decide(pause, *decisions):
    """The command that answers a pause. A decision is a dict, or only its type."""
    decisions = [{"type": each} if isinstance(each, str) else each for each in decisions]
    return {"resume": {pause["id"]: {"decisions": decisions}}}


def stalling():
    """A reply that begins and never ends."""
    return Stream([delta(content="Well")], end="stall")


def texts(sdk, thread):
    return [message["content"] for message in sdk.threads.get_state(thread)["values"]["messages"]]


@pytest.fixture
def serve(provider, workspace):
    started = []

    def start(*options, **where):
        started.append(Served(*options, **where))
        return started[-1]

    yield start
    for server in started:
        server.stop()
