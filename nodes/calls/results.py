"""What happens to a result before it is stored or sent: it is masked, then cut to size, and marked with its origin."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from ...checkpoints.records import NO_VALUE, UNTRUSTED, VALUE, WHOLE_ID, WHOLE_TEXT, Outputs, whole_result
from ...common.text import head_and_tail, well_formed
from ...tools.traits import NothingDone, Output, current_call, trait
from ..spec import AgentSpec, NodeContext
from ..state import marked, with_ids
from .effects import digest

_LARGE_CHARS = 100_000


async def for_storing(spec: AgentSpec, context: NodeContext, tool: BaseTool | None, output: Any) -> Any:
    if isinstance(output, ToolMessage):
        if current_call().is_used:
            output = await _with_value(spec, context, output)
        if isinstance(facts := output.artifact, Output):
            output = output.model_copy(update={"artifact": None})
            output = marked(output, outcome="failed") if facts.failed else output
            output = marked(output, is_partial=True) if facts.is_partial else output
        limit = None if trait(tool, "paged") else spec.result_chars
        return await finished(spec, context, output, limit, untrusted=bool(trait(tool, "untrusted")))
    if isinstance(output.update, dict) and "messages" in output.update:
        messages = [
            await for_storing(spec, context, tool, message) if message.type == "tool" else message
            for message in with_ids(output.update["messages"])
        ]
        return replace(output, update={**output.update, "messages": messages})
    return output


async def _with_value(spec: AgentSpec, context: NodeContext, result: ToolMessage) -> ToolMessage:
    """A later step of its plan gets the whole plain value, or does not run."""
    facts = result.artifact if isinstance(result.artifact, Output) else Output("")
    try:
        if not facts.value and (facts.is_partial or any(_text_of(block) is None for block in _blocks(result))):
            raise NothingDone("Its result is only a part of the whole, or is not all text.")
        value = well_formed(await context.mode.offload(facts.value) if facts.value else _whole_text(_blocks(result)))
        if await _cleaned(spec, context, value) != value:
            raise NothingDone("Its result holds secrets or personal data.")
        marks = {VALUE: value} if facts.value else {}
    except NothingDone as why:
        marks = {NO_VALUE: str(why)}
    return result.model_copy(update={"response_metadata": {**result.response_metadata, **marks}})


async def finished(
    spec: AgentSpec, context: NodeContext, result: ToolMessage, limit: int | None, *, untrusted: bool
) -> ToolMessage:
    marks = {**result.response_metadata, **({UNTRUSTED: True} if untrusted else {})}
    blocks = [await _cleaned(spec, context, block) for block in _blocks(result)]
    whole = _whole_text(blocks)
    if limit and len(whole) > limit:
        result_id = marks[WHOLE_ID] = digest(whole)[:8]
        await context.ledger.add(whole_result(result_id), whole)
        if not context.ledger.durable:
            marks[WHOLE_TEXT] = whole
        way = f': call read_result(id="{result_id}", offset={{}}), or give it search="…"'
        cut = head_and_tail(whole, limit, way if "read_result" in spec.toolbox.by_name else "")
        others = [block for block in blocks if _text_of(block) is None]
        blocks = [cut] if isinstance(result.content, str) else [{"type": "text", "text": cut}, *others]
    content = blocks[0] if isinstance(result.content, str) else blocks
    return result.model_copy(update={"id": result.id or str(uuid4()), "content": content, "response_metadata": marks})


def messages_and_updates(outputs: Outputs) -> tuple[list[AnyMessage], list[Command[Any]]]:
    """For outputs that enter the state by another way than the tools node, where a `goto` has no meaning."""
    messages, updates = [], []
    for output in outputs:
        if not isinstance(output, Command):
            messages.append(output)
        elif isinstance(output.update, dict) and output.graph is None:
            messages += output.update.get("messages", [])
            updates.append(Command(update={**output.update, "messages": []}))
    return messages, updates


def _blocks(result: ToolMessage) -> list[Any]:
    return [result.content] if isinstance(result.content, str) else result.content


def _whole_text(blocks: list[Any]) -> str:
    return "\n".join(text for block in blocks if (text := _text_of(block)) is not None)


def _text_of(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    return block.get("text", "") if block.get("type") == "text" else None


async def _cleaned(spec: AgentSpec, context: NodeContext, block: Any) -> Any:
    if (text := _text_of(block)) is None:
        return block
    text = well_formed(text)
    if spec.mask:
        text = await context.mode.offload(spec.mask, text) if len(text) > _LARGE_CHARS else spec.mask(text)
    return text if isinstance(block, str) else {**block, "text": text}
