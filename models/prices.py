"""What a model call cost, from the table that the genai-prices package ships. Never from the network."""

from datetime import UTC, datetime
from functools import cache

from ..common.events import Tokens, notice
from ..common.extras import how_to_get, is_installed


def cost(server: str | None, model: str, tokens: Tokens, moment: float) -> float | None:
    """In US dollars, at that moment's list price. None unless the table has this model at this very provider."""
    # Every provider in the table is behind HTTPS, so a local model never waits for the table to load.
    if not (server and server.startswith("https://") and any(tokens.values()) and _is_listed(server, model)):
        return None
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(input_tokens=tokens["input"], output_tokens=tokens["output"], cache_read_tokens=tokens["cached"])
        when = datetime.fromtimestamp(moment, UTC)
        return float(calc_price(usage, model, provider_api_url=server, genai_request_timestamp=when).total_price)
    except ValueError:
        # The provider's counts contradict each other.
        return None


@cache
def _is_listed(server: str, model: str) -> bool:
    if not is_installed("prices"):
        notice(how_to_get("prices", f"The cost of {model}"))
        return False
    from genai_prices import Usage, calc_price

    try:
        # A router's entry has no price of its own, and would come out as free.
        return calc_price(Usage(input_tokens=1000), model, provider_api_url=server).total_price > 0
    except LookupError:
        return False
