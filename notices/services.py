"""Apprise addresses. They hold passwords and tokens, so no message or record shows one."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ..common.errors import UsageError
from ..common.extras import require
from .text import Message

_SCHEME = r"[A-Za-z][A-Za-z0-9+]*://"
EXPECTED = "one or more Apprise addresses, such as json://127.0.0.1:8000/"


class Service(NamedTuple):
    address: str
    # For a person to tell it by, and for the ledger.
    label: str
    id: str

    def __repr__(self) -> str:
        return self.label

    def send(self, message: Message) -> bool:
        from apprise import Apprise, AppriseAsset, NotifyFormat

        # These two options keep it off Apprise's thread pool, which takes no work once the program has begun to exit.
        asset = AppriseAsset(app_id="Pawl", app_desc="Pawl", async_mode=False, service_timeout=0)
        return bool(Apprise(self.address, asset).notify(message.body, message.title, body_format=NotifyFormat.TEXT))


def addresses_in(given: object) -> tuple[str, ...]:
    """From a list, or from one text with spaces or commas between them. Raises `ValueError`."""
    texts: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) and re.match(_SCHEME, text.strip()) for text in texts):
        raise ValueError(EXPECTED)
    return tuple(dict.fromkeys(each for text in texts for each in re.split(rf"[\s,]+(?={_SCHEME})", text.strip())))


@cache
def services_at(addresses: tuple[str, ...]) -> Sequence[Service]:
    """Refuses an address that Apprise cannot use: otherwise its requests would wait in silence."""
    require("notify", "Sending notices")
    from apprise import Apprise

    services = []
    for number, address in enumerate(addresses, 1):
        label = f"address {number} of notify ({address.partition(':')[0]})"
        if (plugin := Apprise.instantiate(address)) is None:
            raise UsageError(f"Apprise cannot use {label}. Check it against Apprise's page on that service.")
        digest = hashlib.sha256(f"{number} {plugin.url(privacy=True)}".encode()).hexdigest()
        services.append(Service(address, label, digest[:16]))
    return services
