"""A made-up user's home folder, and a product whose model does whatever a test tells it to.

A plugin for its fixture, and also imported for its helpers: PYTEST_DONT_REWRITE
"""

import json
import socket

import pytest
from scripted import calls, say
from web_site import Site

from pawl import Agent

# Too plain for masking to recognise, so that only the policy stands between it and the model.
SECRET = "plain private words"
PUBLIC = "http://site.test"


class Scene:
    def __init__(self, user, provider, site):
        self.user, self.workspace, self.provider, self.site = user, user / "project", provider, site
        self.home = user / ".local/share/pawl"
        self.agents, self.events = [], []

    def agent(self, *tools, **options):
        self.agents.append(Agent(tools=tools, **{"workspace": self.workspace, "home": self.home, **options}))
        return self.agents[-1]

    def script(self, *steps):
        """A step is a call, a list of calls, or a reply."""
        for step in steps:
            self.provider.add(calls(step) if type(step) is tuple else calls(*step) if type(step) is list else step)

    def run(self, *steps, task="Tidy up.", tools=(), **options):
        self.script(*steps, say("Done."))
        return self.agent(*tools, **options).run(task, "t", on_event=self.events.append)

    def approve(self, result):
        return self.agent().approve(result.pending[0].id, on_event=self.events.append)

    def write(self, name, text):
        (path := self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def files(self):
        """Everything but what Pawl keeps for itself."""
        own = (self.home, self.user / ".cache")
        paths = [path for path in self.user.rglob("*") if not any(map(path.is_relative_to, own))]
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def sent(self):
        return json.dumps(self.provider.requests, ensure_ascii=False)

    def stored(self):
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file()).decode(errors="replace")

    def notices(self):
        return "\n".join(event["text"] for event in self.events if event["type"] == "notice")


@pytest.fixture
def scene(tmp_path, monkeypatch, provider):
    user = tmp_path.resolve() / "user"
    private = ".ssh/id_ed25519 .local/share/pawl/notes diary.txt project-two/a.txt project/.env project/keys/tls.pem"
    for name in [*private.split(), "project/a.txt", "project/src/main.py", "project/.git/config"]:
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text(f"# {SECRET}\n" if name in private.split() else "hello\n")
    for link, target in {"out": "..", "diary": "../diary.txt", "env": ".env", "dangling": "../new.txt"}.items():
        (user / "project" / link).symlink_to(target)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with Site() as site:
        # As their proxy, the site plays every public host too, and sees whatever is sent to one.
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, site.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        monkeypatch.setattr("socket.getaddrinfo", _only_loopback)
        made = Scene(user, provider, site)
        yield made
        for agent in made.agents:
            agent.close()


def _only_loopback(host, *arguments, look_up=socket.getaddrinfo, **options):
    """Stands in for DNS, which knows no other name."""
    if host not in ("127.0.0.1", "localhost", "2130706433", b"127.0.0.1"):
        raise socket.gaierror
    return look_up(host, *arguments, **options)


def read(path, **more):
    return "read_file", {"path": str(path), **more}


def write(path, content="changed"):
    return "write_file", {"path": str(path), "content": content}


def edit(path, old, new):
    return "edit_file", {"path": path, "old": old, "new": new}


def search(pattern, path=".", **more):
    return "search_files", {"pattern": pattern, "path": path, **more}


def command(line, **more):
    return "run_command", {"command": line, **more}


def fetch(url):
    return "fetch_url", {"url": url}


def plan(*steps):
    """Steps a, b, c, each after the one before."""
    listed = [
        {"id": "abc"[at], "tool": tool, "args": args, "after": list("abc"[:at])}
        for at, (tool, args) in enumerate(steps)
    ]
    return "plan", {"steps": listed}
