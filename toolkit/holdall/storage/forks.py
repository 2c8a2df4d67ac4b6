"""A forked child has its parent's memory but not its threads, so a lock that one of them held would never open."""

import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

FORK_PATIENCE_SECONDS = 60.0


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


class _ForkGate:
    """Makes a fork wait for the threads that are inside.

    Logging and thread pools take their own locks before a fork, and those threads may need them. Both are imported
    above, because the hook that is registered last runs first.
    """

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    @contextmanager
    def inside(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._forks or thread in self._threads)
            self._threads.append(thread)
        try:
            yield
        finally:
            with self._changed:
                if thread in self._threads:
                    self._threads.remove(thread)
                self._changed.notify_all()

    def _close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: set(self._threads) <= {threading.get_ident()}, FORK_PATIENCE_SECONDS)

    def _open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._threads: list[int] = []
        self._forks = 0


no_fork = _ForkGate().inside
"""Wrap work in a C library whose state a child cannot inherit, such as an open SQLite connection."""
