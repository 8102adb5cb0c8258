"""What Pawl assumes of its dependencies' private names and formats. After an upgrade, a failure names what changed."""

import ast
import inspect
import re
import sqlite3
import tomllib
from contextlib import closing
from importlib import import_module
from importlib.metadata import version
from operator import attrgetter
from pkgutil import resolve_name

import ormsgpack
import pytest
from packaging.requirements import Requirement
from paths import ROOT

from pawl.common import compat

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["setuptools"]["packages"]
SOURCE = {
    f"{package}.{path.stem}".removesuffix(".__init__"): ast.parse(path.read_text())
    for package in PACKAGES
    if package != "pawl.common.compat"
    for path in ROOT.joinpath(*package.split(".")[1:]).glob("*.py")
}

# For each name that compat exports: its parameters, or the value of a constant.
EXPORTED = {
    "CHECKPOINTER": "__pregel_checkpointer",
    "DURABILITY": "__pregel_durability",
    "NULL_TASK_ID": "00000000-0000-0000-0000-000000000000",
    "READ": "__pregel_read",
    "SEND": "__pregel_send",
    "RUNTIME": "__pregel_runtime",
    "calls_in": "self, input",
    "combine_outputs": "self, outputs, input_type",
    "in_namespace": "where, namespace, *, resuming",
    "injected_names": "tool",
    "next_namespace": "where",
    "postgres_cursor": "saver",
    "snapshot_value": "seed",
    "state_in": "self, input, config",
    "take_unkeyed_answer": "where",
    "LEAVE_STRICT_UNSET": "_leave_strict_unset",
    "READ_STATE": "__pregel_read_state",
    "TASK_ID": "__pregel_task_id",
    "RunnableCallable": "func, afunc=, *, name=, tags=, trace=, recurse=, explode_args=, **kwargs",
    "SubagentTransformer": "scope=",
    "aexecute_tool": "async self, request, input_type, config",
    "annotate_edited_result": "self, result, request, executed",
    "answer_message": "tool_call, decision",
    "collect_allowlist": "*, schemas=, channels=",
    "describe_action": "self, tool_call, config, state, runtime",
    "ensure_config": "*configs",
    "execute_tool": "self, request, input_type, config",
    "finish_reason_fields": "finish_reason, *, has_tool_calls=, refusal=",
    "has_own_arun": "tool",
    "is_interrupt_id": "value",
    "merge_dicts": "left, *others",
    "message_to_dict": "message, api=",
    "read_task_statuses": "pending_writes",
    "result_from_response": "response, schema=, metadata=, output_version=",
    "saver_of": "self, config",
    "should_interrupt": "self, tool_call, config, state, runtime",
    "supports_provider_strategy": "model, tools=",
    "node_trace_policy": "mw_policy",
    "trace_options": "middleware",
    "warn_of_transformers": "middleware, transformers",
    "usage_metadata": "oai_token_usage, service_tier=",
    "without_v1_blocks": "message",
}
# Private methods that are overridden, or called on an instance.
METHODS = {
    "langchain_core.tools:BaseTool._arun": "async self, *args, **kwargs",
    "langchain_openai:ChatOpenAI._convert_input": "self, model_input",
    "langchain_openai:ChatOpenAI._default_params.fget": "self",
    "langchain_openai:ChatOpenAI._get_request_payload": "self, input_, *, stop=, **kwargs",
    "langchain_openai:ChatOpenAI._should_stream": "self, *, async_api, run_manager=, **kwargs",
    "langchain_openai:ChatOpenAI._use_responses_api": "self, payload",
    "langgraph.checkpoint.postgres:PostgresSaver._cursor": "self, *, pipeline=",
    "langgraph.checkpoint.postgres.aio:AsyncPostgresSaver._cursor": "self, *, pipeline=",
    "langgraph.store.sqlite:SqliteStore._cursor": "self, *, transaction=",
}
# Each format, and the dependency's own constant for it.
CONSTANTS = {
    "EXT_CONSTRUCTOR": "langgraph.checkpoint.serde.jsonplus:EXT_CONSTRUCTOR_SINGLE_ARG",
    "EXT_PYDANTIC": "langgraph.checkpoint.serde.jsonplus:EXT_PYDANTIC_V2",
    "EXT_SNAPSHOT": "langgraph.checkpoint.serde.jsonplus:EXT_DELTA_SNAPSHOT",
    "INTERRUPT_KEY": "langgraph._internal._constants:INTERRUPT",
    "NAMESPACE_SEPARATOR": "langgraph._internal._constants:NS_SEP",
    "REMOVE_ALL": "langgraph.graph.message:REMOVE_ALL_MESSAGES",
}
# Each format that has no constant, and a module that spells it.
LITERALS = {
    "KEY_PREFIX": "langgraph.pregel.debug",
    "DELTA_COUNTERS": "langgraph.pregel._loop",
    "AGENT_NAME_KEY": "langchain.agents.factory",
    "ERROR_KEY": "langgraph_sdk._async.runs",
    "INTEGRATION_KEY": "langchain.agents.factory",
    "TOOL_CALL_ID_KEY": "langgraph.prebuilt.tool_node",
    "TRIGGER_PREFIX": "langgraph.graph.state",
}
# LangChain documents these as the methods that a model or a tool implements.
EXTENSION_POINTS = {"_generate", "_agenerate", "_stream", "_astream", "_llm_type", "_run", "_arun"}
STANDARD_LIBRARY = {"_asdict", "_fields", "_replace", "_exit", "_current_frames", "_get_running_loop", "_run_exitfuncs"}


