"""The values that a marker may hold. A record with any other is damaged, and is neither written nor read.

A shape is a type, a union of types, `[shape]` for a list, or a dict of shapes. In a dict, `str` stands for any key,
and a key with no shape may hold anything.
"""

from collections.abc import Mapping
from typing import Any

_USAGE = {str: int | float}
_MARKER = {
    "n": int,
    "at": str,
    "ms": int,
    "conflicts": int,
    "parent": str,
    "name": str,
    "timestamp": str,
    "call_id": str,
    "model": str,
    "id": str,
    "mime": str,
    "path": str,
    "url": str,
    "source": str,
    "extra": Mapping,
    "data": Mapping,
    "usage": _USAGE,
    "extents": {str: [int]},
    "call": {"tokens": int, "window": int, "limit": int, "full": int, "prompt": str, "tools": [str], "masked": [str]},
}
_CLEAR = {
    "shrunk": [int],
    "files": {str: str},
    "previews": {str: int},
    "labels": {str: str},
    "attachments": {str: {str: str}},
    "repeats": {str: int},
    "tidied": [int],
}
_PLACE = {"path": str, "first": int, "last": int, "line": int, "end": int, "version": str | None}
_CARRIED = {
    "handoffs": int,
    "summary": str,
    "todo": str,
    "pins": {str: str},
    "state": {str: str},
    "skills": [str],
    "written": [str],
    "folders": [str],
    "offloaded": [str],
    "spans": [str],
    "places": [_PLACE],
    "names": [str],
    "tools": [str],
    "began": str,
    "day": str,
    "words": [{"n": int, "text": str, "place": str, "whole": bool, "day": str | None}],
    "words_lost": int,
}
_RESTART = {
    **_CLEAR,
    "before": [int],
    "gaps": [int],
    "after": [int],
    "parts": [str],
    "carried": _CARRIED,
    "usage": _USAGE,
}
_NOTE_DATA: dict[str, Any] = {
    "clear": _CLEAR,
    "handoff": _RESTART,
    "revision": _RESTART,
    "pause": {"calls": [str]},
    "day": {"date": str},
    "pin": {"by": str},
}


def check(kind: str, values: Any) -> None:
    """Raise a `TypeError` that names the first wrong value in a marker of this kind."""
    _check(kind, values, _MARKER)
    if kind in _NOTE_DATA:
        _check("data", values.get("data", {}), _NOTE_DATA[kind])


def _check(name: str, value: Any, shape: Any, *, in_list: bool = False) -> None:
    if isinstance(shape, list):
        _check_type(name, value, list | tuple)
        for inner in value:
            _check(name, inner, shape[0], in_list=True)
    elif isinstance(shape, dict):
        _check_type(name, value, Mapping)
        keys = shape if in_list else value  # An entry of a list must have every key. Elsewhere any may be missing.
        for key in keys:
            _check(key, value.get(key), shape.get(key) or shape.get(str, object))
    else:
        _check_type(name, value, shape)


def _check_type(name: str, value: Any, expected: Any) -> None:
    if not isinstance(value, expected):
        raise TypeError(f"{name} cannot be {value!r:.40}")
