"""One folder on any fsspec filesystem. Subclasses add the guarantees that their kind of storage can give."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Self

from holdall.errors import HoldallError
from holdall.storage.credentials import bare, scrub
from holdall.storage.forks import ProcessLocks
from holdall.storage.paths import HOLD, MAX_DEPTH, TEMPORARY, join, name_of, parent_of
from holdall.storage.types import ANY, BackendError, Data, OnStop, Snapshot, changed
from holdall.storage.types import Info as Info

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_writes = ProcessLocks()


class Connection:
    """The filesystem that a backend shares with its folders. A forked child gets one of its own, with new sockets."""

    def __init__(self, fs: "AbstractFileSystem") -> None:
        # A parent's filesystem stays here, because closing it would close the parent's sockets too.
        self._by_process = {os.getpid(): fs}

    def __reduce__(self) -> tuple[type[Self], tuple["AbstractFileSystem"]]:
        return type(self), (self.fs,)

    @property
    def fs(self) -> "AbstractFileSystem":
        process = os.getpid()
        if process not in self._by_process:
            inherited = next(iter(self._by_process.values()))
            self._by_process.setdefault(process, _reopened(inherited))
        return self._by_process[process]


def _reopened(fs: "AbstractFileSystem") -> "AbstractFileSystem":
    """A filesystem that works from a thread of its own cannot go on without it. Any other is left as it is."""
    if not fs.async_impl:
        return fs
    reopen, arguments = fs.__reduce__()
    return reopen(*arguments)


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
        self.root = root
        self._connection = Connection(fs)
        self._url = bare(url or fs.unstrip_protocol(root))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    @property
    def fs(self) -> "AbstractFileSystem":
        return self._connection.fs

    @property
    def url(self) -> str:
        """Names the folder in messages and cache keys. It has forward slashes, and no credentials."""
        return self._url

    def folder(self, path: str, *, private: bool = False) -> Self:
        """A backend confined to a folder of this one. A private one is for this user's eyes, and not for git."""
        inner = copy(self)
        inner.root = join(self.root, path)
        inner._url = join(self.url, path)
        return inner

    def restore_privacy(self) -> None:
        """Close a private folder to other accounts and to git, if it exists. Only a local disk has such settings."""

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
        return [info for info in self._children(path) if is_listed(info.path)]

    def walk(self, path: str, keep: Callable[[Info], bool] = bool) -> Iterator[Info]:
        """Every file under a folder, by name. A folder that `keep` refuses is not entered."""
        entries = [iter(sorted(filter(keep, self.list(path))))]
        open_folders = [self.resolve(path)]
        while entries:
            info = next(entries[-1], None)
            if info is None:
                entries.pop()
                open_folders.pop()
            elif not info.is_dir:
                yield info
            else:
                place = self.resolve(info.path) if info.is_link else join(open_folders[-1], name_of(info.path))
                leads_back_up = place in open_folders
                if not leads_back_up and len(open_folders) <= MAX_DEPTH:
                    entries.append(iter(sorted(filter(keep, self.list(info.path)))))
                    open_folders.append(place)

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        with self._asking(path):
            self.fs.invalidate_cache()
            return bytes(self.fs.cat_file(self._full(path), start=start or None, end=end))

    def load(self, path: str) -> Snapshot:
        with _writes.locked():
            info = self.stat(path)
            if info is None:
                raise FileNotFoundError(path)
            return Snapshot(self.read(path), info.version)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        """Replace the whole file or nothing, and return its new version."""
        content = data if isinstance(data, bytes) else b"".join(data)
        full = self._full(path)
        with _writes.locked(), self._asking(path):
            self._check(path, expect)
            self.fs.makedirs(parent_of(full), exist_ok=True)
            self.fs.pipe_file(full, content)
            return self._info(path, self.fs.info(full)).version

    def write_executable(self, path: str, data: Data, expect: str | None = ANY) -> str:
        """`write`, and mark the file as a program where the storage has a way to."""
        return self.write(path, data, expect)

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        """Add to a file that must still be as in `to`, and return its new version."""
        return self.write(path, to.data + data, to.version)

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all in it. A missing one is no error."""
        info = self.stat(path)
        if info is None:
            return
        if not info.is_dir:
            self.delete_file(path)
            return
        for child in self._children(path):  # `fs.rm` would read names as patterns.
            if is_plain(child.path):
                self.delete(child.path)
        with suppress(FileNotFoundError), self._asking(path):
            self.fs.rmdir(self._full(path))

    def delete_file(self, path: str) -> None:
        with suppress(FileNotFoundError), self._asking(path):
            self.fs.rm_file(self._full(path))

    @contextmanager
    def hold(self, path: str, on_stop: OnStop | None = None) -> Iterator[None]:
        """Claim a folder for one writer, or raise `Conflict` at once."""
        from holdall.storage import leases

        key = self._claim_key(path)
        with ExitStack() as held:
            claim = held.enter_context(leases.claimed(key, path, on_stop))
            if self.remote:
                is_new = held.enter_context(leases.leased(key, path, self, hold_file(path), claim))
                if is_new:
                    self._forget_versions(path)
            yield

    def ask_to_stop(self, path: str) -> bool:
        """Ask the holder of a folder to stop. False if there is none."""
        from holdall.storage import leases

        if leases.stop_in_this_process(self._claim_key(path)):
            return True
        return self.remote and leases.stop_elsewhere(self, hold_file(path))

    def _claim_key(self, path: str) -> Hashable:
        url = join(self.url, path)
        if self.remote:  # Two servers can have a bucket of the same name, so the URL does not tell them apart.
            return id(self.fs), url
        return url

    def _forget_versions(self, path: str) -> None:
        """Others may have changed this folder, so what was remembered about its files no longer holds."""

    def _children(self, path: str) -> Iterator[Info]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), self._asking(path):
            self.fs.invalidate_cache()
            found = self.fs.ls(self._full(path), detail=True)
        by_name = {details["name"].strip("/"): details for details in found}
        by_name.pop(self._full(path).strip("/"), None)  # Some filesystems list the folder itself.
        for name, details in by_name.items():
            yield self._info(join(path, name_of(name)), details)

    def _full(self, path: str) -> str:
        return join(self.root, path)

    @contextmanager
    def _asking(self, path: str) -> Iterator[None]:
        """Turn a filesystem's own exceptions into `BackendError`, without the credentials that some of them quote."""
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
        if expect == ANY:
            return
        info = self.stat(path)
        current = info.version if info else None
        if current != expect:
            raise changed(path)

    def _info(self, path: str, details: dict[str, Any]) -> Info:
        """Each filesystem has its own names for the time and the version of a file."""
        modified = details.get("mtime") or details.get("last_modified") or details.get("created")
        if isinstance(modified, datetime):
            modified = modified.timestamp()
        elif not isinstance(modified, int | float):
            modified = None
        size = details.get("size") or 0
        version = details.get("generation") or details.get("etag") or f"{size}-{modified or details.get('CRC')}"
        return Info(path, size, details["type"] == "directory", str(version), modified)


def hold_file(folder: str) -> str:
    """The lock or lease of a folder. It lies beside the folder, so that the holder can delete or rename that."""
    digest = sha256(name_of(folder).encode(errors="surrogatepass")).hexdigest()
    return join(parent_of(folder), HOLD + digest[:20])


def is_plain(path: str) -> bool:
    """False for a folder marker, and for a key or archive entry that could be taken for another path."""
    return {"", ".", ".."}.isdisjoint(path.split("/"))


def is_listed(path: str) -> bool:
    return is_plain(path) and not name_of(path).startswith(TEMPORARY)
