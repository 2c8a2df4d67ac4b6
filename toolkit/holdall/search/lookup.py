"""Answering one query: bring the index up to date, score its passages, and rank them."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from holdall.search import matching, rank
from holdall.search.filters import Filter
from holdall.search.hit import Hit
from holdall.search.index import Index
from holdall.search.sources import Source, Sources
from holdall.storage import Files
from holdall.terms import search_terms

RANKED_PASSAGES = 500
"""At least this many of the passages that match best are ranked."""


def look_up(
    db: sqlite3.Connection, sources: Sources, query: str, only: Filter, limit: int, asker: str | None, semantic: bool
) -> Iterator[Hit]:
    """The best hit first. `asker` is the folder of the conversation whose current message is left out."""
    found = sources.find(only.indexed_kinds, only.conversation)
    only = replace(only, excluded=sources.excluded(found))
    with Index(db) as index:
        index.add(sources.files, index.compare(found, only.indexed_kinds, only.conversation))

    depth = max(RANKED_PASSAGES, 5 * limit)
    current_message = rank.unanswered_message(db, asker) if asker else []
    wanted = matching.query_terms(query)
    has_dates = bool(only.since or only.until)
    if not wanted or (has_dates and not search_terms(query)):
        return rank.newest(db, only, current_message, depth)

    scores = matching.match(db, wanted, only, depth)
    matching.favour_phrases(db, scores, query)
    if semantic:
        from holdall.search.semantic import add_meaning

        scores = add_meaning(db, query, only, scores, depth)
    for number in current_message:
        scores.pop(number, None)
    return rank.rank(db, scores, wanted)
