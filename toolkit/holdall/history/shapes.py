"""The values that a marker may hold. A record with any other is damaged, and is neither written nor read."""

from typing import Any

from holdall.messages import Json

_NUMBER = (int, float)
_MARKER = {
    **dict.fromkeys(("at", "name", "timestamp", "call_id", "model", "id", "mime", "path", "url", "source"), str),
    **dict.fromkeys(("extra", "data"), dict),
    "parent": str,
    "n": int,
    "usage": {str: _NUMBER},
    "call": {**dict.fromkeys(("tokens", "window", "limit", "full"), int), "prompt": str},
}
_SHRUNK = {"shrunk": [int], "files": {str: str}, "previews": {str: int}}
_CARRIED = {
    **dict.fromkeys(("handoffs", "words_lost"), int),
    **dict.fromkeys(("summary", "todo"), str),
    **{name: {str: str} for name in ("pins", "state")},
    **{name: [str] for name in ("skills", "written", "folders", "offloaded", "spans")},
    "words": [{"n": int, "text": str, "place": str, "whole": bool}],
}
_RESTART = {**_SHRUNK, "before": [int], "after": [int], "parts": [str], "carried": _CARRIED, "usage": {str: _NUMBER}}
_NOTES: dict[str, Any] = {
    "clear": _SHRUNK,
    "handoff": _RESTART,
    "revision": _RESTART,
    "pause": {"calls": [str]},
    "pin": {"by": str},
}


def checked(kind: str, meta: Json) -> dict[str, Any]:
    """`meta`, or a `TypeError` that names the wrong value."""
    _check(kind, meta, _MARKER)
    if kind in _NOTES:
        _check("data", meta.get("data", {}), _NOTES[kind])
    return dict(meta)


def _check(name: str, value: Any, shape: Any, *, complete: bool = False) -> None:
    """A shape is a type, `[shape]` for a list, or a dict of shapes in which `str` stands for any key."""
    expected: Any = type(shape) if isinstance(shape, list | dict) else shape
    if not isinstance(value, expected):
        raise TypeError(f"{name} cannot be {value!r:.40}")
    if isinstance(shape, list):
        for inner in value:
            _check(name, inner, shape[0], complete=True)
    elif isinstance(shape, dict):
        for key in shape if complete else value:
            _check(key, value.get(key), shape.get(key) or shape.get(str, object))
