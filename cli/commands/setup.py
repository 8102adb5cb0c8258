"""The commands about the set-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ...agent.settings import trust as trusting
from ...agent.settings.home import data_folder, stored_threads
from ...common.events import listening
from ...common.extras import MODULES, install_command, is_installed
from ..options import given, json_option, task_options
from ..terminal.progress import PlainView, has_terminal, say
from ..terminal.text import as_json, visible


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
def studio(port: int, no_browser: bool, json: bool, **options: Any) -> None:
    """Open the graph, and your threads, in LangGraph Studio."""
    from ...servers.studio.launch import launch

    def announce(addresses: dict[str, str]) -> None:
        print(as_json(addresses) if json else f"Studio: {addresses['studio']}", flush=True)

    launch(port, given(options), announce, open_browser=not no_browser)


@click.command()
@task_options
def doctor(json: bool, **options: Any) -> int:
    """Show the settings in force and where each came from, check the tools, then try one real call."""
    from ...agent.doctor import examine, settings_in_force
    from ...agent.settings.load import load_settings

    progress = PlainView(None)
    with listening(lambda event: progress(event) if event["type"] in ("notice", "retry") else None):
        settings = load_settings(data_folder(), Path.cwd().resolve(), given(options))
        found = {"home": settings.home, "workspace": settings.workspace, "untrusted": settings.untrusted}
        found["settings"] = settings_in_force(settings)
        found["missing_extras"] = [extra for extra in MODULES if extra != "cluster" and not is_installed(extra)]
        if not json:
            print(visible("\n".join(_describe_settings(found))), flush=True)
        found |= examine(settings)
    print(as_json(found) if json else visible("\n".join(_describe_check(found))))
    return 0 if found["ok"] else 1 if found["endpoint"] else 2


def _describe_settings(found: dict[str, Any]) -> Iterator[str]:
    yield f"Data folder: {found['home']}\nWorkspace:   {found['workspace']}"
    for name, setting in found["settings"].items():
        if setting["value"] not in (None, ()):
            yield f"  {name} = {as_json(setting['value'])}  ({setting['source']})"
    for path in found["untrusted"]:
        yield f"Not used: {path} is not trusted. Read it, then run `pawl trust`."
    if missing := found["missing_extras"]:
        yield f"Extras not installed: {', '.join(missing)}. To add them: {install_command(','.join(missing))}"


def _describe_check(found: dict[str, Any]) -> Iterator[str]:
    if endpoint := found["endpoint"]:
        yield f"Model: {endpoint['model']} at {endpoint['base_url'] or 'the embedded server'}"
        yield f"Key:   {endpoint['key'] or 'none is sent'}"
    if found["tools"]:
        yield f"Tools: {', '.join(found['tools'])}\nCommands: {found['sandbox']}"
    call = found["tool_call"]
    yield (
        f"✓ The model called {call['tool']} and got {call['result']} ({call['seconds']:.1f}s)"
        if call
        else f"✗ {found['error']}"
    )


def offer_trust() -> None:
    """At a terminal, ask about the workspace's settings files. Elsewhere a run names `pawl trust` and ignores them."""
    from ...agent.settings.load import load_settings

    home = data_folder()
    while has_terminal() and (waiting := load_settings(home, Path.cwd().resolve(), {}).untrusted):
        say("These files can run code, loosen the policy or change the model's address:")
        say("\n".join(f"  {visible(str(path))}" for path in waiting))
        if not click.confirm("Do you trust them as they are now?", err=True):
            return
        trusting.trust(home, waiting)


def trust_workspace(home: Path, workspace: Path) -> list[Path]:
    from ...agent.settings.load import load_settings

    unfinished = [thread for thread in stored_threads(home).recent() if thread.status != "done"]
    given = {
        (Path(file), version)
        for thread in unfinished
        if thread.workspace == str(workspace)
        for file, version in thread.options.get("tool_files", {}).items()
    }
    accepted = sorted({file for file, version in given if trusting.fingerprint(file) != version})
    trusting.trust(home, accepted)
    # A settings file that has just been trusted may name tool files.
    while waiting := load_settings(home, workspace, {}).untrusted:
        trusting.trust(home, waiting)
        accepted += waiting
    return accepted
