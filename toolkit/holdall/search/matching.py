"""Scoring passages by the words of a query, with a bound on the work however large the index is."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from holdall.messages import sendable
from holdall.search.dates import named_dates
from holdall.search.filters import Filter
from holdall.terms import all_search_terms, essential_terms, search_pairs, search_terms, word_pairs

Scores = dict[int, float]
"""By the passage's id."""

MAX_QUERY_CHARACTERS = 2_000
_MAX_TERMS = 96
_MAX_SCORED = 3_000
"""At most this many passages are scored: those with the rarest terms."""
_MAX_OCCURRENCES = 60_000
"""The commonest terms are left out once the others occur in this many passages."""
_COUNTED_EXACTLY = 500
"""How many passages have a term is counted up to this number, and estimated beyond it."""
_CHECKED_FOR_PAIRS = 50
_PAIR_WEIGHT = 0.8
"""What two words that stand together as in the query are worth, beside one word that is as rare."""


def query_terms(query: str) -> list[str]:
    """Stop words count only in a query that has nothing else, such as "The Who"."""
    query = sendable(query[:MAX_QUERY_CHARACTERS])
    dates = [term for named in named_dates(query) for term in named.terms]
    words = search_terms(query) or all_search_terms(query)
    return list(dict.fromkeys(dates + words))


def match(db: sqlite3.Connection, wanted: Sequence[str], only: Filter, limit: int) -> Scores:
    """The BM25 scores of the best passages, best first."""
    counts = _count_rarest(db, wanted)
    budget = max(_MAX_SCORED, limit)
    if only == Filter() and sum(counts.values()) <= budget:
        return _bm25(db, list(counts), None, limit)

    candidates = _few_enough(db, only, budget)
    if candidates is None:
        candidates = _with_rarest_terms(db, counts, only, budget)
    occurrences = _MAX_OCCURRENCES
    if len(candidates) < budget / 2:  # a term that is common elsewhere may be the only one that occurs here
        occurrences *= 5
    return _bm25(db, _affordable(counts, occurrences), candidates, limit)


def match_among(db: sqlite3.Connection, wanted: Sequence[str], candidates: list[int]) -> Scores:
    """The score of each of these passages, which is 0 for one with none of the terms."""
    affordable = _affordable(_count_rarest(db, wanted), _MAX_OCCURRENCES)
    return dict.fromkeys(candidates, 0.0) | _bm25(db, affordable, candidates, len(candidates))


def favour_phrases(db: sqlite3.Connection, scores: Scores, query: str) -> None:
    """Add to the best scores for words that stand together as in the query. A Vietnamese word is often such a pair."""
    asked = search_pairs(query[:MAX_QUERY_CHARACTERS])
    best = json.dumps(list(islice(scores, _CHECKED_FOR_PAIRS)))
    rows = db.execute("SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))", [best])
    shared = [(number, pair) for number, text in rows for pair in asked & word_pairs(text)]
    counts = Counter(pair for _, pair in shared)
    for number, pair in shared:
        scores[number] += _PAIR_WEIGHT * math.log(_CHECKED_FOR_PAIRS / counts[pair])


def holding(db: sqlite3.Connection, spellings: Iterable[Iterable[str]], only: Filter, limit: int) -> list[int]:
    """The newest passages that have all the terms of any one spelling."""
    return _newest(db, _any_spelling(spellings), only, limit)


def holding_among(db: sqlite3.Connection, spellings: Iterable[Iterable[str]], candidates: list[int]) -> set[int]:
    query = "SELECT rowid FROM words WHERE words MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
    return {number for (number,) in db.execute(query, [_any_spelling(spellings), json.dumps(candidates)])}


def rarest_word(db: sqlite3.Connection, query: str) -> str | None:
    """The term of that whole word of the query which the fewest passages have, but at least one."""
    query = sendable(query[:MAX_QUERY_CHARACTERS])
    whole_words = essential_terms(query)
    counts = _count_rarest(db, [term for term in search_terms(query) if term in whole_words])
    return next(iter(counts), None)


