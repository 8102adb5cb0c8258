"""What the model is told before the conversation. It is settled when a thread starts, so prompt caches keep hitting."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from ..nodes.setup import Handler, Step
from ..nodes.state import NOTE, note

SYSTEM_PROMPT = (
    "You are Pawl, a helpful assistant. Use tools for facts, and reuse earlier results. "
    "Invent nothing that a tool did not return. Answer in the user's language."
)


@dataclass(frozen=True)
class Briefing:
    prompt: str

    async def __call__(self, step: Step, request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
        today = f"Today is {date.today():%A, %Y-%m-%d}."
        first_day = await step.ledger.get("briefing") or await step.ledger.keep("briefing", today)
        system = SystemMessage("\n\n".join(filter(None, [self.prompt, first_day])))
        told = today == first_day or any(
            message.content == today and NOTE in message.response_metadata for message in reversed(request.messages)
        )
        # A new day is a new message, since no earlier one is ever rewritten.
        notes = [] if told else [note("date", today)]
        response = await inner(request.override(system_message=system, messages=[*request.messages, *notes]))
        return ModelResponse([*notes, *response.result], response.structured_response)
