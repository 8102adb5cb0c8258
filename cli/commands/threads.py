"""The commands about stored threads."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from ...agent.settings.home import data_folder, delete_thread, stored_threads
from ...agent.threads import views
from ...agent.threads.workspaces import move_thread
from ...checkpoints.calls import CallState
from ...common.errors import PawlError
from ..options import json_option, open_agent
from ..terminal import requests
from ..terminal.listings import LISTED_AT_A_TERMINAL, describe_undone, print_threads, title_of
from ..terminal.progress import say
from ..terminal.rows import broken, fitted, print_row, width
from ..terminal.text import as_json, call_line, from_home, one_line, visible

_RESULT_CHARS = 2000
_OUTCOME_STYLES = {"done": "green", "failed": "red"}
_ROLE_STYLES = {"user": "cyan", "assistant": "bold", "note": "dim"}


@click.command()
@click.option("--search", metavar="TEXT", default="", help="Only those with all these words, in the title or said.")
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="At most this many (20 at a terminal).")
@json_option
def threads(search: str, limit: int | None, json: bool) -> None:
    """List threads, waiting ones first."""
    stored = stored_threads(data_folder())
    if json:
        return print(as_json([views.summary(stored, thread) for thread in stored.search(search, limit or -1)]))
    return print_threads(stored, search, limit or (LISTED_AT_A_TERMINAL if sys.stdout.isatty() else None))


@click.command()
@click.argument("thread")
@json_option
def show(thread: str, json: bool) -> None:
    """Show a thread, step by step."""
    stored = stored_threads(data_folder())
    whole = views.whole(stored, found := stored.get(thread))
    if json:
        return print(as_json(whole))
    with stored.database.decoding():
        print_row((fitted(title_of(found), width()).rstrip(), "bold"))
        _print_under("", "", visible(f"Thread {found.id} ({whole['status']}) in {from_home(found.workspace)}"), "dim")
        beside = views.asides(whole)
        for message in whole["steps"]:
            _print_message(message, whole["open_calls"])
            for aside in beside.get(message["step"], ()):
                cut = aside if len(aside) <= _RESULT_CHARS else f"{aside[:_RESULT_CHARS]}…"
                _print_under("    ", "", visible(cut), "dim")
    if whole["status"] in ("interrupted", "failed"):
        print(f"\nUnfinished; a call with no result may have run. To go on: pawl resume {found.id}")
    for request in stored.pending(found):
        print("", requests.describe(request), requests.commands_for(request), sep="\n")
    return None


def _print_message(message: views.MessageView | views.ResultView, open_calls: dict[str, CallState]) -> None:
    text, role = message["content"].replace("\r\n", "\n"), message["role"]
    if "outcome" in message:
        if len(text) > _RESULT_CHARS:
            text = f"{text[:_RESULT_CHARS]}… ({len(text):,} characters; `pawl export` has them all)"
        text = "\n".join([*views.remarks(message), message.get("result", text)[: len(text)]])
    if role == "user":
        print()
    calls = (line for call in message.get("tool_calls", ()) for line in _call_lines(call, open_calls))
    style = _ROLE_STYLES.get(role, _OUTCOME_STYLES.get(message.get("outcome", ""), "yellow"))
    heading = f"{message['step']:>3} {one_line(message.get('tool') or role)}: "
    _print_under(heading, style, "\n".join([*visible(text).splitlines(), *calls]), "dim" if role == "tool" else "")


def _call_lines(call: views.CallView, open_calls: dict[str, CallState]) -> list[str]:
    said = views.remarks(open_calls[call["id"]]) if call["id"] in open_calls else []
    return [f"→ {call_line(call['name'], call['args'], 400)}", *(f"  {one_line(each, 400)}" for each in said)]


def _print_under(heading: str, heading_style: str, text: str, style: str) -> None:
    """Later lines are indented, so that no text can pass for a numbered message. A pipe gets them unbroken."""
    indent, lines = " " * min(len(heading), 4), f"{heading}{text}".split("\n")
    if sys.stdout.isatty():
        lines = [row for line in lines for row in broken(line, width() - len(indent))]
    print_row((lines[0][: len(heading)], heading_style), (lines[0][len(heading) :], style))
    for line in lines[1:]:
        print_row((indent, ""), (line, style))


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
    if new.status != "done":
        say(f"To go on: pawl resume {new.id}")
    say(f"For a new message: pawl run -t {new.id} TASK")


@click.command()
@click.argument("thread")
@click.option("--format", "form", type=click.Choice(["markdown", "md", "json"], case_sensitive=False))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A new file, instead of stdout.")
@json_option
def export(thread: str, form: str | None, output: Path | None, json: bool) -> None:
    """Write a whole thread as Markdown or JSON."""
    stored = stored_threads(data_folder())
    whole = views.whole(stored, stored.get(thread), uncut=True)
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
@click.argument("title", nargs=-1, required=True)
@json_option
def rename(thread: str, title: tuple[str, ...], json: bool) -> None:
    """Give a thread another title."""
    stored = stored_threads(data_folder())
    stored.rename(thread_id := stored.get(thread).id, " ".join(title))
    renamed = stored.get(thread_id)
    print(as_json(views.summary(stored, renamed)) if json else visible(f"Thread {thread_id} is now “{renamed.title}”."))


@click.command()
@click.argument("thread")
@click.argument("folder", type=click.Path(path_type=Path), default=".")
@json_option
def move(thread: str, folder: Path, json: bool) -> None:
    """Give a thread another workspace: this folder, or FOLDER."""
    stored = stored_threads(data_folder())
    moved = move_thread(stored, stored.get(thread).id, folder)
    print(as_json(views.summary(stored, moved)) if json else visible(f"Thread {moved.id} works in {moved.workspace}."))


@click.command()
@click.argument("thread")
@json_option
def delete(thread: str, json: bool) -> None:
    """Remove every trace of a thread, and free its space."""
    stored = stored_threads(data_folder())
    thread_id = stored.get(thread).id
    delete_thread(data_folder(), stored, thread_id)
    print(as_json({"thread_id": thread_id, "deleted": True}) if json else f"Deleted {thread_id}.")


@click.command()
@click.argument("thread")
@json_option
def undo(thread: str, json: bool) -> None:
    """Put back the files that a thread's last task changed."""
    undone = open_agent({}).undo(thread)
    print(as_json(asdict(undone)) if json else describe_undone(undone))
