"""An OpenAI-compatible server that answers from a script, and refuses what a strict provider refuses.

with Provider(call("calculate", expression="6 * 7"), say("42")) as provider:
    ...  # point a model at provider.url, then look at provider.requests
"""

import itertools
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REASONING = ("reasoning_content", "reasoning_details")


@dataclass
class Reply:
    """An assistant message, sent whole or in deltas as the request asks."""

    message: dict
    finish: str = "stop"
    usage: dict | None = None


@dataclass
class Raw:
    """These very bytes, or this JSON, whatever was asked."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """These events: JSON values, or bytes sent as they are. A callable among them is run, to pause or signal.

    `end` is "done", "close" (a tidy end with no [DONE]), "drop" (a broken socket) or "stall" (silence).
    """

    events: list
    end: str = "done"


def say(text, *, finish="stop", usage=None, **fields):
    return Reply({"role": "assistant", "content": text, **fields}, finish, usage)


def call(tool, /, **arguments):
    return calls((tool, arguments))


def calls(*requested, text=None, finish="tool_calls", usage=None, **fields):
    """Each call is (tool, arguments) or (tool, arguments, fields of the call). String arguments are sent as given."""
    tool_calls = [
        {
            "type": "function",
            "function": {"name": tool, "arguments": args if isinstance(args, str) else _json(args)},
            **(extra[0] if extra else {}),
        }
        for tool, args, *extra in requested
    ]
    return say(text, finish=finish, usage=usage, tool_calls=tool_calls, **fields)


def error(status, message, *, headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def delta(finish=None, **fields):
    """One event of a `Stream`."""
    choice = {"index": 0, "delta": fields, "finish_reason": finish}
    return {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "scripted", "choices": [choice]}


class Provider:
    """`refuses` adds the rules of particular providers, by their names in `REFUSALS`. `key` is the key to demand."""

    def __init__(self, *replies, respond=None, refuses=(), key=None):
        self.requests, self.headers, self.paths, self.violations = [], [], [], []
        self.closed = threading.Event()
        self._script, self._respond, self._key = deque(replies), respond, key
        self._refusals = {name: REFUSALS[name] for name in refuses}
        self._call_numbers = itertools.count(1)
        self._reasoned = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def add(self, *replies):
        self._script.extend(replies)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, f"the provider refused: {self.violations}"

    def answer(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.paths.append(path)
            if self._key and headers["Authorization"] != f"Bearer {self._key}":
                return error(401, f"Incorrect API key provided: {headers['Authorization']}", code="invalid_api_key")
            if path.partition("?")[0] not in ("/v1/chat/completions", "/v1/responses"):
                return Raw(b"404 page not found", 404)
            if violation := next(self._violations(path, body), None):
                self.violations.append(violation)
                return error(400, violation)
            reply = self._respond or (self._script.popleft() if self._script else error(400, "The script has ended."))
        reply = reply(body) if callable(reply) else reply
        return self._render(reply, body) if isinstance(reply, Reply) else reply

    def _violations(self, path, body):
        yield from (f"{name} is not supported" for name, applies in self._refusals.items() if applies(body))
        if path.endswith("/responses"):
            return
        yield from _history_violations(body["messages"])
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        if len(set(names)) < len(names):
            yield "two tools share a name"
        names += [each["function"]["name"] for message in body["messages"] for each in message.get("tool_calls", ())]
        yield from (f"invalid tool name {name!r}" for name in names if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name))
        if not body.get("tools") and body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}:
            yield "tool options need at least one tool"
        for sent, message in itertools.product(self._reasoned, body["messages"]):
            if _identity(sent) == _identity(message) and _reasoning(sent) != _reasoning(message):
                yield "reasoning must be passed back unchanged"

    def _render(self, reply, body):
        message = dict(reply.message)
        if "tool_calls" in message:
            message["tool_calls"] = [{"id": f"call_{next(self._call_numbers)}", **c} for c in message["tool_calls"]]
        if _reasoning(message):
            self._reasoned.append(message)
        prompt, completion = len(_json([body["messages"], body.get("tools")])) // 4, len(_json(message)) // 4
        usage = reply.usage or {"prompt_tokens": prompt, "completion_tokens": completion}
        usage = {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"], **usage}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reply.finish}
            return Raw({**delta(), "object": "chat.completion", "choices": [choice], "usage": usage})
        events = [*_deltas(message), delta(reply.finish)]
        if body.get("stream_options", {}).get("include_usage"):
            events.append({**delta(), "choices": [], "usage": usage})
        return Stream(events)


REFUSALS = {
    "responses": lambda body: "messages" not in body,
    "temperature": lambda body: "temperature" in body,
    "max_tokens": lambda body: "max_tokens" in body,
    "max_completion_tokens": lambda body: "max_completion_tokens" in body,
    "late_system": lambda body: any(message["role"] == "system" for message in body["messages"][1:]),
    "array_without_items": lambda body: _has_bare_array(body.get("tools")),
    "forced_tool_choice": lambda body: body.get("tool_choice", "auto") not in ("auto", "none"),
    "not_streaming": lambda body: not body.get("stream"),
    "reasoning": lambda body: any(map(_reasoning, body["messages"])),
}


def _history_violations(messages):
    awaited, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] in awaited:
                awaited.remove(message["tool_call_id"])
            else:
                yield f"result {message['tool_call_id']!r} answers no call"
            if isinstance(message["content"], list) and any(part["type"] != "text" for part in message["content"]):
                yield "a tool message may hold only text"
            continue
        if awaited:
            break
        if message["role"] == "assistant" and message.get("content") is None and not message.get("tool_calls"):
            yield "an assistant message needs content or calls"
        for each in message.get("tool_calls", ()):
            if not each.get("id") or each["id"] in seen:
                yield f"call id {each.get('id')!r} is empty or repeated"
            if not _is_json_object(each["function"]["arguments"]):
                yield f"the arguments of {each.get('id')!r} are not a JSON object"
            seen.add(each.get("id"))
            awaited.append(each.get("id"))
    if awaited:
        yield f"calls {awaited} have no result"


def _is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def _has_bare_array(schema):
    if isinstance(schema, dict):
        return (schema.get("type") == "array" and not schema.get("items")) or _has_bare_array(list(schema.values()))
    return isinstance(schema, list) and any(map(_has_bare_array, schema))


def _identity(message):
    return message["role"], message.get("content") or "", [each["id"] for each in message.get("tool_calls", ())]


def _reasoning(message):
    signatures = [each.get("extra_content") for each in message.get("tool_calls", ())]
    return [value for value in (*map(message.get, REASONING), *signatures) if value]


def _deltas(message):
    yield delta(role="assistant", content="")
    for key, value in message.items():
        if key not in ("role", "content", "tool_calls"):
            yield from (delta(**{key: piece}) for piece in (_words(value) if isinstance(value, str) else [value]))
    yield from (delta(content=word) for word in _words(message["content"] or ""))
    for index, each in enumerate(message.get("tool_calls", ())):
        yield delta(tool_calls=[{**each, "index": index, "function": {**each["function"], "arguments": ""}}])
        for word in _words(each["function"]["arguments"]):
            yield delta(tool_calls=[{"index": index, "function": {"arguments": word}}])


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _json(value):
    return json.dumps(value, ensure_ascii=False)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    provider: Provider


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # tests stop and kill clients on purpose
            self.close_connection = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body, provider = self.rfile.read(length), self.server.provider
        if len(body) < length or provider.closed.is_set():
            raise ConnectionAbortedError
        reply = provider.answer(self.path, self.headers, json.loads(body))
        if isinstance(reply, Stream):
            self._send_stream(reply)
        else:
            data = reply.body if isinstance(reply.body, bytes) else _json(reply.body).encode()
            self._begin(reply.status, {"Content-Type": "application/json", "Content-Length": len(data)} | reply.headers)
            self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_stream(self, stream):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in [*stream.events, b"data: [DONE]\n\n"] if stream.end == "done" else stream.events:
            if callable(event):
                event()
                continue
            data = event if isinstance(event, bytes) else f"data: {_json(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if stream.end == "stall":
            self.server.provider.closed.wait()
        if stream.end in ("drop", "stall"):
            raise ConnectionAbortedError
        self.wfile.write(b"0\r\n\r\n")
