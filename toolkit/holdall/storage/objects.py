"""Object stores: flat keys, no append, and conditions that the server checks."""

import mmap
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import chain

from holdall.errors import Conflict, InvalidInput
from holdall.storage.backend import Backend, is_listed
from holdall.storage.paths import join, relative
from holdall.storage.trails import SUPERSEDED, Seen, Write, remember
from holdall.storage.types import ANY, Data, Info, Snapshot, changed

BLOCK = 8 * 1024 * 1024
"""More than this is uploaded in blocks of this size."""
_PARALLEL_DELETES = 8


class ObjectBackend(Backend, ABC):
    remote = True
    arbitrates = True

    def walk(self, path: str, keep: Callable[[Info], bool] = bool) -> Iterator[Info]:
        @cache
        def enters(folder: str) -> bool:
            return keep(Info(folder, is_dir=True))

        files = [info for info in self._keys(path) if not info.is_dir and is_listed(info.path)]
        for info in sorted(files, key=lambda info: info.path.split("/")):
            if all(enters(folder) for folder in _folders_between(path, info.path)) and keep(info):
                yield info

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        if end is not None and end <= start:
            return b""
        with self._asking(path):
            return self._get(path, start, end).data

    def load(self, path: str) -> Snapshot:
        with self._asking(path):
            return self._get(path, 0, None)

    def delete(self, path: str) -> None:
        keys = [info.path for info in self._keys(path)]
        with ThreadPoolExecutor(_PARALLEL_DELETES) as pool:
            list(pool.map(self.delete_file, keys))
        self.delete_file(path)

    @abstractmethod
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        """One request. A range past the end is empty."""

    def _keys(self, path: str) -> Iterable[Info]:
        """All that is under a folder, markers included, in one listing."""
        found = {}
        with suppress(FileNotFoundError), self._asking(path):
            self.fs.invalidate_cache()
            found = self.fs.find(self._full(path), detail=True)
        prefix = self._full(path) + "/"
        return [self._info(join(path, key[len(prefix) :]), found[key]) for key in found if key.startswith(prefix)]

    def _full(self, path: str) -> str:
        if "#" in path or "?" in path:  # gcsfs and adlfs read what follows as a version, or drop it.
            raise InvalidInput(f"{path!r} has a '#' or a '?', which no name on {self.url} may have.")
        return join(self.root, path)


class SpooledBackend(ObjectBackend):
    """A store whose library takes a whole file in one call, and splits it by itself."""

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        if expect == SUPERSEDED:
            raise changed(path)
        content = whole_or_blocks(data)
        if isinstance(content, bytes):
            return self._write_once(path, content, expect)
        # From a temporary file, the library can send a block again.
        with tempfile.TemporaryFile() as spool:
            spool.writelines(content)
            spool.flush()
            return self._write_once(path, mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ), expect)

    def _write_once(self, path: str, data: bytes | mmap.mmap, expect: str | None) -> str:
        url = join(self.url, path)
        write = Write(url, expect)
        with self._asking(path):
            try:
                return remember(url, self._put(path, data, write), write.metadata).version
            except Conflict:
                # After a lost answer the library sends a write again, which then loses the race against itself.
                with suppress(FileNotFoundError):
                    version = write.landed_as(self._look(path))
                    if version:
                        return version
                raise

    @abstractmethod
    def _put(self, path: str, data: bytes | mmap.mmap, write: Write) -> str:
        """Send the write with its condition and metadata, and return the new version."""

    @abstractmethod
    def _look(self, path: str) -> Seen:
        """The object's version and metadata as they are now."""


def whole_or_blocks(data: Data) -> bytes | Iterator[bytes]:
    """The content itself if it is smaller than a block, and otherwise its blocks."""
    blocks = _blocks([data] if isinstance(data, bytes) else data)
    first = next(blocks, b"")
    if len(first) < BLOCK:
        return first
    return chain([first], blocks)


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            held += piece[start : start + BLOCK]
            if len(held) >= BLOCK:
                yield bytes(held[:BLOCK])
                del held[:BLOCK]
    if held:
        yield bytes(held)


def _folders_between(top: str, file: str) -> Iterator[str]:
    folder = top
    for name in relative(file, top).split("/")[:-1]:
        folder = join(folder, name)
        yield folder


def byte_range(start: int, end: int | None) -> dict[str, str]:
    if end:
        return {"Range": f"bytes={start}-{end - 1}"}
    if start:
        return {"Range": f"bytes={start}-"}
    return {}
