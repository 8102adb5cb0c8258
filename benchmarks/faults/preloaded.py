"""Imported once by the process that all others are forked from, so that none of them pays for starting up."""

import gc
import importlib

from langgraph.checkpoint.memory import InMemorySaver
from subjects import COMMAND, SUBJECTS, build

for name in (
    *("pawl.cli.main", "pawl.cli.commands.threads", "pawl.agent.agent", "trial"),
    *("openai.resources.chat.chat", "httpcore2", "anyio._backends._asyncio"),
):
    importlib.import_module(name)
# Building an agent imports the rest. Nothing is run, so the address is never used.
for subject in SUBJECTS:
    if subject.agent != COMMAND:
        build(subject, InMemorySaver(), "http://127.0.0.1/v1")
gc.freeze()
