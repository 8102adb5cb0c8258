"""The user's own keys and passwords, which are masked wherever they stand."""

import os
from collections.abc import Iterable

from ...common.secret_names import kind_of
from .secret_values import known_secret, looks_random


def own_secrets(values: Iterable[str], variables: Iterable[tuple[str, str]] = ()) -> frozenset[str]:
    """`values`, and whatever the environment or `variables` hold under the name of a secret."""
    named = (value for name, value in [*os.environ.items(), *variables] if _is_secret(name, value))
    return frozenset(known_secret(value) for value in {*values, *named} if value)


def _is_secret(name: str, value: str) -> bool:
    kind = kind_of(name)
    # Such as PWD and SSH_AUTH_SOCK.
    is_path = os.path.isabs(value) and os.path.exists(value)
    return kind is not None and not is_path and (kind != "hint" or looks_random(value))
