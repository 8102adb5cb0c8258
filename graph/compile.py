"""From a spec to a runnable graph, with the state schemas of the caller and its middleware merged into ours."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Required, cast, get_args, get_origin, get_type_hints

from langchain.agents.middleware.types import OmitFromSchema
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph, add_messages
from langgraph.prebuilt import ToolCallTransformer
from typing_extensions import TypedDict

from ..checkpoints.history import is_shallow
from ..common import compat
from ..middleware.small_models import for_small_model
from ..nodes.context.window import estimate, text_tokens
from ..nodes.hooks import Middleware
from ..nodes.spec import AgentSpec
from ..nodes.state import STORED_WHOLE, State
from .guarded import AFTER_RUN, AfterRun, GuardedGraph
from .hooks import add_hooks
from .loop import draw

# In supersteps, and the same as LangChain's.
RECURSION_LIMIT = 9999


def compile_graph(
    spec: AgentSpec,
    *,
    middleware: Sequence[Middleware] = (),
    state_schema: type | None = None,
    transformers: Sequence[Any] | None = None,
    context_schema: type | None = None,
    checkpointer: Any = None,
    after_run: AfterRun | None = None,
    **options: Any,
) -> GuardedGraph:
    fields = get_type_hints(State, include_extras=True)
    if not spec.compaction:
        del fields["window"]
    if is_shallow(checkpointer):
        fields |= {name: hint for name, hint in STORED_WHOLE.items() if name in fields}
    state_schemas = [*(one.state_schema for one in middleware), *filter(None, [state_schema])]
    for schema in state_schemas:
        declared = get_type_hints(schema, include_extras=True)
        # Our history does all that `add_messages` does; any other reducer is the caller's own choice.
        fields |= {name: hint for name, hint in declared.items() if name != "messages" or not _is_stock_history(hint)}
    builder = StateGraph(
        _schema("StateSchema", fields),
        context_schema,
        input_schema=_schema("InputSchema", fields, without="input"),
        output_schema=_schema("OutputSchema", fields, without="output"),
    )
    if isinstance(checkpointer, BaseCheckpointSaver):
        own_types = [*state_schemas, getattr(spec.structured_output.requested, "schema", None)]
        checkpointer = checkpointer.with_allowlist(compat.collect_allowlist(schemas=cast(list[type], own_types)))
    spec = _with_overhead(for_small_model(spec))
    declared = [factory for one in middleware for factory in one.transformers]
    factories = [ToolCallTransformer, compat.SubagentTransformer, *declared, *(transformers or ())]
    options["transformers"] = [*{id(factory): factory for factory in factories}.values()]
    graph = add_hooks(spec, draw(spec, builder)).compile(checkpointer, name=spec.name, **options)
    graph.__class__ = GuardedGraph
    metadata = {
        compat.INTEGRATION_KEY: "langchain_create_agent",
        **({compat.AGENT_NAME_KEY: spec.name} if spec.name else {}),
    }
    config: RunnableConfig = {"recursion_limit": RECURSION_LIMIT, "metadata": metadata}
    if after_run:
        config["configurable"] = {AFTER_RUN: after_run}
    return cast(GuardedGraph, graph.with_config(config))


def _with_overhead(spec: AgentSpec) -> AgentSpec:
    if not spec.compaction:
        return spec
    tools = json.dumps([convert_to_openai_tool(tool) for tool in spec.toolbox.offered], ensure_ascii=False)
    overhead = spec.compaction.overhead + text_tokens(tools) + estimate([*filter(None, [spec.system_message])])
    return replace(spec, compaction=replace(spec.compaction, overhead=overhead))


def _marks(hint: Any) -> tuple[Any, ...]:
    if get_origin(hint) in (Required, NotRequired):
        return _marks(get_args(hint)[0])
    return get_args(hint)[1:] if get_origin(hint) is Annotated else ()


def _is_stock_history(hint: Any) -> bool:
    return any(mark is add_messages for mark in _marks(hint))


def _schema(name: str, fields: dict[str, Any], without: str | None = None) -> Any:
    def is_left_out(hint: Any) -> bool:
        return bool(without) and any(isinstance(m, OmitFromSchema) and getattr(m, without or "") for m in _marks(hint))

    kept = {field: hint for field, hint in fields.items() if not is_left_out(hint)}
    return cast(Any, TypedDict)(name, kept)
