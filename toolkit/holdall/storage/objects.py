"""Object stores: flat keys, no append, and conditions that the server checks."""

import mmap
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

from holdall.errors import InvalidInput
from holdall.storage.backend import ANY, Backend, Data, Info, Snapshot, is_plain
from holdall.storage.paths import join

BLOCK = 8 * 1024 * 1024
"""More than this is uploaded in blocks of this size."""


class ObjectBackend(Backend, ABC):
    remote = arbitrates = True

    def walk(self, path: str, keep: Callable[[Info], bool] = bool, _above: tuple[str, ...] = ()) -> Iterator[Info]:
        files = (info for info in self._keys(path) if not info.is_dir and is_plain(info.path) and keep(info))
        return iter(sorted(files, key=lambda info: info.path.split("/")))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        if end is not None and end <= start:
            return b""
        with self._asking(path):
            return self._get(path, start, end).data

    def load(self, path: str) -> Snapshot:
        with self._asking(path):
            return self._get(path, 0, None)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        blocks = _blocks([data] if isinstance(data, bytes) else data)
        if len(first := next(blocks)) == BLOCK:
            return self._upload(path, chain([first], blocks), expect)
        with self._asking(path):
            return self._put(path, first, expect)

    def delete(self, path: str) -> None:
        def remove(key: str) -> None:
            with suppress(FileNotFoundError), self._asking(key):
                self._remove(key)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(remove, [info.path for info in self._keys(path)]))
        remove(path)

    @abstractmethod
    def _get(self, path: str, start: int, end: int | None) -> Snapshot:
        """One request. A range past the end is empty."""

    @abstractmethod
    def _put(self, path: str, data: bytes | mmap.mmap, expect: str | None) -> str:
        """One request, whose answer has the new version."""

    def _upload(self, path: str, blocks: Iterator[bytes], expect: str | None) -> str:
        """By way of a temporary file, from which the library can send a block again."""
        with tempfile.TemporaryFile() as spool:
            spool.writelines(blocks)
            spool.flush()
            with self._asking(path):
                return self._put(path, mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ), expect)

    def _keys(self, path: str) -> Iterable[Info]:
        """All that is under a folder, markers included, in one listing."""
        found, prefix = {}, self._full(path) + "/"
        with suppress(FileNotFoundError), self._asking(path):
            self.fs.invalidate_cache()
            found = self.fs.find(self._full(path), detail=True)
        return [self._info(join(path, key[len(prefix) :]), found[key]) for key in found if key.startswith(prefix)]

    def _remove(self, path: str) -> None:
        self.fs.rm_file(self._full(path))

    def _full(self, path: str) -> str:
        if "#" in path or "?" in path:  # gcsfs and adlfs read what follows as a version, or drop it
            raise InvalidInput(f"{path!r} has a '#' or a '?', which no name on {self.url} may have.")
        return join(self.root, path)


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Full blocks, and then the rest, which may be empty."""
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            held += piece[start : start + BLOCK]
            if len(held) >= BLOCK:
                yield bytes(held[:BLOCK])
                del held[:BLOCK]
    yield bytes(held)


def byte_range(start: int, end: int | None) -> dict[str, str]:
    return {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if start or end else {}
