"""Knowing cheaply whether files have changed."""

import os
import stat
import time
from collections.abc import Callable, Sequence

from holdall.storage.backend import Backend, Info
from holdall.storage.notify import Subscription, subscribe
from holdall.storage.paths import join, within

REMOTE_SECONDS = 3.0
RECHECK_SECONDS = 10.0
"""The kernel does not report what another machine writes to a network share."""
SMALL_TREE = 64
MAX_FOLDERS = 200_000

_Mark = tuple[int, ...] | None
_UNSETTLED: _Mark = ()


class Watch:
    """Watches paths of a backend: each a file, or a folder with all under it. They need not exist yet.

    `wanted(name, is_dir)` leaves out what does not matter. Use one watch from one thread at a time.
    """

    def __init__(
        self, backend: Backend, paths: Sequence[str], wanted: Callable[[str, bool], bool] = lambda name, is_dir: True
    ) -> None:
        self.found: dict[str, Info] = {}
        """The files at the last look, by path. Links are followed wherever they lead."""
        self.linked: dict[str, str] = {}
        """The real place of each of them that was reached through a link."""
        self.faults: dict[str, str] = {}
        """Why a path could not be looked at."""
        self._backend, self._paths, self._wanted = backend, paths, wanted
        self._base = backend.local_path("")
        self._marks: dict[str, _Mark] = {}
        self._anchors: list[str] = []
        self._heard: list[str] = []
        self._subscription: Subscription | None = None
        self._forced, self._again, self._due = True, False, 0.0

    def changed(self) -> bool:
        """Whether anything may have changed since the last call. True at first, and after `reset`."""
        forced, self._forced = self._forced, False
        if self._base is None:
            return (time.monotonic() >= self._due and self._list()) or forced
        if self._marks and self._is_quiet():
            return forced
        self._walk(self._base)
        return True

    def reset(self) -> None:
        self._forced, self._due = True, 0.0

    def retry(self) -> None:
        """Report a change at the next look, without looking any sooner."""
        self._again = True

    def _list(self) -> bool:
        before, self._again = self._again or (self.found, self.faults), False
        try:
            listed = [(top, info) for top in self._paths for info in self._backend.tree(top)]
        except OSError as error:  # what was seen before stays
            self.faults = {self._paths[0]: f"cannot be listed: {error}"}
        else:
            self.faults = {}
            self.found = {info.path: info for top, info in listed if self._is_wanted(info.path[len(top) :])}
        self._due = time.monotonic() + REMOTE_SECONDS * self._backend.remote
        return before != (self.found, self.faults)

    def _is_wanted(self, path: str) -> bool:
        *folders, name = path.strip("/").split("/")
        return not name or (self._wanted(name, False) and all(self._wanted(folder, True) for folder in folders))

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
        self._anchors, self._heard, self._due = [os.path.join(base, path) for path in self._paths], [], 0.0
        followed: set[str] = set()
        pending = [(path, place, True) for path, place in zip(self._paths, self._anchors, strict=True)]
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
            elif not stat.S_ISDIR(status.st_mode) or real in followed:
                continue
            elif real != os.path.normpath(place) and _encloses(real, place, base):
                self.faults[path] = "is a link to a folder above it, or to the home folder, and is not followed"
            elif len(self._heard) > MAX_FOLDERS:
                self.faults[path] = f"and later paths are passed over: there are more than {MAX_FOLDERS:,} folders"
                break
            else:
                if is_link:
                    followed.add(real)
                pending += self._entries(path, real)

    def _entries(self, path: str, place: str) -> list[tuple[str, str, bool]]:
        try:
            with os.scandir(place) as entries:
                return sorted(
                    (join(path, entry.name), entry.path, entry.is_symlink())
                    for entry in entries
                    if self._wanted(entry.name, not os.path.isfile(entry) if entry.is_symlink() else entry.is_dir())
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
