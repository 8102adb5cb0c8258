"""The conversation that every subject has, and a server that plays the model's side and checks the other."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pydoc_data.topics import topics
from typing import Any
from urllib.parse import urlsplit

import orjson

TASK = "Read the manual page by page, and then tell me what it says about names."
PAGE_CHARS = 1900


@cache
def prose() -> str:
    """Python's language reference without its repeats, since one repeated word would flatter compression."""
    paragraphs = (" ".join(each.split()) for topic in topics.values() for each in topic.split("\n\n"))
    return " ".join(dict.fromkeys(paragraphs))


def passage(number: int, chars: int) -> str:
    start = number * chars % (len(prose()) - chars)
    return prose()[start : start + chars]


def fetch_page(number: int, reason: str) -> str:
    """Fetch one page of the manual, and mark it as read."""
    return f"Page {number}. {passage(number, PAGE_CHARS)}"


@dataclass
class Script:
    """What the model does with the next task, and what it has seen since."""

    rounds: int = 0
    words: int = 40
    calls: int = 0
    results: int = 0
    summaries: int = 0
    first_at: float = 0
    first_bytes: int = 0
    last_messages: int = 0
    last_has_task: bool = False
    answer: str = ""


def _reply(script: Script, number: int, request: dict[str, Any]) -> tuple[list[dict[str, Any]], str]:
    """The deltas of the next reply, and its finish reason."""
    messages = request["messages"]
    if not request.get("tools"):
        script.summaries += 1
        return [{"content": passage(number, 600)}], "stop"
    if not request.get("stream"):
        raise ValueError("the subject did not ask for a stream")
    last = str(messages[-1]["content"])
    # Masking may shorten a result a little.
    script.results += f"Page {script.calls}. " in last and len(last) > 0.9 * PAGE_CHARS
    if script.calls == script.rounds:
        script.last_messages = len(messages)
        script.last_has_task = any(each["role"] == "user" and TASK in str(each["content"]) for each in messages)
        words = [f" {word}" for word in islice(cycle(passage(number, 5000).split()), script.words)]
        script.answer = "".join(words)
        return [{"content": word} for word in words], "stop"
    script.calls += 1
    arguments = orjson.dumps({"number": script.calls, "reason": passage(number, 30)}).decode()
    start = {"id": f"call_{number}", "type": "function", "function": {"name": fetch_page.__name__, "arguments": ""}}
    pieces = [{"function": {"arguments": arguments[at : at + 16]}} for at in range(0, len(arguments), 16)]
    return [{"tool_calls": [{"index": 0, **piece}]} for piece in (start, *pieces)], "tool_calls"


class _Server(ThreadingHTTPServer):
    script = Script()
    requests = 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send(orjson.dumps(self.server.script))

    def do_PUT(self) -> None:
        self.server.script = Script(**orjson.loads(self._body()))
        self.do_GET()

    def do_POST(self) -> None:
        body, script = self._body(), self.server.script
        if not script.first_at:
            script.first_at, script.first_bytes = time.time(), len(body)
        self.server.requests += 1
        request, number = orjson.loads(body), self.server.requests
        deltas, finish = _reply(script, number, request)
        deltas[0]["role"] = "assistant"
        head = {"id": f"reply_{number}", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        sent = len(body) // 4
        usage = {"prompt_tokens": sent, "completion_tokens": len(deltas), "total_tokens": sent + len(deltas)}
        if not request.get("stream"):
            choice = {"index": 0, "message": deltas[0], "finish_reason": finish}
            return self._send(orjson.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage}))
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        events = [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": usage}]
        lines = [b"data: %s\n\n" % data for data in (*map(orjson.dumps, events), b"[DONE]")]
        # An HTTP chunk for each event, but one write, so that the scheduler does not decide how often a client wakes.
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(line), line) for line in (*lines, b""))
        return self._write(b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked", chunks)

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _send(self, data: bytes) -> None:
        self._write(b"Content-Type: application/json\r\nContent-Length: %d" % len(data), data)

    def _write(self, headers: bytes, data: bytes) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n%s" % (headers, data))


@contextmanager
def serving() -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def control(url: str, **script: int) -> Script:
    """Start a new script; or, given none, fetch what the server has seen of the present one."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("PUT" if script else "GET", "/", orjson.dumps(script) if script else None)
        return Script(**orjson.loads(connection.getresponse().read()))
