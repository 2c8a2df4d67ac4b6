"""What backends take, give and raise."""

from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from holdall.errors import Conflict, StorageError

ANY: Final = "*"
"""As the expected version of a write: replace whatever is there. None means that nothing may be there."""

Data = bytes | Iterable[bytes]

OnStop = Callable[[], object]
"""Tells the holder of a folder to stop. It is called at most once, from any thread."""


class Info(NamedTuple):
    """A file or folder. `size` is in bytes, and `modified` in seconds since 1970."""

    path: str
    size: int = 0
    is_dir: bool = False
    version: str = ""
    """Changes whenever the content does."""
    modified: float | None = None
    is_link: bool = False
    executable: bool = False
    """On S3 only `stat` knows this. A listing does not."""


class Snapshot(NamedTuple):
    data: bytes
    version: str


class BackendError(StorageError, OSError):
    """The storage refused a request, or could not be reached. A write that ends so may still have landed."""


def changed(path: str) -> Conflict:
    return Conflict(f"{path} was changed by another writer.")


def in_use(path: str) -> Conflict:
    return Conflict(f"{path} is in use by another writer.")
