"""From a path, a URL or a filesystem to a backend."""

import os
import re
import zlib
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from holdall.errors import InvalidInput, MissingExtra, needs_extra
from holdall.storage.backend import Backend, BackendError
from holdall.storage.credentials import bare, scrub
from holdall.storage.local import LocalBackend
from holdall.storage.paths import join

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location: TypeAlias = "str | os.PathLike[str] | AbstractFileSystem | Backend"

# Each kind of object store is an extra, and a module beside this one.
_KINDS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_STORES = {"s3": ("s3fs", "S3Backend"), "gcs": ("gcsfs", "GCSBackend"), "azure": ("adlfs", "AzureBackend")}
_URL = re.compile(r"([A-Za-z][\w+.-]+)(://|::)")


def connect(location: Location, options: Mapping[str, Any] | None = None) -> Backend:
    if isinstance(location, Backend):
        return location
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "cat_file"):
            raise InvalidInput(f"A location is a path, a URL or an fsspec filesystem, not {type(location).__name__}.")
        return _backend(location, "", None)
    url = os.fspath(location)
    if found := _URL.match(url):
        return _open(found[1].lower() + url[found.end(1) :], options or {})
    if url.partition(":/")[0] in _KINDS and ":/" in url:
        raise InvalidInput(f"A bucket's URL has two slashes, as in {url.partition(':')[0]}://bucket. Pass it as text.")
    return LocalBackend(os.path.expanduser(url))


def store_kind(location: object) -> str | None:
    """Which object store a URL names, if any."""
    return _KINDS.get(found[1].lower()) if isinstance(location, str) and (found := _URL.match(location)) else None


def _open(url: str, options: Mapping[str, Any]) -> Backend:
    from fsspec import url_to_fs

    if url == "memory://":  # all instances share one store, so a nameless workspace gets a folder of its own
        url += os.urandom(8).hex()
    if kind := store_kind(url):
        if re.match(r"\w+://[^/@]*:.*@", url):
            raise InvalidInput(f"{bare(url)}: give credentials in the environment or storage_options, not in the URL.")
        with needs_extra(kind):
            import_module(_STORES[kind][0])
    try:
        fs, root = url_to_fs(url, **{"skip_instance_cache": True, "use_listings_cache": False, **options})
    except Exception as error:
        cause = scrub(str(error) or type(error).__name__, options)
        raise (MissingExtra if isinstance(error, ImportError) else BackendError)(f"{bare(url)}: {cause}") from None
    fs.storage_options["skip_instance_cache"] = True  # in a pickle too: a cached one may have older settings
    return _backend(fs, root, url)


def _backend(fs: "AbstractFileSystem", root: str, url: str | None) -> Backend:
    protocol = fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0]
    if protocol == "dir":
        return _backend(fs.fs, join(fs.path, root.lstrip("/")), url)
    if protocol == "file":
        return LocalBackend(root or ".")
    if kind := _KINDS.get(protocol):
        if not root.strip("/"):
            raise InvalidInput(f"Name a bucket: {protocol}://bucket/prefix, or DirFileSystem('bucket/prefix', fs).")
        store: type[Backend] = getattr(import_module(f"holdall.storage.{kind}"), _STORES[kind][1])
        return store(fs, "/".join(filter(None, root.split("/"))))
    root = root or fs.root_marker
    if protocol == "memory":
        backend = Backend(fs, root, f"memory://{root.strip('/')}")
    else:
        settings = scrub(repr((fs.storage_args, fs.storage_options)), fs.storage_options)
        backend = Backend(fs, root, url or join(f"{protocol}://{zlib.crc32(settings.encode()):08x}", root.strip("/")))
    backend.shareable = url is not None and "memory://" not in url
    backend.frozen = protocol in ("zip", "tar") and getattr(fs, "mode", "r") == "r"
    backend.remote = protocol not in ("memory", "zip", "tar")
    return backend
