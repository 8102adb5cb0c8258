"""The speed figures as Markdown and as a plot."""

import os
import platform
import re
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from subjects import OURS, SUBJECTS
from trials import WINDOW, Sizes

# By measure and subject, in seconds or bytes.
Results = dict[tuple[str, str], float]
MODES = ("sync", "async")
UNITS = {"ms": 1e3, "µs": 1e6, "MB": 1e-6, "KB": 1e-3}
PACKAGES = ("langchain", "langgraph", "langchain-openai", "deepagents", "openai-agents", "pydantic-ai-slim")
MEASURES = {
    **{f"short {mode}": (f"CPU a round, {{short}} rounds, {mode}", "ms") for mode in MODES},
    **{f"long {mode}": (f"CPU a round, {{long}} rounds, {mode}", "ms") for mode in MODES},
    "compacted": (f"CPU a round, {{compacted:,}} rounds in {WINDOW:,} tokens", "ms"),
    "memory": ("Peak memory in that run", "MB"),
    "intact": ("The task is in its last request", ""),
    **{f"chunk {mode}": (f"CPU a streamed chunk, {mode}", "µs") for mode in MODES},
    "database sync": ("Database after {long} rounds", "MB"),
    "reopen": ("First request on a {turns:,}-turn thread", "ms"),
    "import": ("Importing the peer's stack", "ms"),
    "help": ("`pawl --help`", "ms"),
    "threads": ("`pawl threads`, {threads:,} threads", "ms"),
    "show": ("`pawl show`, {long} rounds", "ms"),
    "run": ('`pawl run "hi"`', "ms"),
    "request": ("Its request, with the default tools", "KB"),
}


def figure(results: Results, measure: str, subject: str) -> float | None:
    """A subject that streams in only one mode stands in both modes' rows with that figure."""
    own = SUBJECTS[subject].modes
    if len(own) == 1 and measure.endswith(MODES):
        measure = f"{measure.split()[0]} {own[0]}"
    return results.get((measure, subject))


def tables(results: Results, sizes: Sizes, repeats: int) -> str:
    subjects = [name for name in SUBJECTS if any(name == subject for _, subject in results)]
    figures = [
        [_title(measure, sizes), *(_shown(measure, figure(results, measure, name)) for name in subjects)]
        for measure in MEASURES
        if any(measure == measured for measured, _ in results)
    ]
    parts = [
        _table(["Measure", *(SUBJECTS[name].title for name in subjects)], figures),
        f"Medians of {repeats}. {_machine()}\n{', '.join(_versions())}.",
    ]
    return "\n\n".join(parts)


def write_page(page: Path, text: str) -> None:
    between = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end figures -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"\n{text}\n\n", page.read_text("utf-8")), "utf-8")


def plot(results: Results, sizes: Sizes, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text as text keeps the file small, and a fixed salt keeps its diffs small.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pawl", "font.size": 8})
    picture = Figure(figsize=(10, 2.6), layout="constrained")
    measures = ("short async", "long async", "chunk async")
    for axes, measure in zip(picture.subplots(1, len(measures), sharey=True), measures, strict=True):
        found = {name: value for name in reversed(SUBJECTS) if (value := figure(results, measure, name))}
        colours = ["#0b7285" if name in OURS else "#adb5bd" for name in found]
        bars = axes.barh([SUBJECTS[name].title for name in found], list(found.values()), color=colours)
        axes.bar_label(bars, [_shown(measure, value) for value in found.values()], padding=3)
        axes.set_title(_title(measure, sizes), loc="left")
        axes.set(xticks=[], xmargin=0.25, frame_on=False)
        axes.tick_params(length=0)
    picture.savefig(path, metadata={"Date": None})


def _title(measure: str, sizes: Sizes) -> str:
    return MEASURES[measure][0].format(**asdict(sizes))


def _shown(measure: str, value: float | None) -> str:
    if value is None:
        return ""
    if not (unit := MEASURES[measure][1]):
        return "yes" if value else "no"
    value *= UNITS[unit]
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{platform.system()}, {os.cpu_count()} cores of {processor}, Python {platform.python_version()}."


def _versions() -> Iterator[str]:
    installed = {each.name.replace("_", "-"): each.version for each in distributions()}
    return (f"{name} {installed[name]}" for name in PACKAGES if name in installed)
