"""A run at a terminal: finished rows scroll up, above a few live ones that are drawn again ten times a second."""

import time
from itertools import takewhile
from typing import TextIO

from rich.text import Text

from ...common.events import Event, PlanUpdate, Retry, ToolEnd, ToolStart
from .draw import beside, console, cut, encoded, paragraph, plain
from .markdown import MarkdownStream
from .progress import MARKS, gist_of, remark
from .text import arguments_line, one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_OUTPUT_ROWS, _OUTPUT_CHARS = 6, 4000
_COLOURS = {"done": "green", "failed": "red", "unknown": "yellow", "waiting": "yellow", "running": "cyan"}


class Screen:
    """Without `shows_answer`, the answer is printed later, so text stays in the live rows until tool calls follow."""

    def __init__(self, terminal: TextIO, *, shows_answer: bool) -> None:
        self._terminal, self._shows_answer = terminal, shows_answer
        self.last_streamed = ""
        self._finished: list[Text] = []
        self._held: list[Text] = []
        self._pieces: list[str] = []
        self._stream: MarkdownStream | None = None
        # What was drawn last: text, reasoning or a tool.
        self._kind = ""
        # The rows of the unfinished Markdown block, cached until more text arrives.
        self._open: list[Text] | None = None
        self._running: dict[str, ToolStart] = {}
        self._plans: dict[str, PlanUpdate] = {}
        self._outputs: dict[str, str] = {}
        self._printed = ""
        self._doing, self._since = "Starting", time.monotonic()
        # The live rows that are on the terminal now.
        self._live: list[str] = []
        # How many finished rows the current reply has printed, so that a retry can erase them. It starts below zero
        # if earlier rows are still waiting to be printed.
        self._reply_rows = self._to_erase = 0

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "model_start":
                self._end_plans()
                self._begin(f"Waiting for the {event['purpose']}" if "purpose" in event else "Thinking")
            case "text" | "reasoning":
                self._feed(event["type"], event["text"])
            case "model_end":
                self._end_reply(is_progress=bool(event["calls"]))
                self._begin("Working")
            case "retry":
                self._take_back(event)
            case "tool_start":
                self._running[event["id"]] = event
                self._begin("Running")
            case "tool_output":
                self._outputs[event["id"]] = (self._outputs.get(event["id"], "") + event["text"])[-_OUTPUT_CHARS:]
            case "tool_end":
                self._running.pop(event["id"], None)
                self._finished += _outcome(event)
                self._kind = self._kind if self._stream else "tool"
                self._outputs.pop(event["id"], None)
            case "plan":
                self._plans[event["id"]] = event
            case "printed":
                *lines, self._printed = (self._printed + event["text"]).split("\n")
                self._finished += [row for line in lines for row in paragraph(line, "dim")]
            case _ if text := remark(event):
                self._finished += paragraph(text, "red" if event["type"] == "decision" else "dim")

    def refresh(self) -> None:
        if self._stream:
            self._keep(self._stream.finished_rows())
            self._open = self._stream.open_rows() if self._open is None else self._open
        seconds = time.monotonic() - self._since
        spinner = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        rows = [
            *self._held[-console().height :],
            *(self._open or ()),
            *(row for plan in self._plans.values() for row in _checklist(plan)),
            *(row for event in self._running.values() for row in _under_way(event, self._outputs.get(event["id"], ""))),
            cut(Text.assemble((spinner, "cyan"), (f" {self._doing} {seconds:.0f}s · Ctrl-C stops", "dim"))),
        ]
        # The cursor cannot go back to a row that has scrolled away.
        self._paint(rows[-max(console().height - 2, 1) :])

    def close(self) -> None:
        self._end_reply(is_progress=False)
        self._end_plans()
        self._finished += [cut(Text.assemble(("? ", "yellow"), _call(event))) for event in self._running.values()]
        if self._printed:
            self({"type": "printed", "text": "\n"})
        self._paint([])

    def _begin(self, doing: str) -> None:
        self._doing, self._since = doing, time.monotonic()

    def _feed(self, kind: str, text: str) -> None:
        if not self._stream or kind != self._kind:
            if not self._stream:
                self._reply_rows = -len(self._finished)
            self._end_stream()
            follows_tool, self._kind = self._kind == "tool", kind
            self._stream = MarkdownStream("dim" if kind == "reasoning" else "")
            self._keep([Text()] if follows_tool else [])
            self._doing = "Thinking" if kind == "reasoning" else "Writing"
        if kind == "text":
            self._pieces.append(text)
        self._stream.feed(text)
        self._open = None

    def _keep(self, rows: list[Text]) -> None:
        (self._finished if self._shows_answer or self._kind == "reasoning" else self._held).extend(rows)

    def _end_stream(self) -> None:
        if self._stream:
            self._keep([*self._stream.close(), *([Text()] if self._kind == "reasoning" else [])])
        self._stream = self._open = None

    def _end_reply(self, *, is_progress: bool) -> None:
        self._end_stream()
        self._finished += self._held if is_progress else []
        if self._shows_answer and self._pieces:
            self.last_streamed = "".join(self._pieces)
        self._held, self._pieces = [], []

    def _take_back(self, retry: Retry) -> None:
        shown, note = self._reply_rows, str(remark(retry))
        if self._stream and max(shown, 0) + len(self._live) < console().height:
            self._to_erase += max(shown, 0)
            del self._finished[max(-shown, 0) :]
        elif self._stream:
            note += " The text above is dropped."
        self._stream, self._open, self._held, self._pieces = None, None, [], []
        self._finished += paragraph(note, "yellow")

    def _end_plans(self) -> None:
        self._finished += [row for plan in self._plans.values() for row in _checklist(plan)]
        self._plans = {}

    def _paint(self, rows: list[Text]) -> None:
        finished, live = encoded(self._finished), encoded(rows).splitlines(keepends=True)
        # Mostly only the spinner has changed.
        same = 0 if finished or self._to_erase else sum(takewhile(bool, map(str.__eq__, live, self._live)))
        up = len(self._live) - same + self._to_erase
        self._terminal.write((f"\r\x1b[{up}A\x1b[J" if up else "") + finished + "".join(live[same:]))
        self._terminal.flush()
        self._reply_rows += len(self._finished)
        self._finished, self._live, self._to_erase = [], live, 0


