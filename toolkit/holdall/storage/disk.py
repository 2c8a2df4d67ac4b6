"""What a local folder needs from the operating system, where POSIX and Windows differ."""

import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from holdall.errors import InvalidInput
from holdall.storage.forks import after_fork
from holdall.storage.paths import TEMPORARY

T = TypeVar("T")

WINDOWS = sys.platform == "win32"
SHARING_PATIENCE_SECONDS = 5.0
_SHARING_PAUSE_SECONDS = 0.005

_LONG_PREFIX = "\\\\?\\"
_SHORT_NAME = re.compile(r"[^.]{1,6}~[^.]{1,6}(\.[^.]{1,3})?")
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)', re.I)


def check_windows_name(name: str) -> None:
    """Windows would take such a name for a drive, a device, a hidden stream or another file."""
    if _NOT_ON_WINDOWS.search(name):
        raise InvalidInput(
            f'Windows has no file name {name!r}. A name cannot hold < > : " | ? *, end in a dot or a space, '
            "or be that of a device, such as CON or NUL."
        )


def without_length_limit(path: str) -> str:
    """Windows takes a path of more than 259 characters only in this form, unless its settings were changed."""
    if not WINDOWS or path.startswith(_LONG_PREFIX):
        return path
    if path.startswith("\\\\"):  # A network share.
        return f"{_LONG_PREFIX}UNC{path[1:]}"
    return _LONG_PREFIX + path


def real_path(path: str) -> str:
    """`os.path.realpath` for a path of any length."""
    real = os.path.realpath(without_length_limit(path))
    if real.startswith(f"{_LONG_PREFIX}UNC\\"):
        return "\\" + real.removeprefix(f"{_LONG_PREFIX}UNC")
    return real.removeprefix(_LONG_PREFIX)


def may_lead_elsewhere(path: str) -> bool:
    """Whether the last name is a link, or on Windows may be the short form of another name, as ENV~1 is."""
    return is_link(path) or (WINDOWS and _SHORT_NAME.fullmatch(os.path.basename(path)) is not None)


def when_unshared(action: Callable[[], T]) -> T:
    """Windows refuses to replace or delete a file that someone has open, or to open one that is being replaced."""
    if WINDOWS:
        deadline = time.monotonic() + SHARING_PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                return action()
            except PermissionError as error:
                if error.filename and os.path.isdir(error.filename2 or error.filename):
                    raise
                time.sleep(_SHARING_PAUSE_SECONDS)
    return action()


if sys.platform == "win32":
    import msvcrt

    _LOCKED_BYTE = 1 << 30  # Far past the content, because Windows lets nobody else write a locked byte.

    def is_link(path: str) -> bool:
        """A symbolic link or a junction."""
        try:
            tag = os.lstat(without_length_limit(path)).st_reparse_tag
        except OSError:
            return False
        return tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)

    @contextmanager
    def locked_folder(folder: str) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(os.path.join(folder, TEMPORARY + "write"), poll_interval=_SHARING_PAUSE_SECONDS):
            yield

    @contextmanager
    def try_lock(file: str) -> Iterator[int | None]:
        descriptor = when_unshared(lambda: os.open(file, os.O_RDWR | os.O_CREAT))
        is_ours = _lock_byte(descriptor, msvcrt.LK_NBLCK)
        try:
            yield descriptor if is_ours else None
        finally:
            if is_ours:
                _lock_byte(descriptor, msvcrt.LK_UNLCK)
            os.close(descriptor)
            with suppress(OSError):  # It stays while someone else has it open.
                os.unlink(file)

    def is_locked(descriptor: int) -> bool:
        return not (_lock_byte(descriptor, msvcrt.LK_NBLCK) and _lock_byte(descriptor, msvcrt.LK_UNLCK))

    def _lock_byte(descriptor: int, how: int) -> bool:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, how, 1)
        except OSError:
            return False
        return True

    def sync_folder(folder: str) -> None:
        """Windows cannot open a folder to sync it."""

    def set_access(descriptor: int, owner: int, group: int, mode: int) -> None:
        """Windows has no such settings."""

    def give_to_folders_owner(path: str) -> None:
        """There, what is new gets its rights from its folder."""

else:
    import fcntl

    is_link = os.path.islink

    _lock_descriptors: set[int] = set()

    @contextmanager
    def locked_folder(folder: str) -> Iterator[None]:
        """Wait for a lock on the folder itself, which leaves no lock file among the user's files."""
        with _opened_to_lock(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    @contextmanager
    def try_lock(file: str) -> Iterator[int | None]:
        """Lock a file that exists only while it is locked. Gives its descriptor, or None if someone else has it."""
        process = os.getpid()
        while True:
            with _opened_to_lock(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW) as descriptor:
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    break
                if not _is_at(descriptor, file):  # The last holder removed it just after it was opened here.
                    continue
                try:
                    yield descriptor
                finally:
                    if process == os.getpid() and _is_at(descriptor, file):
                        with suppress(OSError):
                            os.unlink(file)
                return
        yield None

    def is_locked(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        return False

    def _is_at(descriptor: int, file: str) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), os.stat(file))
        except OSError:
            return False

    @contextmanager
    def _opened_to_lock(path: str, flags: int) -> Iterator[int]:
        process = os.getpid()
        descriptor = os.open(path, flags, 0o666)
        _lock_descriptors.add(descriptor)
        try:
            yield descriptor
        finally:
            if process == os.getpid():
                _lock_descriptors.discard(descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough while a new child has a copy.
                os.close(descriptor)

    def _close_inherited_locks() -> None:
        """Otherwise a child would keep its parent's locks shut after the parent was killed."""
        while _lock_descriptors:
            os.close(_lock_descriptors.pop())

    after_fork(_close_inherited_locks)

    def sync_folder(folder: str) -> None:
        """Make the names in a folder outlast a power cut."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def set_access(descriptor: int, owner: int, group: int, mode: int) -> None:
        """Set each as far as it is permitted. Only root may give a file away, but a member may choose its group."""
        with suppress(OSError):
            os.fchown(descriptor, -1, group)
        with suppress(OSError):
            os.fchmod(descriptor, mode)
        with suppress(OSError):
            os.fchown(descriptor, owner, -1)

    def give_to_folders_owner(path: str) -> None:
        """What root makes in someone's workspace must be theirs, or one run under sudo would lock them out."""
        if os.geteuid() != 0:
            return
        with suppress(OSError):
            folder = os.stat(os.path.dirname(path))
            if folder.st_uid != 0:
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
