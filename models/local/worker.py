"""The model server's process: reads its settings from stdin, prints where it listens, and ends when stdin closes.

The system closes that pipe however the parent dies, so the server cannot outlive it.
"""

import json
import os
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

_LOG_ERRORS_ONLY = 1


def main() -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever llama.cpp prints belongs in the log
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent).start()
    try:
        server = _serve(**settings)
        address = server.listening_address
        print(json.dumps([address, _granted_context(address, settings["api_key"])]), file=answer, flush=True)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    threading.Event().wait()


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _serve(path: str, context_tokens: int, api_key: str) -> Any:
    # Threads that spin while they wait starve each other on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    import xllamacpp

    llama: Any = xllamacpp  # a compiled module without type information
    params = llama.CommonParams()
    params.model.path = path
    params.model_alias = {Path(path).stem}  # or every reply and trace would name the whole path
    params.n_ctx = context_tokens
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [api_key]
    params.ui = params.endpoint_slots = False
    params.cache_ram_mib = 512  # prompts of other threads, kept for reuse; the default is 8 GB
    params.verbosity = _LOG_ERRORS_ONLY
    return llama.Server(params)


def _granted_context(address: str, api_key: str) -> int:
    """The server gives no more context than the model was trained for."""
    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
    return json.load(connection.getresponse())["default_generation_settings"]["n_ctx"]


if __name__ == "__main__":
    main()
