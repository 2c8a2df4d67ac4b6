"""Finding the files that belong in the prompt, and reading them again only when they may have changed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple

from holdall.errors import Forbidden, HoldallError, NotFound
from holdall.memory.page import MAX_BYTES, front_matter
from holdall.storage import Backend, Files, Info, Mount, Snapshot, connect
from holdall.storage.paths import FILES, HISTORY, MEMORIES, RESULTS, SKILLS, join, normalise, within
from holdall.storage.watch import Watch

NAME = "AGENTS.md"
MAX_DESCRIBED = 50
MAX_DEPTH = 8

_EDITOR_FILE = re.compile(r"^[.#]|^4913$|(~|\.(sw[px]|tmp|bak|orig|crswap)|___jb_\w+)$")


class Document(NamedTuple):
    path: str
    """Where the agent can read it."""
    text: str
    warning: str = ""
    listing: bool = False
    """It is the list of the other notes, and `path` their folder."""


class _Source:
    def __init__(self, label: str, watch: Watch, load: Callable[[], Iterable[Document]]) -> None:
        self.label, self.watch, self.load = label, watch, load
        self.documents: tuple[Document, ...] = ()

    def current(self) -> tuple[Document, ...]:
        try:
            if self.watch.changed():
                self.documents = tuple(self.load())
        except (HoldallError, OSError) as error:
            self.watch.reset()  # an outage must not make the agent forget: keep what was read, and try again
            return (*self.documents, Document(self.label, "", f"Memory in {self.label} cannot be read: {error}"))
        return self.documents


class _Chosen(Backend):
    """Single files from anywhere, as one folder. Nothing beside them can be reached through it."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[Backend, str]] = {}

    @property
    def url(self) -> str:
        return "the instruction files"

    def stat(self, path: str) -> Info | None:
        info = path in self.files and self.files[path][0].stat(self.files[path][1])
        return info._replace(path=path) if info and not info.is_dir else None

    def list(self, path: str) -> Iterable[Info]:
        return [] if path else [info for name in tuple(self.files) if (info := self.stat(name))]

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        backend, inner = self._home(path)
        return backend.read(inner, start, end)

    def load(self, path: str) -> Snapshot:
        backend, inner = self._home(path)
        return backend.load(inner)

    def _home(self, path: str) -> tuple[Backend, str]:
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path]


