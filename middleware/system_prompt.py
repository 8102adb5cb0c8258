"""What the model is told before the conversation. It is settled when a thread starts, so prompt caches keep hitting."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse

from ..checkpoints import records
from ..checkpoints.records import NOTE
from ..common.errors import UsageError
from ..common.events import notice
from ..nodes.spec import Handler, NodeContext, with_notes
from ..nodes.state import note, system_message
from ..policy.redaction.secret_files import is_secret_file

SYSTEM_PROMPT = (
    "You are Pawl, a helpful assistant. Use tools for facts, and reuse earlier results. "
    "Invent nothing that a tool did not return. Answer in the user's language."
)
_INSTRUCTIONS_FILE = "agents.md"
_LONGEST_INSTRUCTIONS = 32_000


@dataclass(frozen=True)
class SystemPrompt:
    prompt: str
    workspace: Path
    window: int
    # A file's text, without its secrets.
    read: Callable[[Path], str]

    async def __call__(self, context: NodeContext, request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
        today = f"Today is {date.today():%A, %Y-%m-%d}."
        first_day, instructions = await context.ledger.get(records.SYSTEM_PROMPT) or await context.ledger.keep(
            records.SYSTEM_PROMPT, [today, await context.mode.offload(self._instructions)]
        )
        system = system_message(self.prompt, instructions, first_day)
        told = today == first_day or any(
            message.content == today and NOTE in message.response_metadata for message in reversed(request.messages)
        )
        # When the date changes, add a message: rewriting the system prompt would invalidate the prompt cache.
        notes = [] if told else [note("date", today)]
        return await with_notes(inner, request.override(system_message=system), notes)

    def _instructions(self) -> str:
        for file in instruction_files(self.workspace):
            try:
                text = self.read(file).strip()
            except UsageError as error:
                notice(f"Not using {error}")
                continue
            room = min(self.window // 2, _LONGEST_INSTRUCTIONS)
            more = f"\n[Cut here. The rest is in {file.name}.]" if len(text) > room else ""
            return text and f"Instructions from the workspace's {file.name}:\n{text[:room]}{more}"
        return ""


def instruction_files(workspace: Path) -> list[Path]:
    named = [file for file in sorted(workspace.glob("*.[mM][dD]")) if file.name.lower() == _INSTRUCTIONS_FILE]
    # In a cloned repository, AGENTS.md could be a link to a secret or to a file outside the workspace.
    return [file for file in named if file.resolve().is_relative_to(workspace) and not is_secret_file(file.resolve())]
