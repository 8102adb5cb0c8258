"""A history stays whole when checkpoints go, or is refused."""

import asyncio
import sqlite3

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Overwrite
from payments import GO, THREAD, Script, answer, payer, to

import pawl


def texts(agent):
    return [message.text for message in agent.get_state(THREAD).values["messages"]]


def test_our_saver_passes_langgraphs_conformance_suite():
    @checkpointer_test(name="SqliteCheckpointer")
    async def saver():
        yield pawl.SqliteCheckpointer(":memory:")

    report = asyncio.run(validate(saver))
    found = {name: result for name, result in report.results.items() if result.detected}
    assert {name: result.failures for name, result in found.items() if not result.passed} == {}
    assert found["prune"].tests_passed and report.passed_all_base()


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_pruning_keeps_the_history_and_a_waiting_request(has_snapshot):
    saver, (pay, paid) = pawl.SqliteCheckpointer(":memory:"), payer()
    agent = pawl.create_agent(Script(to("li")), [pay], checkpointer=saver, interrupt_on={"pay": True})
    for _ in range(3):
        state = agent.invoke(GO, THREAD)
        before = texts(agent)
        saver.prune(["t", "unknown"])
        assert texts(agent) == before == [message.content for message in saver.threads.messages("t")]
        assert len([*saver.list(THREAD)]) == 1
        state = agent.invoke(answer(state, "approve"), THREAD)
        if has_snapshot:
            agent.update_state(THREAD, {"messages": Overwrite(state["messages"])})
    assert (len(texts(agent)), paid) == (12, ["li"] * 3)
    saver.prune(["t"], strategy="delete")
    assert saver.get_tuple(THREAD) is None


@pytest.mark.parametrize("tables", [("checkpoints", "writes"), ("checkpoints",), ("writes",)])
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_history_whose_old_rows_were_deleted_is_refused(is_ours, tables):
    stock = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    saver = pawl.SqliteCheckpointer(":memory:") if is_ours else stock
    agent = pawl.create_agent(Script("hi"), checkpointer=saver)
    for _ in range(3):
        agent.invoke(GO, THREAD)
    oldest_kept = [*saver.list(THREAD)][3].checkpoint["id"]
    with saver.cursor() as cursor:
        for table in tables:
            cursor.execute(f"DELETE FROM {table} WHERE checkpoint_id < ?", (oldest_kept,))
    for use in (lambda: agent.invoke(GO, THREAD), lambda: agent.get_state(THREAD)):
        with pytest.raises(pawl.StorageError, match="history of thread t is broken"):
            use()
