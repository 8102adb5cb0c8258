"""The compact node: moves the window through which the model sees a long thread."""

from dataclasses import replace

from langchain_core.messages import AnyMessage

from ..common.errors import PawlError
from ..common.events import notice, report
from ..common.sync_async import Mode
from .context import window as seen
from .context.compaction import NEARLY_FULL, Compaction
from .spec import AgentSpec, NodeContext
from .state import State, Window

# Shares of the room that the history has. Ending well under it keeps compactions, and so cache misses, rare.
_AIM, _PINNED = 0.6, 0.15
_SMALLEST_WINDOW = 4000


async def compact(spec: AgentSpec, context: NodeContext, state: State) -> dict[str, Window]:
    if not spec.compaction:
        # An agent with other options stopped here.
        return {}
    window = await shorten(spec.compaction, context.mode, state, must=state.get("next_node") == "overflow")
    return {"window": window}


async def shorten(compaction: Compaction, mode: Mode, state: State, *, must: bool) -> Window:
    """`must`: the history is too long whatever the estimate says, and a failed summary is an error."""
    messages = state["messages"]
    old = seen.in_force(messages, state.get("window"))
    before, estimated = compaction.size(messages, old), seen.estimate(seen.visible(messages, old))
    # The provider's count corrects the estimate, within reason.
    scale = min(max(before / (compaction.overhead + estimated), 0.5), 3)
    room = NEARLY_FULL * compaction.tokens / scale - compaction.overhead
    room = max(min(room, 0.8 * estimated) if must else room, 0)
    if must:
        # The window may be smaller than stated, and the summary's own request has to fit it.
        compaction = replace(compaction, tokens=min(compaction.tokens, max(before, _SMALLEST_WINDOW)))

    def size_of(window: Window) -> int:
        return seen.estimate(seen.visible(messages, window))

    start = old.get("start", 0)
    recent = seen.start_of_recent(messages, start, room * (0.25 if compaction.strategy == "summary" else 0.5))
    new: Window = {**old, "end": len(messages), "last_id": messages[-1].id}
    if compaction.strategy == "summary":
        new["cleared"] = max(old.get("cleared", 0), recent)
    if size_of(new) > _AIM * room:
        moved: Window = {**new, "start": recent, "pinned": seen.to_pin(messages, recent, _PINNED * room)}
        if size_of(moved) < size_of(new):
            new = await _summarised(compaction, mode, messages[start:recent], moved, must=must) or new
    # The last resort is for results so large that even the last round does not fit.
    last_round = seen.start_of_recent(messages, 0, 0)
    while seen.estimate(messages[max(new.get("cleared", 0), last_round) :]) > room / NEARLY_FULL:
        if must and size_of(new) < estimated:
            break
        new["cleared"] = max(new.get("cleared", 0), last_round) + 1
    new["spent"] = must and size_of(new) >= estimated
    if size_of(new) < estimated:
        after = int(scale * (compaction.overhead + size_of(new)))
        report({"type": "compacted", "tokens_before": before, "tokens_after": after})
    return new


async def _summarised(
    compaction: Compaction, mode: Mode, dropped: list[AnyMessage], window: Window, *, must: bool
) -> Window | None:
    """None if there is no summary to be had: the turns then stay in view, and nothing is lost."""
    if compaction.strategy == "window":
        return window
    try:
        return {**window, "summary": await compaction.summarise(mode, window.get("summary", ""), dropped)}
    except Exception as error:
        if must:
            raise PawlError(f"The thread is too long, and its summary failed: {error}") from error
        notice(f"The summary of earlier turns failed, so they stay in view for now: {error}")
        return None
