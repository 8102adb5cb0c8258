"""Which model answers, at which address, with which key. A key goes only to the endpoint that it was given for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.errors import UsageError
from ..models.presets import PRESETS, split_model
from .settings import Layer, Settings, address

LOCAL = "local"
_OPENAI = PRESETS["openai"]
# A server that holds one model, as llama.cpp's does, takes any name.
_ANY_MODEL = "default"


@dataclass(frozen=True)
class Endpoint:
    model: str
    # None for the embedded model.
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    key_source: str | None = field(default=None, compare=False)


def choose_endpoint(settings: Settings, last_used: Mapping[str, Any] | None = None) -> Endpoint | None:
    """None if nothing names a model, an endpoint or a key. `last_used` is the thread's, and counts only then."""
    if not settings.model and not settings.base_url and last_used and last_used.get("base_url"):
        return _with_key(settings, last_used["model"], last_used["base_url"])
    model = settings.model or (None if settings.base_url else (last_used or {}).get("model"))
    # With an address, a name that ends in .gguf is that server's name for its model.
    if model and model.lower().endswith(".gguf") and not is_local(model) and not settings.base_url:
        model = f"{LOCAL}:{Path(model).expanduser().absolute()}"
    if model and is_local(model):
        return Endpoint(model)
    # A provider's prefix outranks an address in a weaker settings file, but not one given for this very process.
    given = settings.base_url if settings.source_of("base_url") in ("option", "environment") else None
    named = given or next(filter(None, map(_named_by, settings.layers)), None)
    base_url = named or _from_usual_variables(settings)
    if base_url:
        return _with_key(settings, model, base_url)
    if model or settings.api_key:
        raise UsageError(
            f"{'The model ' + model if model else 'PAWL_API_KEY'} has no endpoint. Name its provider, "
            "as in --model deepseek:deepseek-flash, or give its address with --base-url or PAWL_BASE_URL."
        )
    return None


def choose_fallback(settings: Settings, main: Endpoint) -> Endpoint | None:
    """The fallback model: at its own provider if it names one, else beside the main model."""
    if not (model := settings.fallback_model):
        return None
    if is_local(model):
        return Endpoint(model)
    preset, _ = split_model(model)
    if base_url := _address_of(settings, preset.base_url) if preset else main.base_url:
        return _with_key(settings, model, base_url, loose_key=base_url == main.base_url)
    raise UsageError(f"The fallback model {model} has no endpoint. Name its provider, as in deepseek:deepseek-flash.")


def is_local(model: str) -> bool:
    return model.partition(":")[0] == LOCAL


def _named_by(layer: Layer) -> str | None:
    preset, _ = split_model(layer.values.get("model", ""))
    return layer.values.get("base_url") or (preset and preset.base_url)


def _address_of(settings: Settings, preset_url: str) -> str:
    """OPENAI_BASE_URL moves the `openai:` provider, as it does for every other client."""
    moved = next(
        (layer.variables["OPENAI_BASE_URL"] for layer in settings.layers if "OPENAI_BASE_URL" in layer.variables), None
    )
    if not moved or preset_url != _OPENAI.base_url:
        return preset_url
    try:
        return address(moved)
    except ValueError as error:
        raise UsageError(f"OPENAI_BASE_URL must be {error}.") from None


def _from_usual_variables(settings: Settings) -> str | None:
    # A bare model name picks among several keys: `deepseek-flash` is DeepSeek's.
    hinted = [preset for name, preset in PRESETS.items() if (settings.model or "").startswith(name)]
    for layer in settings.layers:
        if "OPENAI_BASE_URL" in layer.variables:
            return _OPENAI.base_url
        for preset in (*hinted, _OPENAI, *PRESETS.values()):
            if preset.key_variable in layer.variables:
                return preset.base_url
    return None


def _with_key(settings: Settings, model: str | None, base_url: str, *, loose_key: bool = True) -> Endpoint:
    if base_url != settings.base_url:
        base_url = _address_of(settings, base_url)
    presets = {
        name: preset for name, preset in PRESETS.items() if _same(_address_of(settings, preset.base_url), base_url)
    }
    model = model or next((preset.default_model for preset in presets.values()), _ANY_MODEL)
    for layer in settings.layers:
        meant_for = _named_by(layer)
        if "api_key" in layer.values and (_same(meant_for, base_url) if meant_for else loose_key):
            return Endpoint(model, base_url, layer.values["api_key"], f"api_key ({layer.source})")
        for preset in presets.values():
            if preset.key_variable and preset.key_variable in layer.variables:
                source = f"{preset.key_variable} ({layer.source})"
                return Endpoint(model, base_url, layer.variables[preset.key_variable], source)
    for name, preset in presets.items():
        if preset.key_variable and _same(preset.base_url, base_url):
            raise UsageError(f"{name} needs a key. Set {preset.key_variable}, or PAWL_API_KEY.")
    return Endpoint(model, base_url)


def _same(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")
