"""The index's file: private, used by one caller at a time, and thrown away when it is damaged or outdated."""

import hashlib
import logging
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from holdall import terms
from holdall.errors import StorageError

T = TypeVar("T")

_FORMAT = 3
"""Raise this with any change to passages or terms: a passage is removed by working out its terms again."""
_SCHEMA = """
CREATE TABLE sources (id INTEGER PRIMARY KEY, path TEXT UNIQUE, version TEXT, kind TEXT, conversation TEXT);
CREATE INDEX by_conversation ON sources (conversation);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, source INTEGER, place INTEGER, line INTEGER, date TEXT, speaker TEXT, role TEXT, text TEXT,
    weight REAL
);
CREATE INDEX by_source ON passages (source, place, date, role);
CREATE TABLE vectors (id INTEGER, model TEXT, vector BLOB, UNIQUE (id, model));
CREATE VIRTUAL TABLE words USING fts5 (terms, content='', tokenize='ascii');
"""
_VERSION = zlib.crc32(f"{_FORMAT} {terms.VERSION} {_SCHEMA}".encode()) >> 1
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
logger = logging.getLogger("holdall")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "holdall")


class Cache:
    def __init__(self, url: str) -> None:
        name = hashlib.sha256(url.encode(errors="surrogatepass")).hexdigest()[:32]
        self.path = None if url.startswith("memory://") else cache_folder() / "search" / f"{name}.sqlite"
        self._memory: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def exists(self) -> bool:
        return os.path.exists(self.path) if self.path else self._memory is not None

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            if self.path and self._make_private(self.path):
                return self._on_disk(self.path, work)
            self._memory = self._memory or _connect(":memory:")
            with self._memory:
                return work(self._memory)

    def destroy(self) -> None:
        with self._lock:
            self._memory = None
            if self.path and os.path.exists(self.path):
                from filelock import FileLock

                with FileLock(self.path.with_suffix(".lock"), poll_interval=0.005):
                    Path(f"{self.path}-journal").unlink(missing_ok=True)
                    self.path.unlink(missing_ok=True)

    def _make_private(self, path: Path) -> bool:
        try:
            path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.chmod(0o700)
        except OSError as error:
            logger.warning("The search index is kept in memory: %s. Set XDG_CACHE_HOME to a writable folder.", error)
            self.path = None
        return self.path is not None

    @staticmethod
    def _on_disk(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
        from filelock import FileLock

        def attempt() -> T:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            with closing(_connect(str(path))) as db, db:
                return work(db)

        try:
            with FileLock(path.with_suffix(".lock"), poll_interval=0.005):
                try:
                    return attempt()
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGED:
                        raise
                    logger.info("Rebuilding the search index: %s", error)
                    Path(f"{path}-journal").unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
                    return attempt()
        except sqlite3.DatabaseError as error:
            raise StorageError(f"The search index {path} cannot be used: {error}. XDG_CACHE_HOME moves it.") from error


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000")
        if not (version := db.execute("PRAGMA user_version").fetchone()[0]):
            db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {_VERSION}; COMMIT")
        elif version != _VERSION:
            raise sqlite3.DatabaseError("it was made by another version")
    except BaseException:
        db.close()
        raise
    return db
