"""What a call would do, in the terms that the policy and the person who approves it need."""

from dataclasses import dataclass, field
from typing import Literal

ActionKind = Literal[
    "harmless", "question", "read", "write", "command", "unconfined", "fetch", "remember", "own", "mcp"
]


@dataclass(frozen=True)
class Action:
    kind: ActionKind
    # A file's absolute path with links resolved, a command line, or a web address.
    target: str = ""
    # Exactly what will happen, for the person: a unified diff, say.
    preview: str = ""
    # A hash of what the preview was made from. An approved call gets it back, and refuses if that has changed.
    fingerprint: str = ""
    is_diff: bool = False
    # The arguments that the preview shows in full, so that a front end need not repeat them.
    in_preview: tuple[str, ...] = ()
    # It changes a file that exists.
    overwrites: bool = False
    # It replaces all of that file.
    replaces: bool = False
    # The path as the call gave it, before links were resolved. `ask` and `forbid` rules apply to both.
    named: str = field(default="", compare=False)
