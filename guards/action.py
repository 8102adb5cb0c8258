"""What a call would do, in the terms that the policy and the person who approves it need."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["harmless", "question", "read", "write", "own"]


@dataclass(frozen=True)
class Action:
    kind: Kind
    # For a file: its absolute path, links resolved.
    target: str = ""
    # Exactly what will happen, for the person: a unified diff, say.
    preview: str = ""
    # A fingerprint of what the preview was made from. The tool gets it back, and refuses if that has changed since.
    seal: str = ""
