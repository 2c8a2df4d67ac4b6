"""Finding what a user's message names in the rest of its conversation, without holding that message up."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest

from holdall import documents
from holdall.errors import NotFound
from holdall.history.names import session_name
from holdall.search import matching, rank, rows
from holdall.search.filters import Filter
from holdall.search.hit import Hit
from holdall.search.index import Index
from holdall.search.lookup import RANKED_PASSAGES
from holdall.search.names import Name
from holdall.search.passages import BLOCK_BYTES, MAX_BYTES, file_date, passages
from holdall.search.sources import Source, Sources
from holdall.storage import Files

HIT_CHARACTERS = 300
MAX_INDEXED_BYTES = 1024 * 1024
"""For one message, only this much new text is indexed, the newest first. The rest is scanned for the names."""
MAX_SCANNED_REMOTE_BYTES = 8 * 1024 * 1024

_SCANNED_NAMES = 4
_CONTEXT_TERMS = 24
_RARE = 12
"""A word that only may be a name is taken for one if at most this many passages have it."""


def recall(
    db: sqlite3.Connection,
    sources: Sources,
    only: Filter,
    message: str,
    names: list[Name],
    in_view: Callable[[str], bool],
    limit: int,
) -> list[Hit]:
    """Short hits that are not in view: the best for each name, then the second best, and so on."""
    found = sources.find(only.kinds, only.conversation)
    only = replace(only, excluded=sources.excluded(found))
    with Index(db) as index:
        now, later = _within_budget(index.compare(found, only.kinds, only.conversation))
        index.add(sources.files, now)
        for source in later:
            index.remove(source.info.path)  # an older version of it

    def is_new(hit: Hit) -> bool:
        text = hit.text.strip("…")
        return text not in message and not in_view(text)

    context = matching.query_terms(message)[:_CONTEXT_TERMS]
    by_name = []
    for name in names:
        mentions = filter(is_new, _mentions(db, name, only, context))
        by_name.append([hit.excerpt(name.text, HIT_CHARACTERS) for hit in mentions])
    indexed = [hit for hits_of_one_rank in zip_longest(*by_name) for hit in hits_of_one_rank if hit]

    unindexed = [source for source in later if source.info.path not in only.excluded]
    certain = [name.text for name in names if name.is_certain][:_SCANNED_NAMES]
    scanned = filter(is_new, _scan(sources.files, unindexed, certain))

    by_place: dict[tuple[str, int], Hit] = {}
    for hit in chain(indexed, scanned):
        by_place.setdefault((hit.path, hit.line), hit)
        if len(by_place) >= limit:
            break
    return list(by_place.values())[:limit]


def _within_budget(sources: list[Source]) -> tuple[list[Source], list[Source]]:
    """Those to index now, and the others. The history comes first, and then the newest."""
    now = []
    later = []
    budget = MAX_INDEXED_BYTES
    for source in sorted(sources, key=lambda source: (source.kind == "history", source.info.path), reverse=True):
        if source.info.size <= budget:
            now.append(source)
            budget -= source.info.size
        else:
            later.append(source)
    return now[::-1], later


def _mentions(db: sqlite3.Connection, name: Name, only: Filter, context: list[str]) -> list[Hit]:
    """The passages that have `name`, those first that share most with the rest of the message."""
    having = matching.holding(db, name.spellings, only, RANKED_PASSAGES)
    if not having or (len(having) > _RARE and not name.is_certain):
        return []
    own_terms = sorted(frozenset().union(*name.spellings))
    scores = matching.match_among(db, own_terms + context, having)
    return list(islice(rows.distinct_hits(rank.rank(db, scores, context)), _RARE))


def _scan(files: Files, sources: list[Source], names: list[str]) -> Iterator[Hit]:
    """Hits for the names as they were typed, but in any letter case. It reads no further than its caller asks."""
    if not sources or not names:
        return
    budget = MAX_SCANNED_REMOTE_BYTES if files.backend(sources[0].info.path).remote else MAX_BYTES
    for source in sources:
        with suppress(NotFound):
            if source.kind == "history":
                yield from _scan_part(files, source, names)
            else:
                yield from _scan_result(files, source, names, budget)
        budget -= source.info.size
        if budget <= 0:
            return


def _scan_part(files: Files, source: Source, names: list[str]) -> Iterator[Hit]:
    path = source.info.path
    data = files.read(path)
    lowered = data.lower()
    present = [name for name in names if _needle(name) in lowered]
    if not present:
        return
    session = session_name(source.conversation)
    for passage in passages(files, source, data):
        for name in present:
            if name.lower() in passage.text.lower():
                hit = Hit(path, passage.line, passage.text, passage.date, passage.speaker, "history", session)
                yield hit.excerpt(name, HIT_CHARACTERS)


def _scan_result(files: Files, source: Source, names: list[str], budget: int) -> Iterator[Hit]:
    """The first place of each name."""
    path = source.info.path
    needles = [_needle(name) for name in names]
    for start in range(0, min(source.info.size, budget), BLOCK_BYTES):
        block = files.read(path, start, start + BLOCK_BYTES + HIT_CHARACTERS)  # a name may lie across two blocks
        if start == 0 and documents.kind_of(path, block) != documents.TEXT:
            return
        lowered = block.lower()
        for needle in list(needles):
            position = lowered.find(needle)
            if position >= 0:
                needles.remove(needle)
                yield _hit_at(files, source, block, start, position)
        if not needles:
            return


def _hit_at(files: Files, source: Source, block: bytes, block_start: int, position: int) -> Hit:
    path = source.info.path
    line_start = block.rfind(b"\n", 0, position) + 1
    start = max(line_start, position - HIT_CHARACTERS // 3)
    text = block[start : start + HIT_CHARACTERS].decode(errors="ignore")

    line = 1 + block.count(b"\n", 0, start)
    for earlier in range(0, block_start, BLOCK_BYTES):
        line += files.read(path, earlier, earlier + BLOCK_BYTES).count(b"\n")
    return Hit(path, line, text, file_date(source), None, source.kind, session_name(source.conversation))


def _needle(name: str) -> bytes:
    return name.encode(errors="replace").lower()
