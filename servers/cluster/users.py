"""Who may use the cluster: each user has a bearer token, and there is no default."""

import os
import re
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from typing import Any

from langgraph_sdk import Auth

from ...agent.settings.files import read_text
from ...agent.settings.home import data_folder
from ...common.errors import UsageError

# In the data folder, which neither the file tools nor a sandboxed command can read.
USERS_FILE = "users"
# A name is a label of the store, which forbids dots in one.
_ENTRY = re.compile(r"([\w@+-]{1,64}):([!-~]{16,})")
_FORM = "NAME:TOKEN, where a name has letters, digits and _@+- and a token has at least 16 characters"

auth = Auth()


@cache
def users() -> dict[bytes, str]:
    """Names by the hashes of their tokens, so that the time a look-up takes reveals nothing about a token."""
    file = data_folder() / USERS_FILE
    text = os.environ.get("PAWL_USERS") or (read_text(file) if file.is_file() else "")
    found: dict[bytes, str] = {}
    for number, entry in enumerate(re.sub(r"(?m)^\s*#.*", "", text).replace(",", " ").split(), 1):
        if not (parts := _ENTRY.fullmatch(entry)):
            raise UsageError(f"Entry {number} of the users is not {_FORM}.")
        if found.setdefault(_hashed(parts[2]), parts[1]) != parts[1]:
            raise UsageError(f"{parts[1]} has the same token as another user.")
    if not found:
        raise UsageError(f"There are no users. List them in PAWL_USERS or in {file}, each as {_FORM}.")
    return found


def user_of(headers: Mapping[str, str]) -> str | None:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    return users().get(_hashed(bearer if scheme.lower() == "bearer" else headers.get("x-api-key", "")))


@auth.authenticate
async def _authenticate(headers: Any) -> Auth.types.MinimalUserDict:
    if name := user_of(headers):
        return {"identity": name}
    raise Auth.exceptions.HTTPException(401, "The token is not a user's.")


def _hashed(token: str) -> bytes:
    return sha256(token.encode()).digest()
