"""Listing, searching and showing stored threads."""

import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from rich.cells import cell_len
from scripted import call, say

from pawl import Agent, SqliteCheckpointer
from pawl.checkpoints.database import MEMORY, Database
from pawl.checkpoints.threads import Threads
from pawl.cli.commands.threads import show, threads


@pytest.fixture
def agent(provider, workspace):
    with Agent() as made:
        provider.add(call("write_file", path="a.txt", content="hi"))
        made.run("Write a greeting", "greeting")
        provider.add(call("calculate", expression="321*123"), say("请把发票交给财务，三天内可以报销。"))
        made.run("出差回来之后，住宿和火车票的费用应该怎么处理才符合公司的规定？", "trip")
        provider.add(say("The Café opens at 9, 100% sure."))
        made.run("When does it open?\x1b[2J\u202e", "hours")
        yield made


def printed(command, *arguments, columns=80):
    return CliRunner().invoke(command, arguments, env={"COLUMNS": str(columns)}, catch_exceptions=False)


def found(*arguments):
    return [row["name"] for row in json.loads(printed(threads, "--json", *arguments).stdout)]


def test_the_list_has_waiting_threads_first_and_lines_up(agent, workspace):
    for columns in (200, 80, 64, 40):
        heading, *rows = printed(threads, columns=columns).stdout.splitlines()
        assert [agent.threads.get(row.split()[0]).name for row in rows] == ["greeting", "hours", "trip"]
        starts = {cell_len(re.split("waiting|done", row)[0]) for row in rows}
        assert starts == {heading.index("STATUS")}
        assert max(map(cell_len, rows)) <= columns
        assert all(row.isprintable() and re.search(r" \d+[sm]\b", row) for row in rows)
        assert all(row.endswith(workspace.name[-5:]) == (columns >= 64) for row in rows)


def test_search_finds_titles_and_what_was_said(agent):
    agent.fork("trip", name="copy")
    expected = {
        "报销": ["copy", "trip"],
        "火车票 发票": ["copy", "trip"],
        "票": ["copy", "trip"],
        "销报": [],
        "CAFÉ open": ["hours"],
        "ｇｒｅｅｔ": ["greeting"],
        "copy": ["copy"],
        "%": ["hours"],
        "_": [],
        "café 报销": [],
        "39483": [],
    }
    assert {text: found("--search", text) for text in expected} == expected
    agent.delete("copy")
    agent.delete("trip")
    assert "报销".encode() not in agent.saver.database.path.read_bytes()


def test_a_limit_says_that_there_are_more(agent):
    assert found("--limit", "2") == ["greeting", "hours"]
    cut, whole = printed(threads, "--limit", "2"), printed(threads, "--limit", "3")
    assert (len(cut.stdout.splitlines()), "more" in cut.stderr, whole.stderr) == (3, True, "")


@given(st.text(st.characters() | st.sampled_from("\"'*%_\\()-:^ \0\udcff")))
def test_any_text_finds_the_thread_that_it_was_said_in(text):
    with SqliteCheckpointer(":memory:") as saver:
        thread = saver.threads.create(None)
        saver.threads.add_said(thread.id, HumanMessage(f"well {text} then"))
        assert saver.threads.search(text) == [thread]


def test_a_short_id_grows_until_it_means_one_thread():
    ids = ["0198a7c0-1111-7000-8000-000000000000", "0198a7c0-1122-7000-8000-000000000000", "Customer-12345"]
    ids += ["12345678-0000-4000-8000-000000000000", "abcdef01-0000-4000-8000-000000000000"]
    with SqliteCheckpointer(":memory:") as saver:
        saver.threads.create(None, "12345678")
        made = [saver.threads.create(None, thread_id=each) for each in ids]
        short = saver.threads.short_ids(made)
        assert short == ["0198a7c0-111", "0198a7c0-112", "Customer-12345", "12345678-", "abcdef01"]
        assert [*map(saver.threads.get, short)] == made


def test_show_numbers_the_steps_and_tells_how_to_answer(agent):
    assert '2 assistant: → calculate(expression="321*123")\n  3 calculate: 39483\n' in printed(show, "trip").stdout
    assert "When does it open?\\x1b[2J\\u202e" in printed(show, "hours").stdout
    (request,) = agent.threads.pending(agent.threads.get("greeting"))
    assert f"pawl approve {request.id}" in printed(show, "greeting").stdout


def test_reading_imports_nothing_heavy(agent, pawl):
    for arguments in (["threads", "--search", "报销"], ["trace", "trip"]):
        imported = pawl(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert re.findall("langchain|langgraph|pydantic|genai_prices|opentelemetry", imported) == []
        assert "sqlite3" in imported


def test_threads_come_in_order_past_the_first_few():
    stored = Threads(Database(MEMORY))
    made = [stored.create(None).id for _ in range(450)]
    assert [thread.id for thread in stored.in_order("id", descending=True)] == sorted(made, reverse=True)
