"""Keeps secrets, and on request personal data, out of what is stored and sent."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..common.errors import UsageError
from ..common.secret_names import may_be_secret
from ..policy.redaction.masking import Finding, find_pii, mask_pii, mask_secrets, masked, secrets_in
from ..policy.redaction.own_secrets import own_secrets
from .settings.load import SECRETS, Settings

_WITHHELD = "Error: the result was withheld, because it holds personal data and the user has blocked that."


@dataclass(frozen=True)
class Privacy:
    pii: str
    # The user's own keys and passwords, from the environment and the settings.
    known: frozenset[str] = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "Privacy":
        named, known = list[tuple[str, str]](), set[str]()
        for layer in settings.layers:
            for value in map(layer.values.get, SECRETS & layer.values.keys()):
                known.update(value if isinstance(value, tuple) else [str(value)])
            named += layer.variables.items()
        for server in dict(settings.mcp_servers).values():
            named += server.env
            for name, value in server.headers:
                if may_be_secret(name.replace("-", "_")):
                    known.update(value.split()[-1:])  # without a scheme, such as Bearer
        return cls(settings.pii, own_secrets(known, named))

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

    def for_graph_input(self, graph_input: Any) -> Any:
        """A run's input, with `for_input` applied to what a person wrote in it: messages, reasons and answers."""
        from langgraph.types import Command

        from ..nodes.state import as_messages

        if self.pii == "off":
            return graph_input
        if isinstance(graph_input, Command):
            update, resume = self.for_graph_input(graph_input.update), self._masking_key("message", graph_input.resume)
            return replace(graph_input, update=update, resume=resume)
        if not isinstance(graph_input, dict) or "messages" not in graph_input:
            return graph_input
        messages = as_messages(graph_input["messages"])
        contents = [self._masking_key("text", {"text": each.content})["text"] for each in messages]
        masked = [each.model_copy(update={"content": new}) for each, new in zip(messages, contents, strict=True)]
        return {**graph_input, "messages": masked}

    def _masking_key(self, name: str, value: Any) -> Any:
        """Applies `for_input` to the text under every key `name`, at any depth, except in a call's arguments."""
        if isinstance(value, list):
            return [self._masking_key(name, each) for each in value]
        if not isinstance(value, dict) or "args" in value:
            return value
        return {
            key: self.for_input(each) if key == name and isinstance(each, str) else self._masking_key(name, each)
            for key, each in value.items()
        }
