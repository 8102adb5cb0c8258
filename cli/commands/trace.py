"""`pawl trace`: a thread's model calls, tool calls and decisions as a waterfall."""

import math
from collections.abc import Iterator
from datetime import datetime

import click

from ...agent.settings.home import data_folder, stored_threads
from ...agent.threads import views
from ...common.events import Tokens, listening
from ...tracing.view import DecisionEntry, Totals, TraceEntry
from ..options import json_option
from ..terminal.progress import PlainView, say
from ..terminal.rows import cells, duration, fitted, print_row, width
from ..terminal.text import as_json, call_line, counted

# A longer time with nothing running is left off the axis, and told in words.
_GAP_SECONDS = 1.0
_TIME_CELLS, _FEWEST_CELLS_FOR_BARS = 7, 36
_MARKS = {"success": ("✓", "green"), "error": ("✗", "red"), "running": ("…", "cyan")}
_OUTCOMES = {
    "unfinished": "never ended: its process was killed",
    "interrupted": "interrupted",
    "uncertain": "outcome unknown",
    "running": "running",
}
_DECIDED = {
    "allow": "allowed",
    "ask": "held",
    "forbid": "forbidden",
    "approve": "approved",
    "edit": "edited and approved",
    "reject": "rejected",
    "respond": "answered",
    "decline": "declined",
}


@click.command()
@click.argument("thread")
@json_option
def trace(thread: str, json: bool) -> None:
    """Draw a thread's model calls, tool calls and decisions, with times, tokens and cost."""
    stored = stored_threads(data_folder())
    with listening(PlainView(None)):
        traced = views.trace(stored, stored.get(thread))
    if json:
        print(as_json(traced))
    elif not traced["entries"]:
        say("Nothing has run in this thread yet.")
    else:
        with stored.database.decoding():
            _print_waterfall(traced["entries"])
            print()
            _print_totals(traced["totals"])


def _print_waterfall(entries: list[TraceEntry]) -> None:
    columns = width()
    bar_cells = columns * 3 // 10 if columns >= _FEWEST_CELLS_FOR_BARS else 0
    label_cells = columns - bar_cells - _TIME_CELLS - 3
    placed = list(_on_axis(entries))
    scale = bar_cells / (max(at + entry["seconds"] for entry, at, _ in placed) or 1)
    ran = {entry["call_id"] for entry in entries if entry["kind"] == "tool"}
    allowed = {
        entry["call_id"]: entry for entry in entries if entry["kind"] == "decision" and entry["decision"] == "allow"
    }
    print_row((fitted(_clock(entries[0]), columns), "dim"))
    for entry, at, gap in placed:
        if gap:
            waited = entry.get("waited_seconds")
            told = f"waited {duration(waited)} for a person" if waited else f"{duration(gap)} later"
            print_row((fitted(f"⋯ {told}, {_clock(entry)}", columns), "dim"))
        if entry["kind"] != "decision":
            mark, colour = _MARKS.get(entry["status"], ("?", "yellow"))
            took = "" if entry["status"] in ("unfinished", "running") else duration(entry["seconds"])
        elif entry["decision"] == "allow" and entry["call_id"] in ran:
            continue  # It is shown under the call that it allowed.
        else:
            mark, colour, took = "◆", "yellow", ""
        print_row(
            (f"{mark} ", colour),
            (f"{fitted(_label(entry), label_cells)} ", ""),
            (_bar(entry, at, scale, bar_cells), {"model": "blue", "tool": "green"}.get(entry["kind"], "yellow")),
            (took.rjust(_TIME_CELLS), ""),
        )
        for note in _notes(entry, allowed.pop(entry["call_id"], None) if entry["kind"] == "tool" else None):
            print_row(("    ", ""), (fitted(note, columns - 4), "dim"))


