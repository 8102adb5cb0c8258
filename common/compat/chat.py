"""The private names of langchain-openai and langchain-core that `ChatModel` uses."""

from functools import cache
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.utils._merge import merge_dicts
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models._compat import _convert_from_v1_to_chat_completions as without_v1_blocks
from langchain_openai.chat_models.base import _LEAVE_STRICT_UNSET_KWARG as LEAVE_STRICT_UNSET
from langchain_openai.chat_models.base import _chat_finish_reason_fields as finish_reason_fields
from langchain_openai.chat_models.base import _construct_lc_result_from_responses_api as result_from_response
from langchain_openai.chat_models.base import _convert_message_to_dict as message_to_dict
from langchain_openai.chat_models.base import _create_usage_metadata as usage_metadata

__all__ = [
    "LEAVE_STRICT_UNSET",
    "finish_reason_fields",
    "merge_dicts",
    "message_to_dict",
    "result_from_response",
    "usage_metadata",
    "without_v1_blocks",
]


class ChatOpenAIBase(ChatOpenAI):
    """`ChatOpenAI`, with public names for the private methods that a subclass needs."""

    def default_options(self) -> dict[str, Any]:
        return self._default_params

    def wants_stream(self, *, async_api: bool, run_manager: object, **options: Any) -> bool:
        """Whether a setting or a listener asks for a streamed reply."""
        return super()._should_stream(async_api=async_api, run_manager=run_manager, **options)  # pyright: ignore[reportArgumentType]

    def wants_responses_api(self, options: dict[str, Any]) -> bool:
        return super()._use_responses_api(options)

    def _use_responses_api(self, payload: dict[str, Any]) -> bool:
        return self.wants_responses_api(payload)

    def _should_stream(self, *, async_api: bool, run_manager: object = None, **kwargs: Any) -> bool:
        """Send `invoke` to `_generate` always. That streams by itself, so it can retry, and need not add up chunks."""
        return run_manager is None and super()._should_stream(async_api=async_api, **kwargs)

    def _convert_input(self, model_input: LanguageModelInput) -> PromptValue:
        """A list of messages needs no second validation, whose cost would grow with the conversation."""
        if isinstance(model_input, list) and all(issubclass(kind, BaseMessage) for kind in set(map(type, model_input))):
            return ChatPromptValue.model_construct(messages=model_input)
        return super()._convert_input(model_input)


def responses_payload(messages: list[BaseMessage], options: dict[str, Any], is_stateful: bool) -> dict[str, Any]:
    """The body that `ChatOpenAI` would send to `/responses`, given these options and no others."""
    return _blank_model(is_stateful)._get_request_payload(messages, **options)


@cache
def _blank_model(is_stateful: bool) -> ChatOpenAI:
    return ChatOpenAIBase.model_construct(use_responses_api=True, use_previous_response_id=is_stateful)
