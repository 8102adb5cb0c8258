"""`response_format`: how a structured answer is asked for, and how it is read."""

from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import (
    AutoStrategy,
    MultipleStructuredOutputsError,
    OutputToolBinding,
    ProviderStrategy,
    ProviderStrategyBinding,
    StructuredOutputError,
    StructuredOutputValidationError,
    ToolStrategy,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_openai.chat_models.base import BaseChatOpenAI

from ...common import compat
from ...common.errors import UsageError

Strategy = ToolStrategy[Any] | ProviderStrategy[Any] | None


class StructuredOutput:
    def __init__(self, response_format: Any = None) -> None:
        self.requested = _wrapped(response_format)
        as_tools = ToolStrategy(self.requested.schema) if isinstance(self.requested, AutoStrategy) else self.requested
        # Made once: a schema without a title gets a random name.
        self._as_tools = as_tools if isinstance(as_tools, ToolStrategy) else None
        specs = self._as_tools.schema_specs if self._as_tools else []
        self.tools = {spec.name: OutputToolBinding.from_schema_spec(spec) for spec in specs}

    def strategy_for(self, request: ModelRequest[Any]) -> Strategy:
        wanted = _wrapped(request.response_format)
        if not isinstance(wanted, AutoStrategy):
            return wanted
        if compat.supports_provider_strategy(request.model, tools=request.tools):
            return ProviderStrategy(wanted.schema)
        return self._as_tools if wanted is self.requested else ToolStrategy(wanted.schema)

    def bind(self, request: ModelRequest[Any], strategy: Strategy) -> Runnable[Any, AIMessage]:
        model, tools, settings = request.model, list(request.tools), request.model_settings
        if isinstance(strategy, ProviderStrategy):
            strict = {"strict": True} if isinstance(model, BaseChatOpenAI) and not model.use_responses_api else {}
            return model.bind_tools(tools, **{**strategy.to_model_kwargs(), **settings, **strict})
        if isinstance(strategy, ToolStrategy):
            names = {spec.name for spec in strategy.schema_specs}
            if undeclared := names - self.tools.keys():
                raise UsageError(f"Middleware asked for {sorted(undeclared)}. Add them to the agent's response_format.")
            tools += [binding.tool for name, binding in self.tools.items() if name in names]
            return model.bind_tools(tools, tool_choice="any", **settings)
        return model.bind_tools(tools, tool_choice=request.tool_choice, **settings) if tools else model.bind(**settings)

    def read(self, reply: AIMessage, strategy: Strategy) -> ModelResponse[Any]:
        if isinstance(strategy, ProviderStrategy) and not reply.tool_calls and not reply.invalid_tool_calls:
            try:
                return ModelResponse(
                    [reply], ProviderStrategyBinding.from_schema_spec(strategy.schema_spec).parse(reply)
                )
            except ValueError as error:
                raise StructuredOutputValidationError(strategy.schema_spec.name, error, reply) from error
        calls = [call for call in reply.tool_calls if call["name"] in self.tools]
        if not calls or not isinstance(strategy, ToolStrategy):
            return ModelResponse([reply])
        try:
            value = self._parse(reply, calls)
            text = strategy.tool_message_content or f"Returning structured response: {value}"
        except StructuredOutputError as error:
            value, text = None, _feedback(error, strategy.handle_errors)
        results = [ToolMessage(text, tool_call_id=call["id"], name=call["name"]) for call in calls]
        return ModelResponse([reply, *results], value)

    def _parse(self, reply: AIMessage, calls: list[Any]) -> Any:
        if len(calls) > 1:
            raise MultipleStructuredOutputsError([call["name"] for call in calls], reply)
        try:
            return self.tools[calls[0]["name"]].parse(calls[0]["args"])
        except ValueError as error:
            raise StructuredOutputValidationError(calls[0]["name"], error, reply) from error


def _wrapped(response_format: Any) -> Any:
    is_strategy = isinstance(response_format, ToolStrategy | ProviderStrategy | AutoStrategy)
    return response_format if is_strategy or response_format is None else AutoStrategy(response_format)


def _feedback(error: StructuredOutputError, handle_errors: Any) -> str:
    """What the model is told about a bad answer; raises if `handle_errors` does not cover it."""
    if isinstance(handle_errors, str):
        return handle_errors
    if isinstance(handle_errors, type | tuple):
        handle_errors = isinstance(error, handle_errors)
    if callable(handle_errors):
        return str(handle_errors(error))
    if not handle_errors:
        raise error
    return f"Error: {error}\n Please fix your mistakes."
