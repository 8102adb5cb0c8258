"""The commands that list and answer waiting requests."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import click

from ...agent.result import Result
from ...agent.settings.home import data_folder, stored_threads
from ...checkpoints.threads import Waiting
from ...common.errors import PawlError, RefusedAnswer, UsageError
from ...common.events import Listener
from ..options import EXIT_CODES, RunOptions, exit_code_of, json_option, run_options
from ..terminal.listings import title_of
from ..terminal.progress import say
from ..terminal.requests import describe
from ..terminal.rows import print_row, roughly
from ..terminal.text import as_json, from_home, one_line, visible
from .run import finish

if TYPE_CHECKING:
    from ...agent.agent import Agent

_LISTED_LINES, _LISTED_LINE_CHARS = 8, 200


@click.command()
@json_option
def requests(json: bool) -> None:
    """List every waiting request, oldest first."""
    stored = stored_threads(home := data_folder())
    waiting = stored.waiting()
    if json:
        print(as_json([each.as_json() for each in waiting]), flush=True)
    else:
        for each in waiting:
            _print_waiting(each)
        how = "`pawl show THREAD` has a request whole. Then: pawl approve REQUEST..., or reject, or answer."
        say(how if waiting else "No request is waiting.")
    if waiting:
        from ...agent.notices import announcer_for

        announcer_for(home, stored).start()


def _print_waiting(waiting: Waiting) -> None:
    """The request's own text is indented, so that none of it can pass for another request."""
    request, thread = waiting
    print_row((request.id, "yellow"), (f"  {roughly(time.time() - waiting.created)} ago  ", ""), (thread.id, "cyan"))
    print_row((f"  {one_line(title_of(thread), 60)}  {one_line(from_home(thread.workspace))}", "dim"))
    lines = describe(request).split("\n")
    for line in lines[:_LISTED_LINES]:
        print(f"  │ {line[:_LISTED_LINE_CHARS]}{'…' * (len(line) > _LISTED_LINE_CHARS)}")
    print(f"  … and {len(lines) - _LISTED_LINES:,} more lines\n" if len(lines) > _LISTED_LINES else "")


@click.command()
@click.argument("request", nargs=-1, required=True)
@click.option("--edit", metavar="JSON", help='Arguments to change first, such as \'{"path": "b.txt"}\'.')
@run_options
def approve(request: tuple[str, ...], edit: str | None, **options: Unpack[RunOptions]) -> int:
    """Let waiting calls run, and go on."""
    if edit is not None and len(request) > 1:
        raise UsageError("--edit changes one call. Give it one request.")
    try:
        parsed = None if edit is None else json.loads(edit)
    except (ValueError, RecursionError) as error:
        raise RefusedAnswer(f"--edit is not valid JSON: {error}. The request is still pending.") from None
    # JSON's null must be refused like any other value that is not an object, and not pass for "no edit".
    changes: Any = [] if edit is not None and parsed is None else parsed
    return _decide(options, request, lambda each, agent, listener: agent.approve(each, changes, on_event=listener))


@click.command()
@click.argument("request", nargs=-1, required=True)
@click.option("-m", "--message", metavar="WHY", help="The reason, for the model.")
@run_options
def reject(request: tuple[str, ...], message: str | None, **options: Unpack[RunOptions]) -> int:
    """Refuse waiting calls, and go on."""
    if any(len(each.split()) > 1 or not each.isascii() for each in request[1:]):
        raise UsageError("Give a reason with -m WHY. Nothing was rejected.")
    return _decide(options, request, lambda each, agent, listener: agent.reject(each, message, on_event=listener))


@click.command()
@click.argument("request")
@click.argument("text", nargs=-1, required=True)
@run_options
def answer(request: str, text: tuple[str, ...], **options: Unpack[RunOptions]) -> int:
    """Answer a question, and go on."""
    return finish(options, lambda agent, listener: agent.answer(request, " ".join(text), on_event=listener))


def _decide(options: RunOptions, given: Sequence[str], decide: Callable[[str, "Agent", Listener], Result]) -> int:
    """Each request in turn. One that is refused stops no other, and sets the exit code."""
    if len(given) == 1:
        return finish(options, partial(decide, given[0]))
    from ..chat.session import Session, say_what_next

    session, ids = Session(options), [*dict.fromkeys(each.strip().lower() for each in given)]
    reports: list[dict[str, object]] = []
    codes: list[int] = []
    latest: dict[str | None, Result] = {}
    for at, request_id in enumerate(ids):
        try:
            result = session.run(partial(decide, request_id), put_off=ids[at + 1 :], prints=session.form == "text")
            latest[result.thread_id] = result
            # A thread that waited on the next request has moved on, but a failure stays one.
            codes += [] if result.status == "waiting" else [EXIT_CODES[result.status]]
        except PawlError as error:
            result = Result(status="failed", error=str(error))
            codes.append(exit_code_of(error))
        say(visible(f"{request_id}: " + (f"Error: {result.error}" if result.error else result.status)))
        reports.append({"request_id": request_id, **result.as_json()})
        if session.form == "json-lines":
            print(as_json({"type": "result", **reports[-1]}), flush=True)
        if result.status == "interrupted":
            say(visible(f"Not decided: {' '.join(ids[at + 1 :]) or 'no others'}"))
            break
    for result in latest.values():
        say_what_next(result)
        codes.append(EXIT_CODES[result.status])
    if session.form == "json":
        print(as_json(reports))
    return EXIT_CODES["interrupted"] if EXIT_CODES["interrupted"] in codes else min(filter(None, codes), default=0)
