"""The commands about stored threads."""

from pathlib import Path

import click

from ..app import views
from ..app.home import data_folder, delete_thread, stored_threads
from ..app.result import Request
from ..common.errors import PawlError
from . import requests
from .options import json_option, open_agent
from .progress import say
from .text import as_json, call_line, one_line, visible

_RESULT_CHARS = 2000


@click.command()
@json_option
def threads(json: bool) -> None:
    """List threads, waiting ones first."""
    stored = stored_threads(data_folder())
    rows = [views.summary(stored, thread) for thread in stored.recent(waiting_first=True)]
    if json:
        print(as_json(rows))
    elif not rows:
        say("No threads yet. Start one with `pawl run TASK`.")
    for row in [] if json else rows:
        print(f"{row['thread_id']}  {row['status']:<11} {one_line(row['name'] or '')} {one_line(row['title'], 60)}")


@click.command()
@click.argument("thread")
@json_option
def show(thread: str, json: bool) -> None:
    """Show a thread, step by step."""
    stored = stored_threads(data_folder())
    whole = views.whole(stored, stored.get(thread))
    if json:
        return print(as_json(whole))
    print(f"Thread {whole['thread_id']} ({whole['status']}) in {visible(str(whole['workspace']))}")
    for step in whole["steps"]:
        text = step["content"]
        if step["role"] == "tool" and len(text) > _RESULT_CHARS:
            text = f"{text[:_RESULT_CHARS]}… ({len(text):,} characters; `pawl export` has them all)"
        lines = [
            *visible(text).splitlines(),
            *(f"→ {call_line(call['name'], call['args'], 400)}" for call in step.get("tool_calls", ())),
        ]
        print(f"{step['step']:>3} {visible(step.get('tool') or step['role'])}: " + "\n    ".join(lines))
    for request in map(Request.from_record, whole["pending"]):
        print(requests.describe(request), requests.commands_for(request), sep="\n")
    return None


@click.command()
@click.argument("thread")
@click.option("--at", type=int, metavar="N", help="The last step to keep, as `pawl show` numbers them. Default: all.")
@click.option("--name", help="A name for the new thread.")
@json_option
def fork(thread: str, at: int | None, name: str | None, json: bool) -> None:
    """Branch a new thread from a step of another."""
    agent = open_agent({})
    new = agent.threads.get(agent.fork(thread, at, name))
    print(as_json(views.summary(agent.threads, new)) if json else new.id)
    say(f"To go on: pawl resume {new.id}\nWith a new message: pawl run -t {new.id} TASK")


@click.command()
@click.argument("thread")
@click.option("--format", "form", type=click.Choice(["markdown", "md", "json"], case_sensitive=False))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A new file, instead of stdout.")
@json_option
def export(thread: str, form: str | None, output: Path | None, json: bool) -> None:
    """Write a whole thread as Markdown or JSON."""
    stored = stored_threads(data_folder())
    whole = views.whole(stored, stored.get(thread))
    is_json = form == "json" if form else json or (output is not None and output.suffix.lower() == ".json")
    text = f"{as_json(whole)}\n" if is_json else visible(views.as_markdown(whole).replace("\r\n", "\n"))
    if output is None:
        return print(as_json(text) if json and not is_json else text, end="")
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise PawlError(f"Cannot write {output}: {error.strerror}. Choose another name.") from error
    return print(as_json({"thread_id": whole["thread_id"], "path": str(output)})) if json else say(f"Wrote {output}.")


@click.command()
@click.argument("thread")
@json_option
def delete(thread: str, json: bool) -> None:
    """Remove every trace of a thread, and free its space."""
    stored = stored_threads(data_folder())
    thread_id = stored.get(thread).id
    delete_thread(data_folder(), stored, thread_id)
    print(as_json({"thread_id": thread_id, "deleted": True}) if json else f"Deleted {thread_id}.")
