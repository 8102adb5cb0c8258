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
    # A fingerprint of what the preview was made from. The tool gets it back only if a person approved that preview.
    fingerprint: str = ""
    # The preview is a diff; and the arguments that it spells out in full.
    is_diff: bool = False
    in_preview: tuple[str, ...] = ()
    # It would change a file that exists; and it would replace all of that file.
    overwrites: bool = False
    replaces: bool = False
    # The path as the call gave it, before links were resolved. A ban holds for both.
    named: str = field(default="", compare=False)
