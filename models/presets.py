"""What is known about each provider, as data. Importing this costs nothing."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The defaults suit an unknown server. `ChatModel` corrects them when a server refuses a request."""

    base_url: str = ""
    key_variable: str | None = None
    # The variables that may name a gateway: that of LangChain's package for the provider first, then its SDK's.
    address_variables: tuple[str, ...] = ()
    address_suffix: str = ""  # the path of the compatible API, which those variables leave out
    default_model: str = ""
    context_tokens: int = 128_000
    other_origins: str = ""  # a pattern for the provider's other addresses
    max_tokens_field: str = "max_tokens"
    has_responses_api: bool = False
    needs_responses_api: bool = False
    needs_streaming: bool = False
    needs_reasoning: bool = False  # on every assistant message, even one that another model wrote
    needs_signatures: bool = False  # likewise, on the first call of every message
    needs_item_types: bool = False  # for every array in a tool's schema
    takes_temperature: bool = True
    takes_forced_tool_choice: bool = True
    takes_stream_options: bool = True
    takes_reasoning: bool = True
    takes_images: bool = True
    shortens_prompts: bool = False  # cuts a prompt that is too long, with no error


PRESETS: dict[str, Preset] = {
    "deepseek": Preset(
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        address_variables=("DEEPSEEK_API_BASE",),
        default_model="deepseek-flash",
        context_tokens=1_000_000,
        needs_reasoning=True,
        takes_forced_tool_choice=False,  # thinking is on by default
    ),
    "qwen": Preset(
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        address_variables=("DASHSCOPE_API_BASE",),
        default_model="qwen-plus",
        other_origins=r"https://(dashscope-(intl|us)|[\w.-]+\.(dashscope|maas))\.aliyuncs\.com",
        needs_streaming=True,
        takes_forced_tool_choice=False,
    ),
    "openai": Preset(
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        address_variables=("OPENAI_API_BASE", "OPENAI_BASE_URL"),
        default_model="gpt-5.5",
        max_tokens_field="max_completion_tokens",
        has_responses_api=True,
    ),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        address_variables=("GOOGLE_GEMINI_BASE_URL",),
        address_suffix="/v1beta/openai",
        default_model="gemini-flash-latest",
        context_tokens=1_000_000,
        needs_signatures=True,
        needs_item_types=True,
    ),
    "anthropic": Preset(
        base_url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        address_variables=("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"),
        address_suffix="/v1",
        default_model="claude-sonnet-5",
        context_tokens=200_000,
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        address_variables=("OPENROUTER_API_BASE",),
        default_model="openrouter/auto",
    ),
    "ollama": Preset(
        base_url="http://localhost:11434/v1",
        default_model="qwen3",
        context_tokens=4096,
        other_origins=r"https?://[^/]+:11434",
        shortens_prompts=True,
    ),
}


def split_model(model: str) -> tuple[Preset | None, str]:
    """Read `provider:name`. `provider:` alone means its default model; `qwen:7b` is a name with an Ollama tag."""
    prefix, colon, name = model.partition(":")
    if colon and prefix in PRESETS and not re.match(r"[\d.]+b\b|(latest|chat|text)$", name):
        return PRESETS[prefix], name or PRESETS[prefix].default_model
    return None, model
