"""Tool arguments for the formats that hold them as an object, not as text."""

import json
from contextlib import suppress
from typing import Any


def as_object(arguments: str) -> dict[str, Any]:
    """The arguments as an object. Anything else that a model wrote is kept as text inside one."""
    with suppress(ValueError, RecursionError):
        value = json.loads(arguments.strip() or "{}")
        json.dumps(value, allow_nan=False)  # Python reads NaN and 1e999; servers do not
        if isinstance(value, dict):
            return value
    return {"invalid_arguments": arguments}
