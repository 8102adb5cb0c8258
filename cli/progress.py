"""Draws a run's events: the answer on stdout, everything else on stderr."""

import sys
from typing import TextIO

from ..common.progress import Event
from .text import call_line, one_line, visible

_OUTPUT_LINES = 10


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """With a `screen`, text streams to it. Without, text is held back until it is known not to be the answer."""

    def __init__(self, screen: TextIO | None) -> None:
        self._screen = screen
        self._pieces: list[str] = []
        self.last_streamed = ""

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "text":
                self._pieces.append(event["text"])
                if self._screen:
                    print(visible(event["text"]), end="", file=self._screen, flush=True)
            case "model_end":
                text = self.end_text()
                if event["calls"] and text.strip() and not self._screen:
                    say(visible(text.strip()))
            case "retry":
                dropped = " The text above is dropped." if self.end_text() and self._screen else ""
                say(f"! {visible(event['reason'])} Trying again in {event['seconds']:.1f}s.{dropped}")
            case "tool_start":
                say(f"→ {call_line(event['tool'], event['args'])}")
            case "tool_output":
                say("\n".join(f"  │ {visible(line)}" for line in event["text"].splitlines()[-_OUTPUT_LINES:]))
            case "tool_end":
                mark = {"success": "✓", "error": "✗"}.get(event["status"], "?")
                outcome = one_line(event["result"] or event["status"])
                say(f"{mark} {one_line(event['tool'])} {event['seconds']:.1f}s: {outcome}")
            case "decision" if event["decision"] == "forbid":
                say(f"✗ {call_line(event['tool'], event['args'])}: {one_line(event['reason'], 200)}")
            case "plan":
                marks = {"done": "✓", "failed": "✗", "skipped": "-", "running": "…", "waiting": "?", "pending": " "}
                say(
                    "Plan: "
                    + one_line(" ".join(f"[{marks[step['status']]}] {step['id']}" for step in event["steps"]), 400)
                )
            case "compacted":
                say(f"Compacted the thread from about {event['tokens_before']:,} tokens to {event['tokens_after']:,}.")
            case "notice":
                say(visible(event["text"]))

    def end_text(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        if self._screen and text:
            self.last_streamed = text
            print(end="" if text.endswith("\n") else "\n", file=self._screen, flush=True)
        return text