def _on_axis(entries: list[TraceEntry]) -> Iterator[tuple[TraceEntry, float, float]]:
    """Each entry with its place on an axis that skips long gaps, and the gap skipped just before it."""
    origin = reached = entries[0]["start"]
    for entry in entries:
        gap = entry["start"] - reached if entry["start"] - reached > _GAP_SECONDS else 0.0
        origin += gap
        reached = max(reached, entry["start"] + entry["seconds"])
        yield entry, max(entry["start"] - origin, 0.0), gap


def _bar(entry: TraceEntry, at: float, scale: float, room: int) -> str:
    """A model call is pale until its first token."""
    first = min(int(at * scale), room - 1)
    length = max(math.ceil((at + entry["seconds"]) * scale) - first, 1)
    if entry["kind"] == "decision" or entry["seconds"] * scale < 0.5:
        bar = "◆" if entry["kind"] == "decision" else "▏"
    else:
        bar = ("░" * min(round((entry.get("first_token_seconds") or 0) * scale), length - 1)).ljust(length, "█")
    return (" " * first + bar).ljust(room)[:room]


def _label(entry: TraceEntry) -> str:
    if entry["kind"] == "model":
        return f"{entry['purpose']}: {entry['name']}" if entry["purpose"] else entry["name"]
    return call_line(entry["name"], entry.get("args", {}), 200)


def _notes(entry: TraceEntry, allowed: DecisionEntry | None) -> list[str]:
    if entry["kind"] == "decision":
        return [_decision(entry)]
    outcome = entry.get("error") if entry["status"] == "error" else _OUTCOMES.get(entry["status"])
    if entry["kind"] == "tool":
        result = outcome or f"→ {(entry['result'] or '')[:500]}"
        return [f"{_decision(allowed)} {'· ' if outcome else ''}{result}" if allowed else result]
    facts = _tokens(entry["tokens"])
    if entry["first_token_seconds"] is not None:
        facts.append(f"first token {duration(entry['first_token_seconds'])}")
    if entry["cost"] is not None:
        facts.append(_dollars(entry["cost"]))
    return [*(f"retry: {retry['reason']}" for retry in entry["retries"]), outcome or " · ".join(facts)]


def _decision(entry: DecisionEntry) -> str:
    by = "a person" if entry["by"] == "person" else entry["by"]
    by = f"{entry['user']} ({entry['interface']})" if entry["user"] else by
    told = f"{_DECIDED.get(entry['decision'], entry['decision'])} by {by}"
    return f"{told}: {entry['reason']}" if entry["reason"] else told


def _print_totals(totals: Totals) -> None:
    cost = ["not known"] if totals["cost"] is None else [_dollars(totals["cost"])]
    if totals["cost"] is not None and totals["unpriced_calls"]:
        cost.append(f"and {counted(totals['unpriced_calls'], 'call')} with no known price")
    retries = [counted(totals["retries"], "retry", "retries")] if totals["retries"] else []
    waited = [f"{duration(totals['waited_seconds'])} waiting for a person"] if totals["waited_seconds"] else []
    lines = {
        "Model": [counted(totals["model_calls"], "call"), duration(totals["model_seconds"]), *retries],
        "Tools": [
            counted(totals["tool_calls"], "call"),
            duration(totals["tool_seconds"]),
            counted(totals["decisions"], "decision"),
        ],
        "Time": [f"{duration(totals['seconds'])} at work", *waited],
        "Tokens": _tokens(totals["tokens"]),
        "Cost": cost,
    }
    room = width() - 8
    for heading, facts in lines.items():
        line = " · ".join(facts)
        for number, text in enumerate([line] if cells(line) <= room else facts):
            print_row((("" if number else heading).ljust(8), "bold"), (fitted(text, room), ""))


def _tokens(tokens: Tokens) -> list[str]:
    cached = f" ({tokens['cached']:,} cached)" if tokens["cached"] else ""
    return [f"{tokens['input']:,} in{cached}", f"{tokens['output']:,} out"]


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def _clock(entry: TraceEntry) -> str:
    return datetime.fromtimestamp(entry["start"]).strftime("%Y-%m-%d %H:%M:%S")
