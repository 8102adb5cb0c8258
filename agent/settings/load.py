"""Settings, strongest first: options, the environment, a trusted workspace's `.env` and `pawl.toml`, the user's."""

import difflib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from unicodedata import normalize
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, TypeAdapter, ValidationError, WrapValidator

from ...common.errors import UsageError
from ...models.presets import PRESETS
from ...notices.services import addresses_in
from ...tools.mcp.config import ServerConfig, read_servers
from .files import read_dotenv, read_text, read_toml
from .home import user_settings_file
from .trust import is_trusted, was_trusted

PROVIDER_VARIABLES = {
    name for each in PRESETS.values() for name in (each.key_variable, *each.address_variables) if name
}


def address(text: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and not parts.username:
            return parts.geturl().rstrip("/")
    raise ValueError("an address such as http://localhost:8080/v1, with no password in it")


def _must_be(expected: str) -> WrapValidator:
    """Replaces pydantic's message with words that complete "NAME must be …"."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(expected) from None

    return WrapValidator(check)


# As text, so that TOML's `true` does not pass for the number 1. NFKC turns full-width digits into plain ones.
_AS_WORD = BeforeValidator(lambda value: normalize("NFKC", str(value)).strip().lower())
_Positive = Annotated[int, Field(ge=1)]

Text = Annotated[StrictStr, _must_be("text"), AfterValidator(str.strip)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Address = Annotated[Text, AfterValidator(address)]
NoticeAddresses = Annotated[tuple[str, ...], BeforeValidator(addresses_in)]
Flag = Annotated[bool, _AS_WORD, _must_be("true or false")]
Count = Annotated[_Positive, _AS_WORD, _must_be("a whole number of at least 1")]
StepLimit = Annotated[_Positive | Literal["auto"], _AS_WORD, _must_be("auto or a whole number of at least 1")]
Seconds = Annotated[float, Field(ge=0, lt=1e9, allow_inf_nan=False), _AS_WORD, _must_be("a number of seconds")]
PiiHandling = Annotated[Literal["off", "redact", "block"], _AS_WORD, _must_be("off or redact or block")]
CompactionMethod = Annotated[Literal["summary", "window"], _AS_WORD, _must_be("summary or window")]


@dataclass(frozen=True)
class Layer:
    """The settings from one source, such as the environment or a file."""

    source: str
    values: Mapping[str, Any]
    # The providers' usual variables, such as OPENAI_API_KEY.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    # False for a `.env` that counts only because it brings nothing but keys.
    is_trusted: bool = True


@dataclass(frozen=True)
class Settings:
    """Each setting is `name` in `pawl.toml` and `PAWL_NAME` in the environment."""

    home: Path
    workspace: Path
    layers: tuple[Layer, ...] = field(compare=False, repr=False)
    # The workspace's files that were ignored because the user has not trusted them.
    untrusted: tuple[Path, ...] = field(compare=False)
    # From the user's `.mcp.json`, and a trusted workspace's.
    mcp_servers: tuple[tuple[str, ServerConfig], ...] = field(repr=False)

    # A field with a default is a setting, which pydantic checks against its type. `repr=False` marks a secret.
    model: Text | None = None
    base_url: Address | None = None
    api_key: Text | None = field(default=None, repr=False)
    fallback_model: Text | None = None
    context_tokens: Count | None = None
    system: Text | None = None
    max_steps: StepLimit = 25
    tools: Texts = ()
    allow: Texts = ()
    yes: Flag = False
    read_only: Flag = False
    tool_timeout: Seconds = 600.0
    approval_timeout: Seconds = 0.0
    notify: NoticeAddresses = field(default=(), repr=False)
    ask: Texts = ()
    forbid: Texts = ()
    pii: PiiHandling = "off"
    result_chars: Count = 2000
    writable: Texts = ()
    compaction: CompactionMethod = "summary"
    search_service: Text | None = None
    search_url: Address | None = None
    search_api_key: Text | None = field(default=None, repr=False)
    embedding_model: Text | None = None
    embedding_base_url: Address | None = None
    embedding_api_key: Text | None = field(default=None, repr=False)
    weather_url: Address | None = None
    geocoding_url: Address | None = None
    weather_api_key: Text | None = field(default=None, repr=False)

    def source_of(self, name: str) -> str:
        return next((layer.source for layer in self.layers if name in layer.values), "default")

    def shown(self) -> dict[str, object]:
        """Every setting's value, with secrets hidden."""
        return {name: "(set)" if name in SECRETS and getattr(self, name) else getattr(self, name) for name in FIELDS}


FIELDS = {setting.name: setting for setting in fields(Settings) if setting.default is not MISSING}
SECRETS = {name for name, setting in FIELDS.items() if not setting.repr}
# Likely slips, such as PAWL_READONLY. They are refused with a hint, since ignoring one could lift a restriction.
_WITHOUT_UNDERSCORES = {f"PAWL_{name.upper().replace('_', '')}" for name in FIELDS if "_" in name}
# Every layer adds to these, instead of replacing the weaker ones.
_ADDITIVE = ("tools", "allow", "ask", "forbid", "writable")


def load_settings(home: Path, workspace: Path, options: Mapping[str, Any]) -> Settings:
    dotenv, own_toml, users_toml = workspace / ".env", workspace / "pawl.toml", user_settings_file(home)
    layers = [
        Layer("option", parse(options, "option", Path.cwd)),
        _from_variables(os.environ, "environment", workspace),
    ]
    untrusted: list[Path] = []

    variables = read_dotenv(dotenv, _is_ours)
    if (trusted := bool(variables) and is_trusted(home, dotenv)) or brings_only_keys(variables):
        layers.append(replace(_from_variables(variables, str(dotenv), workspace), is_trusted=trusted))
    else:
        untrusted.append(dotenv)
        if was_trusted(home, dotenv):
            layers.append(_restrictions({name[5:].lower(): value for name, value in variables.items()}, dotenv))
    if own_toml.is_file() and own_toml != users_toml:
        if is_trusted(home, own_toml):
            layers.append(_from_toml(own_toml))
        else:
            untrusted.append(own_toml)
            if was_trusted(home, own_toml):
                layers.append(_restrictions(read_toml(own_toml), own_toml))
    for at, layer in enumerate(layers):
        # Tool files that a workspace names are code, and are trusted one by one.
        if at >= 2 and "tools" in layer.values:
            untrusted += [Path(file) for file in layer.values["tools"] if not is_trusted(home, Path(file))]
            kept = tuple(file for file in layer.values["tools"] if Path(file) not in untrusted)
            layers[at] = Layer(layer.source, {**layer.values, "tools": kept}, layer.variables)
    layers.append(_from_toml(users_toml))
    mcp_files = [file for file in [users_toml.with_name(".mcp.json")] if file.is_file()]
    if (own_mcp := workspace / ".mcp.json").is_file() and own_mcp not in mcp_files:
        (mcp_files if is_trusted(home, own_mcp) else untrusted).append(own_mcp)

    values = {name: value for layer in reversed(layers) for name, value in layer.values.items()}
    for name in _ADDITIVE:
        values[name] = tuple(dict.fromkeys(item for layer in layers for item in layer.values.get(name, ())))
    servers = {name: server for file in mcp_files for name, server in read_servers(read_text(file), file).items()}
    return Settings(home, workspace, tuple(layers), tuple(untrusted), tuple(servers.items()), **values)


def _restrictions(raw: Mapping[str, Any], path: Path) -> Layer:
    """A trusted file that has changed keeps its restrictions: adding a comment to it must not lift a ban."""
    values = parse({name: raw.get(name) for name in ("ask", "forbid", "read_only")}, str(path), Path.cwd)
    return Layer(str(path), {name: value for name, value in values.items() if value})


def brings_only_keys(variables: Mapping[str, str]) -> bool:
    return all(name.endswith("_API_KEY") for name in variables)


def parse(raw: Mapping[str, Any], source: str, folder: Callable[[], Path]) -> dict[str, Any]:
    """Validates settings, and makes their paths absolute against `folder`. `source` is named in errors."""
    values = {}
    for name, value in raw.items():
        if name not in FIELDS:
            guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, FIELDS, 1))
            raise UsageError(f"{name} ({source}) is not a setting.{guess or ' The settings are: ' + ', '.join(FIELDS)}")
        if value is None or (value == "" and name != "system"):
            continue
        try:
            values[name] = _validator(name).validate_python(value)
        except ValidationError as error:
            expected = error.errors()[0].get("ctx", {})["error"]
            shown = "" if name in SECRETS or "@" in str(value) else f", not {value!r}"
            label = f"PAWL_{name.upper()}" if source == "environment" or source.endswith(".env") else name
            raise UsageError(f"{label} ({source}) must be {expected}{shown}.") from None
    if "tools" in values:
        values["tools"] = tuple(str((folder() / Path(file).expanduser()).resolve()) for file in values["tools"])
    if "writable" in values:
        # Links stay unresolved: the sandbox must see whether a command could have made one.
        values["writable"] = tuple(os.path.normpath(folder() / Path(each).expanduser()) for each in values["writable"])
    return values


@cache
def _validator(name: str) -> TypeAdapter[object]:
    return TypeAdapter(Settings.__annotations__[name])


def _is_ours(variable: str) -> bool:
    is_setting = variable.startswith("PAWL_") and variable[5:].lower() in FIELDS
    return is_setting or variable in PROVIDER_VARIABLES or variable in _WITHOUT_UNDERSCORES


def _from_variables(variables: Mapping[str, str], source: str, folder: Path) -> Layer:
    raw = {name: variables[f"PAWL_{name.upper()}"] for name in FIELDS if variables.get(f"PAWL_{name.upper()}")}
    raw |= {name[5:].lower(): value for name, value in variables.items() if name in _WITHOUT_UNDERSCORES}
    usual = {name: variables[name].strip() for name in PROVIDER_VARIABLES if variables.get(name, "").strip()}
    return Layer(source, parse(raw, source, lambda: folder), usual)


def _from_toml(path: Path) -> Layer:
    return Layer(str(path), parse(read_toml(path), str(path), lambda: path.parent))
