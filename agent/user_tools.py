"""Loads the user's own tools from a Python file. They run in this process."""

import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from langchain_core.tools import BaseTool, tool

from ..common.errors import UsageError
from .settings.trust import fingerprint


def load_tools(path: Path) -> list[BaseTool]:
    """The file's `TOOLS` list if it has one; else its public functions, and every LangChain tool that it holds."""
    module = _run(path)
    listed = getattr(module, "TOOLS", None) or [
        value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (isinstance(value, BaseTool) or (inspect.isfunction(value) and value.__module__ == module.__name__))
    ]
    if not listed:
        raise UsageError(f"{path} has no tools. Define a function with type hints and a docstring.")
    tools = [as_tool(each) for each in listed]
    # `search = tool(search_impl)` leaves two names for one tool.
    wrapped = {
        id(getattr(each, "func", None) or getattr(each, "coroutine", None))
        for each in listed
        if isinstance(each, BaseTool)
    }
    return [made for made, each in zip(tools, listed, strict=True) if id(each) not in wrapped]


def as_tool(candidate: BaseTool | Callable[..., object]) -> BaseTool:
    if isinstance(candidate, BaseTool):
        return candidate
    name = getattr(candidate, "__name__", repr(candidate))
    try:
        return tool(candidate, description=None if candidate.__doc__ else name.replace("_", " "))
    except Exception as error:
        raise UsageError(f"{name} cannot be a tool: {error}. Start its name with _ if it is only a helper.") from error


def _run(path: Path) -> ModuleType:
    name = f"pawl_tools_{path.stem}_{fingerprint(path)[:12]}"
    if name in sys.modules and sys.modules[name].__file__ == str(path):
        return sys.modules[name]
    if not path.is_file():
        raise UsageError(f"There is no tools file {path}.")
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Last on the path: the file can import its neighbours, but they cannot shadow a library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # Compiled from the source itself, since a cached copy could differ from what was trusted.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise UsageError(f"Cannot load {path}{where}: {type(error).__name__}: {error}") from error
    return module
