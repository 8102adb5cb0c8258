"""A stored thread is rebuilt by replaying its writes, so `merge` must not care how they are grouped."""

from itertools import pairwise

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from pawl.checkpoints.transcript import merge
from pawl.nodes.state import history_stats

quick = settings(max_examples=150, deadline=None, database=None)
CALLS = ["x", "y", "z"]


def reply(id, call_ids):
    return AIMessage("", id=id, tool_calls=[{"name": "f", "args": {}, "id": one} for one in call_ids])


def histories(ids, answered):
    text = st.sampled_from("pq")
    message = st.one_of(
        st.builds(lambda text, id: HumanMessage(text, id=id), text, ids),
        st.builds(reply, ids, st.lists(st.sampled_from(CALLS), unique=True)),
        st.builds(lambda text, id, to: ToolMessage(text, id=id, tool_call_id=to), text, ids, st.sampled_from(answered)),
        st.sampled_from([*"abcd", REMOVE_ALL_MESSAGES]).map(lambda id: RemoveMessage(id=id)),
    )
    return st.lists(message, max_size=14)


def copies(messages):
    return [message.model_copy() for message in messages]


@seed(1)
@quick
@given(histories(st.sampled_from([*"abcd", None, None]), CALLS), st.sets(st.integers(0, 14)))
def test_batching_changes_nothing(writes, cuts):
    history, edges = [], [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        history = merge(history, copies(writes[start:end]))
    assert history == merge([], copies(writes))
    assert len({message.id for message in history}) == len(history)


@seed(2)
@quick
@given(histories(st.sampled_from("abcdefgh"), ["no such call"]))
def test_agrees_with_add_messages_when_no_result_has_to_move(writes):
    expected = []
    for message in writes:
        if message.type != "remove" or message.id in [REMOVE_ALL_MESSAGES, *(kept.id for kept in expected)]:
            expected = add_messages(expected, [message])
    assert merge([], writes) == expected


@seed(3)
@quick
@given(st.permutations([*(ToolMessage("", id=one, tool_call_id=one) for one in CALLS), HumanMessage("", id="next")]))
def test_results_land_behind_their_reply_in_call_order(arrivals):
    assert [message.id for message in merge([reply("reply", CALLS)], arrivals)] == ["reply", *CALLS, "next"]


def test_messages_without_ids_never_replace_each_other():
    writes = [HumanMessage("", id="a"), HumanMessage("", id="b"), reply("c", CALLS), HumanMessage("", id="d")]
    writes += [ToolMessage("", tool_call_id="x"), RemoveMessage(id="a"), ToolMessage("", tool_call_id="y")]
    assert [message.type for message in merge([], writes)].count("tool") == 2


@given(
    st.lists(
        st.tuples(st.sampled_from([HumanMessage, AIMessage, RemoveMessage]), st.sampled_from("abcde"), st.booleans())
    )
)
def test_what_is_remembered_about_a_history_is_what_a_fresh_look_finds(arrivals):
    history = []
    for kind, name, is_kept in arrivals:
        message = kind(id=name) if kind is RemoveMessage else kind("text", id=name)
        # A router reads a copy with its own node's writes, and throws it away.
        longer = merge(history, [message])
        assert longer == merge(list(history), [message])
        assert (history_stats(longer).task, history_stats(longer).steps) == (
            history_stats(list(longer)).task,
            history_stats(list(longer)).steps,
        )
        history = longer if is_kept else history
