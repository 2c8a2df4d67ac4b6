"""One folder on any fsspec filesystem. Subclasses add the guarantees that their kind of storage can give."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import datetime
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Self

from holdall.errors import Conflict, HoldallError, StorageError
from holdall.storage.credentials import bare, scrub
from holdall.storage.paths import join

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

ANY: Final = "*"
"""As the expected version of a write: replace whatever is there. None means that nothing may be there."""

MAX_DEPTH = 100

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
    is_link: bool = False


class Snapshot(NamedTuple):
    data: bytes
    version: str


class BackendError(StorageError, OSError):
    """The storage refused a request, or could not be reached."""


class Backend:
    """Paths are relative to the root, and already normalised. Conditional writes hold within this process only."""

    remote = False
    """Whether each call is a network request."""
    frozen = False
    """Whether its files never change, as those of an open archive do not."""
    shareable = True
    """Whether another process can open the same files."""
    arbitrates = False
    """Whether conditional writes hold between processes too."""

    def __init__(self, fs: "AbstractFileSystem", root: str, url: str | None = None) -> None:
        self.fs, self.root, self._url = fs, root, bare(url or fs.unstrip_protocol(root))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    @property
    def url(self) -> str:
        """Names the folder in messages and cache keys. It holds no credentials."""
        return self._url

    def folder(self, path: str, *, private: bool = False) -> Self:
        """A backend confined to a folder of this one. A private one is for this user's eyes, and not for git."""
        inner = copy(self)
        inner.root, inner._url = join(self.root, path), join(self.url, path)
        return inner

    def local_path(self, path: str) -> str | None:
        """Where the file is on this machine's disk, if it is."""
        return None

    def resolve(self, path: str) -> str:
        """The path that `path` stands for, once links are followed."""
        return path

    def stat(self, path: str) -> Info | None:
        with suppress(FileNotFoundError, NotADirectoryError), self._asking(path):
            self.fs.invalidate_cache()
            return self._info(path, self.fs.info(self._full(path)))
        return None

    def list(self, path: str) -> Iterable[Info]:
        """What is directly in a folder. A missing folder is empty."""
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), self._asking(path):
            self.fs.invalidate_cache()
            found = self.fs.ls(self._full(path), detail=True)
        named = {details["name"].strip("/"): details for details in found}
        named.pop(self._full(path).strip("/"), None)  # the folder's own marker
        infos = (self._info(join(path, name.rpartition("/")[2]), details) for name, details in named.items())
        return [info for info in infos if is_plain(info.path)]

    def walk(self, path: str, keep: Callable[[Info], bool] = bool, _above: tuple[str, ...] = ()) -> Iterator[Info]:
        """Every file under a folder, by name. A folder that `keep` refuses need not be entered."""
        above = _above or (self.resolve(path),)
        for info in sorted(filter(keep, self.list(path))):
            if not info.is_dir:
                yield info
                continue
            place = self.resolve(info.path) if info.is_link else join(above[-1], info.path.rpartition("/")[2])
            if place not in above and len(above) < MAX_DEPTH:  # a link may lead back up
                yield from self.walk(info.path, keep, (*above, place))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        with self._asking(path):
            self.fs.invalidate_cache()
            return bytes(self.fs.cat_file(self._full(path), start=start or None, end=end))

    def load(self, path: str) -> Snapshot:
        with _write_lock:
            if (info := self.stat(path)) is None:
                raise FileNotFoundError(path)
            return Snapshot(self.read(path), info.version)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        """Replace the whole file or nothing, and return its new version."""
        content, full = data if isinstance(data, bytes) else b"".join(data), self._full(path)
        with _write_lock, self._asking(path):
            self._check(path, expect)
            self.fs.makedirs(full.rpartition("/")[0], exist_ok=True)
            self.fs.pipe_file(full, content)
            return self._info(path, self.fs.info(full)).version

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        """Add to a file that must still be as in `to`, and return its new version."""
        return self.write(path, to.data + data, to.version)

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all in it. A missing one is no error."""
        with suppress(FileNotFoundError), self._asking(path):
            if (info := self.stat(path)) and info.is_dir:
                for child in self.list(path):  # not `fs.rm`, which reads names as patterns
                    self.delete(child.path)
                self.fs.rmdir(self._full(path))
            elif info:
                self.fs.rm_file(self._full(path))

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

    def _full(self, path: str) -> str:
        return join(self.root, path)

    @contextmanager
    def _asking(self, path: str) -> Iterator[None]:
        """Each filesystem has exceptions of its own, and some of them quote credentials."""
        try:
            yield
        except (HoldallError, NotADirectoryError):
            raise
        except FileNotFoundError:
            raise FileNotFoundError(join(self.url, path)) from None
        except Exception as error:
            cause = scrub(str(error) or type(error).__name__, self.fs.storage_options)
            raise BackendError(f"{join(self.url, path)}: {cause}") from None

    def _check(self, path: str, expect: str | None) -> None:
        if expect != ANY and expect != (info.version if (info := self.stat(path)) else None):
            raise changed(path)

    def _info(self, path: str, details: dict[str, Any]) -> Info:
        when = details.get("mtime") or details.get("last_modified") or details.get("created")
        modified = when.timestamp() if isinstance(when, datetime) else when if isinstance(when, int | float) else None
        size = details.get("size") or 0
        version = details.get("generation") or details.get("etag") or f"{size}-{modified or details.get('CRC')}"
        return Info(path, size, details["type"] == "directory", str(version), modified)


def changed(path: str) -> Conflict:
    return Conflict(f"{path} was changed by another writer.")


def is_plain(path: str) -> bool:
    """False for a folder marker, and for a key or archive entry that could be taken for another path."""
    return {"", ".", ".."}.isdisjoint(path.split("/"))
