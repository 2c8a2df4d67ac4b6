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
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from holdall.errors import Conflict, StorageError
from holdall.storage.forks import ProcessLocks, after_fork
from holdall.storage.types import Info, OnStop, Snapshot, in_use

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
_claims: "dict[Hashable, Claim]" = {}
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


@dataclass
class Claim:
    """One hold in this process."""

    on_stop: OnStop | None = None

    def stop(self) -> None:
        with _registry.locked():
            on_stop = self.on_stop
            self.on_stop = None
        if on_stop:
            on_stop()


@dataclass(frozen=True)
class _Holder:
    """What a lease's file says."""

    token: str
    machine: str | None
    process: int
    written: float
    """It makes each renewal a new version. Nobody compares it with a clock."""
    lingers: bool
    asked_to_stop: bool = False

    @classmethod
    def decode(cls, data: bytes) -> "_Holder | None":
        try:
            stored = json.loads(data)
            return cls(*(stored[field.name] for field in fields(cls)))
        except (ValueError, TypeError, KeyError):
            return None

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def has_died(self) -> bool:
        """Only a holder on this machine can be known to be dead."""
        if self.machine is None or self.machine != _machine():
            return False
        if self.process == os.getpid():
            return self.token not in _live_tokens
        return not os.path.exists(f"/proc/{self.process}")


@contextmanager
def claimed(key: Hashable, folder: str, on_stop: OnStop | None) -> Iterator[Claim]:
    """Keep the other threads of this process out."""
    claim = Claim(on_stop)
    if _claims.setdefault(key, claim) is not claim:
        raise in_use(folder)
    try:
        yield claim
    finally:
        claim.on_stop = None
        _claims.pop(key, None)


@contextmanager
def leased(key: Hashable, folder: str, store: Store, file: str, claim: Claim) -> Iterator[bool]:
    """Keep other processes out too. Gives False if this process still had the lease from its last hold."""
    with _registry.locked():
        lease = _leases.setdefault(key, Lease(store, file))
    if not lease.acquire(claim):
        raise Conflict(f"{in_use(folder)} If that one was killed, it lets go within {EXPIRY_SECONDS:.0f} seconds.")
    try:
        yield lease.is_new
    finally:
        lease.release()


def stop_in_this_process(key: Hashable) -> bool:
    claim = _claims.get(key)
    if claim:
        claim.stop()
    return claim is not None


def stop_elsewhere(store: Store, file: str) -> bool:
    """Write the request into the lease, where its holder finds it at the next renewal."""
    try:
        found = store.load(file)
    except FileNotFoundError:
        return False
    holder = _Holder.decode(found.data)
    if holder is None or holder.has_died() or _age_on_server(store, file) > EXPIRY_SECONDS:
        return False
    while not holder.asked_to_stop:
        with suppress(Conflict):
            store.write(file, replace(holder, asked_to_stop=True).encode(), found.version)
            break
        try:
            found = store.load(file)
        except FileNotFoundError:
            break
        renewed = _Holder.decode(found.data)
        if renewed is None or renewed.token != holder.token:  # The one who was meant has ended.
            break
        holder = renewed
    return True


class Lease:
    def __init__(self, store: Store, file: str) -> None:
        self.is_new = True
        self.lingers = False
        self._store = store
        self._file = file
        self._process = os.getpid()
        self._token = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._version: str | None = None  # Of the lease's file, while it is ours.
        self._written_at = 0.0
        self._released_at = -math.inf
        self._claim: Claim | None = None  # The hold that is using the lease.

    def acquire(self, claim: Claim) -> bool:
        with self._lock:
            self.is_new = self._version is None or self._has_run_out()
            # A hold that can be stopped has a lease of its own, so that no request reaches the next hold.
            can_share = claim.on_stop is None
            if self.is_new or not can_share:
                self.lingers = can_share and time.monotonic() - self._released_at < LINGER_SECONDS
                if not self._take():
                    return False
            self._claim = claim
            self._schedule(self._written_at + RENEW_SECONDS - time.time(), self._renew)
            return True

    def release(self) -> None:
        if self._process != os.getpid():  # A forked child must leave its parent's lease alone.
            return
        self._claim = None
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
            if self._claim or self._version is None:
                return
            with suppress(StorageError, OSError):  # Then it runs out by itself.
                if not self._has_run_out() or self._store.load(self._file).version == self._version:
                    self._remove()
            self._forget()

    def _remove(self) -> None:
        try:
            self._store.delete_file(self._file)
        except StorageError:  # Some accounts may write but not delete. An empty lease is free too.
            self._store.write(self._file, b"", self._version)

    def _take(self) -> bool:
        _live_tokens.add(self._token)
        is_ours = False
        try:
            is_ours = self._write(None if self.is_new else self._version) or self._take_over()
            return is_ours
        finally:
            if not is_ours:
                self._forget()

    def _take_over(self) -> bool:
        """Someone's lease is there. Take it if it is abandoned, and wait a moment if it is about to go."""
        deadline = time.monotonic() + LINGER_PATIENCE_SECONDS
        while True:
            try:
                found = self._store.load(self._file)
            except FileNotFoundError:
                return self._write(None)
            holder = _Holder.decode(found.data)
            if holder is None or holder.token == self._token or holder.has_died():
                return self._write(found.version)
            if not holder.lingers or time.monotonic() > deadline:
                return _age_on_server(self._store, self._file) > EXPIRY_SECONDS and self._write(found.version)
            time.sleep(_POLL_SECONDS)

    def _renew(self) -> None:
        must_stop = False
        with self._lock:
            claim = self._claim
            if claim is None or self._version is None:
                return
            self.lingers = False
            with suppress(StorageError, OSError):  # After a short outage, the next try is still in time.
                must_stop = not self._write(self._version) and self._explain_refusal()
            if self._claim and self._version:
                self._schedule(RENEW_SECONDS, self._renew)
        if must_stop:
            claim.stop()

    def _explain_refusal(self) -> bool:
        """Whether the holder must stop. The lease may also have changed by a renewal whose answer was lost."""
        with suppress(FileNotFoundError):
            found = self._store.load(self._file)
            holder = _Holder.decode(found.data)
            if holder and holder.token == self._token:
                self._version = found.version
                return holder.asked_to_stop
        self._forget()
        return True

    def _write(self, expect: str | None) -> bool:
        holder = _Holder(self._token, _machine(), self._process, time.time(), self.lingers)
        try:
            self._version = self._store.write(self._file, holder.encode(), expect)
        except Conflict:
            return False
        self._written_at = holder.written
        return True

    def _forget(self) -> None:
        self._version = None
        _live_tokens.discard(self._token)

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


def _age_on_server(store: Store, file: str) -> float:
    """Machines' clocks differ, so a lease's time is compared with that of a file written now."""
    lease = store.stat(file)
    if lease is None:
        return 0.0
    probe = f"{file}-{os.urandom(8).hex()}"
    store.write(probe, b"", None)
    try:
        now = store.stat(probe)
    finally:
        with suppress(StorageError):
            store.delete_file(probe)
    if now is None or now.modified is None or lease.modified is None:
        return math.inf  # Storage without times must not stay locked for ever.
    return now.modified - lease.modified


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
