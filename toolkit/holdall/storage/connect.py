"""From a path, a URL or a filesystem to a backend."""

import os
import re
import zlib
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from holdall.errors import InvalidInput, MissingExtra, needs_extra
from holdall.storage.backend import Backend
from holdall.storage.credentials import bare, scrub
from holdall.storage.local import LocalBackend
from holdall.storage.paths import join
from holdall.storage.types import BackendError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location: TypeAlias = "str | os.PathLike[str] | AbstractFileSystem | Backend"
"""A path, an fsspec URL or an fsspec filesystem."""

# Each kind of object store has an extra of that name, and a module beside this one.
_KINDS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_PACKAGES = {"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs"}
_BACKENDS = {"s3": "S3Backend", "gcs": "GCSBackend", "azure": "AzureBackend"}
_ARCHIVES = ("zip", "tar")

_URL = re.compile(r"(?P<protocol>[A-Za-z][\w+.-]+)(?P<rest>(://|::).*)", re.DOTALL)
_WITH_PASSWORD = re.compile(r"\w+://[^/@]*:.*@")


def connect(location: Location, options: Mapping[str, Any] | None = None) -> Backend:
    if isinstance(location, Backend):
        return location
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "cat_file"):
            raise InvalidInput(f"A location is a path, a URL or an fsspec filesystem, not {type(location).__name__}.")
        return _backend(location, "", None)
    text = os.fspath(location)
    url = _URL.match(text)
    if url:
        return _open(url["protocol"].lower() + url["rest"], options or {})
    protocol, colon, _ = text.replace(os.sep, "/").partition(":/")
    if colon and protocol in _KINDS:  # `Path` has merged the two slashes.
        raise InvalidInput(f"A bucket's URL has two slashes, as in {protocol}://bucket. Pass it as text.")
    return LocalBackend(os.path.expanduser(text))


def store_kind(location: object) -> str | None:
    """Which object store a URL names, if any."""
    if not isinstance(location, str):
        return None
    url = _URL.match(location)
    return _KINDS.get(url["protocol"].lower()) if url else None


def _open(url: str, options: Mapping[str, Any]) -> Backend:
    if url == "memory://":  # All instances share one store, so a nameless workspace gets a folder of its own.
        url += os.urandom(8).hex()
    kind = store_kind(url)
    if kind:
        if _WITH_PASSWORD.match(url):
            raise InvalidInput(f"{bare(url)}: give credentials in the environment or storage_options, not in the URL.")
        with needs_extra(kind):
            import_module(_PACKAGES[kind])
    try:
        fs, root = _filesystem(url, options)
    except Exception as error:
        message = f"{bare(url)}: {scrub(str(error) or type(error).__name__, options)}"
        if isinstance(error, ImportError):
            raise MissingExtra(message) from None
        raise BackendError(message) from None
    return _backend(fs, root, url)


def _filesystem(url: str, options: Mapping[str, Any]) -> tuple["AbstractFileSystem", str]:
    from fsspec import url_to_fs

    if store_kind(url) == "s3":
        from holdall.storage.s3_client import shared_filesystem

        return shared_filesystem(options), url.partition("://")[2]
    fs, root = url_to_fs(url, **{"skip_instance_cache": True, "use_listings_cache": False, **options})
    fs.storage_options["skip_instance_cache"] = True  # For a pickle too: a cached instance may have older settings.
    return fs, root


def _backend(fs: "AbstractFileSystem", root: str, url: str | None) -> Backend:
    protocol = fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0]
    if protocol == "dir":
        return _backend(fs.fs, join(fs.path, root.lstrip("/")), url)
    if protocol == "file":
        return LocalBackend(root or ".")
    if protocol in _KINDS:
        return _object_store(fs, root, protocol)
    root = root or fs.root_marker
    if protocol == "memory":
        backend = Backend(fs, root, f"memory://{root.strip('/')}")
    else:
        backend = Backend(fs, root, url or _made_up_url(fs, root, protocol))
    backend.shareable = url is not None and "memory://" not in url
    backend.frozen = protocol in _ARCHIVES and getattr(fs, "mode", "r") == "r"
    backend.remote = protocol not in ("memory", *_ARCHIVES)
    return backend


def _object_store(fs: "AbstractFileSystem", root: str, protocol: str) -> Backend:
    segments = [segment for segment in root.split("/") if segment]
    if not segments:
        raise InvalidInput(f"Name a bucket: {protocol}://bucket/prefix, or DirFileSystem('bucket/prefix', fs).")
    kind = _KINDS[protocol]
    store: type[Backend] = getattr(import_module(f"holdall.storage.{kind}"), _BACKENDS[kind])
    return store(fs, "/".join(segments))


def _made_up_url(fs: "AbstractFileSystem", root: str, protocol: str) -> str:
    """A filesystem object has no URL, so a checksum of its settings tells it from others."""
    settings = scrub(repr((fs.storage_args, fs.storage_options)), fs.storage_options)
    return join(f"{protocol}://{zlib.crc32(settings.encode()):08x}", root.strip("/"))
