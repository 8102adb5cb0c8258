"""Which web addresses are well formed, which are private, and how to reach one. Only `look_up` uses DNS."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING

from ...common.sync_async import in_thread
from ..traits import NothingDone

if TYPE_CHECKING:
    from httpx2 import URL

MAX_URL_CHARS = 8000
LOOKUP_SECONDS = 5

_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".lan", ".home.arpa")
_NAT64 = ip_network("64:ff9b::/96")
# Clash, Surge and sing-box answer every lookup from these ranges, and then connect by name themselves.
_FAKE_RANGES = [ip_network(text) for text in ("198.18.0.0/15", "fc00::/18", "fdfe:dcba:9876::/48")]


def parse(url: str) -> "URL":
    """Raises `NothingDone`, without quoting the address: the model may fetch one that is in a result without asking."""
    import httpx2

    if len(url) > MAX_URL_CHARS:
        raise NothingDone(f"The address is over the limit of {MAX_URL_CHARS:,} characters.")
    with suppress(httpx2.InvalidURL, ValueError):
        parsed = httpx2.URL(url)
        if parsed.userinfo:
            raise NothingDone("An address may not hold a user name or password.")
        is_plain_host = re.fullmatch(r"[\w.:-]+", host_of(parsed)) and parsed.host
        if parsed.scheme in ("http", "https") and is_plain_host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise NothingDone("Give a whole, valid address that begins with http:// or https://.")


def host_of(url: "URL") -> str:
    return url.raw_host.decode("ascii")


def is_private(url: str) -> bool:
    """Whether the address is private as it is written. One that cannot be read counts as private."""
    try:
        return is_private_host(host_of(parse(url)))
    except NothingDone:
        return True


def resolves_privately(url: str) -> bool:
    """Like `is_private`, but also asks DNS, which the domain's owner can see. May block for a few seconds."""
    if is_private(url):
        return True
    try:
        return leads_to_private(in_thread(look_up, host_of(parse(url))).result(LOOKUP_SECONDS))
    except TimeoutError:
        return False  # The fetch itself checks again.


def is_private_host(host: str) -> bool:
    host = host.lower().rstrip(".")
    if address := _literal(host):
        return not _is_public(address)
    return "." not in host or host.endswith(_LOCAL_ENDINGS)


def look_up(host: str) -> list[str]:
    """The host's addresses, or none. IPv4 comes first, since a broken IPv6 route fails only by timing out."""
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return sorted(dict.fromkeys(str(answer[4][0]) for answer in answers), key=lambda address: ":" in address)


def leads_to_private(answers: Sequence[str]) -> bool:
    """Whether any of the addresses that a name resolved to is private."""
    addresses = map(ip_address, answers)
    return any(not _is_public(each) and not any(each in fake for fake in _FAKE_RANGES) for each in addresses)


def proxy_for(url: "URL") -> str | None:
    """The proxy that the environment or the system names for this address."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_private_host(host_of(url)) or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host))  # Also reads 127.1, 0x7f000001 and 2130706433.
    return None


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        carried = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        address = carried or address
    return address.is_global and not (address.is_multicast or address.is_reserved)