def _bm25(db: sqlite3.Connection, wanted: Sequence[str], candidates: list[int] | None, limit: int) -> Scores:
    if not wanted:
        return {}
    query = "SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH :any"
    if candidates is not None:
        # The plus makes SQLite test each match against the list, and not run the match anew for each id.
        query += " AND +rowid IN (SELECT value FROM json_each(:candidates))"
    query += " ORDER BY score DESC, rowid DESC LIMIT :limit"
    return dict(db.execute(query, {"any": _join("OR", wanted), "candidates": json.dumps(candidates), "limit": limit}))


def _few_enough(db: sqlite3.Connection, only: Filter, budget: int) -> list[int] | None:
    """All the passages that a narrow filter passes, or None if they are too many to score."""
    if only == Filter():
        return None
    too_many = 3 * budget  # most of them will have none of the terms
    select, values = only.select()
    passing = [number for (number,) in db.execute(f"{select} LIMIT {too_many}", values)]
    return passing if len(passing) < too_many else None


def _with_rarest_terms(db: sqlite3.Connection, counts: dict[str, int], only: Filter, budget: int) -> list[int]:
    """Passages with the rarest terms. If a term has too many, those that also have the next two come first."""
    rarest = list(counts)
    found: set[int] = set()
    for place, term in enumerate(rarest):
        required = [term]
        if counts[term] > budget - len(found):
            required += rarest[place + 1 : place + 3]
        while required:
            found.update(_newest(db, _join("AND", required), only, budget - len(found)))
            if len(found) > 0.9 * budget:
                return list(found)
            required.pop()
    return list(found)


def _newest(db: sqlite3.Connection, expression: str, only: Filter, limit: int) -> list[int]:
    query = "SELECT rowid FROM words WHERE words MATCH ?"
    values: list[str] = []
    if only != Filter():
        select, values = only.select()
        if only.conversation:  # whose passages are quick to list
            query += f" AND +rowid IN ({select})"
        else:  # it may pass most of the index, so it is tried on each match
            query += f" AND EXISTS ({select} AND p.id = words.rowid)"
    rows = db.execute(f"{query} ORDER BY rowid DESC LIMIT ?", [expression, *values, limit])
    return [number for (number,) in rows]


def _count_rarest(db: sqlite3.Connection, wanted: Sequence[str]) -> dict[str, int]:
    """How many passages have each term that occurs at all, the rarest first."""
    counts = {term: _count(db, term) for term in wanted}
    occurring = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    return {term: counts[term] for term in occurring[:_MAX_TERMS]}


def _count(db: sqlite3.Connection, term: str) -> int:
    """A large count is estimated from how closely the first passages follow each other."""
    ids = "SELECT rowid AS id FROM words WHERE words MATCH ? ORDER BY rowid"
    quoted = [f'"{term}"']
    sample = f"SELECT count(*), min(id), max(id) FROM ({ids} LIMIT {_COUNTED_EXACTLY})"
    count, first, last_counted = db.execute(sample, quoted).fetchone()
    if count < _COUNTED_EXACTLY:
        return int(count)
    (last,) = db.execute(f"{ids} DESC LIMIT 1", quoted).fetchone()
    return int(count * (last - first) / (last_counted - first))


def _affordable(counts: dict[str, int], occurrences: int) -> list[str]:
    """The rarest terms that together have at most this many occurrences, but at least two."""
    chosen: list[str] = []
    for term, count in counts.items():
        occurrences -= count
        if occurrences < 0 and len(chosen) >= 2:
            break
        chosen.append(term)
    return chosen


def _any_spelling(spellings: Iterable[Iterable[str]]) -> str:
    return " OR ".join(f"({_join('AND', spelling)})" for spelling in spellings)


def _join(operator: str, words: Iterable[str]) -> str:
    return f" {operator} ".join(f'"{word}"' for word in words)
