"""From a query to scored passages, with a bound on the work however large the index is."""

import json
import math
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from holdall.messages import sendable
from holdall.search.dates import named_dates
from holdall.terms import all_search_terms, search_pairs, search_terms, word_pairs

MAX_CHARACTERS = 2_000
"""Only this much of a query is read."""

# Questions are full of these words and statements are not, so their rarity would pass for importance.
_FILLER = re.compile(
    r"(?<![\w./-])(?:what|when|where|which|who|whom|whose|why|how|did|does|do|is|are|was|were|has|have|had|be|been"
    r"|would|could|an?|the|of|to|in|on|at|for|with|by|from|about|as|and|or|that|this|it|its|his|her|their|he|she|they"
    r"|(?<=['’])s)(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_SAMPLE = 500
_SCORED = 3_000
"""At most this many passages are scored: those with the rarest words."""
_POSTINGS = 60_000
"""The commonest words are left out once the others occur in this many passages."""
_TERMS = 96
_PHRASED, _PHRASE = 50, 0.8
"""How many of the best passages are checked for the query's phrases, and what one is worth beside a word."""


@dataclass(frozen=True, slots=True)
class Filter:
    kinds: Collection[str]
    conversation: str | None = None
    since: str | None = None
    until: str | None = None

    def select(self) -> tuple[str, list[str]]:
        """SQL for the ids of the passages that pass, and its values."""
        kind = f"s.kind IN ({', '.join('?' * len(self.kinds))})"
        tests = [f"({kind} OR p.role = 'tool')" if "results" in self.kinds else kind]
        more = {"s.conversation = ?": self.conversation, "p.date >= ?": self.since, "p.date <= ? || '~'": self.until}
        given = {test: value for test, value in more.items() if value}
        where = " AND ".join([*tests, *given])
        select = f"SELECT p.id FROM sources s JOIN passages p ON p.source = s.id WHERE {where}"
        return select, [*self.kinds, *given.values()]


def query_terms(query: str) -> list[str]:
    query = sendable(query[:MAX_CHARACTERS])
    dates = [term for _, found in named_dates(query) for term in found]
    return list(dict.fromkeys([*dates, *(search_terms(query) or all_search_terms(query))]))


def match(
    db: sqlite3.Connection, wanted: Sequence[str], only: Filter | list[int] | None, limit: int
) -> dict[int, float]:
    """The BM25 scores of the best passages by id, best first. `only` is a filter, or the ids to choose from."""
    counts = {term: count for term in wanted if (count := _frequency(db, term))}
    if not (rarest := sorted(counts, key=counts.__getitem__)[:_TERMS]):
        return {}
    budget = max(_SCORED, limit)
    scored, among = _within(rarest, counts, _POSTINGS), None
    if only:
        among = only if isinstance(only, list) else _filtered(db, only, rarest, counts, budget)
        if len(among) < budget / 2:  # a word that is common elsewhere may be the only one that occurs here
            scored = _within(rarest, counts, 5 * _POSTINGS)
    elif sum(counts.values()) > budget:
        among = _candidates(db, None, rarest, counts, budget)
    test = "" if among is None else "AND +rowid IN (SELECT value FROM json_each(:among))"
    rows = db.execute(
        f"SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH :any {test}"
        " ORDER BY score DESC, rowid DESC LIMIT :limit",
        {"any": _join("OR", scored), "among": json.dumps(among), "limit": limit},
    )
    return dict(rows)


def favour_phrases(db: sqlite3.Connection, scores: dict[int, float], query: str) -> None:
    """Add to the best scores for words that stand together as in the query. A Vietnamese word is often such a pair."""
    asked, best = search_pairs(query[:MAX_CHARACTERS]), json.dumps([*islice(scores, _PHRASED)])
    rows = db.execute("SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))", [best])
    shared = [(number, pair) for number, text in rows for pair in asked & word_pairs(text)]
    counts = Counter(pair for _, pair in shared)
    for number, pair in shared:
        scores[number] += _PHRASE * math.log(_PHRASED / counts[pair])


def holding(db: sqlite3.Connection, spellings: Iterable[Iterable[str]], only: Filter, limit: int) -> list[int]:
    """The newest passages that have all the terms of any one spelling."""
    return _newest(db, " OR ".join(f"({_join('AND', words)})" for words in spellings), only, limit)


def _newest(db: sqlite3.Connection, expression: str, only: Filter | None, limit: int) -> list[int]:
    select, values = only.select() if only else ("", [])
    # One conversation is quick to list. Any other filter may pass most of the index, so is tried on each match.
    listed = only and only.conversation
    test = f"AND +rowid IN ({select})" if listed else f"AND EXISTS ({select} AND p.id = words.rowid)"
    query = f"SELECT rowid FROM words WHERE words MATCH ? {test if only else ''} ORDER BY rowid DESC LIMIT ?"
    return [number for (number,) in db.execute(query, [expression, *values, limit])]


def _filtered(db: sqlite3.Connection, only: Filter, rarest: list[str], counts: dict[str, int], most: int) -> list[int]:
    select, values = only.select()
    passing = [number for (number,) in db.execute(f"{select} LIMIT {3 * most}", values)]
    return passing if len(passing) < 3 * most else _candidates(db, only, rarest, counts, most)


def _candidates(
    db: sqlite3.Connection, only: Filter | None, rarest: list[str], counts: dict[str, int], most: int
) -> list[int]:
    """Passages with the rarest words. Of too many: those with the next words too, then the newest."""
    found: set[int] = set()
    for place, term in enumerate(rarest):
        others = rarest[place + 1 : place + 3] if counts[term] > most - len(found) else []
        for words in ([term, *others[:count]] for count in range(len(others), -1, -1)):
            found.update(_newest(db, _join("AND", words), only, most - len(found)))
            if len(found) > most * 0.9:
                return list(found)
    return list(found)


def _frequency(db: sqlite3.Connection, term: str) -> int:
    """How many passages have `term`. Past a sample, that is estimated from how closely they follow each other."""
    ids, word = "SELECT rowid AS id FROM words WHERE words MATCH ? ORDER BY rowid", [f'"{term}"']
    sample = f"SELECT count(*), min(id), max(id) FROM ({ids} LIMIT {_SAMPLE})"
    count, first, reached = db.execute(sample, word).fetchone()
    if count < _SAMPLE:
        return int(count)
    (last,) = db.execute(f"{ids} DESC LIMIT 1", word).fetchone()
    return int(count * (last - first) / (reached - first))


def _within(rarest: list[str], counts: dict[str, int], budget: int) -> list[str]:
    return [term for place, term in enumerate(rarest) if (budget := budget - counts[term]) >= 0 or place < 2]


def _join(operator: str, words: Iterable[str]) -> str:
    return f" {operator} ".join(f'"{word}"' for word in words)
