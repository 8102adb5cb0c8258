"""`ask_user`: a question is a pause whose answer is the call's result."""

from ..policy.action import Action
from .traits import Builtin, NothingDone, read_only


def _ask_user(question: str) -> str:
    """Ask the user for something that only they know."""
    raise NothingDone('Nobody can be asked here. Give create_agent interrupt_on={"ask_user": True}.')


ask_user = read_only(
    Builtin.of(
        _ask_user,
        name="ask_user",
        metadata={"advanced": True},
        assess=lambda question: Action("question", preview=question),
    )
)
