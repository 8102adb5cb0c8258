"""Time travel: a new thread made of the first messages of another."""

from langchain_core.runnables import RunnableConfig

from ...checkpoints import records
from ...checkpoints.saver import SqliteCheckpointer
from ...checkpoints.threads import Thread
from ...common.errors import UsageError
from ...nodes.state import last_turn
from ..spec import modelless_graph

# A fork does not inherit standing approvals, or the model could redo an effect in it unasked.
_APPROVALS = ("yes", "allow")


def fork_thread(saver: SqliteCheckpointer, source: Thread, at: int | None, name: str | None) -> str:
    threads = saver.threads
    graph = modelless_graph(saver)
    messages = graph.get_state(_config(source.id)).values.get("messages", [])
    at = len(messages) if at is None else at
    if not 1 <= at <= len(messages):
        raise UsageError(f"This thread has {len(messages)} steps, so there is no step {at}. `pawl show` numbers them.")
    if name is not None and threads.get_unless_new(name):
        raise UsageError(f"There is a thread {name!r} already. Choose another name.")

    turn = last_turn(messages[:at])
    # A note, such as that of an undo, may follow the answer.
    is_answered = not (turn.open_calls or turn.results or turn.superseded) and turn.reply.id is not None
    given = {option: value for option, value in source.options.get("given", {}).items() if option not in _APPROVALS}
    # Copy the claims of open calls: a call that already ran in the source then asks before it runs again here.
    claims = [records.claim(turn.key(call)) for call in turn.open_calls]
    outcomes = [records.outcome(turn.key(call)) for call in turn.open_calls]
    # Copy the whole text of every result that was cut, so that `read_result` works in the fork.
    replies = [each for each in messages[:at] if each.type == "ai"]
    plans = [
        records.step_ending(f"{records.call_key(each, n)}/") for each in replies for n in range(len(each.tool_calls))
    ]
    endings = (ending for key in (*outcomes, *plans) for ending in threads.records(source.id, key))
    results = [*messages[:at], *(output for ending in endings for output in ending.outputs or ())]
    cut = {getattr(each, "response_metadata", {}).get(records.WHOLE_ID) for each in results}
    copied = [records.SYSTEM_PROMPT, *claims, *outcomes, *(records.whole_result(each) for each in cut if each)]
    with saver.database.transaction():
        fork = threads.create(source.workspace, name, folder_id=source.folder_id)
        threads.begin_task(fork.id, source.title, {**source.options, "given": given, "always": [], "earlier": None})
        threads.copy_records(source.id, fork.id, copied)
        # The search index is filled from checkpoint writes, and a new thread's first messages make none.
        threads.add_said(fork.id, messages[:at])
        graph.update_state(_config(fork.id), {"messages": messages[:at]}, as_node="model" if is_answered else "tools")
    return fork.id


def _config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}
