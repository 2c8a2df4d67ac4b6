"""The kernel's word that nothing has happened to some paths, on Linux.

The process has one inotify instance and no thread for it. The kernel queues an event before the write returns, so
emptying the queue on demand misses nothing. An observer thread could still be holding the event.
"""

import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from holdall.storage.forks import ProcessLocks

_READ_BYTES = 65_536

_starting = ProcessLocks()


class _Inotify:
    def __init__(self) -> None:
        from watchdog.observers import inotify_c

        self.process = os.getpid()
        self.descriptor = inotify_c.inotify_init()
        os.set_blocking(self.descriptor, False)  # This raises if the system was out of instances.
        os.set_inheritable(self.descriptor, False)
        self.released: list[list[int]] = []
        """Watches to give back. A finalizer only lists them, because it may run while its thread has the lock."""
        self._calls = inotify_c
        self._lock = threading.Lock()
        self._events = 0
        self._users: Counter[int] = Counter()

    def add(self, places: Iterable[str]) -> list[int] | None:
        """A watch for each place, or None if the system is out of watches."""
        flags = self._calls.InotifyConstants
        changes = flags.IN_ALL_EVENTS & ~(flags.IN_ACCESS | flags.IN_OPEN | flags.IN_CLOSE_NOWRITE)
        watches: list[int] = []
        with self._lock:
            for place in places:
                watch = self._calls.inotify_add_watch(self.descriptor, os.fsencode(place), changes)
                if watch < 0:
                    self._give_back(watches)
                    return None
                watches.append(watch)
                self._users[watch] += 1
        return watches

    def count_events(self) -> int:
        """A number that grows whenever something has happened."""
        with self._lock:
            while self.released:
                self._give_back(self.released.pop())
            with suppress(BlockingIOError):
                while os.read(self.descriptor, _READ_BYTES):
                    self._events += 1
            return self._events

    def _give_back(self, watches: list[int]) -> None:
        for watch in watches:
            self._users[watch] -= 1
            if not self._users[watch]:
                del self._users[watch]
                self._calls.inotify_rm_watch(self.descriptor, self._calls.WatchDescriptor(watch))


class Subscription:
    def __init__(self, inotify: _Inotify, watches: list[int]) -> None:
        self._inotify = inotify
        self._seen = inotify.count_events()
        weakref.finalize(self, inotify.released.append, watches)

    def is_quiet(self) -> bool:
        """Whether no subscribed path in this process had an event since the last call."""
        if self._inotify.process != os.getpid():  # A forked child must not take its parent's events.
            return False
        before = self._seen
        self._seen = self._inotify.count_events()
        return before == self._seen


def subscribe(places: Iterable[str]) -> Subscription | None:
    """Listen to files, and to what is directly in folders. None if the system cannot, or is out of watches."""
    if sys.platform != "linux":
        return None
    try:
        with _starting.locked():
            inotify = _shared(os.getpid())
    except OSError:
        return None
    watches = inotify.add(places)
    if watches is None:
        return None
    return Subscription(inotify, watches)


@cache
def _shared(process: int) -> _Inotify:
    return _Inotify()
