"""Windows and prices, from the data that ships with genai-prices."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from holdall.messages import Usage
from holdall.models import imports

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


def window(model: str, url: str, vendor: str) -> int | None:
    found = _find(model, url, vendor)
    return found[1].context_window if found else None


def cost(model: str, url: str, vendor: str, usage: Usage) -> float | None:
    if found := _find(model, url, vendor):
        from genai_prices import Usage as Tokens

        with suppress(ValueError):  # counts that do not add up are no reason to lose a reply
            tokens = Tokens(
                input_tokens=usage.input,
                cache_read_tokens=usage.cached,
                cache_write_tokens=usage.cache_written,
                output_tokens=usage.output,
            )
            return float(found[1].calc_price(tokens, found[0]).total_price)
    return None


@lru_cache(maxsize=256)
def _find(model: str, url: str, vendor: str) -> "tuple[Provider, ModelInfo] | None":
    """By the server's address; an unknown address may be a proxy for the format's own vendor."""
    with imports.quickly():
        from genai_prices.data_snapshot import get_snapshot

        snapshot = get_snapshot()
    for provider_id, address in ((None, url), (vendor, None)):
        with suppress(LookupError):
            return snapshot.find_provider_model(model, None, provider_id, address)
    return None
