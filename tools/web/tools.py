"""`fetch_url` and `search_web`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import wraps
from urllib.parse import urljoin

from ...common.extras import require
from ...common.sync_async import ASYNC, wait_for
from ...common.text import NotText
from ...policy.action import Action
from ..traits import Builtin, NothingDone, running_call
from .addresses import parse
from .pages import readable
from .requests import PrivateAddress, Reply, send
from .search import choose_service, search

MAX_REDIRECTS = 10
_ERROR_PAGE_CHARS = 1000


def web_tools(
    *,
    search_service: str | None = None,
    search_url: str | None = None,
    search_api_key: str | None = None,
    timeout: float = 30,
) -> list[Builtin]:
    """`timeout` is the seconds that a whole call may take. Raises `UsageError` if the settings do not fit together."""
    service = choose_service(search_service, search_url, search_api_key)

    async def search_web(query: str) -> str:
        """Search the web."""
        return await search(service, query)

    return [_tool(fetch_url, timeout, _assess_fetch), _tool(search_web, timeout)]


async def fetch_url(url: str) -> str:
    """Read a web page or online PDF as Markdown."""
    own = target = parse(url)
    call = running_call.get()
    for hop in range(MAX_REDIRECTS + 1):
        # An approval covers the host and port that were asked for, not others that they redirect to. A default port
        # is None, so a redirect from http to https is still covered.
        is_approved = bool(call and call.fingerprint) and (target.host, target.port) == (own.host, own.port)
        try:
            reply = await send(target, may_be_private=is_approved)
        except PrivateAddress:
            subject = f"The page redirects to {target} and this" if hop else "This"
            raise NothingDone(
                f"{subject} address is private, so nothing was sent there. Calling fetch_url with it will ask the user."
            ) from None
        if reply.redirect is None:
            return await ASYNC.offload(_result, reply, str(target))
        try:
            target = parse(urljoin(str(target), reply.redirect))
        except (NothingDone, ValueError):
            raise NothingDone("The page redirects to something other than a plain http(s) address.") from None
    raise NothingDone(f"The page redirects more than {MAX_REDIRECTS} times.")


def _assess_fetch(url: str) -> Action:
    # Checked here, so that nobody is asked to approve a call that cannot run.
    require("web", "Reading the web", NothingDone)
    parse(url)
    return Action("fetch", target=url, fingerprint="own host")


def _result(reply: Reply, url: str) -> str:
    failure = "" if reply.status < 300 else f"The server answered HTTP {reply.status}."
    try:
        text = readable(reply.body, reply.content_type, url)
    except NotText as problem:
        raise NothingDone(failure or f"The address holds {problem}") from None
    if failure:
        raise NothingDone(f"{failure}\n{text[:_ERROR_PAGE_CHARS]}".strip())
    return text if text.strip() else "The page has no text. It may need JavaScript, which fetch_url does not run."


def _tool(work: Callable[..., Awaitable[str]], seconds: float, assess: Callable[..., Action] | None = None) -> Builtin:
    @wraps(work)
    async def in_time(**arguments: str) -> str:
        try:
            return await asyncio.wait_for(work(**arguments), seconds)
        except TimeoutError:
            raise NothingDone(f"No whole reply came within {seconds:g} seconds.") from None

    @wraps(work)
    def blocking(**arguments: str) -> str:
        return wait_for(in_time(**arguments))

    metadata = {"read_only": True, "untrusted": True}
    return Builtin.of(blocking, in_time, assess=assess, metadata=metadata)
