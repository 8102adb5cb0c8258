"""What Pawl needs to know about a tool besides its schema, and what a running tool can ask about its call."""

import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin, get_type_hints

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, create_model

from ..common.errors import UsageError
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from ..policy.action import Action

AnyTool = TypeVar("AnyTool", bound=Callable[..., Any] | BaseTool)
_PUBLIC_TRAITS = ("read_only", "safe_to_repeat", "timeout", "advanced")
_CHECK = "pawl_check"


class NothingDone(Exception):
    """Raised by a tool that changed nothing. The model is told the message, word for word."""


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its effect took place. The call then pauses as uncertain."""


@dataclass(frozen=True)
class Output:
    """What a built-in tool returns when the text for the model is not the whole story."""

    text: str
    # Gives the whole plain value, for `{{id}}` in a plan, or raises `NothingDone`. Without it, the text is the value.
    value: Callable[[], str] | None = None
    # The tool ran, but its work failed, as when a command exits with an error.
    failed: bool = False
    # The text is one page of something longer.
    is_partial: bool = False
    # The work was stopped at a time limit, and may have taken effect.
    timed_out: bool = False


class _Arguments(BaseModel):
    @classmethod
    @lru_cache(64)
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Asked for each time that tools are bound or measured."""
        return super().model_json_schema(*args, **kwargs)


class OwnTool(BaseTool):
    """A tool that Pawl made. Anyone else's metadata may use the names of our internal traits for something else."""


class Builtin(OwnTool, StructuredTool):
    """A tool that can say what a call would do. `assess` takes the call's arguments and changes nothing."""

    assess: Callable[..., Action] | None = None
    # For a tool that can do anything: the argument that says which effect a call has.
    effect_argument: str | None = None

    @classmethod
    def of(cls, function: Callable[..., Any], coroutine: Callable[..., Any] | None = None, **fields: Any) -> Self:
        """As `from_function`, which builds four Pydantic models a tool where one will do."""
        fields = {"name": function.__name__, "description": inspect.getdoc(function), **fields}
        arguments: dict[str, Any] = {
            name: (each.annotation, ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(function).parameters.items()
            if name != "runtime"
        }
        schema = create_model(fields["name"], __base__=_Arguments, __doc__=fields["description"], **arguments)

        @wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> tuple[str, Output | None]:
            return _with_artifact(function(*args, **kwargs))

        @wraps(coroutine or function)
        async def waiting(*args: Any, **kwargs: Any) -> tuple[str, Output | None]:
            assert coroutine
            return _with_artifact(await coroutine(*args, **kwargs))

        forms = {"func": blocking, "coroutine": coroutine and waiting}
        return cls(args_schema=schema, response_format="content_and_artifact", **forms, **fields)

    @property
    def tool_call_schema(self) -> Any:
        return self.args_schema

    @classmethod
    def in_both_modes(cls, work: Callable[..., Coroutine[Any, Any, str | Output]], **fields: Any) -> Self:
        """A tool for blocking and async callers, from a coroutine that takes a `Mode` before the tool's arguments."""

        @wraps(work)
        def blocking(*args: Any, **kwargs: Any) -> str | Output:
            return run_sync(work(BLOCKING, *args, **kwargs))

        @wraps(work)
        async def waiting(*args: Any, **kwargs: Any) -> str | Output:
            return await work(ASYNC, *args, **kwargs)

        for form in (blocking, waiting):
            vars(form)["__signature__"] = inspect.signature(partial(work, BLOCKING))
        return cls.of(blocking, waiting, **fields)


def _with_artifact(returned: str | Output) -> tuple[str, Output | None]:
    return (returned.text, returned) if isinstance(returned, Output) else (returned, None)


@dataclass(frozen=True)
class RunningCall:
    key: str
    thread_id: str = ""
    fingerprint: str = ""
    # The id of the user's message that began the task.
    task: str = ""
    # A person was shown this call's preview, and approved it.
    approved: bool = False
    # The call's id in the history and in events.
    id: str = ""
    # A later step of its plan takes its value.
    is_used: bool = False
    # The id of the model's reply that holds this call. Empty if its arguments hold the values of a plan's steps.
    reply: str = ""


running_call: ContextVar[RunningCall | None] = ContextVar("pawl_running_call", default=None)


def current_call() -> RunningCall:
    """The running call; or, for a tool that is invoked directly, one with no thread and no approval."""
    return running_call.get() or RunningCall(key="")


def call_key() -> str:
    """The key of the call that is running. It stays the same if that call runs again: use it as an idempotency key."""
    if call := running_call.get():
        return call.key
    raise UsageError("call_key() works only inside a tool that Pawl is running.")


def read_only(tool: AnyTool) -> AnyTool:
    """Mark a tool as changing nothing: it runs unasked, and simply runs again after a crash."""
    _mark(tool, "read_only")
    return tool


def safe_to_repeat(tool: AnyTool) -> AnyTool:
    """Mark a side effect as harmless to do twice: it still asks first, but runs again after a crash."""
    _mark(tool, "safe_to_repeat")
    return tool


def reconcile_with(check: Callable[..., Any]) -> Callable[[AnyTool], AnyTool]:
    """Give a side effect a way to find out what became of a call, which Pawl tries before it asks a person.

    `check(key, **args)` gets the call's `call_key()`. It returns the call's result if the effect happened, raises
    `NothingDone` if it did not, and returns None if it cannot tell. It may be async.
    """

    def mark(tool: AnyTool) -> AnyTool:
        # Not in the metadata, which is sent to tracers.
        vars(tool)[_CHECK] = check
        return tool

    return mark


def check_of(tool: BaseTool | None) -> Callable[..., Any] | None:
    holders = (tool, getattr(tool, "func", None), getattr(tool, "coroutine", None))
    return next(filter(None, (getattr(holder, _CHECK, None) for holder in holders)), None)


def _mark(tool: object, name: str) -> None:
    if isinstance(tool, BaseTool):
        tool.metadata = {**(tool.metadata or {}), name: True}
    else:
        setattr(tool, name, True)


def trait(tool: BaseTool | None, name: str) -> Any:
    """A mark from the tool's metadata, or from the function that it was made of."""
    if tool is None or (name not in _PUBLIC_TRAITS and not isinstance(tool, OwnTool)):
        return None
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    value = (tool.metadata or {}).get(name, getattr(function, name, None))
    return value if isinstance(value, int | float) else None


def check_parameters(tool: BaseTool) -> None:
    """LangChain fills in parameters of these names itself, so a value from the model would never arrive."""
    if not (function := getattr(tool, "func", None) or getattr(tool, "coroutine", None)):
        return
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("runtime", "callbacks", "run_manager"):
            is_lost = _is_data(get_type_hints(function).get(name))
        elif name in ("config", "self"):
            is_lost = name in tool.args
        elif name in ("args", "kwargs"):
            is_lost = f"v__{name}" in tool.args
        else:
            is_lost = name.startswith("_") and parameter.default is parameter.empty and _is_data(parameter.annotation)
        if is_lost:
            raise UsageError(f"The tool {tool.name} has a parameter {name!r}, a name that LangChain uses. Rename it.")


def _is_data(hint: object) -> bool:
    """Whether a model could give a value of this type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None or origin is Literal:
        return origin is Literal or hint in (str, int, float, bool, list, dict, type(None))
    return _is_data(arguments[0]) if origin is Annotated else all(map(_is_data, arguments))


def may_repeat(tool: BaseTool | None) -> bool:
    return bool(trait(tool, "read_only") or trait(tool, "safe_to_repeat"))
