"""Which passages a search may return."""

import json
from dataclasses import dataclass
from datetime import date

from holdall.errors import InvalidInput
from holdall.search.sources import KINDS

_REST_OF_DATE = {len("2025"): "-01-01", len("2025-03"): "-01"}


@dataclass(frozen=True, slots=True)
class Filter:
    kinds: frozenset[str] = frozenset(KINDS)
    conversation: str | None = None
    """The name of its folder."""
    since: str | None = None
    until: str | None = None
    excluded: tuple[str, ...] = ()
    """Paths of files."""

    @property
    def indexed_kinds(self) -> frozenset[str]:
        """The kinds of file that hold the passages. A small result stays in the history."""
        if "results" in self.kinds:
            return self.kinds | {"history"}
        return self.kinds

    def select(self, columns: str = "p.id") -> tuple[str, list[str]]:
        """SQL for the passages `p` that pass, joined with their sources `s`, and its values."""
        values = sorted(self.kinds)
        kind_test = f"s.kind IN ({', '.join('?' * len(values))})"
        if "results" in self.kinds:
            kind_test = f"({kind_test} OR p.voice = 'tool')"

        tests = [kind_test]
        if self.conversation:
            tests.append("s.conversation = ?")
            values.append(self.conversation)
        if self.since:
            tests.append("p.date >= ?")
            values.append(self.since)
        if self.until:
            tests.append("p.date <= ?")
            values.append(self.until + "~")  # which sorts after every day of that month or year
        if self.excluded:
            tests.append("s.path NOT IN (SELECT value FROM json_each(?))")
            values.append(json.dumps(self.excluded))
        return f"SELECT {columns} FROM sources s JOIN passages p ON p.source = s.id WHERE {' AND '.join(tests)}", values


def checked_date(value: str | date | None) -> str | None:
    """A day, month or year in ISO form."""
    if not value:
        return None
    text = str(value).strip()[: len("2025-03-31")]
    try:
        first_day = date.fromisoformat(text + _REST_OF_DATE.get(len(text), ""))
    except ValueError:
        first_day = None
    if not first_day or not first_day.isoformat().startswith(text):
        raise InvalidInput(f"{value!r:.40} is not a date. Write it as 2025-03-31, 2025-03 or 2025.")
    return text
