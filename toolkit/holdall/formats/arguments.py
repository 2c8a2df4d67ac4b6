"""Tool arguments for the formats that hold them as an object, not as text."""

import json
import math
from typing import Any


def as_object(arguments: str) -> dict[str, Any]:
    """The arguments as an object. Anything else that a model wrote is kept as text inside one."""
    value = parse_object(arguments.strip() or "{}")
    return {"invalid_arguments": arguments} if value is None else value


def parse_object(text: str) -> dict[str, Any] | None:
    """The object that `text` spells, or None if a server would not read it as one."""
    try:
        value = _decoder.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _finite(text: str) -> float:
    """Python reads NaN and 1e999; servers do not."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number.")
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
