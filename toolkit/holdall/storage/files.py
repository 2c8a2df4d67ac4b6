"""One tree of virtual paths over any number of backends."""

import heapq
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from random import random

from holdall.errors import Conflict, Forbidden, HoldallError, NotFound
from holdall.storage.backend import ANY, Backend, BackendError, Data, Info, Snapshot
from holdall.storage.backend import MAX_DEPTH as MAX_DEPTH
from holdall.storage.mount import Mount
from holdall.storage.paths import STANDARD, is_legal, join, normalise, within

PATIENCE = 120.0

Write = Callable[[str, bytes, str | None], str]


class Files:
    """Every path is checked here. Only what is mounted exists, and the innermost mount wins.

    `reserved` gives the URLs of folders that no other mount may write to, though it may contain them.
    """

    def __init__(self, mounts: Mapping[str, Mount], reserved: Mapping[str, str] | None = None) -> None:
        self.mounts = {normalise(path): mount for path, mount in mounts.items()}
        self.reserved = {path: _comparable(url) for path, url in (reserved or {}).items()}

    def mount(self, path: str, mount: Mount | None) -> None:
        """Add a mount, or with None remove it."""
        others = {at: other for at, other in self.mounts.items() if at != normalise(path)}
        self.mounts = others | ({normalise(path): mount} if mount else {})

    def backend(self, path: str) -> Backend:
        with self._at(path) as (backend, _):
            return backend

    def local_path(self, path: str) -> str | None:
        """Where the file is on this machine's disk, if it is."""
        with self._at(path) as (backend, inner):
            return backend.local_path(inner)

    def stat(self, path: str) -> Info | None:
        path = normalise(path)
        if any(within(at, path) for at in self.mounts):
            return Info(path, is_dir=True)
        with self._at(path) as (backend, inner):
            info = backend.stat(inner)
        return info and info._replace(path=path)

    def list(self, path: str) -> list[Info]:
        """What is directly in a folder, by name. A missing folder is empty."""
        path, found = normalise(path), {}
        below = [at[len(path) :].strip("/").split("/")[0] for at in self.mounts if at != path and within(at, path)]
        if not below or self.mount_point(path):
            with self._at(path) as (backend, inner):
                found = {info.path.rpartition("/")[2]: info for info in filter(self._shows(path), backend.list(inner))}
        found |= {name: Info(name, is_dir=True) for name in below}
        return [found[name]._replace(path=join(path, name)) for name in sorted(found)]

    def walk(self, path: str) -> Iterator[Info]:
        """Every file under a folder, by name. On an object store that is one listing."""
        path = normalise(path)
        tops = [at for at in self.mounts if at != path and within(at, path)]
        tops += [path] if not tops or self.mount_point(path) else []
        return heapq.merge(*map(self._walk_mount, tops), key=lambda info: info.path.split("/"))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        with self._at(path) as (backend, inner):
            return backend.read(inner, start, end)

    def load(self, path: str) -> Snapshot:
        """The content, with the version that a conditional write needs."""
        with self._at(path) as (backend, inner):
            return backend.load(inner)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        """Replace the whole file or nothing. Raise `Conflict` unless it has version `expect`; None means absent."""
        with self._at(path, writing=True) as (backend, inner):
            return backend.write(inner, data, expect)

    def append(self, path: str, data: bytes, to: Snapshot) -> Snapshot:
        """Add to a file that must still be as in `to`."""
        with self._at(path, writing=True) as (backend, inner):
            return Snapshot(to.data + data, backend.append(inner, data, to))

    def update(self, path: str, change: Callable[[bytes | None], bytes], write: Write | None = None) -> Snapshot:
        """Read, change and `write` a file, again and again until no other writer got in between."""
        deadline, pause = time.monotonic() + PATIENCE, 0.002
        while True:
            before = None
            with suppress(NotFound):
                before = self.load(path)
            after = change(before.data if before else None)
            if before and after == before.data:
                return before
            try:
                return Snapshot(after, (write or self.write)(path, after, before.version if before else None))
            except Conflict:
                if time.monotonic() > deadline:
                    raise
                time.sleep(pause * random())
                pause = min(pause * 2, 0.25)

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all in it. A missing one is no error."""
        with self._at(path, writing=True) as (backend, inner):
            backend.delete(inner)

    @contextmanager
    def hold(self, path: str) -> Iterator[None]:
        """Claim a folder for one writer, or raise `Conflict` at once."""
        with ExitStack() as held:
            with self._at(path, writing=True) as (backend, inner):
                held.enter_context(backend.hold(inner))
            yield

    def _walk_mount(self, path: str) -> Iterator[Info]:
        with self._at(path) as (backend, inner):
            at = self.mount_point(path) or "/"
            for info in backend.walk(inner, self._shows(path)):
                yield info._replace(path=join(at, info.path))

    def _shows(self, path: str) -> Callable[[Info], bool]:
        """A test for what the backend lists under `path`: not hidden, and not covered by another mount."""
        at = self.mount_point(path) or "/"
        mount, inner = self.mounts[at], path[len(at) :].lstrip("/")
        covered = [other[len(at) :].lstrip("/") for other in self.mounts if other != path and within(other, path)]
        linked = {inner} if mount.hide and mount.backend.resolve(inner) != inner else set()

        def shows(info: Info) -> bool:
            follow = info.is_link or info.path.rpartition("/")[0] in linked
            if follow and info.is_dir:
                linked.add(info.path)
            if not is_legal(info.path) or any(within(info.path, folder) for folder in covered):
                return False
            return not mount.hides(info.path, follow=follow)

        return shows

    def mount_point(self, path: str) -> str | None:
        while path and path not in self.mounts:
            path = path.rpartition("/")[0]
        return path or ("/" if "/" in self.mounts else None)

    @contextmanager
    def _at(self, path: str, *, writing: bool = False) -> Iterator[tuple[Backend, str]]:
        """The backend and its path for a virtual path, with its failures named in the caller's terms."""
        path = normalise(path)
        if (at := self.mount_point(path)) is None:
            raise Forbidden(f"{path} is outside the workspace's folders: {', '.join(sorted(self.mounts))}.")
        mount, inner = self.mounts[at], path[len(at) :].lstrip("/")
        try:
            if mount.hides(inner):
                raise Forbidden(f"{path} is hidden, as files that may hold secrets are.")
            if writing:
                self._check_write(path, at, inner)
            yield mount.backend, inner
        except HoldallError:
            raise
        except FileNotFoundError as error:
            where = f" on {mount.backend.url}, or cannot be made there" if writing else ""
            raise NotFound(f"{path} does not exist{where}.") from error
        except OSError as error:
            raise BackendError(f"{path} on {mount.backend.url}: {error.strerror or error}") from error

    def _check_write(self, path: str, at: str, inner: str) -> None:
        backend = self.mounts[at].backend
        if not self.mounts[at].writable:
            places = ", ".join(sorted(place for place, other in self.mounts.items() if other.writable))
            raise Forbidden(f"{at} is read-only. You can write under: {places or 'no folder'}.")
        if not inner:
            raise Forbidden(f"{path} is a folder that the workspace needs.")
        if self.reserved:
            home, target = _comparable(backend.url), _comparable(join(backend.url, backend.resolve(inner)))
            for folder, url in self.reserved.items():
                if (within(target, url) or within(url, target)) and not (at in STANDARD and within(home, url)):
                    raise Forbidden(f"{path} is another way to {folder}, and is read-only.")


def _comparable(url: str) -> str:
    return url.casefold().replace(os.sep, "/")  # some disks ignore letter case
