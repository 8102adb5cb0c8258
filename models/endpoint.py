"""From a model's name, and perhaps an address, to where requests go and which variable holds the key."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..common.errors import UsageError
from .presets import PRESETS, Preset, split_model

_OPENAI = PRESETS["openai"]


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str
    preset: Preset
    key_variable: str | None  # None unless that variable's key was issued for this address


def locate(model: str, base_url: str | None = None) -> Endpoint:
    named, model = split_model(model)
    openai_url = _tidy(os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_BASE") or _OPENAI.base_url)
    default_url = openai_url if named is None or named is _OPENAI else named.base_url
    url = _tidy(base_url or default_url)
    if not _is_web_address(url):
        raise UsageError("The model's base URL is not a web address. Write it like http://localhost:8000/v1.")
    owner = _owner(url)
    variable = owner.key_variable if owner else None
    if url == openai_url and os.getenv("OPENAI_API_KEY") and not os.getenv(variable or ""):
        variable = "OPENAI_API_KEY"
    elif owner is _OPENAI and _owner(openai_url) is not _OPENAI:
        variable = None  # OPENAI_API_KEY then belongs to the server that OPENAI_BASE_URL names
    return Endpoint(model, url, owner or named or _guess(model), variable)


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def is_this_machine(host: str | None) -> bool:
    """The environment's proxy cannot reach such a host."""
    return host in ("localhost", "127.0.0.1", "::1")


def _tidy(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _origin(url: str) -> str:
    return "{}://{}".format(*urlsplit(url)).lower()


def _owner(url: str) -> Preset | None:
    origin = _origin(url)
    owners = (p for p in PRESETS.values() if origin == _origin(p.base_url) or re.fullmatch(p.other_origins, origin))
    return next(owners, None)


def _guess(model: str) -> Preset:
    """A server that reads the other length field ignores ours in silence, so this one cannot be learned."""
    is_openai_model = re.match(r"gpt-\d|o\d", model)
    return Preset(max_tokens_field=_OPENAI.max_tokens_field) if is_openai_model else Preset()
