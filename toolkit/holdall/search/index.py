"""Bringing the index in line with the files. What is removed from it leaves no byte behind."""

import logging
import sqlite3
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from holdall.errors import HoldallError, NotFound
from holdall.history.names import session_name
from holdall.search.dates import date_terms
from holdall.search.passages import BLOCK_BYTES, Passage, first_block, passages
from holdall.search.sources import Source
from holdall.storage import Files
from holdall.terms import terms

T = TypeVar("T")

_PARALLEL_FETCHES = 16
_COMMIT_SECONDS = 3
"""A build that is interrupted loses about this much work."""
_ROLES = ("user", "assistant", "tool", "system", "developer")
_COLUMNS = ", ".join(Passage._fields)
_INSERT = f"INSERT INTO passages (source, place, {_COLUMNS}) VALUES (?, ?{', ?' * len(Passage._fields)})"

logger = logging.getLogger("holdall")


class Index:
    """One round of changes. Use it in a `with`, which purges the words of whatever was removed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._needs_purge = False

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._needs_purge and error_type is None:
            # FTS5 only marks words as deleted. Merging drops them, and `secure_delete` zeroes the pages.
            self._db.execute("INSERT INTO words (words) VALUES ('optimize')")

    def compare(self, found: Mapping[str, Source], kinds: Collection[str], conversation: str | None) -> list[Source]:
        """Remove the files that are gone, and return those that are new or changed.

        `found` is all that exists of these kinds, in this conversation or in the whole workspace.
        """
        query = f"SELECT path, version FROM sources WHERE kind IN ({', '.join('?' * len(kinds))})"
        values = list(kinds)
        if conversation:
            query += " AND conversation = ?"
            values.append(conversation)
        versions = dict(self._db.execute(query, values))
        for path in versions.keys() - found.keys():
            self.remove(path)
        return [source for path, source in found.items() if versions.get(path) != source.version]

    def add(self, files: Files, sources: Sequence[Source]) -> None:
        committed = time.monotonic()
        for source, download in progress(_downloads(files, sources), len(sources), "Indexing"):
            try:
                first = download.result() if download else first_block(files, source)
                self._store(source, passages(files, source, first))
            except NotFound:
                self.remove(source.info.path)
            except HoldallError as error:
                logger.warning("Search leaves out %s: %s", source.info.path, error)
                self.remove(source.info.path)
            # A removal is committed only together with its purge.
            if time.monotonic() > committed + _COMMIT_SECONDS and not self._needs_purge:
                self._db.commit()
                committed = time.monotonic()

    def remove(self, path: str) -> None:
        for (number,) in self._db.execute("DELETE FROM sources WHERE path = ? RETURNING id", [path]).fetchall():
            self._remove_passages(number, path, 0)
            self._needs_purge = True

    def remove_outdated(self, files: Files, path: str) -> None:
        """Remove the file at `path`, or those under it, unless they still have every line that was indexed."""
        # A file that a second mount also shows has the same version under both its paths.
        versions = "SELECT version FROM sources WHERE path = :path OR instr(path, :path || '/') = 1"
        query = f"SELECT id, path FROM sources WHERE version IN ({versions})"
        for number, found in self._db.execute(query, {"path": path}).fetchall():
            try:
                text = files.read(found, 0, BLOCK_BYTES).decode("utf-8-sig", "replace")
            except HoldallError:
                text = ""
            if not text or self._stored_line_hashes(number, 0).difference(_line_hashes(text)):
                self.remove(found)

    def remove_conversations(self, names: Collection[str]) -> None:
        query = "SELECT path, conversation FROM sources WHERE conversation != ''"
        for path, folder in self._db.execute(query).fetchall():
            if session_name(folder) in names:
                self.remove(path)

    def _store(self, source: Source, new: Iterator[Passage]) -> None:
        path = source.info.path
        ((number,),) = self._db.execute(
            "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, 0)"
            " ON CONFLICT (path) DO UPDATE SET version = excluded.version, kind = excluded.kind RETURNING id",
            [path, source.version, source.kind, source.conversation],
        ).fetchall()

        kept, rest = self._skip_stored(number, new)
        lost_lines = self._stored_line_hashes(number, kept)
        self._remove_passages(number, path, kept)
        for place, passage in enumerate(rest, kept):
            row = self._db.execute(_INSERT, [number, place, *passage])
            words = _passage_terms(path, passage)
            self._db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", [row.lastrowid, words])
            if lost_lines:
                lost_lines.difference_update(_line_hashes(passage.text))
        if lost_lines:  # A purge takes long in a large index, so a file that only gained lines causes none.
            self._needs_purge = True

        if source.kind == "history":
            last_turn = "SELECT coalesce(max(turn), 0) FROM passages WHERE source = :id"
            self._db.execute(f"UPDATE sources SET turns = ({last_turn}) WHERE id = :id", {"id": number})

    def _skip_stored(self, source: int, new: Iterator[Passage]) -> tuple[int, Iterable[Passage]]:
        """How many stored passages the file still starts with, and its others. So an append costs only what it adds."""
        stored = self._db.execute(f"SELECT {_COLUMNS} FROM passages WHERE source = ? ORDER BY place", [source])
        kept = 0
        for passage in new:
            if stored.fetchone() != passage:
                return kept, chain([passage], new)
            kept += 1
        return kept, []

    def _stored_line_hashes(self, source: int, first_place: int) -> set[int]:
        rows = self._db.execute("SELECT text FROM passages WHERE source = ? AND place >= ?", [source, first_place])
        return {line for (text,) in rows for line in _line_hashes(text)}

    def _remove_passages(self, source: int, path: str, first_place: int) -> None:
        doomed = "FROM passages WHERE source = ? AND place >= ?"
        values = [source, first_place]
        for number, *fields in self._db.execute(f"SELECT id, {_COLUMNS} {doomed}", values):
            words = _passage_terms(path, Passage(*fields))
            self._db.execute("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", [number, words])
            self._db.execute("DELETE FROM vectors WHERE id = ?", [number])
        self._db.execute(f"DELETE {doomed}", values)


def progress(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """`items`, with a bar on a terminal once they have taken a second."""
    rest = iter(items)
    started = time.monotonic()
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > started + 1 and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            yield from track(rest, title, total, completed=done, console=Console(stderr=True), transient=True)


def is_a_name(speaker: str | None) -> bool:
    return bool(speaker) and speaker not in _ROLES


def _line_hashes(text: str) -> Iterator[int]:
    return (hash(line.strip()) for line in text.splitlines() if line.strip())


def _passage_terms(path: str, passage: Passage) -> str:
    """A passage is found by its text. A message is also found by its speaker and date, and a file by its name."""
    found = [terms(passage.text)]
    if passage.speaker:
        found += date_terms(passage.date or "")
        if is_a_name(passage.speaker):
            found.append(terms(passage.speaker))
    elif passage.line == 1 or passage.page == 1:
        below_top_folder = path.split("/", 2)[-1]
        found.append(terms(below_top_folder))
    return " ".join(found)


def _downloads(files: Files, sources: Sequence[Source]) -> Iterator[tuple[Source, Future[bytes] | None]]:
    """Each source, with its download under way if it is remote. Batches bound the memory that downloads take."""
    batch_size = 2 * _PARALLEL_FETCHES
    with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
        for start in range(0, len(sources), batch_size):
            batch = sources[start : start + batch_size]
            remote = [source for source in batch if files.backend(source.info.path).remote]
            downloads = {source: pool.submit(first_block, files, source) for source in remote}
            for source in batch:
                yield source, downloads.get(source)
