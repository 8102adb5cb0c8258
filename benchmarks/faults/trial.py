"""One thread, carried to its end through kills or a race, and then judged from outside."""

import fcntl
import json
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

import postgres
from logged_tools import SUBTASK
from scripted import Provider, Reply, calls, say
from subjects import COMMAND, POSTGRES, SUB_AGENT, Action, Report, Subject, act
from warm import Process

FAULTS = ("repeated effects", "lost results", "lost messages", "unapproved runs", "unresumable threads")
RACES = ("double approval", "double message", "repeated approval")
PLACES = (
    "in a database write",
    "in parallel calls",
    "in one call",
    "in a model call",
    "taking an approval",
    "elsewhere",
)

# What the model asks for, round by round. A name begins with its tool's.
_ROUNDS = (("look", "note1", "note2"), ("pay1",), ("pay2", "pay3", "note3"), ("note4",))
# A parent hands those rounds to its sub-agent, beside an effect of its own.
_PARENT_ROUNDS = (("note5", "delegate"),)
_TO_REJECT = "pay3"
_TASK, _LAST_WORD = "Do the task.", "What happened?"
_MOST_KILLS, _MOST_PROCESSES = 20, 60
# SQLite's writer locks this byte of the -shm file.
_WRITE_LOCK = 120


