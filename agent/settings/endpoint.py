"""Which model the settings choose. `models.endpoint` then finds its address and its key."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...common.errors import UsageError
from ...models.endpoint import Endpoint, Key, Source, address_of, resolve, same_service
from ...models.presets import PRESETS, Preset, split_model
from .load import Layer, Settings, address

LOCAL = "local"
_OPENAI = PRESETS["openai"]


def choose_endpoint(settings: Settings, last_used: Mapping[str, str | None] | None = None) -> Endpoint | None:
    """None if nothing names a model, address or key. The thread's `last_used` applies if the settings name no model."""
    if not settings.model and not settings.base_url and last_used and (url := last_used.get("base_url")):
        provider = next((preset for preset in PRESETS.values() if preset.base_url == url), url)
        return _resolve(settings, last_used["model"], provider, is_named=False)
    model = settings.model or (None if settings.base_url else (last_used or {}).get("model"))
    # With an address, a name that ends in .gguf is that server's name for its model.
    if model and model.lower().endswith(".gguf") and not is_local(model) and not settings.base_url:
        model = f"{LOCAL}:{Path(model).expanduser().absolute()}"
    if model and is_local(model):
        return Endpoint(model)
    # A provider's prefix outranks an address in a weaker settings file, but not one given for this very process.
    given = settings.base_url if settings.source_of("base_url") in ("option", "environment") else None
    if named := given or next(filter(None, map(_named_by, settings.layers)), None):
        return _resolve(settings, model, named)
    if provider := _from_usual_variables(settings):
        return _resolve(settings, model, provider, is_named=False)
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
    if not (provider := split_model(model)[0] or main.base_url):
        raise UsageError(
            f"The fallback model {model} has no endpoint. Name its provider, as in deepseek:deepseek-flash."
        )
    return _checked(_at(provider, model, sources_beside(main, settings)))


def sources_beside(main: Endpoint | None, settings: Settings) -> list[Source]:
    """The keys that a second model may use. An `api_key` with no address beside it belongs to the main model."""
    shared = main and main.key and replace(main.key, base_url=main.base_url)
    return [Source("the main model", {}, shared), *_sources(settings, with_unaddressed_keys=False)]


def is_local(model: str) -> bool:
    return model.partition(":")[0] == LOCAL


def _named_by(layer: Layer) -> Preset | str | None:
    return layer.values.get("base_url") or split_model(layer.values.get("model", ""))[0]


def _from_usual_variables(settings: Settings) -> Preset | None:
    # A bare model name picks among several keys: `deepseek-flash` is DeepSeek's.
    hinted = [preset for name, preset in PRESETS.items() if (settings.model or "").startswith(name)]
    # An untrusted `.env` must not choose which provider receives the user's own key.
    trusted = [layer for layer in settings.layers if layer.is_trusted]
    keys = {"api_key"} if settings.embedding_base_url else {"api_key", "embedding_api_key"}
    for layer in trusted if any(keys & layer.values.keys() for layer in trusted) else settings.layers:
        if any(variable in layer.variables for variable in _OPENAI.address_variables):
            return _OPENAI
        for preset in (*hinted, _OPENAI, *PRESETS.values()):
            if preset.key_variable in layer.variables:
                return preset
    return None


def _sources(settings: Settings, *, with_unaddressed_keys: bool) -> list[Source]:
    sources = []
    for layer in settings.layers:
        source, named = Source(layer.source, layer.variables), _named_by(layer)
        if "api_key" in layer.values and (named or with_unaddressed_keys):
            url = address_of(named, [source]) if isinstance(named, Preset) else named
            source = replace(source, key=Key(layer.values["api_key"], f"api_key ({layer.source})", url))
        sources.append(source)
    return sources


def _resolve(settings: Settings, model: str | None, provider: Preset | str, *, is_named: bool = True) -> Endpoint:
    """If no setting names the provider, its own variable outranks `api_key`, which may be for another provider."""
    endpoint = _at(provider, model, _sources(settings, with_unaddressed_keys=is_named))
    return _checked(endpoint if endpoint.key else _at(provider, model, _sources(settings, with_unaddressed_keys=True)))


def _at(provider: Preset | str, model: str | None, sources: list[Source]) -> Endpoint:
    if isinstance(provider, str):
        return resolve(model, provider, sources)
    try:
        return resolve(model, address(address_of(provider, sources)), sources)
    except ValueError as error:
        raise UsageError(f"{' or '.join(provider.address_variables)} must be {error}.") from None


def _checked(endpoint: Endpoint) -> Endpoint:
    """A gateway or a local server may need no key, but a hosted provider does."""
    variable = endpoint.key_variable
    if variable and not endpoint.key and same_service(endpoint.preset.base_url, endpoint.base_url):
        name = next(name for name, preset in PRESETS.items() if preset is endpoint.preset)
        raise UsageError(f"{name} needs a key. Set {variable}, or PAWL_API_KEY.")
    return endpoint
