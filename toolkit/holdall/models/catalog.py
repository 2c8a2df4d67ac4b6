"""Windows and prices, from the data that ships with genai-prices. It is loaded when first asked."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from holdall.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_THIS_MACHINE = r"https?://(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])([:/]|$)"
_HOSTED_FAMILIES = r"gpt|codex|\bo\d|claude|gemini"
"""On this machine, a model with such a name is likely a hosted one behind a proxy."""


class Entry(NamedTuple):
    provider: "Provider"
    model: "ModelInfo"


def window(model: str, url: str, vendor: str) -> int | None:
    entry = _find(model, url, vendor)
    return entry.model.context_window if entry else None


def cost(model: str, url: str, vendor: str, usage: Usage) -> float | None:
    """The list price in US dollars, if it is known."""
    entry = _find(model, url, vendor)
    if entry is None:
        return None
    from genai_prices import Usage as Tokens

    try:
        tokens = Tokens(
            input_tokens=usage.input,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_written,
            output_tokens=usage.output,
        )
        return float(entry.model.calc_price(tokens, entry.provider).total_price)
    except ValueError:
        return None  # counts that do not add up are no reason to lose a reply


@lru_cache(maxsize=256)
def _find(model: str, url: str, vendor: str) -> Entry | None:
    if re.match(_THIS_MACHINE, url) and not re.search(_HOSTED_FAMILIES, model, re.IGNORECASE):
        return None  # a local model has no price, and loading the data takes as long as the rest of start-up
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    with suppress(LookupError):
        return Entry(*prices.find_provider_model(model, None, None, url))
    with suppress(LookupError):  # an unknown address may be a proxy for the format's own vendor
        return Entry(*prices.find_provider_model(model, None, vendor, None))
    return None