class Trial:
    def __init__(self, subject: Subject, home: Path, seed: str, seconds: dict[str, float]) -> None:
        """`seconds` is how long each kind of action last took, so that a kill can fall anywhere in it."""
        self.subject, self.home, self.seconds = subject, home, seconds
        self.random, self.thread = random.Random(seed), f"{subject.agent} {seed}"
        self.counts: Counter[str] = Counter()
        self.errors: list[str] = []
        self.log = home / f"{uuid4().hex}.log"
        self.log.touch()
        self.provider = Provider(respond=self._reply)
        # A message counts as accepted once the model has seen it.
        self.accepted: set[str] = set()
        self.approved: set[str] = set()
        self.reruns: dict[str, str] = {}

    def run(self, kills: int = 0, race: str | None = None) -> Counter[str]:
        with self.provider:
            if race:
                self._race(race)
            ended = self._carry(("resume", None) if race else ("run", _TASK), kills)
            self._judge(ended and self._report(self._start(("run", _LAST_WORD)))["status"] == "done")
            # A history that the provider refused has been counted as an unresumable thread.
            self.provider.violations.clear()
        return self.counts

    def _carry(self, action: Action, kills: int = 0) -> bool:
        """Do what a person would: resume after a kill, and decide what waits. True if the task ends."""
        for _ in range(_MOST_PROCESSES):
            report = self._do(
                action, kill=self.counts["kills"] < min(kills, _MOST_KILLS) and self.random.random() < 0.85
            )
            if report is None:
                action = ("resume", None)
            elif report["status"] == "waiting":
                action = self._decide(report["pending"])
            elif not self.accepted and any(why in str(report.get("error")) for why in ("no thread", "no task")):
                action = ("run", _TASK)
            else:
                return report["status"] == "done"
        return False

    def _decide(self, pending: list[Report]) -> Action:
        decisions = {}
        for request in pending[:1] if self.subject.agent == COMMAND else pending:
            label, is_uncertain = request["args"]["label"], request["kind"] == "uncertain"
            self.counts["uncertain calls"] += is_uncertain
            approve = self.random.random() < 0.5 if is_uncertain else _name(label) != _TO_REJECT
            decisions[request["id"]] = "approve" if approve else "reject"
            # A call that only resembles an uncertain one is asked about too, and that approval allows no repeat.
            if approve and is_uncertain and ["start", label] in self._lines():
                self.reruns[request["id"]] = label
            elif approve:
                self.approved.add(label)
        return "decide", decisions

    def _race(self, kind: str) -> None:
        self.counts["races"] += 1
        if kind == "double message":
            self._carry(("run", "Hello."))
            actions = [("run", "One more thing."), ("run", "And another.")]
        else:
            actions = [self._decide(self._report(self._start(("run", _TASK)))["pending"])] * 2
        if kind == "repeated approval":
            self._report(self._start(actions[0]))
        racers = [self._start(action, self.random.uniform(0, 0.01)) for action in actions]
        self.counts["racers refused"] += sum(self._report(racer)["status"] == "failed" for racer in racers)

    def _start(self, action: Action, race_delay: float | None = None) -> Process:
        env = {"PAWL_HOME": self.home, "PAWL_BASE_URL": self.provider.url, "PAWL_MODEL": "scripted"}
        # The model is plain HTTP, and loading the usual certificates would take a quarter of a process's time.
        env |= {"SSL_CERT_FILE": "", "SSL_CERT_DIR": self.home}
        env = {name: str(value) for name, value in {**env, "FAULTS_LOG": self.log}.items()}
        is_async = self.random.random() < 0.5
        self._note("action", json.dumps(action), "async" if is_async else "sync")
        return Process(act, self.subject, self.thread, action, is_async, race_delay, cwd=self.home, env=env)

    def _report(self, process: Process) -> Report:
        printed = process.wait().stdout
        report = json.loads(printed) if printed else {"status": "failed", "error": f"{process.code}: {process.stderr}"}
        self._note("report", json.dumps(report))
        if report["status"] == "failed":
            self.errors.append(report["error"])
        return report

    def _do(self, action: Action, kill: bool) -> Report | None:
        """The action's report, or None if it was killed before it made one."""
        share, at_write = self.random.random(), self.random.random() < 0.25
        offset = self.log.stat().st_size
        process = self._start(action)
        while process.code is None and not self._events(offset)["live"]:
            time.sleep(0.002)
        began = time.monotonic()
        if kill and action[0] in self.seconds:
            time.sleep(share * self.seconds[action[0]])
            while at_write and process.code is None and not self._is_writing(offset):
                time.sleep(0.0002)
            # Frozen first, to see where it is.
            process.signal(signal.SIGSTOP)
            time.sleep(0.002)
            place = self._place(action, offset)
            if process.kill().code == -signal.SIGKILL and not process.stdout:
                self.counts.update(["kills", place])
                self._note("killed", place)
                return None
            return self._report(process)
        report = self._report(process)
        if self._events(offset).keys() & {"start", "asked"}:
            self.seconds[action[0]] = time.monotonic() - began
        return report

    def _is_writing(self, offset: int) -> bool:
        if self.subject.setting == POSTGRES:
            events = self._events(offset)
            return events["writing"] > events["written"]
        try:
            with open(self.home / "threads.db-shm", "rb") as index:
                fcntl.lockf(index, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _WRITE_LOCK)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return False

    def _place(self, action: Action, offset: int) -> str:
        events = self._events(offset)
        running = events["start"] - events["end"]
        deciding = action[0] == "decide" and not events["start"] and not events["asked"]
        signs = (self._is_writing(offset), running > 1, running, events["asked"] > events["answered"], deciding, True)
        return next(place for place, sign in zip(PLACES, signs, strict=True) if sign)

    def _reply(self, body: dict[str, Any]) -> Reply:
        self._note("asked")
        time.sleep(0.02)
        self._note("answered")
        self.accepted.update(message["content"] for message in body["messages"] if message["role"] == "user")
        done = sum("tool_calls" in message for message in body["messages"])
        rounds = _PARENT_ROUNDS if self.subject.setting == SUB_AGENT and not _is_childs(body) else _ROUNDS
        if done == len(rounds) or not any(message["content"] in (_TASK, SUBTASK) for message in body["messages"]):
            return say("Done.")
        # A label is new each time, so an approval is of exactly one call.
        return calls(*((name.rstrip("12345"), {"label": f"{name}-{uuid4().hex}"}) for name in rounds[done]))

    def _note(self, *words: str) -> None:
        with self.log.open("a") as log:
            log.write(" ".join(words) + "\n")

    def _lines(self, offset: int = 0) -> list[list[str]]:
        return [line.split() for line in self.log.read_text()[offset:].splitlines()]

    def _events(self, offset: int) -> Counter[str]:
        return Counter(line[0] for line in self._lines(offset))

    def _judge(self, goes_on: bool) -> None:
        started = [line[1] for line in self._lines() if line[0] == "start" and _name(line[1]) != "look"]
        allowed = Counter({*map(_name, started)}) + Counter(map(_name, self.reruns.values()))
        self.counts["repeated effects"] += (Counter(map(_name, started)) - allowed).total()
        self.counts["unapproved runs"] += sum(each.startswith("pay") and each not in self.approved for each in started)
        self.counts["unresumable threads"] += not goes_on
        self.counts["effects"] += len(started)
        if not goes_on:
            return
        # An agent's last request holds its whole history. Whatever was stored, or shown to the model, must be in one.
        last_requests = {_is_childs(body): body for body in self.provider.requests}
        history, shown = json.dumps(last_requests), json.dumps(self.provider.requests)
        results = [line[2] for line in self._lines() if line[0] in ("end", "returned")]
        missing = [result for result in results if result not in history]
        self.counts["lost results"] += sum(result in shown or self._is_stored(result) for result in missing)
        self.counts["lost messages"] += sum(text not in history for text in self.accepted)

    def _is_stored(self, text: str) -> bool:
        if self.subject.setting == POSTGRES:
            return any(text.encode() in value for value in postgres.stored_values(self.thread))
        with closing(sqlite3.connect(self.home / "threads.db")) as database:
            return any(text.encode().hex() in line.lower() for line in database.iterdump())


def _is_childs(request: dict[str, Any]) -> bool:
    return any(message["content"] == SUBTASK for message in request["messages"])


def _name(label: str) -> str:
    return label.partition("-")[0]
