"""The index's file: private, used by one caller at a time, and thrown away when it is damaged or outdated."""

import hashlib
import logging
import os
import shutil
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TypeVar

from holdall.errors import StorageError
from holdall.storage.forks import no_fork

T = TypeVar("T")

_FORMAT = 5
"""Raise this with any change to passages or terms: a passage is removed by working out its terms again."""
_SCHEMA = """
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, version TEXT, kind TEXT, conversation TEXT, turns INTEGER
);
CREATE INDEX by_conversation ON sources (conversation);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, source INTEGER, place INTEGER,
    line INTEGER, date TEXT, voice TEXT, speaker TEXT, turn INTEGER, pieces INTEGER, page INTEGER, text TEXT
);
CREATE INDEX by_source ON passages (source, place, date, voice);
CREATE TABLE vectors (id INTEGER, model TEXT, vector BLOB, UNIQUE (id, model));
CREATE VIRTUAL TABLE words USING fts5 (terms, content='', tokenize='ascii');
"""
# FTS5 gives no weight to a word that half of all passages have, as the main words of a new workspace are. So every
# index starts with passages that no query matches. Their ids are negative, and real ones are positive.
_PADDING = f"""
WITH RECURSIVE ids (id) AS (SELECT -200 UNION ALL SELECT id + 1 FROM ids WHERE id < -1)
INSERT INTO words (rowid, terms) SELECT id, '{"· " * 60}' FROM ids;
"""
# Deleted text is overwritten with zeros, and none is ever put in a temporary file.
_SETTINGS = "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000"
_BLOCK_BYTES = 8 * 1024 * 1024  # A whole number of SQLite's pages.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

logger = logging.getLogger("holdall")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    return Path(base, "holdall")


def copies_folder(url: str) -> Path:
    """Where connected coding agents keep their copy of a remote workspace's memory and skills."""
    return cache_folder() / "copies" / _name_for(url)


def delete_indexes(holds_text: Callable[[bytes], bool]) -> None:
    """Delete each index on this machine, of whatever workspace, that has a block of which `holds_text` is true."""
    for path in (cache_folder() / "search").glob("*.sqlite"):
        with suppress(FileNotFoundError), _locked(path):
            with path.open("rb") as file:
                is_found = any(map(holds_text, iter(lambda: file.read(_BLOCK_BYTES), b"")))
            if is_found:
                _delete(path)


def _name_for(url: str) -> str:
    return hashlib.sha256(url.encode(errors="surrogatepass")).hexdigest()[:32]


class Cache:
    """The index of the workspace at one URL. A file is open only while it is used."""

    def __init__(self, url: str) -> None:
        self._path: Path | None = None
        if not url.startswith("memory://"):
            self._path = cache_folder() / "search" / f"{_name_for(url)}.sqlite"
        self._copies = copies_folder(url)
        self._in_memory: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def exists(self) -> bool:
        if self._path:
            return os.path.exists(self._path)
        return self._in_memory is not None

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do `work` in one transaction. If the index turns out to be damaged, do it again on an empty one."""
        with self._lock:
            self._prepare_folder()
            if self._path:
                return _use_file(self._path, work)
            with no_fork():
                if self._in_memory is None:
                    self._in_memory = _connect(":memory:")
                with self._in_memory:
                    return work(self._in_memory)

    def destroy(self) -> None:
        """Delete all the text that this machine has cached of the workspace."""
        if self._copies.is_dir():
            shutil.rmtree(self._copies)
        with self._lock:
            self._in_memory = None
            if self._path and self.exists():
                with _locked(self._path):
                    _delete(self._path)

    def _prepare_folder(self) -> None:
        if not self._path:
            return
        folder = self._path.parent
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
        except OSError as error:
            logger.warning("The search index is kept in memory: %s. Set XDG_CACHE_HOME to a writable folder.", error)
            self._path = None


def _use_file(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    try:
        with _locked(path):
            try:
                return _transaction(path, work)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
                logger.info("Rebuilding the search index: %s", error)
            _delete(path)
            return _transaction(path, work)
    except sqlite3.DatabaseError as error:
        raise StorageError(f"The search index {path} cannot be used: {error}. XDG_CACHE_HOME moves it.") from error


def _transaction(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    # The file lock is taken outside `no_fork`: filelock makes its own users wait for a fork, which would wait for them.
    with no_fork(), closing(_connect(str(path))) as db, db:
        return work(db)


def _locked(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(path.with_suffix(".lock"), poll_interval=0.005)


def _delete(path: Path) -> None:
    Path(f"{path}-journal").unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return code & 0xFF in _DAMAGE_CODES  # the higher bits give details


def _connect(path: str) -> sqlite3.Connection:
    from holdall import terms

    version = zlib.crc32(f"{_FORMAT} {terms.VERSION} {_SCHEMA}".encode()) >> 1
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript(_SETTINGS)
        (stored_version,) = db.execute("PRAGMA user_version").fetchone()
        if not stored_version:
            db.executescript(f"BEGIN; {_SCHEMA} {_PADDING} PRAGMA user_version = {version}; COMMIT")
        elif stored_version != version:
            raise sqlite3.DatabaseError("it was made by another version")
    except BaseException:
        db.close()
        raise
    return db
