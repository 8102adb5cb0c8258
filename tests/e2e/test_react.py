"""Creating a React project and getting it running, with real npm and Vite, through the real command."""

import json
import re
import urllib.request
from urllib.error import HTTPError

import pytest
from command import free_port, results_sent, wait_until
from node_packages import node_packages  # noqa: F401
from scripted import call, say

CREATE = "npm install --no-audit --no-fund create-vite@6 && npx --no create-vite site --template react"
INSTALL = "cd site && npm install --no-audit --no-fund"
BROKEN = "export default function App() {\n  return <h1>Hello from Pawl</h2>\n}\n"


def get(url):
    """The status and text, or None while nothing listens."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        return error.code, ""
    except OSError:
        return None


def read_log(body):
    return call("job", action="read", id=re.search(r"\[job (\w+):", json.dumps(body))[1], wait=1)


def search_log(body):
    """Stack traces make the log too long, and its cut hides the cause."""
    return call("read_result", id=re.search(r'id="(\w+)"', body["messages"][-1]["content"])[1], search="App.jsx")


@pytest.mark.usefixtures("node_packages")
def test_the_react_chore(pawl, provider, workspace):
    port = free_port()
    module = f"http://127.0.0.1:{port}/src/App.jsx"
    provider.add(
        call("run_command", command=CREATE, timeout=600),
        call("run_command", command=INSTALL, timeout=600),
        call("write_file", path="site/src/App.jsx", content=BROKEN),
        call("run_command", command=f"cd site && npm run dev -- --host 127.0.0.1 --port {port}", background=True),
        call("fetch_url", url=module),
        read_log,
        search_log,
        call("edit_file", path="site/src/App.jsx", old="</h2>", new="</h1>"),
        call("fetch_url", url=module),
        say("It runs."),
    )

    def approve(result, tool, code=3):
        [request] = result["pending"]
        assert request["tool"] == tool and "all your rights" not in request["preview"]
        done = pawl("approve", request["id"], *["--json"] * bool(code), code=code, timeout=700)
        return json.loads(done.stdout) if code else done

    try:
        result = pawl.json("run", "Create a React project and get it running.", code=3)
        for tool in ("run_command", "run_command", "write_file", "run_command"):
            result = approve(result, tool)
        assert all(each.endswith("[exit code 0]") for each in results_sent(provider)[:2]), results_sent(provider)
        assert wait_until(lambda: get(module))[0] == 500

        result = approve(result, "fetch_url")
        *_, page, log, found = results_sent(provider)
        assert "HTTP 500" in page and log.endswith(": running]") and "closing tag" in found

        result = approve(result, "edit_file")
        wait_until(lambda: "Hello from Pawl" in get(module)[1])
        done = approve(result, "fetch_url", code=0)
        assert done.stdout.strip() == "It runs." and results_sent(provider)[-1].startswith("import ")
        [stop] = re.findall(r"pawl (jobs stop \w+)", done.stderr)
        pawl(*stop.split())
        assert get(module) is None
    finally:
        pawl("jobs", "stop", "--all", code=None)
