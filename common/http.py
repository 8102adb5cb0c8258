"""The one way to make an HTTP client. httpx2 is imported late, to keep the command's start quick."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2


class ClientOptions(TypedDict, total=False):
    """As httpx2 takes them. `trust_env` says whether the environment's proxy is used."""

    headers: Mapping[str, str] | Mapping[bytes, bytes]
    timeout: "float | httpx2.Timeout | None"
    proxy: str | None
    trust_env: bool
    follow_redirects: bool
    event_hooks: Mapping[str, list[Callable[..., object]]]


def http_client(host: str | None, **options: Unpack[ClientOptions]) -> "httpx2.Client":
    """A client for requests to `host`. It uses the environment's proxy, unless the host is this machine."""
    import httpx2

    return httpx2.Client(**_with_defaults(host, options))


def async_http_client(host: str | None, **options: Unpack[ClientOptions]) -> "httpx2.AsyncClient":
    """Like `http_client`. Making one may read certificates from disk, so do that off the event loop."""
    import httpx2

    return httpx2.AsyncClient(**_with_defaults(host, options))


def is_this_machine(host: str | None) -> bool:
    return host in ("localhost", "127.0.0.1", "::1")


def _with_defaults(host: str | None, options: ClientOptions) -> dict[str, Any]:
    import httpx2

    return {
        "trust_env": not is_this_machine(host),
        # Given outright, or a client that ignores the environment's proxy would ignore its certificates too.
        "verify": _certificates(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")),
        # No request waits for another to free a connection.
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        **options,
    }


@cache
def _certificates(*variables: str | None) -> "SSLContext":
    """Loading takes 20 ms, so it is done once for each value of the variables that httpx2 reads."""
    import httpx2

    return httpx2.create_ssl_context()
