"""Answering one query: bring the index up to date, score its passages, and rank them."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from holdall.search import matching, rank, rows
from holdall.search.filters import Filter
from holdall.search.hit import Hit
from holdall.search.index import Index
from holdall.search.sources import Sources
from holdall.terms import search_terms

RANKED_PASSAGES = 500
"""At least this many of the passages that match best are ranked."""


def update(db: sqlite3.Connection, sources: Sources, only: Filter) -> Filter:
    """Index all that the filter covers. Returns the filter with the excluded files added to it."""
    found = sources.find(only.indexed_kinds, only.conversation)
    with Index(db) as index:
        index.add(sources.files, index.compare(found, only.indexed_kinds, only.conversation))
    return replace(only, excluded=sources.excluded(found))


def look_up(
    db: sqlite3.Connection, sources: Sources, query: str, only: Filter, limit: int, asker: str | None, semantic: bool
) -> Iterator[Hit]:
    """The best hit first. `asker` is the folder of the conversation whose current message is left out."""
    query = query[: matching.MAX_QUERY_CHARACTERS]
    wanted = matching.query_terms(query)
    if not wanted and only == Filter():
        return iter(())

    only = update(db, sources, only)
    depth = max(RANKED_PASSAGES, 5 * limit)
    current_message = rows.unanswered_message(db, asker) if asker else []
    # With dates, a query such as "what did we do?" asks for the period, and not for those words.
    asks_for_a_period = (only.since or only.until) and not search_terms(query)
    if not wanted or asks_for_a_period:
        return rows.distinct_hits(row for row in rows.newest_rows(db, only, depth) if row.id not in current_message)

    scores = matching.match(db, wanted, only, depth)
    matching.favour_phrases(db, scores, query)
    if semantic:
        from holdall.search.semantic import add_meaning

        scores = add_meaning(db, query, only, scores, depth)
    for number in current_message:
        scores.pop(number, None)
    ranked = rank.rank(db, scores, wanted)

    # The answer that ends a long piece of work may have none of the words. It is found through its question.
    best = [row.id for row in ranked[: rank.FIRST_HITS]]
    answers = [number for number in rows.conclusions(db, best, only) if number not in scores]
    if answers:
        ranked = rank.rank(db, scores | dict.fromkeys(answers, 0.0), wanted)
    rank.keep_key_words_in_view(db, ranked, query)
    return rows.distinct_hits(ranked)
