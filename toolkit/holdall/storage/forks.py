"""A forked child has its parent's memory but not its threads, so a lock that one of them held would never open."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in every child that this process forks."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(after_in_child=reset)


class ProcessLocks:
    """One re-entrant lock for each key, shared by this process's threads. A child starts with all of them open."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)

    @contextmanager
    def locked(self, key: Hashable = None) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(key, threading.RLock())
        with lock:
            yield

    def _reset(self) -> None:
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()
