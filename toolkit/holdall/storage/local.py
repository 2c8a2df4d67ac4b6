"""A folder on this machine: links are contained, and writes are locked, synced and atomic."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from holdall.errors import Conflict, Forbidden
from holdall.storage.backend import ANY, Backend, Data, Info, Snapshot, changed
from holdall.storage.paths import join

TEMPORARY = ".holdall-"


class LocalBackend(Backend):
    """Calls the operating system itself: fsspec has no lock, fsync or atomic replace."""

    arbitrates = True

    def __init__(self, root: str, *, private: bool = False) -> None:
        self.root, self.private = os.path.realpath(root), private

    @property
    def url(self) -> str:
        return self.root

    def folder(self, path: str, *, private: bool = False) -> Self:
        return type(self)(os.path.join(self.root, path), private=private)

    def local_path(self, path: str) -> str:
        full = self.root
        for segment in path.split("/") if path else ():
            full = os.path.join(full, segment)
            if sys.platform == "win32" or os.path.islink(full):  # there, drives and junctions lead out too
                full = os.path.realpath(full)
                if not (full + os.sep).startswith(os.path.join(self.root, "")):
                    raise Forbidden(f"{path} is a link that leads out of its folder.")
        return full

    def resolve(self, path: str) -> str:
        return self.local_path(path).removeprefix(self.root).replace(os.sep, "/").lstrip("/")

    def stat(self, path: str) -> Info | None:
        try:
            return _info(path, os.stat(self.local_path(path)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, path: str) -> Iterator[Info]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.local_path(path)) as entries:
            for entry in entries:
                child = join(path, entry.name)
                with suppress(OSError):  # gone since, or a link that is broken or leads out
                    status = os.stat(self.local_path(child)) if entry.is_symlink() else entry.stat()
                    if not entry.name.startswith(TEMPORARY) and (info := _info(child, status)):
                        yield info._replace(is_link=True) if entry.is_symlink() else info

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        with open(self.local_path(path), "rb", opener=_open_regular) as file:
            file.seek(start)
            return file.read(-1 if end is None else max(end - start, 0))

    def load(self, path: str) -> Snapshot:
        with open(self.local_path(path), "rb", opener=_open_regular) as file:
            version = _version(os.fstat(file.fileno()))  # first: a write in between then fails the next check
            return Snapshot(file.read(), version)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        target = self.local_path(path)
        folder = self._make_folder(os.path.dirname(target))
        temporary = os.path.join(folder, TEMPORARY + os.urandom(8).hex())
        try:
            with open(temporary, "xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, temporary)
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                # The kernel's own stamp is coarse, and inodes are reused: two contents could share a version.
                os.utime(temporary, ns=(time.time_ns(),) * 2)
                os.fsync(file.fileno())
            version = _version(os.stat(temporary))
            with _locked(folder):
                self._check(path, expect)
                os.replace(temporary, target)
            _sync(folder)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
            raise
        return version

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        target = self.local_path(path)
        with (
            suppress(FileNotFoundError),
            _locked(os.path.dirname(target)),
            open(target, "r+b", buffering=0) as file,
        ):
            if _version(os.fstat(file.fileno())) != to.version:
                raise changed(path)
            end = file.seek(0, os.SEEK_END)
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(end)
                raise
            return _version(os.fstat(file.fileno()))
        raise changed(path)

    def delete(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        target = os.path.join(self.local_path(folder), name)  # a link is removed, never followed
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.isdir(target) and not os.path.islink(target):
                shutil.rmtree(target)
            else:
                os.unlink(target)

    @contextmanager
    def hold(self, path: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(os.path.join(self._make_folder(self.local_path(path)), TEMPORARY + "lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise Conflict(f"{path} is in use by another writer.") from None
        try:
            yield
        finally:
            lock.release()

    def _make_folder(self, folder: str) -> str:
        if self.private and not os.path.exists(ignore := os.path.join(self.root, ".gitignore")):
            _make(self.root, 0o700)
            with open(ignore, "w") as file:
                file.write("*\n")
        _make(folder)
        return folder


def _make(folder: str, mode: int = 0o777) -> None:
    if not os.path.lexists(folder):
        _make(os.path.dirname(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, mode)
        _sync(os.path.dirname(folder))


if sys.platform == "win32":  # which has no flock, and cannot open a folder

    @contextmanager
    def _locked(folder: str) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(os.path.join(folder, TEMPORARY + "write")):
            yield

    def _sync(folder: str) -> None:
        pass

else:
    import fcntl

    @contextmanager
    def _locked(folder: str) -> Iterator[None]:
        """Lock the folder itself, which leaves no lock file among the user's files."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough, if another thread has forked
            os.close(descriptor)

    def _sync(folder: str) -> None:
        """Make the names in a folder outlast a power cut."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _open_regular(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))  # a named pipe must not hang the agent


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _info(path: str, status: os.stat_result) -> Info | None:
    is_dir = stat.S_ISDIR(status.st_mode)
    if not is_dir and not stat.S_ISREG(status.st_mode):
        return None
    return Info(path, 0 if is_dir else status.st_size, is_dir, _version(status), status.st_mtime)
