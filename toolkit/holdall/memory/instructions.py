"""The memory files that lie outside the agent's folders. It may read them, and nothing beside them."""

import os
import posixpath
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from holdall.errors import Forbidden
from holdall.memory.documents import Document, Watched, decode, instruction_files, is_instruction_file, warning
from holdall.memory.imports import check_importable, with_imports
from holdall.memory.page import MAX_BYTES
from holdall.storage import Backend, Info, Mount, Snapshot, connect
from holdall.storage.paths import USERS, fold, join, name_of, normalise, parent_of, within
from holdall.storage.watch import Watch

_PROSE = (".md", ".markdown", ".mdc", ".txt", ".rst")


class _Place(NamedTuple):
    backend: Backend
    inner: str

    def checked(self) -> "_Place":
        """A cloned folder could point a link at `.env`, or at one user's memory."""
        target = self.backend.resolve(self.inner)
        if target != self.inner:
            if not target.lower().endswith(".md"):
                raise Forbidden(f"{self.inner} is a link to a file that is not Markdown.")
            if within(fold(target), USERS):
                raise Forbidden(f"{self.inner} is a link to a user's own file.")
        return self


class Instructions:
    """The root's AGENTS.md, the files named from elsewhere, and what these import, as files of one `folder`.

    It never goes through `Files`, which asks it what is mounted.
    """

    def __init__(self, root: Backend, folder: str, named: Mapping[int, str]) -> None:
        self._root = root
        self._folder = folder
        self._lock = threading.Lock()
        self._places: dict[str, _Place] = {}
        self._imported: dict[str, Watched] = {}
        self._fetch = lru_cache(maxsize=64)(_fetch)
        self._numbered = {0: Watched("", Watch(root, "", is_instruction_file, optional=True), self._load_root)}
        self._numbered |= {number: self._named(name, number) for number, name in named.items()}

    def documents(self, number: int) -> list[Document]:
        """The named file with this number, or for 0 the root's, and what it imports."""
        with self._lock:
            return with_imports(self._numbered[number].current(), self._open_import)

    def mounts(self) -> dict[str, Mount]:
        paths = [document.path for number in self._numbered for document in self.documents(number) if document.path]
        if not paths:
            return {}
        return {self._folder: Mount(_SingleFiles({name_of(path): self._places[path] for path in paths}), hide=())}

    def reset(self) -> None:
        with self._lock:
            for watched in (*self._numbered.values(), *self._imported.values()):
                watched.watch.reset()

    def _load_root(self, found: list[Info]) -> list[Document]:
        documents = []
        for info in instruction_files(found):
            name = name_of(info.path).upper().replace(".MD", ".md")
            documents.append(self._read(self._offer(name, _Place(self._root, info.path)), info))
        return documents

    def _named(self, name: str, number: int) -> Watched:
        on_disk = os.path.join(self._root.local_path("") or "", os.path.expanduser(name))
        if "://" in name:
            folder, _, inner = name.rpartition("/")
            place = _Place(connect(folder), inner)
        elif os.path.isabs(on_disk):
            folder, inner = os.path.split(os.path.realpath(on_disk))
            place = _Place(connect(folder), inner)
        else:
            place = _Place(self._root, normalise(name).lstrip("/"))
        path = self._offer(f"{number}-{os.path.basename(name)}", place)
        missing = warning(f"The memory file {join(place.backend.url, place.inner)} does not exist.")
        return Watched("", Watch(*place), lambda found: [self._read(path, info) for info in found] or [missing])

    def _open_import(self, importer: Document, reference: str) -> tuple[str, Watched]:
        backend, importer_inner = self._places[importer.path]
        inner = posixpath.normpath(posixpath.join(parent_of(importer_inner), reference))
        if reference.startswith("~") or inner.startswith(("/", "../")):
            raise Forbidden("It is outside that file's folder. Name it in the workspace's `memory` setting.")
        place = _Place(backend, normalise(inner).lstrip("/"))
        path = next((path for path, known in self._places.items() if known == place), None)
        if path is None:
            if Mount(backend).hides(inner):
                raise Forbidden("It is hidden, as files that may hold secrets are.")
            if not (inner.lower().endswith(_PROSE) or name_of(inner).isupper()):
                raise Forbidden("Outside the agent's folders, only Markdown and text files are imported.")
            if backend is self._root:
                check_importable(f"/{inner}")
                check_importable(f"/{backend.resolve(inner)}")
            mark = crc32(f"{importer.path} {inner}".encode())  # two imports may have one name
            path = self._offer(f"{mark:08x}-{name_of(inner)}", place)
        if path not in self._imported:
            self._imported[path] = Watched("", Watch(*place), lambda found: [self._read(path, info) for info in found])
        return path, self._imported[path]

    def _offer(self, name: str, place: _Place) -> str:
        path = join(self._folder, name)
        self._places[path] = place
        return path

    def _read(self, path: str, info: Info) -> Document:
        return decode(path, self._fetch(self._places[path].checked(), info.version))


def _fetch(place: _Place, version: str) -> bytes:
    """`version` is there for the cache round this function."""
    return place.backend.read(place.inner, 0, MAX_BYTES + 1)


class _SingleFiles(Backend):
    """Single files from anywhere, as one folder."""

    def __init__(self, places: Mapping[str, _Place]) -> None:
        self._places = places
        self.remote = any(place.backend.remote for place in places.values())

    @property
    def url(self) -> str:
        return "the instruction files"

    def stat(self, path: str) -> Info | None:
        if path not in self._places:
            return None
        backend, inner = self._places[path]
        info = backend.stat(inner)
        return info and info._replace(path=path)

    def list(self, path: str) -> Iterable[Info]:
        return [] if path else list(filter(None, map(self.stat, self._places)))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        backend, inner = self._place(path)
        return backend.read(inner, start, end)

    def load(self, path: str) -> Snapshot:
        backend, inner = self._place(path)
        return backend.load(inner)

    def _place(self, path: str) -> _Place:
        if path not in self._places:
            raise FileNotFoundError(path)
        return self._places[path].checked()
