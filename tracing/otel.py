"""Sends spans to OpenTelemetry under the GenAI conventions, if the standard variables ask for it."""

import os
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..checkpoints.spans import Span
from ..common.events import notice
from ..common.extras import how_to_get, is_installed
from ..common.text import well_formed

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter
    from opentelemetry.trace import Span as SentSpan
    from opentelemetry.trace import Tracer

Attributes = dict[str, str | float | None]

# A collector that is down holds up the exit for this long, unless the user sets a time.
_EXPORT_SECONDS = 2
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "gcp.gemini",
}


def export_of(thread_id: str, start: float) -> "Export | None":
    exporters = os.getenv("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    if exporters == "none" or os.getenv("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    tracer = _tracer(exporters)
    return tracer and Export(tracer, thread_id, start)


class Export:
    """One run: an `invoke_agent` span, with the trace's spans as its children."""

    def __init__(self, tracer: "Tracer", thread_id: str, start: float) -> None:
        from opentelemetry.trace import set_span_in_context

        self._tracer, self._thread = tracer, {"gen_ai.conversation.id": thread_id}
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "pawl", **self._thread}
        self._root = tracer.start_span("invoke_agent pawl", attributes=attributes, start_time=_nanoseconds(start))
        self._context = set_span_in_context(self._root)
        capture = os.getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self._with_content = capture.lower() in ("true", "span_only", "span_and_event")

    def send(self, span: Span, whole_result: str | None) -> None:
        """The stored span holds only the start of a long result."""
        from opentelemetry.trace import SpanKind

        details = span.details
        name, attributes = {"model": _of_model, "tool": _of_tool, "decision": _of_decision}[span.kind](span)
        if self._with_content:
            attributes["gen_ai.tool.call.arguments"] = details.get("args") or details.get("args_start")
            attributes["gen_ai.tool.call.result"] = whole_result
            attributes["pawl.decision.reason"] = details.get("reason")
        given = {
            key: well_formed(value) if isinstance(value, str) else value
            for key, value in (attributes | self._thread).items()
            if value is not None
        }
        kind = SpanKind.CLIENT if span.kind == "model" else SpanKind.INTERNAL
        sent = self._tracer.start_span(name, self._context, kind, given, start_time=_nanoseconds(span.start))
        for retry in details.get("retries", ()):
            sent.add_event("retry", {"pawl.retry.reason": well_formed(retry["reason"])}, _nanoseconds(retry["at"]))
        status = details.get("status", "success")
        failure = None if status == "success" else details.get("error", status).partition(":")[0]
        _end(sent, span.start + (span.seconds or 0), failure)

    def close(self, now: float, failure: str | None) -> None:
        _end(self._root, now, failure)


def _of_model(span: Span) -> tuple[str, Attributes]:
    details, server = span.details, urlsplit(span.details.get("server", ""))
    requested, tokens = details.get("requested", span.name), details.get("tokens", {})
    return f"chat {requested}", {
        "gen_ai.operation.name": "chat",
        # Any other server counts as "openai", since it speaks that protocol.
        "gen_ai.provider.name": _PROVIDERS.get(server.hostname or "", "openai"),
        "gen_ai.request.model": requested,
        "gen_ai.response.model": span.name if tokens else None,
        "gen_ai.response.time_to_first_chunk": details.get("first_token_seconds"),
        "gen_ai.usage.input_tokens": tokens.get("input"),
        "gen_ai.usage.output_tokens": tokens.get("output"),
        "gen_ai.usage.cache_read.input_tokens": tokens.get("cached"),
        "server.address": server.hostname,
        "server.port": server.port or {"https": 443, "http": 80}.get(server.scheme),
        "pawl.purpose": details.get("purpose"),
    }


def _of_tool(span: Span) -> tuple[str, Attributes]:
    operation = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"}
    return f"execute_tool {span.name}", _of_call(span) | operation


def _of_decision(span: Span) -> tuple[str, Attributes]:
    """The conventions have no decisions, so these names are Pawl's own."""
    decision = {"pawl.decision": span.details.get("decision"), "pawl.decision.by": span.details.get("by")}
    return f"decide {span.name}", _of_call(span) | decision


def _of_call(span: Span) -> Attributes:
    return {"gen_ai.tool.name": span.name, "gen_ai.tool.call.id": span.details.get("call_id")}


def _end(span: "SentSpan", moment: float, failure: str | None) -> None:
    from opentelemetry.trace import StatusCode

    if failure:
        span.set_attribute("error.type", failure)
        span.set_status(StatusCode.ERROR)
    span.end(_nanoseconds(moment))


def _nanoseconds(moment: float) -> int:
    return int(moment * 1e9)


def _otlp_setting(name: str) -> str | None:
    return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}")


@cache
def _tracer(exporters: str) -> "Tracer | None":
    """Uses a provider of its own, so that a host program's global one is untouched. It flushes on exit."""
    if not is_installed("otel"):
        notice(how_to_get("otel", "Sending traces to OpenTelemetry"))
        return None
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = Resource.create({"service.name": "pawl"})
        provider = TracerProvider(resource=resource)
        for name in exporters.split(","):
            provider.add_span_processor(BatchSpanProcessor(_exporter(name.strip())))
        return provider.get_tracer("pawl")
    except Exception as error:
        notice(f"Not sending traces to OpenTelemetry: {error}.")
        return None


def _exporter(name: str) -> "SpanExporter":
    from importlib.metadata import entry_points

    options = {}
    if name == "otlp":
        name = "otlp_proto_grpc" if _otlp_setting("PROTOCOL") == "grpc" else "otlp_proto_http"
        options = {} if _otlp_setting("TIMEOUT") else {"timeout": _EXPORT_SECONDS}
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        return entry.load()(**options)
    raise LookupError(f"the exporter {name} is not installed (the extra `otel` has the one for OTLP over HTTP)")
