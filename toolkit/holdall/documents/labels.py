"""Columns of text with few different values, such as a status. A filter on one must spell its value exactly."""

import unicodedata
from collections.abc import Collection

_MAX_KNOWN = 300
_MAX_LISTED = 8
_MAX_LENGTH = 30


class Labels:
    """The different values of a column, until there are too many to be labels."""

    def __init__(self, *, is_trimmed: bool = False) -> None:
        self._is_trimmed = is_trimmed
        self._values: set[str] | None = set()
        self._count = 0

    def add(self, cells: Collection[str]) -> "Labels":
        if self._values is not None:
            self._values.update(cells)
            self._count += len(cells)
            if len(self._values) > _MAX_KNOWN:
                self._values = None
        return self

    def listed(self) -> list[str]:
        """All the values, if they are few and short, and repeat."""
        values = self._sorted()
        is_short = all(len(value) <= _MAX_LENGTH for value in values)
        return values if is_short and len(values) <= min(_MAX_LISTED, self._count // 2) else []

    def _sorted(self) -> list[str]:
        """The values as a query sees them."""
        values = {unicodedata.normalize("NFC", value) for value in self._values or () if value.strip()}
        if self._is_trimmed:
            values = {value.strip() for value in values}
        return sorted(values)

    def notes(self) -> list[str]:
        """A filter on "Failed" misses "failed", and nothing in its answer would show that."""
        spellings: dict[str, str] = {}
        for value in self._sorted():
            key = unicodedata.normalize("NFKC", value).casefold().strip(" .\0")
            other = spellings.setdefault(key, value)
            if other != value and len(key) > 1:
                return [
                    f"spells a value in more than one way, like {other[:_MAX_LENGTH]!r} and {value[:_MAX_LENGTH]!r}."
                ]
        return []
