"""Errors that a person can act on. Each message names the cause and the way out."""


class PawlError(Exception):
    """The work failed; front ends show the message and no traceback."""


class UsageError(PawlError, ValueError):
    """The request or a setting is wrong, and nothing was changed."""
