"""One HTTP request, sent only to an address that was checked, with a reply of bounded size."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ...common.http import async_http_client
from ...common.sync_async import ASYNC
from ..traits import NothingDone
from .addresses import LOOKUP_SECONDS, host_of, is_private_host, leads_to_private, look_up, proxy_for

if TYPE_CHECKING:
    from httpx2 import URL, Response

MAX_BYTES = 20_000_000
CONNECT_SECONDS = 8

_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Pawl)", "Accept-Encoding": "gzip, deflate"}


class PrivateAddress(Exception):
    """The address is private and was not approved, so nothing was sent."""


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str = ""
    body: bytes = b""
    redirect: str | None = None


async def send(url: "URL", *, may_be_private: bool, json: object = None, token: str | None = None) -> Reply:
    """GET, or POST if there is `json`. Follows no redirect, keeps no cookie, and leaves the time limit to callers."""
    import httpx2

    proxy = await ASYNC.offload(proxy_for, url)
    targets = await _checked_targets(url, proxy, may_be_private)
    # The target is an IP address, so the host's name goes in the Host header, and in SNI for the certificate check.
    headers = {**_HEADERS, "Host": url.netloc.decode(), **({"Authorization": f"Bearer {token}"} if token else {})}
    request = {"headers": headers, "json": json, "extensions": {"sni_hostname": host_of(url)}}
    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
    new_client = partial(async_http_client, url.host, proxy=proxy, trust_env=False, timeout=timeout)
    try:
        async with await ASYNC.offload(new_client) as client:
            for target in targets:
                try:
                    async with client.stream("GET" if json is None else "POST", target, **request) as response:
                        return await _read(response)
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    if target is targets[-1]:
                        raise
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        # The error's own text may quote the address or a key.
        cause = "its certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else type(error).__name__
        raise NothingDone(f"Cannot reach the server{' through the proxy' if proxy else ''} ({cause}).") from None
    raise NothingDone("Cannot find a host of that name.")


async def _checked_targets(url: "URL", proxy: str | None, may_be_private: bool) -> list["URL"]:
    """The URL with each of its host's IP addresses. DNS is asked once, so its answer cannot change after the check."""
    if not may_be_private and is_private_host(host_of(url)):
        raise PrivateAddress
    addresses = []
    with suppress(TimeoutError):
        addresses = await asyncio.wait_for(ASYNC.offload(look_up, host_of(url)), LOOKUP_SECONDS if proxy else None)
    if not may_be_private and leads_to_private(addresses):
        raise PrivateAddress
    # A proxy gets the name: where one is needed, local answers are often missing or forged.
    return [url] if proxy else [url.copy_with(host=address) for address in addresses]


async def _read(response: "Response") -> Reply:
    if response.has_redirect_location:
        return Reply(response.status_code, redirect=response.headers["location"])
    body = bytearray()
    # httpx2 unpacks a megabyte at a time, so a compression bomb stops here too.
    async for block in response.aiter_bytes():
        body += block
        if len(body) > MAX_BYTES:
            raise NothingDone(f"The reply is over the limit of {MAX_BYTES // 10**6} MB.")
    return Reply(response.status_code, response.headers.get("content-type", ""), bytes(body))
