"""Keeps secrets, and on request personal data, out of what is stored and sent."""

import os
import re
from dataclasses import dataclass, field

from ..common.errors import UsageError
from ..guards.masking import Finding, find_pii, mask_pii, mask_secrets, masked, secrets_in
from .settings import SECRETS, Settings

_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:API_?KEY|SECRET|SECRET_(?:ACCESS_)?KEY|TOKEN|PASSWORD)$", re.IGNORECASE)
_SECRET_HEADER = re.compile("authorization|key|token|secret", re.IGNORECASE)
_WITHHELD = "Error: the result was withheld, because it holds personal data and the user has blocked that."


@dataclass(frozen=True)
class Privacy:
    pii: str
    known: frozenset[str] = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "Privacy":
        known = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        for layer in settings.layers:
            known |= {value for name, value in layer.values.items() if name in SECRETS}
            known |= {value for name, value in layer.variables.items() if name.endswith("_KEY")}
        for server in dict(settings.mcp_servers).values():
            known |= {value for name, value in server.env if _SECRET_VARIABLE.search(name)}
            known |= {
                value.split()[-1] for name, value in server.headers if value.strip() and _SECRET_HEADER.search(name)
            }
        return cls(settings.pii, frozenset(known))

    def without_secrets(self, text: str) -> str:
        return mask_secrets(text, self.known)

    def find(self, text: str) -> list[Finding]:
        return sorted([*secrets_in(text, self.known), *(() if self.pii == "off" else find_pii(text))])

    def redacted(self, text: str) -> str:
        return masked(text, self.find(text))

    def for_result(self, text: str) -> str:
        text = self.without_secrets(text)
        shown = text if self.pii == "off" else mask_pii(text)
        return _WITHHELD if self.pii == "block" and shown != text else shown

    def for_input(self, text: str) -> str:
        shown = text if self.pii == "off" else mask_pii(text)
        if self.pii == "block" and shown != text:
            raise UsageError(
                "The message holds personal data (an email address, or a phone, card or ID number), so nothing was "
                "stored or sent. Take it out, or use --pii redact."
            )
        return shown
