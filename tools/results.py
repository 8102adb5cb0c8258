"""`read_result`: pages and searches a result that was cut, or dropped to save room."""

import re
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.prebuilt import ToolRuntime

from ..checkpoints.ledger import ledger_for
from ..checkpoints.records import WHOLE_ID, WHOLE_TEXT, whole_result
from ..common.sync_async import Mode
from .traits import Builtin, NothingDone, Output, read_only

_AROUND_MATCH = 120
_MORE = '\n[More follows: call read_result with id="{}", offset={}]'


def result_reader(page_chars: int = 8000) -> Builtin:
    async def read_result(
        mode: Mode, id: str, runtime: ToolRuntime[Any, Any], offset: int = 0, search: str = ""
    ) -> Output:
        """Read on in a result that was cut, or search it for some text."""
        whole = await ledger_for(runtime.config, mode).get(whole_result(id))
        whole = _from_history(runtime.state["messages"], id) if whole is None else whole
        if not 0 <= offset <= len(whole):
            raise NothingDone(f"offset must be from 0 to {len(whole)}.")
        room = max(page_chars - len(_MORE.format(id, len(whole))), 1)
        text, end = _matches(whole, search, offset, room) if search else (whole[offset : offset + room], offset + room)
        has_more = end < len(whole)
        return Output(text + (_MORE.format(id, end) if has_more else ""), is_partial=has_more)

    return read_only(Builtin.in_both_modes(read_result, metadata={"paged": True}))


def _from_history(messages: list[AnyMessage], result_id: str) -> str:
    for message in reversed(messages):
        if message.type == "tool" and result_id in (message.tool_call_id, message.response_metadata.get(WHOLE_ID)):
            return message.response_metadata.get(WHOLE_TEXT) or str(message.text)
    raise NothingDone(f"There is no result {result_id!r}. Use the id in the note of a cut result.")


def _matches(whole: str, search: str, offset: int, room: int) -> tuple[str, int]:
    """The matching lines that fit, each with its offset, and where to go on."""
    pattern, lines = re.compile(re.escape(search), re.IGNORECASE), []
    while match := pattern.search(whole, offset):
        nearest = max(match.start() - _AROUND_MATCH, 0)
        start = whole.rfind("\n", nearest, match.start()) + 1 or nearest
        end = match.end() + len(whole[match.end() : match.end() + _AROUND_MATCH].partition("\n")[0])
        line = f"{start}: {whole[start:end]}"[:room]
        if (room := room - len(line) - 1) < 0 and lines:
            return "\n".join(lines), match.start()
        lines.append(line)
        offset = end
        if room <= 0:
            return "\n".join(lines), end
    return "\n".join(lines) or "No match.", len(whole)
