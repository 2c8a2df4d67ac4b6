"""Knowing cheaply whether files have changed."""

import math
import os
import stat
import time
from collections.abc import Callable, Iterator

from holdall.storage.backend import Backend, Info
from holdall.storage.notify import Subscription, subscribe
from holdall.storage.paths import join, within

REMOTE_SECONDS = 5.0
RECHECK_SECONDS = 10.0
"""The kernel does not report what another machine writes to a network share."""
SMALL_TREE = 64
MAX_FOLDERS = 200_000

Wanted = Callable[[str, bool], bool]
_Mark = tuple[int, ...] | None
_UNSETTLED: _Mark = ()


class Watch:
    """Watches a folder with all under it that is `wanted(name, is_dir)`, or without `wanted` one file.

    The path need not exist yet. Use one watch from one thread at a time. Two settings save remote requests: `flat`
    lists the whole tree at once, unwanted folders included, and an `optional` path with nothing in it is not asked
    about again until `reset`.
    """

    def __init__(
        self, backend: Backend, path: str, wanted: Wanted | None = None, *, flat: bool = False, optional: bool = False
    ) -> None:
        self.found: dict[str, Info] = {}
        """The files at the last look, by path. Links are followed wherever they lead."""
        self.linked: dict[str, str] = {}
        """The real place of each of them that was reached through a link."""
        self.faults: dict[str, str] = {}
        """Why a path could not be looked at."""
        self._backend, self._path, self._wanted, self._flat, self._optional = backend, path, wanted, flat, optional
        self._base = backend.local_path("")
        self._marks: dict[str, _Mark] = {}
        self._anchors: list[str] = []
        self._heard: list[str] = []
        self._subscription: Subscription | None = None
        self._again, self._due = True, 0.0

    def changed(self) -> bool:
        """Whether anything may have changed since the last call. True at first, and after `reset`."""
        if self._base is None:
            if time.monotonic() < self._due:
                return False
            changed = self._poll()
        elif changed := not (self._marks and self._is_quiet()):
            self._walk(self._base)
        again, self._again = self._again, False
        return changed or again

    def reset(self) -> None:
        self._again, self._due = True, 0.0

    def retry(self) -> None:
        """Report a change at the next look, without looking any sooner."""
        self._again = True

    def _poll(self) -> bool:
        before, backend = (self.found, self.faults), self._backend
        if backend.frozen and self.found:
            return False
        try:
            self.found, self.faults = {info.path: info for info in self._list() if not info.is_dir}, {}
        except OSError as error:  # what was seen before stays
            self.faults = {self._path: f"cannot be listed: {error}"}
        idle = self._optional and not self.found and not self.faults
        self._due = 0.0 if not backend.remote else math.inf if idle else time.monotonic() + REMOTE_SECONDS
        return before != (self.found, self.faults)

    def _list(self) -> Iterator[Info]:
        backend, wanted = self._backend, self._wanted
        if not wanted:
            yield from filter(None, [backend.stat(self._path)])
            return

        def keep(info: Info) -> bool:
            *folders, name = info.path[len(self._path) :].strip("/").split("/")
            return wanted(name, info.is_dir) and all(wanted(folder, True) for folder in folders)

        for info in [Info(self._path, is_dir=True)] if self._flat else filter(keep, backend.list(self._path)):
            yield from backend.walk(info.path, keep) if info.is_dir else [info]

    def _is_quiet(self) -> bool:
        """Every path is compared with its mark, unless the kernel says that nothing happened to a large tree."""
        marks = self._marks
        if len(marks) > SMALL_TREE:
            if time.monotonic() >= self._due:
                self._subscription, self._due = subscribe(self._heard), time.monotonic() + RECHECK_SECONDS
            elif self._subscription and self._subscription.is_quiet():
                marks = {place: marks[place] for place in self._anchors}
        return all(_mark(_status(place)) == mark for place, mark in marks.items())

    def _walk(self, base: str) -> None:
        self.found, self.linked, self.faults, self._marks = {}, {}, {}, {}
        self._anchors, self._heard, self._due = [os.path.join(base, self._path)], [], 0.0
        followed: set[str] = set()
        pending = [(self._path, self._anchors[0], True)]
        for path, place, is_link in pending:  # grows as folders are read
            status, now = _status(place), time.time_ns()
            settled = status is None or _is_settled(status, now)
            self._marks[place] = _mark(status) if settled else _UNSETTLED
            if status is None:
                self._anchors.append(place)
                if os.path.islink(place):
                    self.faults[path] = "is a broken link"
                continue
            real = os.path.realpath(place) if is_link else place
            if is_link or stat.S_ISDIR(status.st_mode):
                self._heard.append(place)
            if stat.S_ISREG(status.st_mode):
                version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns if settled else now}"
                self.found[path] = Info(path, status.st_size, False, version, status.st_mtime)
                if real != f"{base}/{path}":
                    self.linked[path] = real
            elif not (self._wanted and stat.S_ISDIR(status.st_mode)) or real in followed:
                continue
            elif real != os.path.normpath(place) and _encloses(real, place, base):
                self.faults[path] = "is a link to a folder above it, or to the home folder, and is not followed"
            elif len(self._heard) > MAX_FOLDERS:
                self.faults[path] = f"and later paths are passed over: there are more than {MAX_FOLDERS:,} folders"
                break
            else:
                if is_link:
                    followed.add(real)
                pending += self._entries(path, real, self._wanted)

    def _entries(self, path: str, place: str, wanted: Wanted) -> list[tuple[str, str, bool]]:
        try:
            with os.scandir(place) as entries:
                return sorted(
                    (join(path, entry.name), entry.path, entry.is_symlink())
                    for entry in entries
                    if wanted(entry.name, not os.path.isfile(entry) if entry.is_symlink() else entry.is_dir())
                )
        except OSError as error:
            self.faults[path] = f"cannot be listed: {error.strerror}"
            return []


def _encloses(folder: str, *places: str) -> bool:
    return any(within(place, folder) for place in (*places, os.path.realpath(os.path.expanduser("~"))))


def _status(place: str) -> os.stat_result | None:
    try:
        return os.stat(place)
    except OSError:
        return None


def _mark(status: os.stat_result | None) -> _Mark:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _is_settled(status: os.stat_result, now: int) -> bool:
    """File times advance in ticks, so a second change within the same tick would leave no trace."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return abs(now - status.st_ctime_ns) > tick
