"""A folder on this machine: links are contained, and writes are locked, synced and atomic."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, Self

from holdall.errors import Forbidden
from holdall.storage import disk, stop_requests
from holdall.storage.backend import Backend, hold_file
from holdall.storage.paths import TEMPORARY, join, name_of, native_within, parent_of, relative
from holdall.storage.types import ANY, Data, Info, OnStop, Snapshot, changed, in_use

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


class LocalBackend(Backend):
    """Calls the operating system itself, because fsspec has no lock, fsync or atomic replace."""

    arbitrates = True

    def __init__(self, root: str, *, private: bool = False) -> None:
        self.root = os.path.realpath(root)
        self._private_roots = [self.root] if private else []
        """This folder and those above it that are for their owner only, the outermost first."""

    @property
    def url(self) -> str:
        return self.root.replace(os.sep, "/")

    def folder(self, path: str, *, private: bool = False) -> Self:
        inner = type(self)(os.path.join(self.root, path), private=private)
        inner._private_roots = [*self._private_roots, *inner._private_roots]
        return inner

    def restore_privacy(self) -> None:
        for folder in self._private_roots:
            with suppress(FileNotFoundError):
                _make_private(folder)

    def local_path(self, path: str) -> str:
        if not path:
            return self.root
        self._check_root()
        full = self.root.rstrip(os.sep)
        for name in path.split("/"):
            if disk.WINDOWS:
                disk.check_windows_name(name)
            full = f"{full}{os.sep}{name}"  # Much faster than os.path.join, on the path of every read.
            if disk.may_lead_elsewhere(full):
                full = disk.real_path(full)
                if not native_within(full, self.root):
                    raise Forbidden(f"{path} is a link that leads out of its folder.")
        return full

    def resolve(self, path: str) -> str:
        return relative(self.local_path(path).replace(os.sep, "/"), self.url)

    def stat(self, path: str) -> Info | None:
        try:
            return _info(path, os.stat(self._system_path(path)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, path: str) -> Iterator[Info]:
        self._check_root()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._system_path(path)) as entries:
            for entry in entries:
                if entry.name.startswith(TEMPORARY):
                    continue
                with suppress(OSError, ValueError):  # It is gone, or a link that is broken or leads out.
                    info = self._listed(join(path, entry.name), entry)
                    if info:
                        yield info

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        with _open_to_read(self._system_path(path)) as file:
            file.seek(start)
            if end is None:
                return file.read()
            return file.read(max(end - start, 0))

    def load(self, path: str) -> Snapshot:
        with _open_to_read(self._system_path(path)) as file:
            # The version is taken first, so that a write in between fails the next check.
            version = _version(os.fstat(file.fileno()))
            return Snapshot(file.read(), version)

    def write(self, path: str, data: Data, expect: str | None = ANY) -> str:
        return self._write(path, data, expect, executable=False)

    def write_executable(self, path: str, data: Data, expect: str | None = ANY) -> str:
        return self._write(path, data, expect, executable=True)

    def append(self, path: str, data: bytes, to: Snapshot) -> str:
        target = self._system_path(path)
        try:
            with disk.locked_folder(os.path.dirname(target)), open(target, "r+b", buffering=0) as file:
                if _version(os.fstat(file.fileno())) != to.version:
                    raise changed(path)
                end = file.seek(0, os.SEEK_END)
                try:
                    while data:
                        written = file.write(data)
                        data = data[written:]
                    os.fsync(file.fileno())
                except BaseException:
                    file.truncate(end)
                    raise
                return _version(os.fstat(file.fileno()))
        except FileNotFoundError:
            raise changed(path) from None

    def delete(self, path: str) -> None:
        self._check_root()
        if disk.WINDOWS:
            disk.check_windows_name(name_of(path))
        # The last name is not resolved: a link is removed, and never followed.
        target = os.path.join(self._system_path(parent_of(path)), name_of(path))
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.isdir(target) and not disk.is_link(target):
                disk.when_unshared(lambda: shutil.rmtree(target))
            else:
                disk.when_unshared(lambda: os.unlink(target))

    def delete_file(self, path: str) -> None:
        self.delete(path)

    @contextmanager
    def hold(self, path: str, on_stop: OnStop | None = None) -> Iterator[None]:
        lock_file = self._lock_file(path)
        self._make_folder(os.path.dirname(lock_file))
        with ExitStack() as held:
            descriptor = held.enter_context(disk.try_lock(lock_file))
            if descriptor is None:
                raise in_use(path)
            if on_stop:
                held.enter_context(stop_requests.listening(descriptor, on_stop))
            yield

    def ask_to_stop(self, path: str) -> bool:
        return stop_requests.ask_to_stop(self._lock_file(path))

    def _lock_file(self, path: str) -> str:
        self._check_root()
        return os.path.join(self._system_path(parent_of(path)), name_of(hold_file(path)))

    def _write(self, path: str, data: Data, expect: str | None, *, executable: bool) -> str:
        target = self._system_path(path)
        folder = os.path.dirname(target)
        if os.path.isfile(target) and not os.access(target, os.W_OK):  # A rename would replace it all the same.
            raise Forbidden(f"{path} is read-only for this account.")
        self._make_folder(folder)
        mode = 0o777 if executable else 0o666
        with _draft(target, data, mode) as draft:
            version = _version(os.stat(draft))
            with disk.locked_folder(folder):
                self._check(path, expect)
                disk.when_unshared(lambda: os.replace(draft, target))
        disk.sync_folder(folder)
        return version

    def _listed(self, path: str, entry: os.DirEntry[str]) -> Info | None:
        if not entry.is_symlink() and not (disk.WINDOWS and disk.is_link(entry.path)):
            # On Windows, `entry.stat()` has no inode and may have an old size.
            return _info(path, os.stat(entry.path))
        info = _info(path, os.stat(self._system_path(path)))
        return info and info._replace(is_link=True)

    def _system_path(self, path: str) -> str:
        return disk.without_length_limit(self.local_path(path))

    def _check_root(self) -> None:
        if disk.is_link(self.root):
            raise Forbidden(f"{self.root} has become a link since the workspace was opened.")

    def _make_folder(self, folder: str) -> None:
        for root in map(disk.without_length_limit, self._private_roots):
            _make_folders(os.path.dirname(root), 0o777)
            _make_folders(root, 0o700)
            _make_private(root)
        _make_folders(folder, 0o700 if self._private_roots else 0o777)


@contextmanager
def _draft(target: str, data: Data, mode: int) -> Iterator[str]:
    """A synced file beside `target` that is ready to replace it. It is removed unless the caller has renamed it."""
    draft = os.path.join(os.path.dirname(target), TEMPORARY + os.urandom(8).hex())
    old = _regular_status(target)
    first_mode = 0o600 if old else mode  # Nobody may open the draft who could not open the old file.
    with ExitStack() as on_failure:
        on_failure.callback(_remove, draft)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, first_mode)) as file:
            if old:
                _inherit(file, target, old, executable=bool(mode & stat.S_IXUSR))
            else:
                disk.give_to_folders_owner(draft)
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            # The kernel's own times are coarse and inodes are reused, so two contents could share a version.
            now = time.time_ns()
            os.utime(draft, ns=(now, now))
            os.fsync(file.fileno())
        yield draft
        on_failure.pop_all()


def _inherit(draft: BinaryIO, target: str, old: os.stat_result, *, executable: bool) -> None:
    if disk.WINDOWS:  # There, a file gets its rights from its folder.
        return
    with suppress(OSError):
        shutil.copystat(target, draft.name)  # For access control lists and other extended attributes.
    mode = old.st_mode & 0o777  # Setuid and setgid were granted to the old content.
    if executable:
        mode |= (mode & 0o444) >> 2  # Whoever may read it may run it.
    disk.set_access(draft.fileno(), old.st_uid, old.st_gid, mode)


def _regular_status(path: str) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _remove(file: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(file)


def _make_folders(folder: str, mode: int) -> None:
    missing = []
    while not os.path.lexists(folder) and folder != os.path.dirname(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for folder in reversed(missing):
        with suppress(FileExistsError):
            os.mkdir(folder, mode)
            disk.give_to_folders_owner(folder)
        disk.sync_folder(os.path.dirname(folder))


def _make_private(folder: str) -> None:
    """Close a folder to other accounts and to git, unless that is so already.

    A folder that is not ours to close, such as /tmp, stays as it is. The folders that Holdall makes in it are closed.
    """
    mode = os.lstat(folder).st_mode
    if not stat.S_ISDIR(mode):
        return
    if mode & _GROUP_AND_OTHERS and not mode & stat.S_ISVTX and not disk.WINDOWS:
        with suppress(PermissionError):
            os.chmod(folder, stat.S_IMODE(mode) & ~_GROUP_AND_OTHERS)
    ignore_file = os.path.join(folder, ".gitignore")
    rules = b""
    if _regular_status(ignore_file):  # Git does not follow a link there, and neither may this.
        with _open_to_read(ignore_file) as file:
            rules = file.read()
    if b"*" not in rules.splitlines():
        with _draft(ignore_file, b"\n".join([*rules.splitlines(), b"*\n"]), 0o666) as draft:
            disk.when_unshared(lambda: os.replace(draft, ignore_file))


def _open_to_read(path: str) -> BinaryIO:
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))  # A named pipe must not hang the agent.

    return disk.when_unshared(lambda: open(path, "rb", opener=opener))


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _info(path: str, status: os.stat_result) -> Info | None:
    """None for what is neither a file nor a folder, such as a socket."""
    if stat.S_ISDIR(status.st_mode):
        return Info(path, 0, True, _version(status), status.st_mtime)
    if not stat.S_ISREG(status.st_mode):
        return None
    executable = bool(status.st_mode & stat.S_IXUSR)
    return Info(path, status.st_size, False, _version(status), status.st_mtime, executable=executable)
