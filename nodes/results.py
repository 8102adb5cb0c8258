"""What happens to a result before it is stored or sent: it is masked, then cut to size, and marked with its origin."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from ..checkpoints.marks import UNTRUSTED, WHOLE_ID, WHOLE_TEXT, ledger_key
from ..common.text import head_and_tail, well_formed
from ..tools.traits import trait
from .effects import digest
from .setup import Setup, Step
from .state import with_ids

_LARGE_CHARS = 100_000


async def for_storing(setup: Setup, step: Step, tool: BaseTool | None, output: Any) -> Any:
    if isinstance(output, ToolMessage):
        limit = None if trait(tool, "paged") else setup.result_chars
        return await finished(setup, step, output, limit, untrusted=bool(trait(tool, "untrusted")))
    if isinstance(output.update, dict) and "messages" in output.update:
        messages = [
            await for_storing(setup, step, tool, message) if message.type == "tool" else message
            for message in with_ids(output.update["messages"])
        ]
        return replace(output, update={**output.update, "messages": messages})
    return output


async def finished(setup: Setup, step: Step, result: ToolMessage, limit: int | None, *, untrusted: bool) -> ToolMessage:
    marks = {**result.response_metadata, **({UNTRUSTED: True} if untrusted else {})}
    blocks = [result.content] if isinstance(result.content, str) else result.content
    blocks = [await _cleaned(setup, step, block) for block in blocks]
    whole = "\n".join(text for block in blocks if (text := _text_of(block)) is not None)
    if limit and len(whole) > limit:
        result_id = marks[WHOLE_ID] = digest(whole)[:8]
        await step.ledger.add(ledger_key(result_id), whole)
        if not step.ledger.durable:
            marks[WHOLE_TEXT] = whole
        way = f': call read_result(id="{result_id}", offset={{}}), or give it search="…"'
        cut = head_and_tail(whole, limit, way if "read_result" in setup.toolbox.by_name else "")
        others = [block for block in blocks if _text_of(block) is None]
        blocks = [cut] if isinstance(result.content, str) else [{"type": "text", "text": cut}, *others]
    content = blocks[0] if isinstance(result.content, str) else blocks
    return result.model_copy(update={"id": result.id or str(uuid4()), "content": content, "response_metadata": marks})


def _text_of(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    return block.get("text", "") if block.get("type") == "text" else None


async def _cleaned(setup: Setup, step: Step, block: Any) -> Any:
    if (text := _text_of(block)) is None:
        return block
    text = well_formed(text)
    if setup.mask:
        text = await step.mode.offload(setup.mask, text) if len(text) > _LARGE_CHARS else setup.mask(text)
    return text if isinstance(block, str) else {**block, "text": text}
