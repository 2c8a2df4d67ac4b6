"""One folder on any fsspec filesystem. Subclasses add the guarantees that their kind of storage can give."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Self

from holdall.errors import Conflict
from holdall.storage.paths import join

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

ANY: Final = "*"
"""As the expected version of a write: replace whatever is there. None means that nothing may be there."""

Data = bytes | Iterable[bytes]

_write_lock = threading.Lock()
_held: set[tuple[str, str]] = set()


class Info(NamedTuple):
    path: str
    size: int = 0
    is_dir: bool = False
    version: str = ""
    """Changes whenever the content does."""
    modified: float | None = None


class Snapshot(NamedTuple):
    data: bytes
    version: str


class Backend:
    """Paths are relative to the root, and already normalised. Conditional writes hold within this process only."""

    remote = False
    """Whether each call is a network request."""

    def __init__(self, fs: "AbstractFileSystem", root: str) -> None:
        self.fs, self.root = fs, root

    @property
    def url(self) -> str:
        """Names the folder in messages and cache keys. It holds no credentials."""
        return str(self.fs.unstrip_protocol(self.root))

    def folder(self, path: str, *, private: bool = False) -> Self:
        """A backend confined to a folder of this one. A private one is for this user's eyes, and not for git."""
        inner = copy(self)
        inner.root = join(self.root, path)
        return inner

    def local_path(self, path: str) -> str | None:
        """Where the file is on this machine's disk, if it is."""
        return None

    def stat(self, path: str) -> Info | None:
        try:
            return self._info(path, self.fs.info(join(self.root, path)))
        except FileNotFoundError:
            return None

    def list(self, path: str) -> Iterable[Info]:
        """What is directly in a folder. A missing folder is empty."""
        folder = join(self.root, path).strip("/")
        try:
            found = self.fs.ls(join(self.root, path), detail=True)
        except FileNotFoundError:
            return []
        named = [(details["name"].strip("/"), details) for details in found]
        return [self._info(join(path, name.rpartition("/")[2]), details) for name, details in named if name != folder]

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        return bytes(self.fs.cat_file(join(self.root, path), start=start or None, end=end))

    def load(self, path: str) -> Snapshot:
        with _write_lock:
            if (info := self.stat(path)) is None:
                raise FileNotFoundError(path)
            return Snapshot(self.read(path), info.version)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        """Replace the whole file or nothing, and return its new version."""
        content, full = data if isinstance(data, bytes) else b"".join(data), join(self.root, path)
        with _write_lock:
            self._check(path, expect)
            self.fs.makedirs(full.rpartition("/")[0], exist_ok=True)
            self.fs.pipe_file(full, content)
            return self._info(path, self.fs.info(full)).version

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        """Add to a file that must still be as in `to`, and return its new version."""
        return self.write(path, to.data + data, to.version)

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all in it. A missing one is no error."""
        if (info := self.stat(path)) and info.is_dir:
            for child in self.list(path):  # not `fs.rm`, which reads names as patterns
                self.delete(child.path)
            with suppress(FileNotFoundError):
                self.fs.rmdir(join(self.root, path))
        elif info:
            self.fs.rm_file(join(self.root, path))

    @contextmanager
    def hold(self, path: str) -> Iterator[None]:
        """Claim a folder for one writer, or raise `Conflict` at once."""
        claim = (self.url, path)
        with _write_lock:
            if claim in _held:
                raise Conflict(f"{path} is in use by another writer.")
            _held.add(claim)
        try:
            yield
        finally:
            _held.remove(claim)

    def _check(self, path: str, expect: str | None) -> None:
        if expect != ANY and expect != (info.version if (info := self.stat(path)) else None):
            raise Conflict(f"{path} was changed by another writer.")

    def _info(self, path: str, details: dict[str, Any]) -> Info:
        changed = details.get("mtime") or details.get("created")
        modified = changed.timestamp() if changed and hasattr(changed, "timestamp") else changed
        size = details.get("size") or 0
        return Info(path, size, details["type"] == "directory", f"{size}-{modified}", modified)
