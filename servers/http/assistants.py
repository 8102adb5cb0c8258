"""The one assistant: the agent, as the server was started."""

from fastapi import APIRouter, HTTPException, Request

from ..schemas import AssistantSearch, read
from ..serialize import ASSISTANT_ID, GRAPH_ID, Json, selected
from .threads import supervisor_of

router = APIRouter(prefix="/assistants")


def check_assistant(assistant_id: str) -> None:
    if assistant_id not in (GRAPH_ID, ASSISTANT_ID):
        raise HTTPException(404, f"There is no assistant {assistant_id[:80]!r}. Use {GRAPH_ID!r}.")


@router.post("/search")
async def search(request: Request) -> Json:
    wanted = await read(request, AssistantSearch)
    found = [_assistant(request)] if wanted.graph_id in (None, GRAPH_ID) and not wanted.metadata else []
    return Json([selected(each, wanted.select) for each in found[wanted.offset :]])


@router.get("/{assistant_id}")
async def get(request: Request, assistant_id: str) -> Json:
    check_assistant(assistant_id)
    return Json(_assistant(request))


@router.get("/{assistant_id}/graph")
async def graph(request: Request, assistant_id: str) -> Json:
    check_assistant(assistant_id)
    return Json(supervisor_of(request).graph.get_graph().to_json())


@router.get("/{assistant_id}/schemas")
async def schemas(request: Request, assistant_id: str) -> Json:
    check_assistant(assistant_id)
    graph = supervisor_of(request).graph
    output = graph.get_output_jsonschema()
    shapes = {"input_schema": graph.get_input_jsonschema(), "output_schema": output, "state_schema": output}
    return Json({"graph_id": GRAPH_ID, **shapes, "config_schema": None, "context_schema": None})


def _assistant(request: Request) -> dict[str, object]:
    started = request.app.state.started
    named = {"assistant_id": ASSISTANT_ID, "graph_id": GRAPH_ID, "name": "Pawl", "description": None, "version": 1}
    return named | {"config": {}, "context": {}, "metadata": {}, "created_at": started, "updated_at": started}
