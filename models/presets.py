"""What is known about each provider, as data. Importing this costs nothing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    base_url: str
    key_variable: str | None
    default_model: str
    context_tokens: int


PRESETS: dict[str, Preset] = {
    "deepseek": Preset("https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash", 128_000),
    "qwen": Preset("https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY", "qwen-plus", 128_000),
    "openai": Preset("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5-mini", 128_000),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-flash-latest", 1_000_000
    ),
    "anthropic": Preset("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-4-6", 200_000),
    "openrouter": Preset("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter/auto", 128_000),
    "ollama": Preset("http://localhost:11434/v1", None, "qwen3", 4096),
}


def split_model(model: str) -> tuple[Preset | None, str]:
    """Read `provider:name`. `provider:` alone means that provider's default model."""
    prefix, colon, name = model.partition(":")
    if colon and (preset := PRESETS.get(prefix)):
        return preset, name or preset.default_model
    return None, model
