"""From a path, a URL or a filesystem to a backend."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from holdall.storage.backend import Backend
from holdall.storage.local import LocalBackend

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location: TypeAlias = "str | os.PathLike[str] | AbstractFileSystem | Backend"


def connect(location: Location, options: Mapping[str, Any] | None = None) -> Backend:
    if isinstance(location, Backend):
        return location
    if not isinstance(location, str | os.PathLike):
        return Backend(location, location.root_marker)
    url = os.fspath(location)
    if "://" not in url or url.startswith("file://"):
        return LocalBackend(os.path.expanduser(url.removeprefix("file://")))
    from fsspec import url_to_fs

    if url == "memory://":  # all instances share one store, so a nameless workspace gets a folder of its own
        url += os.urandom(8).hex()
    return Backend(*url_to_fs(url, **options or {}))
