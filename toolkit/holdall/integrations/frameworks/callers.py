"""The last resort for a fact that a framework shows to no hook: a variable of the function that called us."""

import inspect
from typing import Any


def variable_of_caller(package: str, name: str) -> Any:
    """Its value in the nearest calling function of `package` that has it. None if there is no such function."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(f"{package}.") and name in frame.f_locals:
            return frame.f_locals[name]
        frame = frame.f_back
    return None
