"""Settings, strongest first: options, the environment, a trusted workspace's `.env` and `pawl.toml`, the user's."""

import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from ...common.errors import UsageError
from ...models.presets import PRESETS
from ...tools.mcp.config import ServerConfig, read_servers
from .files import read_dotenv, read_text, read_toml
from .home import user_settings_file
from .trust import is_trusted, was_trusted

PROVIDER_VARIABLES = {
    name for each in PRESETS.values() for name in (each.key_variable, *each.address_variables) if name
}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("text")
    return value.strip()


def _count(value: Any) -> int:
    if not str(value).strip().replace("_", "").isdecimal() or int(value) < 1:
        raise ValueError("a whole number of at least 1")
    return int(value)


def _steps(value: Any) -> int | str:
    try:
        return "auto" if str(value).strip().lower() == "auto" else _count(value)
    except ValueError as error:
        raise ValueError(f"auto or {error}") from None


def _seconds(value: Any) -> float:
    if not str(value).strip().replace(".", "", 1).isdecimal():
        raise ValueError("a number of seconds")
    return float(value)


def _flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError("true or false")
    return word in ("true", "1", "yes", "on")


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _one_of(*words: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise ValueError(" or ".join(words))
        return word

    return parse


def address(value: Any) -> str:
    parts = urlsplit(_text(value))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError("an address such as http://localhost:8080/v1, with no password in it")
    return parts.geturl().rstrip("/")


def _setting(parse: Callable[[Any], Any], default: Any = None, *, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"parse": parse, "secret": secret})


@dataclass(frozen=True)
class Layer:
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
    # The workspace's files that would have had a say, had they been trusted.
    untrusted: tuple[Path, ...] = field(compare=False)
    # From the user's `.mcp.json`, and a trusted workspace's.
    mcp_servers: tuple[tuple[str, ServerConfig], ...] = field(repr=False)

    model: str | None = _setting(_text)
    base_url: str | None = _setting(address)
    api_key: str | None = _setting(_text, secret=True)
    fallback_model: str | None = _setting(_text)
    context_tokens: int | None = _setting(_count)
    system: str | None = _setting(_text)
    max_steps: int | Literal["auto"] = _setting(_steps, 25)
    tools: tuple[str, ...] = _setting(_texts, ())
    allow: tuple[str, ...] = _setting(_texts, ())
    yes: bool = _setting(_flag, False)
    read_only: bool = _setting(_flag, False)
    tool_timeout: float = _setting(_seconds, 600.0)
    ask: tuple[str, ...] = _setting(_texts, ())
    forbid: tuple[str, ...] = _setting(_texts, ())
    pii: str = _setting(_one_of("off", "redact", "block"), "off")
    result_chars: int = _setting(_count, 2000)
    writable: tuple[str, ...] = _setting(_texts, ())
    compaction: Literal["summary", "window"] = _setting(_one_of("summary", "window"), "summary")
    search_service: str | None = _setting(_text)
    search_url: str | None = _setting(address)
    search_api_key: str | None = _setting(_text, secret=True)
    embedding_model: str | None = _setting(_text)
    embedding_base_url: str | None = _setting(address)
    embedding_api_key: str | None = _setting(_text, secret=True)
    weather_url: str | None = _setting(address)
    geocoding_url: str | None = _setting(address)
    weather_api_key: str | None = _setting(_text, secret=True)

    def source_of(self, name: str) -> str:
        return next((layer.source for layer in self.layers if name in layer.values), "default")


FIELDS = {setting.name: setting for setting in fields(Settings) if setting.metadata}
SECRETS = {name for name, setting in FIELDS.items() if setting.metadata["secret"]}
_RUN_TOGETHER = {f"PAWL_{name.upper().replace('_', '')}" for name in FIELDS if "_" in name}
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
            layers.append(_restraints({name[5:].lower(): value for name, value in variables.items()}, dotenv))
    if own_toml.is_file() and own_toml != users_toml:
        if is_trusted(home, own_toml):
            layers.append(_from_toml(own_toml))
        else:
            untrusted.append(own_toml)
            if was_trusted(home, own_toml):
                layers.append(_restraints(read_toml(own_toml), own_toml))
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


def _restraints(raw: Mapping[str, Any], path: Path) -> Layer:
    """What still counts of a changed file until it is trusted again: an added comment must not lift a ban."""
    values = parse({name: raw.get(name) for name in ("ask", "forbid", "read_only")}, str(path), Path.cwd)
    return Layer(str(path), {name: value for name, value in values.items() if value})


def brings_only_keys(variables: Mapping[str, str]) -> bool:
    return all(name.endswith("_API_KEY") for name in variables)


def parse(raw: Mapping[str, Any], source: str, folder: Callable[[], Path]) -> dict[str, Any]:
    """Checked values, with files and folders made absolute against `folder`."""
    values = {}
    for name, value in raw.items():
        if name not in FIELDS:
            guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, FIELDS, 1))
            raise UsageError(f"{name} ({source}) is not a setting.{guess or ' The settings are: ' + ', '.join(FIELDS)}")
        if value is None or (value == "" and name != "system"):
            continue
        try:
            values[name] = FIELDS[name].metadata["parse"](value)
        except ValueError as error:
            shown = "" if name in SECRETS or "@" in str(value) else f", not {value!r}"
            label = f"PAWL_{name.upper()}" if source == "environment" or source.endswith(".env") else name
            raise UsageError(f"{label} ({source}) must be {error}{shown}.") from None
    if "tools" in values:
        values["tools"] = tuple(str((folder() / Path(file).expanduser()).resolve()) for file in values["tools"])
    if "writable" in values:
        # Links stay unresolved: the sandbox must see whether a command could have made one.
        values["writable"] = tuple(os.path.normpath(folder() / Path(each).expanduser()) for each in values["writable"])
    return values


def _is_ours(variable: str) -> bool:
    is_setting = variable.startswith("PAWL_") and variable[5:].lower() in FIELDS
    return is_setting or variable in PROVIDER_VARIABLES or variable in _RUN_TOGETHER


def _from_variables(variables: Mapping[str, str], source: str, folder: Path) -> Layer:
    raw = {name: variables[f"PAWL_{name.upper()}"] for name in FIELDS if variables.get(f"PAWL_{name.upper()}")}
    # Run together, as in PAWL_READONLY, a name is refused with a hint.
    raw |= {name[5:].lower(): value for name, value in variables.items() if name in _RUN_TOGETHER}
    usual = {name: variables[name].strip() for name in PROVIDER_VARIABLES if variables.get(name, "").strip()}
    return Layer(source, parse(raw, source, lambda: folder), usual)


def _from_toml(path: Path) -> Layer:
    return Layer(str(path), parse(read_toml(path), str(path), lambda: path.parent))
