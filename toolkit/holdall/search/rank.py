"""From scored passages to hits. In a conversation, what was said nearby counts too."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from holdall.history.session import session_name
from holdall.terms import essential_terms, terms

_NEARBY = {-3: 0.1, -2: 0.3, -1: 0.5, 1: 0.3, 2: 0.25, 3: 0.1}
"""The share of each neighbour's score. The turn before counts most: an answer seldom repeats the question's words."""
_SAME_DAY = 0.4
_NAMED_SPEAKER = 2.0


@dataclass(frozen=True, slots=True)
class Hit:
    path: str
    line: int
    """Where `text` starts, counted from 1. `read_file(path, offset=line - 1)` opens it."""
    text: str
    date: str | None = None
    """YYYY-MM-DD: when it was said, or when the file last changed."""
    speaker: str | None = None
    """A message's name, or else its tool or role."""
    kind: str = "history"
    session: str | None = None

    @property
    def heading(self) -> str:
        """Its place, date and speaker on one line."""
        return " · ".join(filter(None, [f"{self.path}:{self.line}", self.date, " ".join((self.speaker or "").split())]))

    def excerpt(self, wanted: Collection[str], size: int) -> "Hit":
        """The `size` characters with most of the terms in `wanted`. The match comes early, so survives a later cut."""
        if len(self.text) <= size:
            return self
        step, start, most = max(size // 8, 1), 0, 0
        for at in range(0, len(self.text), step):
            found = len(set(terms(self.text[at : at + size]).split()).intersection(wanted))
            if found > most or (found and found == most and at <= start + 2 * step):
                start, most = max(at - step, 0), found
        text = "…" * (start > 0) + self.text[start : start + size] + "…" * (start + size < len(self.text))
        return replace(self, text=text, line=self.line + self.text.count("\n", 0, start))


class _Row(NamedTuple):
    id: int
    position: int
    line: int
    text: str
    date: str | None
    speaker: str | None
    role: str | None
    weight: float
    path: str
    kind: str
    conversation: str


def _is_said(row: _Row) -> bool:
    return row.kind == "history" and row.role != "tool"


def rank(db: sqlite3.Connection, scores: Mapping[int, float], wanted: Collection[str]) -> Iterator[Hit]:
    """Best first. A skill comes once, and so does a text that one conversation or file repeats."""
    found = db.execute(
        "SELECT p.id, (source << 32) + place, line, text, date, speaker, role, weight, s.path, kind, conversation"
        " FROM json_each(?) j JOIN passages p ON p.id = j.value JOIN sources s ON s.id = p.source",
        [json.dumps(list(scores))],
    )
    rows = list(map(_Row._make, found))
    nearby: dict[int, float] = defaultdict(float)
    days: dict[tuple[str, str | None], float] = defaultdict(float)
    for row in filter(_is_said, rows):
        own = scores[row.id]
        days[row.conversation, row.date] = max(days[row.conversation, row.date], own)
        for step, share in _NEARBY.items():
            nearby[row.position - step] += share * own

    @cache
    def named(speaker: str) -> bool:
        return not essential_terms(speaker).isdisjoint(wanted)

    def score(row: _Row) -> float:
        own = scores[row.id]
        if not _is_said(row):
            # With no neighbours to gain from, these get what a message among like ones would.
            return own * (1 + _SAME_DAY + _NEARBY[1])
        total = own + nearby[row.position] + _SAME_DAY * days[row.conversation, row.date]
        return total * (_NAMED_SPEAKER if row.speaker != row.role and named(row.speaker or "") else 1)

    seen: set[object] = set()
    for row in sorted(rows, key=lambda row: score(row) * row.weight, reverse=True):
        key = row.path if row.kind == "skills" else (row.conversation or row.path, row.text, row.speaker, row.date)
        if key not in seen:
            seen.add(key)
            session = session_name(row.conversation) or None
            yield Hit(row.path, row.line, row.text, row.date, row.speaker, row.kind, session)
