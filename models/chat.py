"""The chat model."""

from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI


class ChatModel(ChatOpenAI):
    fallback: BaseChatModel | None = None
    context_tokens: int | None = None
    small: bool = False
    connect_timeout: float = 10
    stall_timeout: float = 300

    @property
    def window(self) -> int:
        return self.context_tokens or 128_000
