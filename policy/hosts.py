"""The host that an address leads to, and the patterns that rules name hosts with."""

import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

_HOST = r"[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\]"
_CLEAR = re.compile(rf"(https?)://({_HOST})\.?(?::([0-9]{{1,5}}))?(?:[/?#].*)?")
HOST_PATTERN = re.compile(rf"(\*|(?:\*\.)?(?:{_HOST}))\.?(?::([0-9]{{1,5}}|\*))?")


def site_of(url: str) -> tuple[str, str] | None:
    """The host, and the port unless it is the scheme's own. None where two parsers might disagree."""
    if not (match := _CLEAR.fullmatch(url.lower())):
        return None
    scheme, host, port = match.groups("")
    return host, "" if port == _usual_port(scheme) else port


def host_covers(pattern: str, url: str) -> bool:
    """Without a port, a pattern covers only the usual one."""
    if not (site := site_of(url)):
        return False
    host, port = _split(pattern)
    return _fits(host, site[0]) and port in ("*", site[1], site[1] or _usual_port(url))


def host_touches(pattern: str, url: str) -> bool:
    """Whether any reading of the address leads to the host. Without a port, a pattern stands for all of them."""
    host, port = _split(pattern)
    for reading in (url, url.replace("\\", "/")):
        with suppress(ValueError):
            parts = urlsplit(reading.strip())
            same_port = port in ("", "*") or port == str(parts.port or _usual_port(parts.scheme))
            if same_port and _fits(_ascii(host), _ascii(unquote(parts.hostname or ""))):
                return True
    return False


def _split(pattern: str) -> tuple[str, str]:
    match = HOST_PATTERN.fullmatch(pattern.lower())
    return (match[1], match[2] or "") if match else ("", "")


def _usual_port(url: str) -> str:
    return "443" if url.lower().startswith("https") else "80"


def _fits(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def _ascii(host: str) -> str:
    return host[-255:].strip("[]").rstrip(".").encode("idna").decode().lower()
