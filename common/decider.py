"""Who is answering requests. A front end sets this around the run that carries an answer, for the record."""

import getpass
from contextvars import ContextVar
from typing import Literal, NamedTuple

Interface = Literal["python", "command", "chat", "page", "http", "studio"]


class Decider(NamedTuple):
    interface: Interface = "python"
    # Left empty, it is the account that this process runs under.
    user: str = ""

    @property
    def name(self) -> str:
        try:
            return self.user or getpass.getuser()
        except (KeyError, OSError):
            # A container may run under a number that has no name.
            return "unknown"


decider: ContextVar[Decider] = ContextVar("pawl_decider", default=Decider())  # noqa: B039
