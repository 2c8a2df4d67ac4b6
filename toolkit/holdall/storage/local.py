"""A folder on this machine: links are contained, and writes are locked, synced and atomic."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from holdall.errors import Conflict, Forbidden
from holdall.storage.backend import ANY, Backend, Data, Info, Snapshot
from holdall.storage.paths import join

TEMPORARY = ".holdall-"


class LocalBackend(Backend):
    """Calls the operating system itself: fsspec has no lock, fsync or atomic replace."""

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
            if os.path.islink(full):
                full = os.path.realpath(full)
                if os.path.commonpath((full, self.root)) != self.root:
                    raise Forbidden(f"{path} is a link that leads out of its folder.")
        return full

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
                        yield info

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
                os.fsync(file.fileno())
                version = _version(os.fstat(file.fileno()))
            with _locked(folder) as descriptor:
                self._check(path, expect)
                os.replace(temporary, target)
                os.fsync(descriptor)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
            raise
        return version

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        target = self.local_path(path)
        with _locked(os.path.dirname(target)), open(target, "r+b", buffering=0) as file:
            if _version(os.fstat(file.fileno())) != to.version:
                raise Conflict(f"{path} was changed by another writer.")
            end = file.seek(0, os.SEEK_END)
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)
                raise
            return _version(os.fstat(file.fileno()))

    def delete(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        target = os.path.join(self.local_path(folder), name)  # a link is removed, never followed
        with suppress(FileNotFoundError):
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
            os.makedirs(self.root, mode=0o700, exist_ok=True)
            with open(ignore, "w") as file:
                file.write("*\n")
        os.makedirs(folder, exist_ok=True)
        return folder


@contextmanager
def _locked(folder: str) -> Iterator[int]:
    """Lock the folder itself, which leaves no lock file among the user's files."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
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
