"""Stored threads as plain data, for `threads`, `show`, `trace` and `export`. It imports no LangChain, for speed."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict, TypeVar, cast

from ...checkpoints.calls import CallState, open_calls, state_of
from ...checkpoints.records import NOTE, WHOLE_ID, Key, step_ending, whole_result
from ...checkpoints.spans import Spans
from ...checkpoints.threads import Status, Thread, Threads
from ...checkpoints.transcript import text_of
from ...common.events import Arguments
from ...common.sync_async import run_sync
from ...common.text import moment
from ...tracing.view import Trace, trace_of

if TYPE_CHECKING:
    from langchain_core.messages import AnyMessage

T = TypeVar("T")
LiveStatus = Status | Literal["running"]
_DECIDED = {
    "approve": "Approved",
    "edit": "Edited and approved",
    "reject": "Rejected",
    "respond": "Answered",
    "expire": "Expired",
    "overtake": "Declined with a new message",
}
_ROLES = {"human": "user", "ai": "assistant"}


class ThreadSummary(TypedDict):
    thread_id: str
    name: str | None
    title: str
    status: LiveStatus
    workspace: str | None
    created: str
    updated: str
    pending: list[dict[str, object]]


class CallView(TypedDict):
    id: str | None
    name: str | None
    # Text, if the model wrote something that is not a JSON object.
    args: Arguments | str | None


class MessageView(TypedDict):
    # Its number, as `show` prints it and `fork --at` takes it.
    step: int
    role: str
    content: str
    tool_calls: NotRequired[list[CallView]]


class ResultView(MessageView, CallState):
    """A message whose role is `tool`."""

    tool: str | None
    tool_call_id: str
    status: str


class DecisionView(TypedDict):
    request_id: str
    call_id: str
    decision: str
    tool: str
    args: Arguments
    preview: str
    message: str | None
    user: str
    interface: str
    time: str


class StoppedView(TypedDict):
    # The message that it follows: its id, and its number.
    after: str
    step: int
    text: str


class ThreadView(ThreadSummary):
    decisions: list[DecisionView]
    stopped_answers: list[StoppedView]
    steps: list[MessageView | ResultView]
    open_calls: dict[str, CallState]


def summary(threads: Threads, thread: Thread) -> ThreadSummary:
    with threads.database.decoding():
        return {
            "thread_id": thread.id,
            "name": thread.name,
            "title": thread.title,
            "status": status_of(threads, thread),
            "workspace": thread.workspace,
            "created": moment(thread.created),
            "updated": moment(thread.updated),
            "pending": [request.as_json() for request in threads.pending(thread)],
        }


def whole(threads: Threads, thread: Thread, *, uncut: bool = False) -> ThreadView:
    """The thread with all its messages. Long results are cut as the model saw them, unless `uncut`."""
    steps: list[MessageView | ResultView] = []
    with threads.database.decoding():
        messages = threads.messages(thread.id)
        for number, message in enumerate(messages, 1):
            steps.append(_message_view(number, message))
            if uncut and (result_id := message.response_metadata.get(WHOLE_ID)):
                steps[-1]["content"] = threads.record(thread.id, whole_result(result_id)) or steps[-1]["content"]
    return {
        **summary(threads, thread),
        "steps": steps,
        "open_calls": open_calls_of(threads, thread, messages),
        "decisions": decisions(threads, thread),
        "stopped_answers": stopped_answers(threads, thread, messages),
    }


def decisions(threads: Threads, thread: Thread) -> list[DecisionView]:
    return [cast(DecisionView, {**vars(each), "time": moment(each.time)}) for each in threads.resolutions(thread.id)]


def stopped_answers(threads: Threads, thread: Thread, messages: Sequence["AnyMessage"]) -> list[StoppedView]:
    steps, stopped = {message.id: step for step, message in enumerate(messages, 1)}, threads.stopped_answers(thread.id)
    return [
        {"after": each.after, "step": steps[each.after], "text": each.text} for each in stopped if each.after in steps
    ]


def asides(thread: ThreadView) -> dict[int, list[str]]:
    """By step, what belongs under it that is no message: decisions on its calls, and answers that were stopped."""
    steps = {call["id"]: each["step"] for each in thread["steps"] for call in each.get("tool_calls", ())}
    found: dict[int, list[str]] = {}
    for each in thread["decisions"]:
        # A plan's step has the id of its plan, a dot, and its own. A sub-agent's call is in no message here.
        step = steps.get(each["call_id"]) or steps.get(each["call_id"].rpartition(".")[0]) or len(thread["steps"])
        who = f" by {each['user']} ({each['interface']})" if each["user"] else ""
        call = f"{each['tool']} {json.dumps(each['args'], ensure_ascii=False)}"
        found.setdefault(step, []).append(f"{_DECIDED[each['decision']]}{who} at {each['time']}: {call}")
    for each in thread["stopped_answers"]:
        found.setdefault(each["step"], []).append(f"Stopped while answering: {each['text']}")
    return found


def open_calls_of(threads: Threads, thread: Thread, messages: Sequence["AnyMessage"]) -> dict[str, CallState]:
    class Ledger:
        async def get(self, key: Key[T]) -> T | None:
            return threads.record(thread.id, key)

    with threads.database.decoding():
        return run_sync(open_calls(Ledger(), messages))


def trace(threads: Threads, thread: Thread) -> Trace:
    """Every model call, tool call and decision, in the order of their starts. docs/traces.md lists the fields."""

    def messages() -> list["AnyMessage"]:
        plan_steps = threads.records(thread.id, step_ending())
        return [*threads.messages(thread.id), *(output for step in plan_steps for output in step.outputs or ())]

    with threads.database.decoding():
        spans = Spans(threads.database, thread.id).all()
        return trace_of(thread.id, spans, messages, is_running=status_of(threads, thread) == "running")


def as_markdown(thread: ThreadView) -> str:
    parts = [f"# {thread['title'] or thread['thread_id']}", f"Thread `{thread['thread_id']}`, {thread['status']}."]
    beside = asides(thread)
    for message in thread["steps"]:
        parts.append(f"## {message['step']}. {message['role'].capitalize()} {message.get('tool') or ''}".rstrip())
        if "outcome" in message and (said := remarks(message)):
            parts.append(_fenced("\n".join(said)))
        if message["content"]:
            parts.append(_fenced(message["content"]) if message["role"] == "tool" else message["content"])
        for call in message.get("tool_calls", ()):
            parts += [
                f"Calls `{call['name']}`:",
                _fenced(json.dumps(call["args"], ensure_ascii=False, indent=2), "json"),
            ]
            if (known := thread["open_calls"].get(call["id"] or "")) and (said := remarks(known)):
                parts.append(_fenced("\n".join(said)))
        parts += map(_fenced, beside.get(message["step"], ()))
    return "\n\n".join(parts) + "\n"


def remarks(call: CallState) -> list[str]:
    """Lines on what the messages do not show: a person's edit, an unknown or declined outcome, a plan's progress."""
    outcome = {"unknown": "Its outcome is unknown: it may have run.", "declined": "Declined, and not run."}
    edit = f"The user changed it to {json.dumps(call['args'], ensure_ascii=False)}" if "args" in call else ""
    # The result of a plan that has ended lists its steps itself.
    steps = call.get("steps", ()) if call["outcome"] == "pending" else ()
    listed = (f"[{each['id']}] {each['tool']}: {each['outcome']} {each.get('result', '')}".strip() for each in steps)
    return [*filter(None, [edit, outcome.get(call["outcome"])]), *listed]


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _message_view(number: int, message: "AnyMessage") -> MessageView | ResultView:
    role = "note" if NOTE in message.response_metadata else _ROLES.get(message.type, message.type)
    view = MessageView(step=number, role=role, content=text_of(message))
    if message.type == "tool":
        call = {"tool": message.name, "tool_call_id": message.tool_call_id, "status": message.status}
        return ResultView(**view, **call, **state_of(message))
    if message.type == "ai" and (calls := [*message.tool_calls, *message.invalid_tool_calls]):
        view["tool_calls"] = [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in calls]
    return view


def status_of(threads: Threads, thread: Thread) -> LiveStatus:
    """A thread is stored as `interrupted` while it runs. Only its lock tells the two apart."""
    if thread.status != "interrupted" or not threads.database.path:
        return thread.status
    from ...checkpoints.locks import is_live

    return "running" if is_live(threads.database.path, thread.id) else thread.status
