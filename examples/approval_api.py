"""Approval behind FastAPI: a refund waits in the database until someone decides, in this process or a later one.

    export PAWL_MODEL=... PAWL_BASE_URL=... PAWL_API_KEY=...
    uvicorn --app-dir examples --factory approval_api:make_app
    curl localhost:8000/threads/t1/messages --json '{"text": "Refund order 7"}'
    curl localhost:8000/threads/t1/pauses/PAUSE_ID --json '{"approve": true}'

It has no login. Put it behind your own.
"""

import os
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from langgraph.types import Command
from pydantic import BaseModel

import pawl


class Message(BaseModel):
    text: str


class Decision(BaseModel):
    approve: bool


def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded order {order}, reference {pawl.call_key()}."


def make_app() -> FastAPI:
    model = pawl.ChatModel(
        model=os.environ["PAWL_MODEL"], base_url=os.getenv("PAWL_BASE_URL"), api_key=os.getenv("PAWL_API_KEY")
    )
    saver = pawl.SqliteCheckpointer("refunds.db")
    agent, app = pawl.create_agent(model, [refund], checkpointer=saver, interrupt_on={"refund": True}), FastAPI()

    async def run(thread: str, graph_input: Any) -> dict[str, Any]:
        state = await agent.ainvoke(graph_input, {"configurable": {"thread_id": thread}})
        for pause in state.get("__interrupt__", ()):
            return {"pause": pause.id, "requests": pause.value["action_requests"]}
        return {"answer": state["messages"][-1].text}

    @app.post("/threads/{thread}/messages")
    async def send(thread: str, message: Message) -> dict[str, Any]:
        return await run(thread, {"messages": message.text})

    @app.post("/threads/{thread}/pauses/{pause}")
    async def decide(thread: str, pause: str, decision: Decision) -> dict[str, Any]:
        state = await agent.aget_state({"configurable": {"thread_id": thread}})
        if not (waiting := next((each for each in state.interrupts if each.id == pause), None)):
            raise pawl.RefusedAnswer("That pause is not waiting.")
        decisions = [{"type": "approve" if decision.approve else "reject"} for _ in waiting.value["action_requests"]]
        # Keyed by the pause's id, an answer that is sent twice cannot approve the next refund.
        return await run(thread, Command(resume={pause: {"decisions": decisions}}))

    @app.exception_handler(pawl.RefusedAnswer)
    @app.exception_handler(pawl.ThreadBusy)
    async def conflict(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409)

    return app
