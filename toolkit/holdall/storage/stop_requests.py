"""Asking the holder of a lock on disk to stop.

The request is a byte in the lock file, so it ends with that file. One thread listens for all of a process's holds.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from holdall.storage import disk
from holdall.storage.forks import after_fork
from holdall.storage.types import OnStop

POLL_SECONDS = 0.25

logger = logging.getLogger("holdall")


def ask_to_stop(lock_file: str) -> bool:
    """False if nobody has the lock."""
    try:
        descriptor = os.open(lock_file, os.O_RDWR | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0))
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        return disk.is_locked(descriptor) and os.write(descriptor, b"!") > 0
    finally:
        os.close(descriptor)


class _Listener:
    _is_polling: bool

    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)

    @contextmanager
    def listening(self, descriptor: int, on_stop: OnStop) -> Iterator[None]:
        """Call `on_stop` once, if a request comes for this open lock file."""
        if os.fstat(descriptor).st_size:  # It was meant for a holder that was killed.
            os.ftruncate(descriptor, 0)
        with self._lock:
            self._holds[descriptor] = on_stop
            if not self._is_polling:
                threading.Thread(target=self._poll, name="holdall-stop-requests", daemon=True).start()
                self._is_polling = True
        try:
            yield
        finally:
            with self._lock:
                self._holds.pop(descriptor, None)

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                if not self._holds:
                    self._is_polling = False
                    return
                asked = [descriptor for descriptor in self._holds if _has_request(descriptor)]
                callbacks = [self._holds.pop(descriptor) for descriptor in asked]
            for on_stop in callbacks:
                try:
                    on_stop()
                except Exception:  # The other holds still need this thread.
                    logger.exception("A run could not be told to stop.")

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._holds: dict[int, OnStop] = {}
        self._is_polling = False


def _has_request(descriptor: int) -> bool:
    try:
        return os.fstat(descriptor).st_size > 0
    except OSError:  # A network share may be away.
        return False


listening = _Listener().listening
