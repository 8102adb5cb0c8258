"""What can go wrong with a model. Each message is one line, with the cause and the fix."""

from ..common.errors import PawlError
from ..common.retry import TryAgain


class ModelError(PawlError):
    """The model gave no usable reply, and asking again in the same way will not help."""


class ContextOverflow(ModelError):
    """The conversation is longer than the model's window: shorten it and ask again."""


class TransientError(ModelError, TryAgain):
    """The model failed, but the same request may work later."""
