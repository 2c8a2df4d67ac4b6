"""One writer's claim on a conversation: a lock on disk, or a lease on an object store."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from weakref import WeakValueDictionary

from holdall import concurrency
from holdall.history import Session
from holdall.storage.forks import after_fork

_claims: "WeakValueDictionary[tuple[str, str], Claim]" = WeakValueDictionary()
"""The claims that are held in this process."""
after_fork(_claims.clear)


class Claim:
    """While any `with` block on it is open, in any thread, other writers are refused."""

    def __init__(self, session: Session, workspace_url: str) -> None:
        self._session = session
        self._key = (workspace_url, session.folder)
        self._lock = threading.RLock()
        self._hold: ExitStack | None = None
        self._open_blocks = 0
        self._scope: concurrency.Scope | None = None  # Of the work that took the claim.
        self._kept_by: threading.Thread | None = None
        self._is_free = threading.Event()
        self._is_free.set()

    @property
    def is_in_use(self) -> bool:
        return self._open_blocks > 0

    def __enter__(self) -> None:
        self.open()

    def open(self, on_stop: Callable[[], None] | None = None) -> None:
        """Enter a block. `on_stop` is called if another process asks this writer to stop."""
        with self._lock:
            if self._hold is None:
                self._take(on_stop)
            self._open_blocks += 1

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._open_blocks -= 1
            self._release_if_unused()

    def keep(self) -> None:
        """Stay the writer after the block ends, while the caller's own code calls the model or a tool."""
        self._kept_by = threading.current_thread()

    def let_go(self) -> None:
        """Undo `keep`."""
        with self._lock:
            self._kept_by = None
            self._release_if_unused()

    def wait_if_cancelled(self) -> None:
        """A run that was cancelled needs a moment to store what it has. The next one should not fail for that."""
        if self._scope and self._scope.is_cancelled and self._scope is not concurrency.current.get():
            self._is_free.wait(concurrency.WIND_DOWN_SECONDS)

    def _take(self, on_stop: Callable[[], None] | None) -> None:
        if other := _claims.get(self._key):
            other.wait_if_cancelled()
            # A thread that has moved on to another writer is no longer in the middle of the first one's step.
            if other._kept_by is threading.current_thread():
                other.let_go()
        hold = ExitStack()
        hold.enter_context(self._session.hold(on_stop=on_stop))
        self._hold = hold
        self._scope = concurrency.current.get()
        self._is_free.clear()
        _claims[self._key] = self

    def _release_if_unused(self) -> None:
        if self._hold is None or self._open_blocks or self._kept_by:
            return
        hold = self._hold
        self._hold = None
        _claims.pop(self._key, None)
        try:
            hold.close()
        finally:
            self._scope = None
            self._is_free.set()