def parameters(function):
    """As in its source, without annotations, and with only `=` for a default."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
    ]
    prefix = "async " if inspect.iscoroutinefunction(function) else ""
    return prefix + str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "")


def is_private(name):
    return bool(re.fullmatch(r"_\w+(?<!__)", name))


@pytest.mark.parametrize("file", ["agents", "chat"])
def test_exported_names_are_as_they_were(file):
    module = import_module(f"pawl.common.compat.{file}")
    values = {name: getattr(module, name) for name in module.__all__}
    found = {name: parameters(value) if callable(value) else value for name, value in values.items()}
    assert found == {name: EXPORTED.get(name) for name in found}


@pytest.mark.parametrize("name", METHODS)
def test_private_methods_are_as_they_were(name):
    assert parameters(resolve_name(name)) == METHODS[name]


@pytest.mark.parametrize("name", [name for name in vars(compat) if name.isupper() and name not in EXPORTED])
def test_formats_are_as_they_were(name):
    if name in CONSTANTS:
        assert getattr(compat, name) == resolve_name(CONSTANTS[name])
    elif name != "TYPE_CHECKING":
        assert f'"{getattr(compat, name)}' in inspect.getsource(import_module(LITERALS[name]))


def test_the_serializer_stores_a_message_as_module_class_and_fields():
    from langchain_core.messages import HumanMessage
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    serializer, message = JsonPlusSerializer(), HumanMessage("Hi")
    code, packed = ormsgpack.unpackb(serializer.dumps_typed(message)[1], ext_hook=lambda *extension: extension)
    assert code == compat.EXT_PYDANTIC
    assert ormsgpack.unpackb(packed)[:3] == ["langchain_core.messages.human", "HumanMessage", message.model_dump()]
    assert compat.load_extension(serializer, code, packed) == message


def test_interval_ends():
    from mpmath import iv

    assert compat.interval_ends(iv.mpf([-1.5, 4])) == ((1, 3, -1, 2), (0, 1, 2, 1))


@pytest.mark.parametrize(
    ("owner", "table", "columns"),
    [
        ("checkpoint.sqlite:SqliteSaver", "checkpoints", "thread_id, checkpoint_ns, parent_checkpoint_id, checkpoint"),
        ("checkpoint.sqlite:SqliteSaver", "writes", "checkpoint_id, task_path, task_id, idx, channel, type, value"),
        ("store.sqlite:SqliteStore", "store", "prefix, key, value"),
    ],
)
def test_the_stock_tables_have_the_columns_that_are_read(owner, table, columns):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        resolve_name(f"langgraph.{owner}")(connection).setup()
        assert connection.execute(f"SELECT {columns} FROM {table}").fetchall() == []


def test_studio_keeps_its_threads_in_a_list():
    from importlib.metadata import distribution

    # Read, since importing it needs a running server's settings.
    source = distribution("langgraph-runtime-inmem").locate_file("langgraph_runtime_inmem/database.py").read_text()
    assert 'self["threads"] = []' in source
    assert "async def connect(" in source


@pytest.mark.parametrize(
    "package",
    ["langchain", "langchain-core", "langchain-openai", "langgraph", "mpmath"]
    + [f"langgraph-{part}" for part in ("checkpoint", "checkpoint-sqlite", "prebuilt", "runtime-inmem")],
)
def test_each_package_is_held_to_the_minor_version_that_was_tested(package):
    groups = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
    allowed = next(each.specifier for group in groups for each in map(Requirement, group) if each.name == package)
    major, minor, *_ = version(package).split(".")
    assert version(package) in allowed
    assert f"{major}.{int(minor) + 1}" not in allowed


def private_uses(tree):
    """The private names and formats that a module uses and does not define."""
    nodes = list(ast.walk(tree))
    known = STANDARD_LIBRARY | {getattr(node, "name", None) for node in nodes if not isinstance(node, ast.alias)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    known |= {node.id for node in stored if isinstance(node, ast.Name)}
    known |= {node.attr for node in stored if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"}
    formats = tuple(attrgetter(*LITERALS, "INTERRUPT_KEY", "REMOVE_ALL")(compat))
    for node in nodes:
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names if any(map(is_private, each.name.split("."))))
            case ast.ImportFrom(level=0, module=module, names=names):
                dotted = [f"{module}.{each.name}" for each in names]
                yield from (name for name in dotted if any(map(is_private, name.split("."))))
            case (
                ast.Attribute(attr=name)
                | ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(str(name)), *_])
            ) if is_private(name) and name not in known:
                yield name
            case ast.Constant(str(text)) if text.startswith((*formats, "__pregel_")):
                yield text


@pytest.mark.parametrize(
    "code",
    ["import a._b", "from a._b import c", "from a import _c", "a._b()", "getattr(a, '_b')", "f'branch:to:{a}'"],
)
def test_a_private_use_is_noticed(code):
    assert list(private_uses(ast.parse(code)))


def test_only_compat_uses_private_names():
    assert len(SOURCE) > 100
    assert [(module, name) for module, tree in SOURCE.items() for name in private_uses(tree)] == []


def test_only_compat_overrides_private_methods():
    found = set()
    for module, tree in SOURCE.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.bases and not module.startswith("pawl.servers.cluster"):
                names = {each.name for each in node.body if is_private(getattr(each, "name", ""))} - EXTENSION_POINTS
                bases = resolve_name(f"{module}:{node.name}").__mro__ if names else ()
                foreign = [base for base in bases if not base.__module__.startswith("pawl.")]
                found |= {f"{node.name}.{name}" for name in names for base in foreign if name in vars(base)}
    assert found == {"SqliteStore._cursor"}
