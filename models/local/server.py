"""Starts a llama.cpp server for a GGUF file, one a model, for as long as this process lives."""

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

from ...common.errors import PawlError


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    address: str
    context_tokens: int
    api_key: str = field(repr=False)


_servers: dict[tuple[Path, int], Server] = {}
_starting = threading.Lock()


def serve(path: Path, context_tokens: int) -> Server:
    with _starting:
        server = _servers.get((path, context_tokens))
        if server is None or server.process.poll() is not None:
            server = _servers[path, context_tokens] = _start(path, context_tokens)
        return server


def _start(path: Path, context_tokens: int) -> Server:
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
    return Server(process, address, granted_tokens, api_key)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
