"""A run's events as plain lines, for pipes and logs: the answer on stdout, everything else on stderr."""

import os
import sys
from typing import TextIO

from ...agent.result import Result
from ...common.events import Event, ToolEnd
from .text import as_json, call_line, one_line, visible

MARKS = {
    **{"done": "✓", "failed": "✗", "skipped": "-", "declined": "-", "unknown": "?"},
    **{"running": "…", "waiting": "?", "pending": " "},
}
_OUTPUT_LINES = 10


def has_terminal() -> bool:
    """Whether a person can be asked."""
    return sys.stdin is not None and sys.stdin.isatty()


def has_screen() -> bool:
    """Whether stderr can be drawn on."""
    return sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def say(text: str, style: str = "") -> None:
    """With a `style`, a terminal also gets the text wrapped at its words."""
    try:
        if style and has_screen():
            from .draw import paragraph, show

            show(paragraph(text, style))
        else:
            print(text, file=sys.stderr, flush=True)
    except BrokenPipeError:
        silence(sys.stderr)


def ring_bell() -> None:
    if sys.stderr.isatty():
        print("\a", end="", file=sys.stderr, flush=True)


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_result(result: Result, *, as_event: bool) -> None:
    print(as_json(({"type": "result"} if as_event else {}) | result.as_json()), flush=True)


def gist_of(ended: ToolEnd) -> str:
    """The result for a one-line summary. That cuts off a page's closing note, so a partial result says so first."""
    unsaid = "outcome unknown" if ended["outcome"] == "unknown" else ended["status"]
    return ("(in part) " if ended["is_partial"] else "") + (ended["result"] or unsaid)


def remark(event: Event) -> str | None:
    """The one-line message for a retry, a forbidden call, a compaction or a notice. None for other events."""
    match event["type"]:
        case "retry":
            return f"! {visible(event['reason'])} Trying again in {event['seconds']:.1f}s."
        case "decision" if event["decision"] == "forbid":
            return f"✗ {call_line(event['tool'], event['args'])}: {one_line(event.get('reason', ''), 200)}"
        case "compacted":
            return f"Compacted the thread from about {event['tokens_before']:,} tokens to {event['tokens_after']:,}."
        case "notice":
            return visible(event["text"])
    return None


class PlainView:
    """Streams the model's text to `screen`. Without one, only text that comes with tool calls is printed, on stderr."""

    def __init__(self, screen: TextIO | None) -> None:
        self._screen = screen
        self._pieces: list[str] = []
        self.last_streamed = ""
        # The running calls' lines by id, and the id of the one printed last. Another's output repeats its line.
        self._running: dict[str, str] = {}
        self._latest = ""

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "text":
                self._pieces.append(event["text"])
                if self._screen:
                    print(visible(event["text"]), end="", file=self._screen, flush=True)
            case "model_end":
                text = self._end_text()
                if event["calls"] and text.strip() and not self._screen:
                    say(visible(text.strip()))
            case "retry":
                dropped = " The text above is dropped." if self._end_text() and self._screen else ""
                say(f"{remark(event)}{dropped}")
            case "tool_start":
                self._latest = event["id"]
                say("→ " + self._running.setdefault(event["id"], call_line(event["tool"], event["args"])))
            case "tool_output":
                if event["id"] != self._latest and event["id"] in self._running:
                    self._latest = event["id"]
                    say(f"… {self._running[event['id']]}")
                say("\n".join(f"  │ {visible(line)}" for line in event["text"].splitlines()[-_OUTPUT_LINES:]))
            case "tool_end":
                self._running.pop(event["id"], None)
                self._latest = ""
                mark, outcome = MARKS[event["outcome"]], one_line(gist_of(event))
                say(f"{mark} {one_line(event['tool'])} {event['seconds']:.1f}s: {outcome}")
            case "plan":
                steps = " ".join(f"[{MARKS[step['status']]}] {step['id']}" for step in event["steps"])
                say(f"Plan: {one_line(steps, 400)}")
            case _ if text := remark(event):
                say(text)

    def refresh(self) -> None:
        """Plain lines are never drawn again."""

    def close(self) -> None:
        self._end_text()

    def _end_text(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        if self._screen and text:
            self.last_streamed = text
            print(end="" if text.endswith("\n") else "\n", file=self._screen, flush=True)
        return text
