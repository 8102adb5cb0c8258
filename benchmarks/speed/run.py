"""Pawl against its peers, each in a fresh process, with a scripted model. The method is in benchmarks/README.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from report import Results, plot, tables, write_page
from server import control, serving
from subjects import OURS, SUBJECTS
from trials import Sizes, check

ROWS = ("short", "long", "chunk", "compacted", "reopen", "commands")
SMALL = Sizes(long=30, compacted=100, chunks=500, turns=30, threads=300)
HERE = Path(__file__).resolve().parent
PEER_IMPORT = "import langchain.agents, langchain_openai, langgraph.checkpoint.sqlite"
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


class Bench:
    """This process only serves and waits, so the subjects' CPU is theirs alone."""

    def __init__(self, url: str, folder: Path, sizes: Sizes, repeats: int) -> None:
        self.url, self.folder, self.sizes, self.repeats = url, folder, sizes, repeats
        self.samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.started = time.monotonic()
        (folder / "workspace").mkdir()

    def rounds(self, subjects: list[str], rows: list[str], modes: list[str]) -> None:
        for subject in subjects * self.repeats:
            own = SUBJECTS[subject].modes
            self.trial(subject, "rounds", rows, [mode for mode in own if mode in modes] or own)

    def reopen(self, subjects: list[str]) -> None:
        builders = {subject: "pawl" if subject in OURS else subject for subject in subjects}
        for builder in dict.fromkeys(builders.values()):
            self.trial(builder, "build_thread")
        for subject in subjects * self.repeats:
            self.trial(subject, "reopen", str(self.folder / builders[subject]))

    def commands(self) -> None:
        self.trial("command", "build_home")
        pawl = str(Path(sys.executable).with_name("pawl"))
        # With the fewest lines that each must print.
        commands = {
            "import": ([sys.executable, "-c", PEER_IMPORT], 0),
            "help": ([pawl, "--help"], 10),
            "threads": ([pawl, "threads"], self.sizes.threads),
            "show": ([pawl, "show", "shown"], 2 * self.sizes.long),
            "run": ([pawl, "run", "hi", "--model", "scripted", "--base-url", self.url], 1),
        }
        for repeat in range(1 + self.repeats):
            for name, (command, lines) in commands.items():
                control(self.url, rounds=0)
                started = time.perf_counter()
                output = self._output(command)
                seconds = time.perf_counter() - started
                check(len(output.splitlines()) >= lines, f"{name} printed too little")
                # The first pass compiles bytecode and fills the file cache.
                if repeat:
                    self.samples[name, "langchain" if name == "import" else "agent"].append(seconds)
            seen = control(self.url)
            check(bool(seen.answer) and output.split() == seen.answer.split(), "pawl run did not print the answer")
            self.samples["request", "agent"].append(seen.first_bytes)

    def trial(self, subject: str, trial: str, *arguments: Any) -> None:
        print(f"{time.monotonic() - self.started:4.0f} s  {trial}: {subject}", file=sys.stderr)
        job = {"subject": subject, "trial": trial, "arguments": arguments, "url": self.url}
        job |= {"kept": str(self.folder / subject), "sizes": asdict(self.sizes)}
        output = self._output([sys.executable, str(HERE / "trials.py"), json.dumps(job)])
        for measure, value in json.loads(output.splitlines()[-1]).items():
            self.samples[measure, subject].append(value)

    def medians(self) -> Results:
        return {key: statistics.median(values) for key, values in self.samples.items()}

    def _output(self, command: list[str]) -> str:
        # None of the user's keys, proxies, settings or tracing reaches a subject.
        environment = {
            name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR", "PYTHONPATH") if name in os.environ
        }
        environment |= {"HOME": str(self.folder / "user"), "PAWL_HOME": str(self.folder / "command"), **NO_TELEMETRY}
        done = subprocess.run(
            command, env=environment, cwd=self.folder / "workspace", input="", capture_output=True, text=True
        )
        check(done.returncode == 0, f"{' '.join(command)}\n{done.stderr}")
        return done.stdout


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in {"rows": ROWS, "subjects": SUBJECTS, "modes": ("sync", "async")}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices), help="only these")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="processes for each figure (3)")
    parser.add_argument("--small", action="store_true", help="small sizes, to try the benchmark itself")
    parser.add_argument("--size", action="append", default=[], metavar="NAME=N", help=f"one of {asdict(Sizes())}")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the plot there")
    parser.add_argument("--write", action="store_true", help="refresh README.md and speed.svg in benchmarks/")
    options = parser.parse_args()
    try:
        changes = {name: int(value) for name, value in (each.split("=") for each in options.size)}
        options.sizes = replace(SMALL if options.small else Sizes(), **changes)
    except (TypeError, ValueError):
        parser.error(f"--size takes NAME=N, where NAME is one of {', '.join(asdict(Sizes()))}")
    if min(options.repeats, *asdict(options.sizes).values()) < 1:
        parser.error("sizes and repeats must be at least 1")
    options.is_whole = options.sizes == Sizes() and all(
        set(getattr(options, name)) == set(parser.get_default(name)) for name in ("rows", "subjects", "modes")
    )
    if options.write and not options.is_whole:
        parser.error("--write needs every row, subject and mode, at full size")
    return options


def main() -> None:
    options = parse_options()
    rows, subjects = options.rows, options.subjects
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        bench = Bench(url, Path(folder), options.sizes, options.repeats)
        if {"short", "long", "chunk"} & set(rows):
            bench.rounds(subjects, rows, options.modes)
        if "compacted" in rows:
            ours = [subject for subject in subjects if subject in OURS]
            if "long" not in rows or "sync" not in options.modes:
                bench.rounds(ours, ["long"], ["sync"])
            for subject in ours:
                bench.trial(subject, "compacted")
        if "reopen" in rows:
            bench.reopen([subject for subject in subjects if subject in (*OURS, "langchain")])
        if "commands" in rows:
            bench.commands()
    results = bench.medians()
    print(text := tables(results, options.sizes, options.repeats))
    if options.write:
        write_page(HERE.parent / "README.md", text)
    if picture := options.plot or (options.is_whole and HERE.parent / "speed.svg"):
        plot(results, options.sizes, picture)
    print(f"Took {time.monotonic() - bench.started:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
