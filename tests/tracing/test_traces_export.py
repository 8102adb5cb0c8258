"""Traces leave the machine only when the user asks: to OpenTelemetry, or to LangSmith."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from scripted import call, calls, error, say
from warm import pawl_json, start

pytestmark = pytest.mark.slow
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}
# Loaded before Pawl, it notes each address that the process looks up or connects to.
WATCH = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[:2] if event == "socket.getaddrinfo" else arguments[1]
        host = address[0].decode() if isinstance(address[0], bytes) else address[0]
        print("contact", host, address[1], file=sys.stderr)

sys.addaudithook(watch)
"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.received.append((self.path, self.headers, body))
        answer = b"" if self.path == "/v1/traces" else json.dumps({"version": "0.12.0"}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PATCH = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def spans_at(receiver):
    requests = [ExportTraceServiceRequest.FromString(body) for path, _, body in receiver.received]
    batches = [batch for request in requests for batch in request.resource_spans]
    assert {attributes(batch.resource)["service.name"] for batch in batches} == {"pawl"}
    return [span for batch in batches for scope in batch.scope_spans for span in scope.spans]


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def test_the_same_spans_reach_an_otlp_receiver_by_the_exit(pawl, provider, receiver):
    provider.add(error(500, "busy"), calls(("calculate", {"expression": "321*123"}), usage=USAGE), error(400, "no"))
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue"}
    thread = pawl.json("run", "work it out", env={**env, "OTEL_BSP_SCHEDULE_DELAY": "600000"}, code=1)["thread_id"]
    *children, root = spans = spans_at(receiver)
    chat, decision, tool, failed = children
    names = ["chat scripted", "decide calculate", "execute_tool calculate", "chat scripted", "invoke_agent pawl"]
    assert [span.name for span in spans] == names
    assert {(span.trace_id, span.parent_span_id) for span in children} == {(root.trace_id, root.span_id)}
    assert {attributes(span)["gen_ai.conversation.id"] for span in spans} == {thread}
    stored = [entry["start"] for entry in pawl_json("trace", thread)["entries"]]
    assert [span.start_time_unix_nano / 1e9 for span in children] == pytest.approx(stored, abs=1e-3, rel=0)
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 600,
        "server.address": "127.0.0.1",
    }
    assert attributes(chat).items() >= expected.items()
    assert (chat.kind, [event.name for event in chat.events]) == (chat.SPAN_KIND_CLIENT, ["retry"])
    assert attributes(chat)["gen_ai.response.time_to_first_chunk"] > 0
    assert attributes(decision)["pawl.decision.by"] == "default policy"
    assert attributes(tool)["gen_ai.tool.call.id"] == "call_1"
    assert [span.name for span in spans if "error.type" in attributes(span)] == [failed.name, root.name]
    ((_, headers, body),) = receiver.received
    assert (headers["x-team"], b"321*123" in body, b"39483" in body) == ("blue", False, False)


def test_arguments_and_results_are_sent_if_asked_for_even_after_ctrl_c(pawl, provider, receiver):
    provider.add(call("calculate", expression="321*123"), lambda body: running.send_signal(2) or error(500, "busy"))
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        running = pawl.start("run", "work it out")
    running.communicate()
    (tool,) = (attributes(span) for span in spans_at(receiver) if span.name == "execute_tool calculate")
    assert (running.returncode, tool["gen_ai.tool.call.result"]) == (130, "39483")
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"expression": "321*123"}


def test_a_collector_that_is_down_fails_no_run(pawl, provider):
    provider.add(say("Hello."))
    assert pawl("run", "hi", env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}).stdout == "Hello.\n"


def test_an_unknown_exporter_is_named_and_fails_no_run(provider, workspace):
    provider.add(say("Hello."))
    done = start("run", "hi", env={"OTEL_TRACES_EXPORTER": "pigeon"})
    assert (done.json()["answer"], "pigeon" in done.stderr) == ("Hello.", True)


def test_langsmith_gets_the_run_when_it_is_turned_on(pawl, provider, receiver):
    provider.add(call("calculate", expression="321*123"), say("It is 39483."))
    env = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": receiver.url, "LANGSMITH_API_KEY": "for-langsmith"}
    pawl(
        "run", "work it out", env={**env, "PAWL_API_KEY": "for-the-model", "LANGSMITH_DISABLE_RUN_COMPRESSION": "true"}
    )
    runs = [(headers, body) for path, headers, body in receiver.received if path.startswith("/runs")]
    sent = b"".join(body for _, body in runs)
    assert {headers["x-api-key"] for headers, _ in runs} == {"for-langsmith"}
    assert (b"321*123" in sent, b"It is 39483." in sent, b"for-the-model" in sent) == (True, True, False)


def test_by_default_nothing_is_contacted_but_the_model(pawl, provider, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("watch")).joinpath("sitecustomize.py").write_text(WATCH)
    provider.add(call("calculate", expression="321*123"), say("It is 39483."))
    said = pawl("run", "work it out", env={"PYTHONPATH": str(folder)}).stderr
    contacts = {line for line in said.splitlines() if line.startswith("contact ")}
    assert contacts == {f"contact 127.0.0.1 {urlsplit(provider.url).port}"}
