"""Knowing cheaply whether files have changed."""

import math
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from holdall.storage.backend import Backend
from holdall.storage.notify import Subscription, subscribe
from holdall.storage.paths import join, name_of, native_within
from holdall.storage.types import Info

REMOTE_SECONDS = 5.0
"""How often a remote backend is asked."""
RECHECK_SECONDS = 10.0
"""How often a large tree is compared anyway. The kernel does not report another machine's writes to a network share."""
SMALL_TREE = 64
"""Up to this many paths, comparing them all is as cheap as asking the kernel."""
MAX_FOLDERS = 200_000

_SECOND_NS = 1_000_000_000
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2 * _SECOND_NS

Wanted = Callable[[str, bool], bool]

_Mark = tuple[int, ...] | None
"""What is compared to notice a change. None stands for a path that does not exist."""
_UNSETTLED: _Mark = ()
"""Equals no real mark, so the path is looked at again."""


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
        self._backend = backend
        self._path = path
        self._wanted = wanted
        self._flat = flat
        self._optional = optional
        self._on_disk = backend.local_path("")
        self._scan: _Scan | None = None
        self._subscription: Subscription | None = None
        self._must_report = True
        self._next_look = 0.0

    def changed(self) -> bool:
        """Whether anything may have changed since the last call. True at first, and after `reset`."""
        if self._on_disk is not None:
            changed = self._look_on_disk(self._on_disk)
        elif time.monotonic() >= self._next_look:
            changed = self._poll()
        else:
            return False
        must_report = self._must_report
        self._must_report = False
        return changed or must_report

    def reset(self) -> None:
        self._must_report = True
        self._next_look = 0.0

    def retry(self) -> None:
        """Report a change at the next look, without looking any sooner."""
        self._must_report = True

    def _poll(self) -> bool:
        if self._backend.frozen and self.found:
            return False
        before = (self.found, self.faults)
        try:
            self.found = {info.path: info for info in self._list() if not info.is_dir}
            self.faults = {}
        except OSError as error:  # What was seen before stays.
            self.faults = {self._path: f"cannot be listed: {error}"}
        if self._backend.remote:
            is_idle = self._optional and not self.found and not self.faults
            self._next_look = math.inf if is_idle else time.monotonic() + REMOTE_SECONDS
        return before != (self.found, self.faults)

    def _list(self) -> Iterator[Info]:
        backend = self._backend
        wanted = self._wanted
        if wanted is None:
            info = backend.stat(self._path)
            if info:
                yield info
            return

        def keep(info: Info) -> bool:
            return wanted(name_of(info.path), info.is_dir)

        if self._flat:
            yield from backend.walk(self._path, keep)
            return
        for info in filter(keep, backend.list(self._path)):
            if info.is_dir:
                yield from backend.walk(info.path, keep)
            else:
                yield info

    def _look_on_disk(self, base: str) -> bool:
        if self._scan and self._is_quiet(self._scan):
            return False
        self._scan = _Scan(base, self._path, self._wanted)
        self._next_look = 0.0
        self.found = self._scan.found
        self.linked = self._scan.linked
        self.faults = self._scan.faults
        return True

    def _is_quiet(self, scan: "_Scan") -> bool:
        """Every path is compared with its mark, unless the kernel says that nothing happened to a large tree."""
        marks = scan.marks
        if len(marks) > SMALL_TREE:
            if time.monotonic() >= self._next_look:
                self._subscription = subscribe(scan.audible)
                self._next_look = time.monotonic() + RECHECK_SECONDS
            elif self._subscription and self._subscription.is_quiet():
                marks = {place: marks[place] for place in scan.inaudible}
        return all(_mark(_status(place)) == mark for place, mark in marks.items())


class _Entry(NamedTuple):
    path: str
    place: str
    """Where it is on disk."""
    is_link: bool


class _Scan:
    """One look at a tree on disk, nearest folders first."""

    def __init__(self, base: str, path: str, wanted: Wanted | None) -> None:
        self.found: dict[str, Info] = {}
        self.linked: dict[str, str] = {}
        self.faults: dict[str, str] = {}
        self.marks: dict[str, _Mark] = {}
        self.audible: list[str] = []
        """The folders and links whose changes the kernel can report."""
        self._base = base
        self._wanted = wanted
        self._followed: set[str] = set()
        top = self._place_of(path)
        self.inaudible = [top]
        """The places that can change with no word from the kernel: the top, and what does not exist yet."""
        self._pending = deque([_Entry(path, top, is_link=True)])  # A link may lie anywhere above the top.
        while self._pending:
            self._visit(self._pending.popleft())

    def _visit(self, entry: _Entry) -> None:
        status = _status(entry.place)
        if status is None:
            self.marks[entry.place] = None
            self.inaudible.append(entry.place)
            if os.path.islink(entry.place):
                self.faults[entry.path] = "is a broken link"
            return
        now = time.time_ns()
        is_settled = _is_settled(status, now)
        self.marks[entry.place] = _mark(status) if is_settled else _UNSETTLED
        real = os.path.realpath(entry.place) if entry.is_link else entry.place
        if entry.is_link or stat.S_ISDIR(status.st_mode):
            self.audible.append(entry.place)
        if stat.S_ISREG(status.st_mode):
            version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns if is_settled else now}"
            self.found[entry.path] = Info(entry.path, status.st_size, False, version, status.st_mtime)
            if real != self._place_of(entry.path):
                self.linked[entry.path] = real
        elif stat.S_ISDIR(status.st_mode) and self._wanted and real not in self._followed:
            self._enter(entry, real, self._wanted)

    def _enter(self, folder: _Entry, real: str, wanted: Wanted) -> None:
        if real != os.path.normpath(folder.place) and self._leads_too_far(folder.place, real):
            self.faults[folder.path] = "is a link to a folder above it, or to the home folder, and is not followed"
            return
        if len(self.audible) > MAX_FOLDERS:
            self.faults[folder.path] = f"and later paths are passed over: there are more than {MAX_FOLDERS:,} folders"
            self._pending.clear()
            return
        if folder.is_link:
            self._followed.add(real)
        try:
            with os.scandir(real) as listing:
                entries = [entry for entry in listing if wanted(entry.name, _counts_as_folder(entry))]
        except OSError as error:
            self.faults[folder.path] = f"cannot be listed: {error.strerror}"
            return
        self._pending += sorted(_Entry(join(folder.path, e.name), e.path, e.is_symlink()) for e in entries)

    def _leads_too_far(self, link: str, target: str) -> bool:
        home = os.path.realpath(os.path.expanduser("~"))
        return any(native_within(place, target) for place in (link, self._base, home))

    def _place_of(self, path: str) -> str:
        return os.path.join(self._base, path.replace("/", os.sep))


def _counts_as_folder(entry: os.DirEntry[str]) -> bool:
    """A broken link does, so that it is visited and reported."""
    if entry.is_symlink():
        return not os.path.isfile(entry)
    return entry.is_dir()


def _status(place: str) -> os.stat_result | None:
    try:
        return os.stat(place)
    except OSError:
        return None


def _mark(status: os.stat_result | None) -> _Mark:
    if status is None:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_settled(status: os.stat_result, now: int) -> bool:
    """File times advance in ticks, so a second change within the same tick would leave no trace."""
    changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns  # There, ctime is when it was made.
    has_whole_seconds = changed % _SECOND_NS == 0
    tick = _COARSE_TICK_NS if has_whole_seconds else _FINE_TICK_NS
    return abs(now - changed) > tick
