"""Kills and races real processes, and counts what was repeated or lost. Run: python benchmarks/faults/run.py"""

import argparse
import itertools
import math
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from subjects import COMMAND, LIBRARY, SUBJECTS
from trial import FAULTS, PLACES, RACES, Trial

CROWD = 16
_ROWS = ("kills", *PLACES, "races", "racers refused", "effects", "uncertain calls", *FAULTS)


def measure(subject: str, kills: int, races: int, seed: int, folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    numbers = itertools.count()

    def trial(kills: int = 0, race: str | None = None) -> None:
        one = Trial(subject, Path(tempfile.mkdtemp(dir=folder)), f"{seed}.{next(numbers)}", seconds)
        counts.update(one.run(kills, race))
        if faults := [fault for fault in FAULTS if one.counts[fault]]:
            print(f"{subject}, {one.thread}, {race or 'kills'}: {', '.join(faults)}", *one.errors, file=sys.stderr)

    # An undisturbed run shows how long each action takes.
    trial()
    while counts["kills"] < kills:
        trial(kills - counts["kills"])
    for race in itertools.islice(itertools.cycle(RACES), races):
        trial(race=race)
    return counts


def crowd(folder: Path) -> int:
    """The errors and faults of many processes at once, each on a thread of its own, in one new database."""
    trials = [Trial((COMMAND, LIBRARY)[number % 2], folder, f"crowd.{number}", {}) for number in range(CROWD)]
    with ThreadPoolExecutor(CROWD) as pool:
        counts = sum(pool.map(Trial.run, trials), Counter())
    errors = [error for trial in trials for error in trial.errors]
    print(*errors, sep="\n", end="", file=sys.stderr)
    return len(errors) + sum(counts[fault] for fault in FAULTS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="for Pawl's two ways in together")
    parser.add_argument("--races", type=int, default=200, help="likewise; LangChain gets as many as each of them")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kills, races = math.ceil(options.kills / 2), math.ceil(options.races / 2)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        columns = [*pool.map(lambda subject: measure(subject, kills, races, options.seed, Path(folder)), SUBJECTS)]
        errors = crowd(Path(folder))
    print(f"| | {' | '.join(SUBJECTS)} |\n|---|---|---|---|")
    for row in _ROWS:
        print(f"| {'… ' * (row in PLACES)}{row} | {' | '.join(str(counts[row]) for counts in columns)} |")
    print(f"\n{CROWD} processes on one database: {errors} errors")
    return int(errors > 0 or any(counts[fault] for counts in columns[:2] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
