"""Opening a folder, a zip archive, a git repository or an fsspec URL as one read-only tree."""

import os
import re
import stat
import subprocess
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from holdall.errors import InvalidInput, NotFound, StorageError
from holdall.storage.connect import connect
from holdall.storage.credentials import bare
from holdall.storage.files import Files
from holdall.storage.mount import Mount
from holdall.storage.paths import is_legal, name_of

MAX_BYTES = 256 * 1024 * 1024
MAX_FILES = 50_000
TIMEOUT = 300

_ARCHIVE = re.compile(r"(?!zip:)(?P<stem>[^?]*?)\.(?:zip|skill)(?:\?.*)?", re.I)
_GIT = re.compile(r"git\+|git@|git://|ssh://|https?://|[^#]*\.git/?(?:#|$)")
_WEB_PAGE = re.compile(
    r"(?P<repository>https://[^/]+/[^/]+/[^/]+)(?:/-)?/(?:tree|blob)/(?P<branch>[^/]+)(?P<folder>/.*?)??(?:/SKILL\.md)?/?"
)
"""The address of a folder or a skill, as a browser shows it on GitHub or GitLab."""


@contextmanager
def fetch(source: str) -> Iterator[tuple[Files, str]]:
    """The tree, and a name for its root. Keys and `.env` files are hidden in it, and no link leads out of it."""
    with tempfile.TemporaryDirectory(prefix="holdall-") as scratch:
        archive = _ARCHIVE.fullmatch(source)
        if archive and not os.path.isdir(source):
            _unpack(_download(source), scratch, bare(source))
            backend = connect(scratch)
            origin = archive["stem"].replace(os.sep, "/")
        elif _GIT.match(source):
            folder, origin = _clone(source, scratch)
            backend = connect(folder)
        else:
            backend = connect(source)
            origin = backend.url
        on_disk = backend.local_path("")
        if on_disk and not os.path.isdir(on_disk):
            raise NotFound(f"{bare(source)} is not a folder, a zip archive or a git repository.")
        yield Files({"/": Mount(backend)}), name_of(origin.rstrip("/"))


def check_size(files: int, size: int, source: str) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise InvalidInput(f"{source} holds more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB.")


def _download(source: str) -> bytes:
    try:
        if source.startswith(("http://", "https://")):
            with urllib.request.urlopen(source, timeout=TIMEOUT) as response:
                data: bytes = response.read(MAX_BYTES + 1)
        else:
            place = source if "://" in source else os.path.realpath(os.path.expanduser(source))
            folder, name = os.path.split(place)
            data = connect(folder).read(name, 0, MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise StorageError(bare(f"{source} cannot be read: {error}")) from None
    check_size(1, len(data), bare(source))
    return data


def _unpack(data: bytes, folder: str, source: str) -> None:
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            entries = archive.infolist()
            check_size(len(entries), sum(entry.file_size for entry in entries), source)
            for entry in entries:
                entry.filename = entry.filename.replace("\\", "/")  # Some Windows tools write backslashes.
                _check_entry(entry, source)
                unix_mode = entry.external_attr >> 16
                if stat.S_ISLNK(unix_mode):
                    continue
                unpacked = archive.extract(entry, folder)
                if unix_mode & stat.S_IXUSR:
                    os.chmod(unpacked, 0o755)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InvalidInput(f"{source} cannot be unpacked: {error}") from error


def _check_entry(entry: zipfile.ZipInfo, source: str) -> None:
    name = entry.filename
    is_absolute = re.match("/|[A-Za-z]:", name)
    if is_absolute or ".." in name.split("/") or not is_legal(name):
        raise InvalidInput(f"{source} has an entry that leads out of the archive: {name!r}.")
    # Only these are unpacked in bounded steps, and so stop at the size that the entry states.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInput(f"{source} uses a compression other than deflate. Unpack it first.")


def _clone(source: str, scratch: str) -> tuple[str, str]:
    """The folder that `source` names in a new clone, and a path that ends in that folder's name."""
    url, _, branch = source.removeprefix("git+").partition("#")
    inner = ""
    page = _WEB_PAGE.fullmatch(url)
    if page:
        url = page["repository"]
        branch = page["branch"]
        inner = page["folder"] or ""
    _git_clone(url, branch, scratch)
    folder = Files({"/": Mount(scratch)}).local_path(inner) or scratch
    return folder, inner or url.rstrip("/").removesuffix(".git")


def _git_clone(url: str, branch: str, folder: str) -> None:
    command = ["git", "clone", "--quiet", "--depth=1"]
    if branch:
        command.append(f"--branch={branch}")
    command += ["--", url, folder]
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", timeout=TIMEOUT)
    except FileNotFoundError:
        raise StorageError("Adding from a repository needs git, which is not installed.") from None
    except subprocess.TimeoutExpired:
        raise StorageError(f"Cloning {bare(url)} took more than {TIMEOUT} seconds.") from None
    if done.returncode:
        raise StorageError(bare(f"{url} cannot be cloned: {done.stderr.strip()}"))
