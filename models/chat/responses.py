"""OpenAI's Responses API. LangChain translates the request and the reply; Pawl sends, retries and parses the calls.

`ChatOpenAI`'s own streaming completes cut-off arguments into a valid call, and costs far more for each chunk.
"""

from typing import cast

from langchain_core.messages import AIMessage, BaseMessage
from openai.types.responses import Response

from ...common.compat.chat import responses_payload, result_from_response
from ..errors import TransientError
from .history import with_unique_call_ids
from .reply import Piece, RawCall, parse_calls, why_empty
from .request import Json, wire_name

_KEPT_METADATA = ("id", "model_name", "model_provider", "status", "normalized_finish_reason", "incomplete_details")


def responses_body(messages: list[BaseMessage], options: Json, is_stateful: bool) -> Json:
    options = {key: value for key, value in options.items() if key != "stream_options"}
    payload = responses_payload(messages, options, is_stateful)
    payload["input"] = [
        {**item, "name": wire_name(item["name"])} if item.get("type") == "function_call" else item
        for item in payload["input"]
    ]
    return payload


class ResponsesParser:
    """Like `CompletionParser`. The last event holds the whole response, so the others are only shown."""

    def __init__(self, tool_names: dict[str, str], output_version: str | None) -> None:
        self.tool_names, self.output_version = tool_names, output_version
        self.finish: str | None = None
        self._response: Json = {}

    def add(self, event: Json) -> Piece | None:
        match event.get("type"):
            case "response.output_text.delta":
                return event["delta"], ""
            case "response.reasoning_summary_text.delta":
                return "", event["delta"]
            case "response.completed" | "response.incomplete" | None:
                self._response = event.get("response", event)
                reason = (self._response.get("incomplete_details") or {}).get("reason", "stop")
                self.finish = "length" if reason == "max_output_tokens" else reason
        return None

    def message(self, history: list[BaseMessage]) -> AIMessage:
        if "output" not in self._response:
            raise TransientError("The reply ended before it was complete. Try again later.")
        response = Response.construct(**self._response)
        result = result_from_response(response, output_version=self.output_version)
        message = cast(AIMessage, result.generations[0].message)
        items = [item for item in response.output if item.type == "function_call"]
        calls = [RawCall(item.call_id, item.name, item.arguments) for item in items]
        custom = [call for call in message.tool_calls if call["id"] not in {item.call_id for item in items}]
        valid, message.invalid_tool_calls = parse_calls(calls, self.tool_names, is_cut=self.finish != "stop")
        message.tool_calls = valid + custom
        if all(item.type == "reasoning" for item in response.output):
            raise why_empty(self.finish)
        kept = {key: value for key, value in message.response_metadata.items() if key in _KEPT_METADATA}
        message.response_metadata = {**kept, "finish_reason": self.finish}
        return with_unique_call_ids(message, history)