def _call(event: ToolStart | ToolEnd) -> Text:
    arguments = arguments_line(event["args"], console().width)
    return Text.assemble((one_line(event["tool"], 64), "bold"), f"({arguments})")


def _under_way(event: ToolStart, output: str) -> list[Text]:
    return [cut(Text.assemble(("→ ", "cyan"), _call(event))), *_tail(output)]


def _outcome(event: ToolEnd) -> list[Text]:
    mark, took = MARKS[event["outcome"]], f" {event['seconds']:.1f}s"
    is_command = event["tool"] == "run_command" and event["result"]
    line = Text.assemble(
        (mark, _COLOURS.get(event["outcome"], "")), " ", cut(_call(event), len(took) + 2), (took, "dim")
    )
    if is_command:
        return [line, *_tail(event["result"][-_OUTPUT_CHARS:])]
    result = Text(one_line(gist_of(event), 3 * console().width), "dim")
    if line.cell_len + result.cell_len + 3 <= console().width:
        return [Text.assemble(line, (" → ", "dim"), result)]
    return [line, *(beside(Text("  "), result) if event["outcome"] != "done" else [cut(Text.assemble("  ", result))])]


def _tail(output: str) -> list[Text]:
    lines = output.replace("\r\n", "\n").rstrip("\r\n").split("\n") if output else []
    lines = ["…", *lines[1 - _OUTPUT_ROWS :]] if len(lines) > _OUTPUT_ROWS else lines
    # A progress bar draws over its own line.
    return [cut(plain("  │ " + line.rpartition("\r")[2].expandtabs(4), "dim")) for line in lines]


def _checklist(plan: PlanUpdate) -> list[Text]:
    rows = [Text("Plan", "bold")]
    for step in plan["steps"]:
        mark, name = MARKS[step["status"]], f" {one_line(step['id'])} "
        rows.append(
            cut(Text.assemble((f"  [{mark}]", _COLOURS.get(step["status"], "")), name, (one_line(step["tool"]), "dim")))
        )
    return rows
