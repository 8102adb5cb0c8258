"""The embedded model: a llama.cpp server that lives as long as this process, and a `ChatModel` for it."""

import atexit
import json
import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.errors import PawlError, UsageError
from ...common.extras import require

if TYPE_CHECKING:
    from ..chat.model import ChatModel

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"


@dataclass(frozen=True)
class LlamaServer:
    process: subprocess.Popen[bytes]
    address: str
    context_tokens: int
    api_key: str = field(repr=False)


_servers: dict[tuple[Path, int], LlamaServer] = {}
_starting = threading.Lock()


def require_embedded() -> None:
    require("local", "Name a model with PAWL_MODEL, PAWL_BASE_URL and PAWL_API_KEY, or use the embedded one, which")


def local_model(
    model: str | Path | None = None, *, context_tokens: int | None = None, **chat_options: Any
) -> "ChatModel":
    """Serve a model on this machine until the process ends.

    `model` is a GGUF file, or `owner/repo` or `owner/repo/file.gguf` on Hugging Face, which is downloaded once.
    `chat_options` go to `ChatModel`.
    """
    require_embedded()
    if context_tokens is not None and context_tokens <= 0:
        raise UsageError(f"The context must hold a positive number of tokens, not {context_tokens}.")
    from .files import model_file

    model = model or DEFAULT_MODEL
    small = model == DEFAULT_MODEL
    path = model_file(model)
    server = _serve(path, context_tokens or (8192 if small else 16384))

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


def _serve(path: Path, context_tokens: int) -> LlamaServer:
    with _starting:
        server = _servers.get((path, context_tokens))
        if server is None or server.process.poll() is not None:
            server = _servers[path, context_tokens] = _start(path, context_tokens)
        return server


def _start(path: Path, context_tokens: int) -> LlamaServer:
    api_key = secrets.token_urlsafe()
    settings = {"path": str(path), "context_tokens": context_tokens, "api_key": api_key}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            # Out of reach of the terminal's Ctrl-C, which stops a reply and not the chat.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(settings).encode() + b"\n")  # arguments would show the key to `ps`
            if not (ready := process.stdout.readline()):
                log.seek(0)
                cause = log.read().decode(errors="replace").strip().partition("\n")[0]
                raise PawlError(
                    f"Cannot run {path}: {cause or f'the server ended with code {process.wait()}'}. "
                    "If the file is damaged, delete it and get it again; if memory is short, name a smaller model."
                )
        except BaseException:
            _stop(process)
            raise
    atexit.register(_stop, process)
    address, granted_tokens = json.loads(ready)
    return LlamaServer(process, address, granted_tokens, api_key)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
