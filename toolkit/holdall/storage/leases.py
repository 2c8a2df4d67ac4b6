"""One writer for a folder, on storage that has no locks.

A lease is a small file that its holder creates, rewrites from a timer, and deletes. If the holder dies, the file grows
old and the next writer takes it over. A holder that was only paused is stopped by its own conditional writes.
"""

import atexit
import json
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

from holdall.errors import Conflict, StorageError
from holdall.storage.forks import ProcessLocks, after_fork
from holdall.storage.types import Info, Snapshot, in_use

RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 15.0
"""A lease that was not rewritten for this long has run out."""
LINGER_SECONDS = 0.25
"""A holder that comes back this soon keeps its lease between holds, which saves two requests each time."""
LINGER_PATIENCE_SECONDS = 1.0
"""How long a newcomer waits for a lease that may only be lingering."""
RELEASE_PATIENCE_SECONDS = 2.0
"""How long the end of a hold waits for a server that does not answer."""
_POLL_SECONDS = 0.1

_registry = ProcessLocks()
_claims: set[Hashable] = set()
_leases: "WeakValueDictionary[Hashable, Lease]" = WeakValueDictionary()
_live_tokens: set[str] = set()
after_fork(_claims.clear)
after_fork(_leases.clear)


class Store(Protocol):
    """What a lease needs of a backend."""

    def stat(self, path: str) -> Info | None: ...
    def load(self, path: str) -> Snapshot: ...
    def write(self, path: str, data: bytes, expect: str | None) -> str: ...
    def delete_file(self, path: str) -> None: ...


@contextmanager
def claimed(key: Hashable, folder: str) -> Iterator[None]:
    """Keep the other threads of this process out."""
    with _registry.locked():
        if key in _claims:
            raise in_use(folder)
        _claims.add(key)
    try:
        yield
    finally:
        _claims.discard(key)


@contextmanager
def leased(key: Hashable, folder: str, store: Store, file: str) -> Iterator[bool]:
    """Keep other processes out. The caller has `claimed` the key. Gives False if the lease had only lingered."""
    with _registry.locked():
        lease = _leases.setdefault(key, Lease(store, file))
    if not lease.acquire():
        raise Conflict(f"{in_use(folder)} If that one was killed, it lets go within {EXPIRY_SECONDS:.0f} seconds.")
    try:
        yield lease.is_new
    finally:
        lease.release()


class Lease:
    def __init__(self, store: Store, file: str) -> None:
        self._store = store
        self._file = file
        self._process = os.getpid()
        self._token = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._version: str | None = None  # Of the lease's file, while it is ours.
        self._written_at = 0.0
        self._released_at = -math.inf
        self._in_use = False
        self.lingers = False
        self.is_new = True

    def acquire(self) -> bool:
        with self._lock:
            self.is_new = self._version is None or self._has_run_out()
            if self.is_new:
                self.lingers = time.monotonic() - self._released_at < LINGER_SECONDS
                if not self._take():
                    return False
            self._in_use = True
            self._schedule(self._written_at + RENEW_SECONDS - time.time(), self._renew)
            return True

    def release(self) -> None:
        if self._process != os.getpid():  # A forked child must leave its parent's lease alone.
            return
        self._in_use = False
        if not self.lingers:
            ending = threading.Thread(target=self.end, name="holdall-lease", daemon=True)
            ending.start()
            ending.join(RELEASE_PATIENCE_SECONDS)
        self._released_at = time.monotonic()
        # The timer also keeps this object alive for long enough to see whether the holder comes back.
        self._schedule(LINGER_SECONDS, self.end)

    def end(self) -> None:
        """Give the lease up, unless it is in use again."""
        with self._lock:
            if self._in_use or self._version is None:
                return
            with suppress(StorageError, OSError):  # Then it runs out by itself.
                if not self._has_run_out() or self._store.load(self._file).version == self._version:
                    self._remove()
            self._version = None
            _live_tokens.discard(self._token)

    def _remove(self) -> None:
        try:
            self._store.delete_file(self._file)
        except StorageError:  # Some accounts may write but not delete. An empty lease is free too.
            self._store.write(self._file, b"", self._version)

    def _take(self) -> bool:
        self._version = None
        _live_tokens.add(self._token)
        try:
            return self._write(None) or self._take_over()
        finally:
            if self._version is None:
                _live_tokens.discard(self._token)

    def _take_over(self) -> bool:
        """Someone's lease is there. Take it if it is abandoned, and wait a moment if it is about to go."""
        deadline = time.monotonic() + LINGER_PATIENCE_SECONDS
        while True:
            try:
                found = self._store.load(self._file)
            except FileNotFoundError:
                return self._write(None)
            holder = _parse(found.data)
            if not holder or holder.get("token") == self._token or _has_died(holder):
                return self._write(found.version)
            if not holder.get("lingers") or time.monotonic() > deadline:
                return self._age_on_server() > EXPIRY_SECONDS and self._write(found.version)
            time.sleep(_POLL_SECONDS)

    def _age_on_server(self) -> float:
        """Machines' clocks differ, so the lease's time is compared with that of a file written now."""
        lease = self._store.stat(self._file)
        if lease is None:
            return 0.0
        probe = f"{self._file}-{self._token}"
        self._store.write(probe, b"", None)
        try:
            now = self._store.stat(probe)
        finally:
            with suppress(StorageError):
                self._store.delete_file(probe)
        if now is None or now.modified is None or lease.modified is None:
            return math.inf  # Storage without times must not stay locked for ever.
        return now.modified - lease.modified

    def _renew(self) -> None:
        with self._lock:
            if not self._in_use or self._version is None:
                return
            self.lingers = False
            with suppress(StorageError, OSError):  # After a short outage, the next try is still in time.
                # A renewal whose answer was lost has changed the version, so a refusal is looked into.
                if not self._write(self._version) and not self._write_if_ours():
                    self._version = None
                    _live_tokens.discard(self._token)
                    return
            if self._in_use:
                self._schedule(RENEW_SECONDS, self._renew)

    def _write_if_ours(self) -> bool:
        found = self._store.load(self._file)
        return _parse(found.data).get("token") == self._token and self._write(found.version)

    def _write(self, expect: str | None) -> bool:
        started = time.time()
        holder = {
            "token": self._token,
            "machine": _machine(),
            "process": self._process,
            "lingers": self.lingers,
            "written": started,
        }
        try:
            self._version = self._store.write(self._file, json.dumps(holder).encode(), expect)
        except Conflict:
            return False
        self._written_at = started
        return True

    def _has_run_out(self) -> bool:
        return time.time() - self._written_at > EXPIRY_SECONDS  # The monotonic clock stops while a laptop sleeps.

    def _schedule(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        timer = threading.Timer(max(seconds, 0), action)
        timer.name = "holdall-lease"
        timer.daemon = True
        timer.start()
        self._timer = timer


def _parse(data: bytes) -> dict[str, Any]:
    """Who holds a lease. Empty if nobody does."""
    try:
        return dict(json.loads(data))
    except (ValueError, TypeError):
        return {}


def _has_died(holder: dict[str, Any]) -> bool:
    """Only a holder on this machine can be known to be dead."""
    if holder.get("machine") is None or holder["machine"] != _machine():
        return False
    if holder["process"] == os.getpid():
        return holder["token"] not in _live_tokens
    return not os.path.exists(f"/proc/{holder['process']}")


def _machine() -> str | None:
    """The same for all processes that see each other's ids. Only Linux can tell."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return None


@atexit.register
def _end_lingering_leases() -> None:
    for lease in list(_leases.values()):
        if lease.lingers:
            lease.end()
