"""Options that several commands share."""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import click

from ..common.errors import PawlError, UsageError

if TYPE_CHECKING:
    from ..agent.agent import Agent

Decorated = TypeVar("Decorated", bound=Callable[..., object])


class SettingOptions(TypedDict):
    """What click makes of the options that are also settings. `settings/load.py` validates them."""

    model: str | None
    base_url: str | None
    tools: tuple[str, ...]
    allow: tuple[str, ...]
    yes: bool
    read_only: bool
    pii: str | None
    system: str | None
    max_steps: str | None


class RunOptions(SettingOptions):
    json: bool
    json_lines: bool


EXIT_CODES = {"done": 0, "failed": 1, "waiting": 3, "limit": 4, "interrupted": 130}

json_option = click.option("--json", is_flag=True, help="Print one JSON value.")

thread_option = click.option(
    "-t", "--thread", metavar="THREAD", help="Continue this thread, or start one of this name."
)
continue_option = click.option("-c", "--continue", "latest", is_flag=True, help="Continue this folder's latest thread.")
_TASK_OPTIONS = [
    click.option("--model", metavar="NAME", help="Such as deepseek:deepseek-flash, local, or a GGUF file."),
    click.option("--base-url", metavar="URL", help="Any OpenAI-compatible endpoint."),
    click.option("--tools", metavar="FILE.py", multiple=True, help="Your own tools. May be repeated."),
    click.option(
        "--allow", metavar="RULE", multiple=True, help="Run these calls unasked, such as 'run_command(npm *)'."
    ),
    click.option("--yes", is_flag=True, help="Approve changes in the workspace, and your own tools."),
    click.option("--read-only", is_flag=True, help="Forbid every change."),
    click.option("--pii", metavar="redact|block", help="Mask or refuse personal data, in input and results."),
    click.option("--system", metavar="TEXT", help="Replace the system prompt."),
    click.option("--max-steps", metavar="N|auto", help="Model calls a task (25)."),
    json_option,
]


def task_options(command: Decorated) -> Decorated:
    for option in reversed(_TASK_OPTIONS):
        command = option(command)
    return command


def run_options(command: Decorated) -> Decorated:
    """For the commands that run the agent."""
    return task_options(click.option("--json-lines", is_flag=True, help="Print each event as a line of JSON.")(command))


def exit_code_of(error: PawlError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def given(options: Mapping[str, object]) -> dict[str, Any]:
    """Only the options that were typed, so that click's defaults do not override the settings."""
    return {name: value for name, value in options.items() if value not in (None, False, ())}


def chosen_thread(thread: str | None, latest: bool) -> str | None:
    if not latest:
        return thread
    if thread is not None:
        raise UsageError("Give either -t THREAD or -c, not both.")
    from ..agent.settings.home import data_folder, stored_threads
    from ..agent.threads.workspaces import latest_in

    if not (found := latest_in(stored_threads(data_folder()), Path.cwd().resolve())):
        raise UsageError(
            "This folder has no thread to continue. Leave out -c to start one, or name one of `pawl threads` with -t."
        )
    return found.id


def open_agent(options: Mapping[str, object]) -> "Agent":
    # Imported objects are never garbage, yet scanning them for it would take a quarter of a short run.
    gc.disable()
    try:
        from ..agent.agent import Agent
    finally:
        gc.freeze()
        gc.enable()
    return Agent(**given(options))
