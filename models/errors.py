"""What can go wrong with a model. Each message is one line, with the cause and the fix."""

from ..common.errors import PawlError


class ModelError(PawlError):
    """The model gave no usable reply, and asking again in the same way will not help."""


class ContextOverflow(ModelError):
    """The conversation is longer than the model's window: shorten it and ask again."""


class TransientError(ModelError):
    """The same request may work later: after `seconds`, if the provider said how long to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds
