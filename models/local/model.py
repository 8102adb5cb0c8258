"""The embedded model: a real tool-calling model that needs no key and no endpoint."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.errors import UsageError
from ...common.extras import require

if TYPE_CHECKING:
    from ..chat.model import ChatModel

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"


def local_model(
    model: str | Path | None = None, *, context_tokens: int | None = None, **chat_options: Any
) -> "ChatModel":
    """Serve a model on this machine until the process ends.

    `model` is a GGUF file, or `owner/repo` or `owner/repo/file.gguf` on Hugging Face, which is downloaded once.
    `chat_options` go to `ChatModel`.
    """
    require("local", "Name a model with PAWL_MODEL, PAWL_BASE_URL and PAWL_API_KEY, or use the embedded one, which")
    if context_tokens is not None and context_tokens <= 0:
        raise UsageError(f"The context must hold a positive number of tokens, not {context_tokens}.")
    from .files import model_file
    from .server import serve

    model = model or DEFAULT_MODEL
    small = model == DEFAULT_MODEL
    path = model_file(model)
    server = serve(path, context_tokens or (8192 if small else 16384))

    from ..chat.model import ChatModel

    options: dict[str, Any] = {
        "model": path.stem,
        "base_url": f"{server.address}/v1",
        "api_key": server.api_key,
        "context_tokens": server.context_tokens,
        "small": small,
        "temperature": 0,
        # Ends a rambling reply, yet leaves a larger model room to reason.
        "max_tokens": min(server.context_tokens // 4, 1024 if small else 4096),
        "openai_proxy": None,  # not even OPENAI_PROXY; ChatModel already keeps the others away from loopback
    }
    return ChatModel(**options | chat_options)