class Sources:
    """All the places that memory comes from, the most general first."""

    def __init__(self, root: Backend, files: Files, extra: Sequence[str]) -> None:
        self.root, self.files, self.chosen = root, files, _Chosen()
        self.folder = "/instructions"
        while any(within(at, self.folder) for at in files.mounts):
            self.folder += "_"
        self.projects: dict[str, _Source] = {}
        self.summaries: dict[Info, str] = {}
        self.applying = lru_cache(maxsize=64)(self._applying)
        self.fixed = [
            _Source(NAME, Watch(root, [NAME]), self._root),
            *(self._named(os.fspath(name), number) for number, name in enumerate(extra, 1)),
            self._inside(MEMORIES, self._memories),
        ]

    def documents(self, working_in: tuple[str, ...]) -> tuple[Document, ...]:
        return tuple(document for source in self.applying(working_in) for document in source.current())

    def reset(self) -> None:
        for source in (*self.fixed, *self.projects.values()):
            source.watch.reset()

    def _applying(self, working_in: tuple[str, ...]) -> list[_Source]:
        own = (SKILLS, MEMORIES, FILES, RESULTS, HISTORY, self.folder)
        above = {str(up) for folder in working_in for up in PurePosixPath(normalise(folder), NAME).parents}
        folders = sorted(at for at in above if self._mount_point(at) and not any(within(at, place) for place in own))
        for folder in folders:
            if folder not in self.projects:
                self.projects[folder] = self._inside(join(folder, NAME), partial(self._project, folder))
        return [*self.fixed, *(self.projects[folder] for folder in folders)]

    def _mount_point(self, path: str) -> str:
        return max((at for at in self.files.mounts if within(path, at)), key=len, default="")

    def _inside(self, path: str, load: Callable[[], Iterable[Document]]) -> _Source:
        at = self._mount_point(path)
        return _Source(path, Watch(self.files.mounts[at].backend, [path[len(at) :].lstrip("/")]), load)

    def _named(self, name: str, number: int) -> _Source:
        if (
            "://" not in name
            and ".." not in name
            and self._mount_point(path := "/" + name.removeprefix("./").lstrip("/"))
        ):
            return self._inside(path, lambda: [self._read(path)])
        name = os.path.expanduser(name)
        if "://" not in name and (home := self.root.local_path("")):
            name = os.path.realpath(os.path.join(home, name))
        folder, _, inner = name.rpartition("/")
        backend, inner = (connect(folder or "/"), inner) if "://" in name or name[0] == "/" else (self.root, name)
        shown = f"{number}-{inner.rpartition('/')[2]}"
        return _Source(join(backend.url, inner), Watch(backend, [inner]), lambda: [self._offer(shown, backend, inner)])

    def _root(self) -> Iterator[Document]:
        if found := agents_file(self.root.list("")):
            _check_link(found, self.root.local_path(found))
            yield self._offer(NAME, self.root, found)

    def _project(self, folder: str) -> Iterator[Document]:
        if found := agents_file(self.files.list(folder)):
            _check_link(found, self.files.local_path(found))
            yield self._read(found)

    def _memories(self) -> Iterator[Document]:
        top = self.files.list(MEMORIES)
        if main := agents_file(top):
            yield self._read(main)
        notes = [info for info in self._notes(top) if info.path != main]
        self.summaries = {info: self.summaries.get(info) or self._summary(info) for info in notes[:MAX_DESCRIBED]}
        yield Document(MEMORIES, "\n".join(self.summaries.get(info, info.path) for info in notes), listing=True)

    def _notes(self, listed: Iterable[Info]) -> Iterator[Info]:
        for info in listed:
            if _EDITOR_FILE.search(info.path.rpartition("/")[2]) or not info.path.isprintable():
                continue
            if not info.is_dir:
                yield info
            elif info.path.count("/") <= MAX_DEPTH:
                yield from self._notes(self.files.list(info.path))

    def _summary(self, note: Info) -> str:
        try:
            lines = self.files.read(note.path, 0, 2000).decode("utf-8-sig", "replace").splitlines()
        except HoldallError:
            return note.path
        top = front_matter(lines)
        described = [line.partition(":")[2] for line in lines[:top] if line.lower().startswith("description:")]
        texts = (" ".join(line.split()).strip("#-*>|\"' ") for line in described + lines[top:])
        first = next((text for text in texts if text and not text.startswith("<!--")), "")
        return f"{note.path}: {first[:100]}" if first and first.isprintable() else note.path

    def _offer(self, name: str, backend: Backend, inner: str) -> Document:
        """Let the agent read one file that lies outside its folders."""
        self.chosen.files[name] = backend, inner
        self.files.mount(self.folder, Mount(self.chosen))
        return self._read(join(self.folder, name), join(backend.url, inner))

    def _read(self, path: str, origin: str = "") -> Document:
        try:
            data = self.files.read(path, 0, MAX_BYTES + 1)
        except NotFound:
            return Document(path, "", f"The memory file {origin or path} does not exist.")
        if b"\0" in data:
            return Document(path, "", f"{path} is left out of memory: it is not UTF-8 text. Save it as UTF-8.")
        text, warning = data.decode("utf-8-sig", "replace").replace("\r\n", "\n"), ""
        if len(data) > MAX_BYTES:
            warning = f"{path} is over {MAX_BYTES:,} bytes. What follows is left out of the prompt."
            text = text.rpartition("\n")[0] + f"\n[{warning}]"
        elif "\ufffd" in text:
            warning = f"{path} has characters that are not UTF-8, which the model cannot read. Save it as UTF-8."
        return Document(path, text.rstrip(), warning)


def agents_file(listed: Iterable[Info]) -> str | None:
    """The AGENTS.md of a folder, in any letter case. Capitals win."""
    names = (info.path for info in listed if not info.is_dir)
    return min((path for path in names if path.rpartition("/")[2].lower() == NAME.lower()), default=None)


def _check_link(path: str, target: str | None) -> None:
    if target and not target.lower().endswith(".md"):  # a cloned project could point it at `.env`
        raise Forbidden(f"{path} is a link to a file that is not Markdown.")
