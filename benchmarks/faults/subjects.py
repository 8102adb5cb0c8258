"""What is put to the test. Each does one action in a process of its own, and answers as `pawl --json` does."""

import asyncio
import os
import sqlite3
import time
from pathlib import Path
from typing import Any

import logged_tools
from langchain.agents import create_agent as stock_create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from warm import command

import pawl

COMMAND, LIBRARY, LANGCHAIN = SUBJECTS = ("the pawl command", "pawl.create_agent", "LangChain's create_agent")

# ("run", text), ("resume", None), or ("decide", {request id: "approve" or "reject"}).
Action = tuple[str, Any]


def act(subject: str, thread: str, action: Action, is_async: bool, not_before: float) -> dict[str, Any] | None:
    verb, detail = action
    if subject == COMMAND:
        _wait_until(not_before)
        if verb == "run":
            return command("run", detail, "-t", thread, "--tools", logged_tools.__file__, "--allow", "note", "--json")
        if verb == "resume":
            return command("resume", thread, "--json")
        ((request, decision),) = detail.items()
        return command(decision, request, "--json")

    agent, config = _agent(subject), {"configurable": {"thread_id": thread}}
    _wait_until(not_before)
    logged_tools.log("live")
    try:
        if verb == "resume" and not agent.checkpointer.get_tuple(config):
            return {"status": "failed", "error": "no thread"}
        # LangChain's is given its safest durability, which is not its default.
        options = {"input": _graph_input(verb, detail), "config": config, "durability": "sync"}
        state = asyncio.run(agent.ainvoke(**options)) if is_async and subject == LIBRARY else agent.invoke(**options)
    except Exception as error:
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    pending = [
        {"id": f"{pause.id}/{position}", "kind": request.get("kind", "approval"), "args": request["args"]}
        for pause in state.get("__interrupt__", ())
        for position, request in enumerate(pause.value["action_requests"])
    ]
    return {"status": "waiting" if pending else "done", "pending": pending}


def _agent(subject: str) -> Any:
    database = Path(os.environ["PAWL_HOME"], "threads.db")
    endpoint: dict[str, Any] = {"model": "scripted", "base_url": os.environ["PAWL_BASE_URL"], "api_key": "none"}
    if subject == LIBRARY:
        create, model, saver = pawl.create_agent, pawl.ChatModel(**endpoint), pawl.SqliteCheckpointer(database)
    else:
        connection = sqlite3.connect(database, check_same_thread=False)
        create, model, saver = stock_create_agent, ChatOpenAI(**endpoint), SqliteSaver(connection)
    return create(model, logged_tools.TOOLS, checkpointer=saver, middleware=[HumanInTheLoopMiddleware({"pay": True})])


def _graph_input(verb: str, detail: Any) -> Any:
    if verb != "decide":
        return detail and {"messages": [("user", detail)]}
    pause = next(iter(detail)).partition("/")[0]
    return Command(resume={pause: {"decisions": [{"type": decision} for decision in detail.values()]}})


def _wait_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))
