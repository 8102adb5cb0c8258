"""Shows the model what it has remembered, without ever changing what a thread was already sent."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import SystemMessage

from ..checkpoints.records import MEMORY, NOTE
from ..nodes.spec import Handler, NodeContext, with_notes
from ..nodes.state import history_stats, last_turn, note, system_message
from ..tools.memory import all_facts, most_relevant, namespace_of

# Up to this size, the model gets every fact. Beyond it, only those that are relevant to the task.
FEW_CHARS = 3000
_HEADING = "Facts remembered from earlier conversations:"


async def recall(context: NodeContext, request: ModelRequest[Any], inner: Handler) -> Any:
    """The first task's facts go in the system prompt. Later ones come as messages, to keep the prompt cache valid."""
    pinned = await context.ledger.get(MEMORY)
    notes = []
    if pinned is None:
        pinned = await context.ledger.keep(MEMORY, await _facts_for(context, request, already=""))
    elif last_turn(request.messages).superseded:
        told = "".join(str(each.text) for each in request.messages if each.response_metadata.get(NOTE) == "memory")
        if more := await _facts_for(context, request, already=pinned + told):
            notes = [note("memory", more)]
    if pinned:
        request = request.override(system_message=_with_facts(request.system_message, pinned))
    return await with_notes(inner, request, notes)


async def _facts_for(context: NodeContext, request: ModelRequest[Any], already: str) -> str:
    facts = (
        await all_facts(context.mode, context.runtime.store, namespace_of(context.runtime))
        if context.runtime.store
        else {}
    )
    lines = {key: f"[{key}] {fact}" for key, fact in facts.items()}
    chosen = list(lines)
    if sum(map(len, lines.values())) > FEW_CHARS:
        task, room = history_stats(request.state["messages"]).task, FEW_CHARS // 2
        ranked = await context.mode.offload(most_relevant, facts, str(task.text) if task else "")
        chosen = [key for at, key in enumerate(ranked) if (room := room - len(lines[key])) >= 0 or not at]
    new = [lines[key] for key in chosen if lines[key] not in already]
    return "\n".join([_HEADING, *new]) if new else ""


def _with_facts(system: SystemMessage | None, facts: str) -> SystemMessage:
    if system is None or isinstance(system.content, str):
        return system_message(str(system.content) if system else "", facts)
    return SystemMessage([*system.content, {"type": "text", "text": facts}])
