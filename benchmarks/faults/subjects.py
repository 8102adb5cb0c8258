"""What is put to the test. Each does one action in a process of its own, and answers as `pawl --json` does."""

import asyncio
import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import logged_tools
import postgres
from langchain.agents import create_agent as stock_create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from warm import command

import pawl

COMMAND, LIBRARY, LANGCHAIN = "the pawl command", "pawl.create_agent", "LangChain's create_agent"
SQLITE, SUB_AGENT, POSTGRES = SETTINGS = ("sqlite", "sub-agent", "postgres")


class Subject(NamedTuple):
    agent: str
    setting: str = SQLITE

    def __str__(self) -> str:
        return f"{self.agent} ({self.setting})"


SUBJECTS = (Subject(COMMAND), *(Subject(agent, setting) for setting in SETTINGS for agent in (LIBRARY, LANGCHAIN)))

# ("run", text), ("resume", None), or ("decide", {request id: "approve" or "reject"}).
Action = tuple[str, Any]
Report = dict[str, Any]


def act(subject: Subject, thread: str, action: Action, is_async: bool, race_delay: float | None) -> Report | None:
    verb, detail = action
    if subject.agent == COMMAND:
        _line_up(race_delay)
        if verb == "run":
            return command("run", detail, "-t", thread, "--tools", logged_tools.__file__, "--allow", "note", "--json")
        if verb == "resume":
            return command("resume", thread, "--json")
        ((request, decision),) = detail.items()
        return command(decision, request, "--json")

    config: Any = {"configurable": {"thread_id": thread}}
    # LangChain's is given its safest durability, which is not its default.
    options = {"input": _graph_input(verb, detail), "config": config, "durability": "sync"}

    def begin(saver: Any) -> Any:
        agent = build(subject, saver, os.environ["PAWL_BASE_URL"])
        _line_up(race_delay)
        logged_tools.log("live")
        return agent

    async def on_async_postgres() -> Any:
        async with postgres.AsyncSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
            agent = begin(saver)
            return None if verb == "resume" and not await saver.aget_tuple(config) else await agent.ainvoke(**options)

    is_async = is_async and subject.agent == LIBRARY
    try:
        if is_async and subject.setting == POSTGRES:
            state = asyncio.run(on_async_postgres())
        else:
            with _saver(subject) as saver:
                agent = begin(saver)
                if verb == "resume" and not saver.get_tuple(config):
                    state = None
                else:
                    state = asyncio.run(agent.ainvoke(**options)) if is_async else agent.invoke(**options)
    except Exception as error:
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    if state is None:
        return {"status": "failed", "error": "no thread"}
    pending = [
        {"id": f"{pause.id}/{position}", "kind": request.get("kind", "approval"), "args": request["args"]}
        for pause in state.get("__interrupt__", ())
        for position, request in enumerate(pause.value["action_requests"])
    ]
    return {"status": "waiting" if pending else "done", "pending": pending}


def build(subject: Subject, saver: Any, model_url: str) -> Any:
    endpoint: dict[str, Any] = {"model": "scripted", "base_url": model_url, "api_key": "none"}
    if subject.agent == LIBRARY:
        create, model = pawl.create_agent, pawl.ChatModel(**endpoint)
    else:
        create, model = stock_create_agent, ChatOpenAI(**endpoint)
    middleware: Any = [HumanInTheLoopMiddleware({"pay": True})]
    if subject.setting != SUB_AGENT:
        return create(model, logged_tools.TOOLS, checkpointer=saver, middleware=middleware)
    # With no checkpointer of its own, the child stores its steps in its parent's.
    child = create(model, logged_tools.TOOLS, middleware=middleware)
    return create(model, [logged_tools.note, logged_tools.delegating_to(child)], checkpointer=saver)


def _saver(subject: Subject) -> AbstractContextManager[Any]:
    if subject.setting == POSTGRES:
        return postgres.Saver.from_conn_string(os.environ["DATABASE_URL"])
    database = Path(os.environ["PAWL_HOME"], "threads.db")
    if subject.agent == LIBRARY:
        return nullcontext(pawl.SqliteCheckpointer(database))
    return SqliteSaver.from_conn_string(str(database))


def _graph_input(verb: str, detail: Any) -> Any:
    if verb != "decide":
        return detail and {"messages": [("user", detail)]}
    answers: dict[str, Any] = {}
    for request, decision in detail.items():
        answers.setdefault(request.partition("/")[0], {"decisions": []})["decisions"].append({"type": decision})
    return Command(resume=answers)


def _line_up(race_delay: float | None) -> None:
    """A racer waits for the other, so that the two overlap however busy the machine is."""
    if race_delay is None:
        return
    logged_tools.log("ready")
    while Path(os.environ["FAULTS_LOG"]).read_text().splitlines().count("ready") < 2:
        time.sleep(0.002)
    time.sleep(race_delay)
