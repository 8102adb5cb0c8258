"""Announces the requests in the data folder, each to the addresses that its own workspace's settings name."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from ..checkpoints.threads import Thread, Threads, Waiting
from ..common.errors import UsageError
from ..notices.delivery import Announcer, Round
from ..notices.inbox import Audience, announce_waiting
from ..notices.services import services_at
from ..notices.text import Mask, Message, message_for
from .privacy import Privacy
from .settings.load import SECRETS, load_settings


def announcer_for(home: Path, threads: Threads, options: Mapping[str, object] | None = None) -> Announcer:
    """Of `options`, which outrank the other settings, it takes the secrets: the addresses, and keys to mask."""
    secrets = {name: value for name, value in (options or {}).items() if name in SECRETS}

    def announce_due(this_round: Round) -> None:
        # Settings are read afresh in each round, so that a mended address is used.
        audience_in = cache(partial(_audience, home, secrets))

        def audience_of(thread: Thread) -> Audience | None:
            return audience_in(
                thread.workspace, thread.options.get("pii") or thread.options.get("given", {}).get("pii")
            )

        announce_waiting(threads, audience_of, this_round)

    return Announcer(announce_due)


def _audience(home: Path, secrets: Mapping[str, object], workspace: str | None, pii: str | None) -> Audience | None:
    try:
        settings = load_settings(home, Path(workspace or home), {**secrets, "pii": pii})
        if settings.notify:
            return Audience(services_at(settings.notify), partial(_message, Privacy.of(settings).redacted))
    except UsageError:
        # Any run in that workspace reports it. The other workspaces must still be heard.
        pass
    return None


def _message(mask: Mask, waiting: Waiting) -> Message:
    request, thread = waiting
    place = f"Thread {thread.name or thread.id}" + (f" in {thread.workspace}" if thread.workspace else "")
    commands = "\n".join(f"  {each}" for each in [f"pawl show {thread.id}", *request.commands])
    return message_for(request, place, f"To read it whole, and to answer:\n{commands}", mask)
