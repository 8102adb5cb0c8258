"""The one resolver from a model's name to an address and a key. A key goes only to the address it was given for."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..common.errors import UsageError
from .presets import PRESETS, Preset, split_model

_OPENAI = PRESETS["openai"]
# A server that holds one model, as llama.cpp's does, takes any name.
_ANY_MODEL = "default"


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    # Where it was found, such as "OPENAI_API_KEY (environment)".
    origin: str = field(compare=False)
    # The address that it was given for. None: whichever is asked for.
    base_url: str | None = None


@dataclass(frozen=True)
class Source:
    """One place that may give keys and addresses, such as the environment or a `.env` file."""

    name: str
    variables: Mapping[str, str] = field(repr=False)
    # A key that was given outright, and not in a provider's variable.
    key: Key | None = None

    def get(self, variable: str | None) -> str:
        return self.variables.get(variable or "", "").strip()

    def address_for(self, preset: Preset) -> str | None:
        """The gateway that stands in for the provider here, if any."""
        url = _tidy(next(filter(None, map(self.get, preset.address_variables)), ""))
        return url.removesuffix(preset.address_suffix) + preset.address_suffix if url else None


@dataclass(frozen=True)
class Endpoint:
    """A model, where it is served, and the key for that address."""

    # As the user wrote it, with any provider's prefix.
    model: str
    # Empty for the embedded model, whose server has no address until it starts.
    base_url: str = ""
    preset: Preset = field(default_factory=Preset)
    # The provider's variable that holds, or could hold, the key for this address.
    key_variable: str | None = None
    key: Key | None = None


def resolve(model: str | None, base_url: str | None = None, sources: Sequence[Source] | None = None) -> Endpoint:
    """`sources` come strongest first, and default to the environment. A bare name with no address is OpenAI's."""
    sources = [Source("environment", os.environ)] if sources is None else sources
    named, _ = split_model(model or "")
    url = _tidy(base_url or address_of(named or _OPENAI, sources))
    if not _origin(url):
        raise UsageError("The model's base URL is not a web address. Write it like http://localhost:8000/v1.")
    served = [preset for preset in PRESETS.values() if same_service(address_of(preset, sources), url)]
    model = model or next((preset.default_model for preset in served), _ANY_MODEL)
    # Any server may stand behind OpenAI's variables, so they do not select OpenAI's preset.
    preset = _owner(url) or named or next((each for each in served if each is not _OPENAI), None) or _guess(model)
    variables = [each.key_variable for each in served if each.key_variable]
    is_set = [variable for variable in variables if any(source.get(variable) for source in sources)]
    return Endpoint(model, url, preset, next(iter(is_set or variables), None), key_for(url, sources))


def address_of(preset: Preset, sources: Sequence[Source]) -> str:
    return next(filter(None, (source.address_for(preset) for source in sources)), preset.base_url)


def key_for(url: str, sources: Sequence[Source]) -> Key | None:
    """The first key that may be sent to this address."""
    presets = sorted(PRESETS.values(), key=lambda preset: preset is not _owner(url))
    keys = (key for source in sources for key in _keys_in(source, presets, sources))
    return next((key for key in keys if key.base_url is None or same_service(key.base_url, url)), None)


def _keys_in(source: Source, presets: Sequence[Preset], sources: Sequence[Source]) -> Iterator[Key]:
    if source.key:
        yield source.key
    for preset in presets:
        if value := source.get(preset.key_variable):
            # The key is for this source's gateway, or else for one from a source that has no key of its own.
            keyless = [other for other in sources if not other.get(preset.key_variable)]
            yield Key(value, f"{preset.key_variable} ({source.name})", address_of(preset, [source, *keyless]))


def same_service(one: str, other: str) -> bool:
    """The same address, or two addresses of one hosted provider."""
    owner = _owner(one)
    is_hosted = owner is not None and owner.key_variable is not None and owner is _owner(other)
    return is_hosted or _tidy(one).removesuffix("/v1") == _tidy(other).removesuffix("/v1")


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def _tidy(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _origin(url: str) -> str | None:
    """None for what is not a web address."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return f"{parts.scheme}://{parts.netloc}".lower() if is_web else None


def _owner(url: str) -> Preset | None:
    """The provider whose own address this is."""
    if not (origin := _origin(url)):
        return None
    owners = (p for p in PRESETS.values() if origin == _origin(p.base_url) or re.fullmatch(p.other_origins, origin))
    return next(owners, None)


def _guess(model: str) -> Preset:
    """Choose the output limit's field by the model's name: a server may ignore the wrong one without an error."""
    is_openai_model = re.match(r"gpt-\d|o\d", model)
    return Preset(max_tokens_field=_OPENAI.max_tokens_field) if is_openai_model else Preset()
