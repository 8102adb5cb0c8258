"""Errors that a person can act on. Each message names the cause and the way out."""


class PawlError(Exception):
    """The work failed; front ends show the message and no traceback."""


class UsageError(PawlError, ValueError):
    """The request or a setting is wrong, and nothing was changed."""


class RefusedAnswer(UsageError):
    """An answer was stale, repeated or malformed. Whatever was pending still is."""


class ThreadBusy(PawlError):
    """Another run holds this thread. Nothing was changed; try again when it ends."""


class StorageError(PawlError):
    """The database cannot be read or written. What it held before is intact."""
