"""Cutting a long line without cutting a secret. The `redact` hook would know neither half, and both would be stored."""

from holdall.history.redactor import Redact

_LONGEST_SECRET = 1024
_STEP = 16


def is_safe_cut(data: bytes, place: int, redact: Redact) -> bool:
    """Whether the hook masks the two sides of `place` apart as it masks them together."""
    before = data[max(place - _LONGEST_SECRET, 0) : place].decode(errors="ignore")
    after = data[place : place + _LONGEST_SECRET].decode(errors="ignore")
    return redact(before) + redact(after) == redact(before + after)


def safe_cut(data: bytes, place: int, redact: Redact | None, *, forward: bool) -> int:
    """The nearest place to cut at, from `place` on in one direction. It is never inside a character."""
    if redact is None:
        return place
    step = _STEP if forward else -_STEP
    for tried in range(place, place + step * (_LONGEST_SECRET // _STEP), step):
        if not 0 < tried < len(data):
            return max(min(tried, len(data)), 0)
        is_inside_character = 0x80 <= data[tried] < 0xC0
        if not is_inside_character and is_safe_cut(data, tried, redact):
            return tried
    return place
