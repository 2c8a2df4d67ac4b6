"""Bringing the index in line with the files."""

import logging
import sqlite3
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from holdall.errors import HoldallError, NotFound
from holdall.search.dates import date_terms
from holdall.search.passages import Passage, first_block, passages
from holdall.search.sources import Source
from holdall.storage import Files
from holdall.terms import terms

T = TypeVar("T")

_FETCHES = 16
_COLUMNS = ", ".join(Passage._fields)
_INSERT = f"INSERT INTO passages (source, place, {_COLUMNS}) VALUES (?, ?{', ?' * len(Passage._fields)})"
logger = logging.getLogger("holdall")


def update(
    db: sqlite3.Connection, files: Files, found: Mapping[str, Source], kinds: Collection[str], conversation: str | None
) -> None:
    """`found` is all that exists of these kinds, in this conversation or in the whole workspace."""
    where, values = f"kind IN ({', '.join('?' * len(kinds))})", [*kinds]
    if conversation:
        where, values = f"{where} AND conversation = ?", [*values, conversation]
    known = dict(db.execute(f"SELECT path, version FROM sources WHERE {where}", values))
    erased = sum(_remove(db, path) for path in known.keys() - found.keys())
    changed = [source for path, source in found.items() if known.get(path) != source.info.version]
    saved = time.monotonic()
    for source, fetched in progress(_fetch(files, changed), len(changed), "Indexing"):
        try:
            first = fetched.result() if fetched else first_block(files, source)
            erased += _store(db, source, passages(files, source, first))
        except HoldallError as error:
            erased += _remove(db, source.info.path)
            if not isinstance(error, NotFound):
                logger.warning("Search leaves out %s: %s", source.info.path, error)
        if time.monotonic() > saved + 3 and not erased:  # an interrupted build goes on from here
            db.commit()
            saved = time.monotonic()
    if erased:
        _scrub(db)


def forget(db: sqlite3.Connection, conversations: Iterable[str]) -> None:
    query = "SELECT path FROM sources WHERE conversation = ?"
    if sum(_remove(db, path) for name in conversations for (path,) in db.execute(query, [name]).fetchall()):
        _scrub(db)


def forget_path(db: sqlite3.Connection, path: str) -> None:
    query = "SELECT path FROM sources WHERE path = :path OR (path > :path || '/' AND path < :path || '0')"
    if found := db.execute(query, {"path": path}).fetchall():
        for (inner,) in found:
            _remove(db, inner)
        _scrub(db)


def passage_terms(path: str, passage: Passage) -> str:
    """A passage is found by its text. A message is also found by its speaker and date, and a file by its name."""
    if passage.speaker is None:
        return terms(f"{passage.text} {path.split('/', 2)[-1]}" if passage.line == 1 else passage.text)
    named = "" if passage.speaker == passage.role else passage.speaker
    return " ".join([terms(passage.text), terms(named), *date_terms(passage.date or "")])


def progress(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """`items`, with a bar on a terminal once they have taken a second."""
    rest, start = iter(items), time.monotonic()
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > start + 1 and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            yield from track(rest, title, total, completed=done, console=Console(stderr=True), transient=True)


def _fetch(files: Files, sources: Sequence[Source]) -> Iterator[tuple[Source, Future[bytes] | None]]:
    """Each source, with its download under way if it is remote."""
    with ThreadPoolExecutor(_FETCHES) as pool:
        for start in range(0, len(sources), 2 * _FETCHES):
            yield from [
                (source, pool.submit(first_block, files, source) if files.backend(source.info.path).remote else None)
                for source in sources[start : start + 2 * _FETCHES]
            ]


def _store(db: sqlite3.Connection, source: Source, new: Iterable[Passage]) -> bool:
    """Keep the passages that a file still starts with, so that an append costs only what it adds."""
    path = source.info.path
    ((number,),) = db.execute(
        "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?)"
        " ON CONFLICT (path) DO UPDATE SET version = excluded.version, kind = excluded.kind RETURNING id",
        [path, source.info.version, source.kind, source.conversation],
    ).fetchall()
    same, erased, place = True, False, -1
    for place, passage in enumerate(new):
        if same:
            old = db.execute(f"SELECT {_COLUMNS} FROM passages WHERE source = ? AND place = ?", [number, place])
            if same := old.fetchone() == passage:
                continue
            erased = _truncate(db, number, path, place)
        row = db.execute(_INSERT, [number, place, *passage])
        db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", [row.lastrowid, passage_terms(path, passage)])
    return (_truncate(db, number, path, place + 1) or erased) and bool(source.conversation)


def _remove(db: sqlite3.Connection, path: str) -> bool:
    """Like `_store`, this tells whether text of a conversation was erased."""
    rows = db.execute("DELETE FROM sources WHERE path = ? RETURNING id, conversation", [path]).fetchall()
    return any(_truncate(db, number, path, 0) and conversation for number, conversation in rows)


def _truncate(db: sqlite3.Connection, source: int, path: str, place: int) -> bool:
    rest, values, gone = "FROM passages WHERE source = ? AND place >= ?", [source, place], False
    for number, *fields in db.execute(f"SELECT id, {_COLUMNS} {rest}", values):
        words, gone = passage_terms(path, Passage(*fields)), True
        db.execute("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", [number, words])
    if gone:
        db.execute(f"DELETE FROM vectors WHERE id IN (SELECT id {rest})", values)
        db.execute(f"DELETE {rest}", values)
    return gone


def _scrub(db: sqlite3.Connection) -> None:
    """FTS5 only marks words as deleted. Merging drops them, and `secure_delete` zeroes the pages."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
