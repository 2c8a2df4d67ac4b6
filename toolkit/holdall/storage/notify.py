"""The kernel's word that nothing has happened to some paths, on Linux.

The process has one inotify instance and no thread for it. The kernel queues an event before the write returns, so
emptying the queue on demand misses nothing; an observer thread could still be holding the event.
"""

import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache


class _Inotify:
    def __init__(self) -> None:
        from watchdog.observers import inotify_c

        self.calls, self.pid, self.descriptor = inotify_c, os.getpid(), inotify_c.inotify_init()
        os.set_blocking(self.descriptor, False)  # raises if the system is out of instances
        os.set_inheritable(self.descriptor, False)
        self.lock, self.events = threading.Lock(), 0
        self.users: Counter[int] = Counter()
        self.released: list[list[int]] = []

    def add(self, places: Iterable[str], watches: list[int]) -> bool:
        flags = self.calls.InotifyConstants
        mask = flags.IN_ALL_EVENTS & ~(flags.IN_ACCESS | flags.IN_OPEN | flags.IN_CLOSE_NOWRITE)
        with self.lock:
            for place in places:
                if (watch := self.calls.inotify_add_watch(self.descriptor, os.fsencode(place), mask)) < 0:
                    return False
                watches.append(watch)
                self.users[watch] += 1
        return True

    def count_events(self) -> int:
        with self.lock, suppress(BlockingIOError):
            while self.released:  # not in the finalizer, which may run while this thread holds the lock
                for watch in self.released.pop():
                    self.users[watch] -= 1
                    if not self.users[watch]:
                        del self.users[watch]
                        self.calls.inotify_rm_watch(self.descriptor, self.calls.WatchDescriptor(watch))
            while os.read(self.descriptor, 65536):
                self.events += 1
        return self.events


class Subscription:
    def __init__(self, inotify: _Inotify, watches: list[int]) -> None:
        self._inotify, self._seen = inotify, inotify.count_events()
        weakref.finalize(self, inotify.released.append, watches)

    def is_quiet(self) -> bool:
        """Whether no subscribed path in this process had an event since the last call."""
        if self._inotify.pid != os.getpid():  # a forked child must not take its parent's events
            return False
        before, self._seen = self._seen, self._inotify.count_events()
        return before == self._seen


def subscribe(places: Iterable[str]) -> Subscription | None:
    """Listen to files, and to what is directly in folders. None if the system cannot, or is out of watches."""
    if sys.platform != "linux":
        return None
    try:
        with _starting:
            inotify = _shared(os.getpid())
    except OSError:
        return None
    watches: list[int] = []
    if inotify.add(places, watches):
        return Subscription(inotify, watches)
    inotify.released.append(watches)
    inotify.count_events()  # gives the watches back
    return None


_starting = threading.Lock()


@cache
def _shared(pid: int) -> _Inotify:
    return _Inotify()
