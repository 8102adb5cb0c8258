"""Kills and races real processes, and counts what was repeated or lost. Run: python benchmarks/faults/run.py"""

import argparse
import itertools
import math
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
import postgres
from subjects import COMMAND, LANGCHAIN, LIBRARY, POSTGRES, SETTINGS, SUBJECTS, Subject
from trial import FAULTS, PLACES, RACES, Trial

CROWD = 16
_ROWS = ("kills", *PLACES, "races", "racers refused", "effects", "uncertain calls", *FAULTS)


def measure(subject: Subject, kills: int, races: int, seed: int, folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    numbers = itertools.count()

    def trial(kills: int = 0, race: str | None = None) -> None:
        name = f"{seed}.{next(numbers)}"
        one = Trial(subject, Path(tempfile.mkdtemp(dir=folder)), name, seconds)
        counts.update(one.run(kills, race))
        if faults := [fault for fault in FAULTS if one.counts[fault]]:
            print(f"{subject}, trial {name}, {race or 'kills'}: {', '.join(faults)}", *one.errors, file=sys.stderr)
            if subject.agent != LANGCHAIN:
                print(one.log.read_text(), file=sys.stderr)

    # An undisturbed run shows how long each action takes.
    trial()
    while counts["kills"] < kills:
        trial(kills - counts["kills"])
    for race in itertools.islice(itertools.cycle(RACES), races):
        trial(race=race)
    return counts


def crowd(folder: Path) -> int:
    """The errors and faults of many processes at once, each on a thread of its own, in one new database."""
    trials = [Trial(Subject((COMMAND, LIBRARY)[number % 2]), folder, f"crowd.{number}", {}) for number in range(CROWD)]
    with ThreadPoolExecutor(CROWD) as pool:
        counts = sum(pool.map(Trial.run, trials), Counter())
    errors = [error for trial in trials for error in trial.errors]
    print(*errors, sep="\n", end="", file=sys.stderr)
    return len(errors) + sum(counts[fault] for fault in FAULTS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500, help="for a pair of subjects: each gets half")
    parser.add_argument("--races", type=int, default=100, help="likewise")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, help="all; postgres only if DATABASE_URL is set")
    options = parser.parse_args()
    settings = options.settings or [each for each in SETTINGS if each != POSTGRES or os.getenv("DATABASE_URL")]
    if POSTGRES in settings and not os.getenv("DATABASE_URL"):
        parser.error("set DATABASE_URL to a Postgres database in which a schema may be created")
    subjects = [subject for subject in SUBJECTS if subject.setting in settings]
    # The fork server is a new interpreter, and does not inherit sys.path.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    multiprocessing.set_forkserver_preload(["preloaded"])
    kills, races = math.ceil(options.kills / 2), math.ceil(options.races / 2)
    schema = postgres.own_schema() if POSTGRES in settings else nullcontext()
    with schema, tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(subjects)) as pool:
        columns = [*pool.map(lambda subject: measure(subject, kills, races, options.seed, Path(folder)), subjects)]
        errors = crowd(Path(folder))
    print(f"| | {' | '.join(map(str, subjects))} |\n|---|{'---|' * len(subjects)}")
    for row in _ROWS:
        print(f"| {'… ' * (row in PLACES)}{row} | {' | '.join(str(counts[row]) for counts in columns)} |")
    print(f"\n{CROWD} processes on one database: {errors} errors")
    pawls = [counts for subject, counts in zip(subjects, columns, strict=True) if subject.agent != LANGCHAIN]
    return int(errors > 0 or any(counts[fault] for counts in pawls for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
