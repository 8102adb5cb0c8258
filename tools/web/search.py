"""The search services. Each takes a query and gives its hits."""

import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ...common.errors import UsageError
from ...common.extras import require
from ...common.sync_async import ASYNC
from ..traits import NothingDone
from .addresses import parse
from .requests import send

if TYPE_CHECKING:
    from httpx2 import URL

BOCHA_URL = "https://api.bochaai.com/v1/web-search"
MAX_HITS = 8
MAX_QUERY_CHARS = 500
_TITLE_CHARS, _SUMMARY_CHARS = 120, 240


class SearchHit(NamedTuple):
    title: str | None
    url: str | None
    summary: str | None


Hits = list[SearchHit]
Service = Callable[[str], Awaitable[Hits]]


def choose_service(name: str | None, url: str | None, api_key: str | None) -> Service:
    if api_key and not name:
        raise UsageError('search_api_key is set, but not the service that it is for. Set search_service = "bocha".')
    if url:
        try:
            parse(url)
        except NothingDone as problem:
            raise UsageError(f"search_url: {problem}") from None
    match (name or ("searxng" if url else "ddgs")).lower():
        case "ddgs":
            return partial(ASYNC.offload, _ddgs)
        case "searxng" if url:
            return partial(_searxng, url)
        case "bocha" if api_key:
            return partial(_bocha, url or BOCHA_URL, api_key)
    raise UsageError("search_service must be ddgs, searxng (with a search_url) or bocha (with a search_api_key).")


async def search(service: Service, query: str) -> str:
    if not 0 < len(query.strip()) <= MAX_QUERY_CHARS:
        raise NothingDone(f"Give a query of 1 to {MAX_QUERY_CHARS} characters.")
    try:
        hits = await service(query.strip())
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NothingDone("The search service gave no usable reply. The user should check search_url.") from None
    entries = [
        f"{_line(title, _TITLE_CHARS)}\n{url}\n{_line(summary, _SUMMARY_CHARS)}".strip()
        for title, url, summary in hits
        if url
    ]
    text = "\n\n".join(entries[:MAX_HITS])
    # The policy lets the model fetch an address from a result without asking. So an address that the model made up must
    # not come back as a result.
    for address in re.findall(r"https?://[^\s\"'<>]+", query, re.IGNORECASE):
        text = re.sub(re.escape(address), "[the address in the query]", text, flags=re.IGNORECASE)
    return text or "No results. Try other words."


def _line(text: object, limit: int) -> str:
    line = " ".join(str(text or "").split())
    return line if len(line) <= limit else f"{line[:limit]}…"


def _ddgs(query: str) -> Hits:
    require("web", "The keyless search", NothingDone)
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        return [SearchHit(hit["title"], hit["href"], hit["body"]) for hit in DDGS().text(query, max_results=MAX_HITS)]
    except DDGSException:
        # Its text may quote the query, and does not tell an empty result from a blocked request.
        raise NothingDone(
            "The keyless search found nothing, or is blocked or out of reach. "
            "Try other words; if that fails too, the user can set search_service."
        ) from None


async def _searxng(url: str, query: str) -> Hits:
    base = parse(url)
    endpoint = base.copy_with(path=base.path.rstrip("/").removesuffix("/search") + "/search")
    advice = {403: "The user should add json to search.formats in SearXNG's settings.yml."}
    body = await _ask(endpoint.copy_merge_params({"q": query, "format": "json"}), advice)
    if not body["results"] and body.get("unresponsive_engines"):
        raise NothingDone("SearXNG found nothing, and some of its engines did not answer. Try again later.")
    return [SearchHit(hit.get("title"), hit.get("url"), hit.get("content")) for hit in body["results"]]


async def _bocha(url: str, api_key: str, query: str) -> Hits:
    advice = {401: "The user should check search_api_key.", 403: "The user should check the account's balance."}
    body = await _ask(parse(url), advice, json={"query": query, "count": MAX_HITS}, token=api_key)
    pages = body["data"].get("webPages") or {}
    return [SearchHit(hit.get("name"), hit.get("url"), hit.get("snippet")) for hit in pages.get("value") or []]


async def _ask(url: "URL", advice: dict[int, str], **request: Any) -> Any:
    """A redirect is a failure: SearXNG answers a query that holds `!!` with one, to a site of the query's choosing."""
    reply = await send(url, may_be_private=True, **request)
    if reply.status != 200:
        raise NothingDone(f"The search service answered HTTP {reply.status}. {advice.get(reply.status, '')}".strip())
    return json.loads(reply.body)
