"""The commands about the set-up."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from ...agent.settings import trust as trusting
from ...agent.settings.home import data_folder, stored_threads
from ...common.events import listening
from ...common.extras import MODULES, install_command, is_installed
from ..options import SettingOptions, given, json_option, task_options
from ..terminal.progress import PlainView
from ..terminal.text import as_json, visible

if TYPE_CHECKING:
    from ...agent.doctor import Report
    from ...agent.settings.load import Settings


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@json_option
def trust(files: tuple[Path, ...], json: bool) -> None:
    """Accept this workspace's own settings and tool files, or the files named, as they are now."""
    trusting.trust(data_folder(), files)
    accepted = files or trust_workspace(data_folder(), Path.cwd().resolve())
    lines = [f"Trusted {visible(str(path))}" for path in accepted] or ["Nothing here needs trusting."]
    print(as_json({"trusted": accepted}) if json else "\n".join(lines))


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=2024, show_default=True)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@task_options
def studio(port: int, no_browser: bool, json: bool, **options: Unpack[SettingOptions]) -> None:
    """Open the graph, and your threads, in LangGraph Studio."""
    from ...servers.studio.launch import launch

    def announce(addresses: dict[str, str]) -> None:
        print(as_json(addresses) if json else f"Studio: {addresses['studio']}", flush=True)

    launch(port, given(options), announce, open_browser=not no_browser)


@click.command()
@task_options
def doctor(json: bool, **options: Unpack[SettingOptions]) -> int:
    """Show the settings in force and where each came from, check the tools, then try one real call."""
    from ...agent.settings.load import load_settings

    view = PlainView(None)
    missing_extras = [extra for extra in MODULES if extra != "cluster" and not is_installed(extra)]
    with listening(lambda event: view(event) if event["type"] in ("notice", "retry") else None):
        settings = load_settings(data_folder(), Path.cwd().resolve(), given(options))
        if not json:
            print(visible("\n".join(_describe_settings(settings, missing_extras))), flush=True)
        # Only now, since the import takes seconds.
        from ...agent.doctor import examine

        report = examine(settings)
    shown = {name: {"value": value, "source": settings.source_of(name)} for name, value in settings.shown().items()}
    setup = {"home": settings.home, "workspace": settings.workspace, "untrusted": settings.untrusted, "settings": shown}
    whole = {**setup, "missing_extras": missing_extras, "ok": not report.error, **asdict(report)}
    print(as_json(whole) if json else visible("\n".join(_describe(report))))
    return 0 if not report.error else 1 if report.endpoint else 2


def _describe_settings(settings: "Settings", missing: list[str]) -> Iterator[str]:
    yield f"Data folder: {settings.home}\nWorkspace:   {settings.workspace}"
    for name, value in settings.shown().items():
        if value not in (None, ()):
            yield f"  {name} = {as_json(value)}  ({settings.source_of(name)})"
    for path in settings.untrusted:
        yield f"Not used: {path} is not trusted. Read it, then run `pawl trust`."
    if missing:
        yield f"Extras not installed: {', '.join(missing)}. To add them: {install_command(','.join(missing))}"


def _describe(report: "Report") -> Iterator[str]:
    if endpoint := report.endpoint:
        yield f"Model: {endpoint.model} at {endpoint.base_url or 'the embedded server'}"
        yield f"Key:   {endpoint.key or 'none is sent'}"
    if report.tools:
        yield f"Tools: {', '.join(report.tools)}\nCommands: {report.sandbox}"
    call = report.tool_call
    yield f"✓ The model called {call.tool} and got {call.result} ({call.seconds:.1f}s)" if call else f"✗ {report.error}"


def trust_workspace(home: Path, workspace: Path) -> list[Path]:
    """Trusts the workspace's settings files, and the changed tool files of its unfinished tasks. Returns them all."""
    from ...agent.settings.load import load_settings

    unfinished = [thread for thread in stored_threads(home).recent() if thread.status != "done"]
    in_use = {
        (Path(file), version)
        for thread in unfinished
        if thread.workspace == str(workspace)
        for file, version in thread.options.get("tool_files", {}).items()
    }
    accepted = sorted({file for file, version in in_use if trusting.fingerprint(file) != version})
    trusting.trust(home, accepted)
    # A settings file that has just been trusted may name tool files.
    while waiting := load_settings(home, workspace, {}).untrusted:
        trusting.trust(home, waiting)
        accepted += waiting
    return accepted
