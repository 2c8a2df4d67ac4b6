"""Finding the files that belong in the prompt, and reading them again only when they may have changed."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple

from holdall.errors import HoldallError
from holdall.memory.chosen import Chosen
from holdall.memory.page import MAX_BYTES, front_matter
from holdall.storage import Backend, Files, Info, Mount, connect
from holdall.storage.paths import FILES, HISTORY, MEMORIES, RESULTS, SKILLS, join, normalise, within
from holdall.storage.watch import REMOTE_SECONDS, Watch

NAME = "AGENTS.md"
SPELLINGS = [NAME, "agents.md", "Agents.md"]
"""These are watched. Any other is found at the start of a run."""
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
    """Local files are watched. Others are polled: a watch would list every record of a change, each time."""

    def __init__(self, label: str, backend: Backend, paths: list[str], load: Callable[[], Iterable[Document]]) -> None:
        self.label, self.load, self.remote = label, load, backend.remote
        self.watch = Watch(backend, paths, _wanted) if backend.local_path("") else None
        self.documents: tuple[Document, ...] = ()
        self.failure: tuple[Document, ...] = ()
        self.due = 0.0
        self.optional = False
        """A remote folder that had no file is not asked again in this run: an agent may visit hundreds."""

    def current(self) -> tuple[Document, ...]:
        if (self.watch and self.watch.changed()) or time.monotonic() >= self.due:
            try:
                self.documents, self.failure = tuple(self.load()), ()
            except (HoldallError, OSError) as error:  # an outage must not make the agent forget what it has read
                self.failure = (Document(self.label, "", f"Memory in {self.label} cannot be read: {error}"),)
            idle = self.remote and self.optional and not self.documents
            self.due = (
                math.inf
                if (self.watch or idle) and not self.failure
                else time.monotonic() + REMOTE_SECONDS * self.remote
            )
        return self.documents + self.failure


class Sources:
    """All the places that memory comes from, the most general first."""

    def __init__(self, root: Backend, files: Files, extra: Sequence[str]) -> None:
        self.root, self.files, self.chosen = root, files, Chosen()
        self.folder = "/instructions"
        while any(within(at, self.folder) for at in files.mounts):
            self.folder += "_"
        self.projects: dict[str, _Source] = {}
        self.fetched = lru_cache(maxsize=256)(lambda info, size: files.read(info.path, 0, size))
        self.applying = lru_cache(maxsize=64)(self._applying)
        self.fixed = [
            _Source(NAME, root, SPELLINGS, self._root),
            *(self._named(os.fspath(name), number) for number, name in enumerate(extra, 1)),
            self._inside(MEMORIES, self._memories),
        ]

    def documents(self, working_in: tuple[str, ...]) -> tuple[Document, ...]:
        return tuple(document for source in self.applying(working_in) for document in source.current())

    def reset(self) -> None:
        for source in (*self.fixed, *self.projects.values()):
            source.due = 0.0

    def _applying(self, working_in: tuple[str, ...]) -> list[_Source]:
        own = (SKILLS, MEMORIES, FILES, RESULTS, HISTORY, self.folder)
        above = {str(up) for folder in working_in for up in PurePosixPath(normalise(folder), NAME).parents}
        folders = sorted(at for at in above if self._mount_point(at) and not any(within(at, place) for place in own))
        for folder in folders:
            if folder not in self.projects:
                self.projects[folder] = self._inside(folder, partial(self._project, folder), SPELLINGS)
                self.projects[folder].optional = True
        return [*self.fixed, *(self.projects[folder] for folder in folders)]

    def _mount_point(self, path: str) -> str:
        return max((at for at in self.files.mounts if within(path, at)), key=len, default="")

    def _inside(self, path: str, load: Callable[[], Iterable[Document]], names: Sequence[str] = ("",)) -> _Source:
        at = self._mount_point(path)
        return _Source(path, self.files.mounts[at].backend, [join(path[len(at) :].lstrip("/"), n) for n in names], load)

    def _named(self, name: str, number: int) -> _Source:
        path = "/" + name.removeprefix("./").lstrip("/")
        if "://" not in name and ".." not in name and self._mount_point(path):
            return self._inside(path, lambda: [self._named_file(path, path)])
        place = os.path.join(self.root.local_path("") or "", os.path.expanduser(name))
        if "://" in name or os.path.isabs(place):
            folder, inner = os.path.split(name if "://" in name else os.path.realpath(place))
            backend = connect(folder)
        else:
            backend, inner = self.root, normalise(name)[1:]
        origin, shown = join(backend.url, inner), self._offer(f"{number}-{os.path.basename(name)}", backend, inner)
        return _Source(origin, backend, [inner], lambda: [self._named_file(shown, origin)])

    def _root(self) -> Iterator[Document]:
        if found := agents_file(self.root.list("")):
            yield self._read(found._replace(path=self._offer(NAME, self.root, found.path)))
        else:
            self.root.local_path(NAME)  # a link that leads out is not listed, and this says so

    def _project(self, folder: str) -> Iterator[Document]:
        if found := agents_file(self.files.list(folder)):
            yield self._read(found)

    def _memories(self) -> Iterator[Document]:
        top = self.files.list(MEMORIES)
        if main := agents_file(top):
            yield self._read(main)
        else:
            self.files.local_path(join(MEMORIES, NAME))  # likewise
        notes = [info for info in self._notes(top) if info != main]
        lines = [*map(self._summary, notes[:MAX_DESCRIBED]), *(info.path for info in notes[MAX_DESCRIBED:])]
        yield Document(MEMORIES, "\n".join(lines), listing=True)

    def _notes(self, listed: Iterable[Info]) -> Iterator[Info]:
        for info in listed:
            if not _wanted(info.path.rpartition("/")[2], info.is_dir) or (info.is_dir and info.is_link):
                continue
            if not info.is_dir:
                yield info
            elif info.path.count("/") <= MAX_DEPTH:
                yield from self._notes(self.files.list(info.path))

    def _summary(self, note: Info) -> str:
        try:
            lines = self._fetch(note, 2000).decode("utf-8-sig", "replace").splitlines()
        except HoldallError:
            return note.path
        top = front_matter(lines)
        described = [line.partition(":")[2] for line in lines[:top] if line.lower().startswith("description:")]
        texts = (" ".join(line.split()).strip("#-*>|\"' ") for line in described + lines[top:])
        first = next((text for text in texts if text and not text.startswith("<!--")), "")
        return f"{note.path}: {first[:100]}" if first and first.isprintable() else note.path

    def _offer(self, name: str, backend: Backend, inner: str) -> str:
        """Let the agent read one file that lies outside its folders."""
        self.chosen.files[name] = backend, inner
        self.chosen.remote |= backend.remote
        self.files.mount(self.folder, Mount(self.chosen, hide=()))
        return join(self.folder, name)

    def _named_file(self, path: str, origin: str) -> Document:
        if (info := self.files.stat(path)) and not info.is_dir:
            return self._read(info)
        return Document(path, "", f"The memory file {origin} does not exist.")

    def _fetch(self, info: Info, size: int) -> bytes:
        if self.files.backend(info.path).remote:
            return self.fetched(info, size)
        return self.files.read(info.path, 0, size)  # a local file's time is too coarse to show every edit

    def _read(self, info: Info) -> Document:
        path, data = info.path, self._fetch(info, MAX_BYTES + 1)
        if b"\0" in data:
            return Document(path, "", f"{path} is left out of memory: it is not UTF-8 text. Save it as UTF-8.")
        text, warning = re.sub("\r\n?", "\n", data.decode("utf-8-sig", "replace")), ""
        if len(data) > MAX_BYTES:
            warning = f"{path} is over {MAX_BYTES:,} bytes. What follows is left out of the prompt."
            text = text.rpartition("\n")[0] + f"\n[{warning}]"
        elif "\ufffd" in text:
            warning = f"{path} has characters that are not UTF-8, which the model cannot read. Save it as UTF-8."
        return Document(path, text.rstrip(), warning)


def agents_file(listed: Iterable[Info]) -> Info | None:
    """The AGENTS.md of a folder, in any letter case. Capitals win."""
    named = (info for info in listed if info.path.rpartition("/")[2].lower() == NAME.lower())
    return min((info for info in named if not info.is_dir), default=None)


def _wanted(name: str, is_dir: bool) -> bool:
    return name.isprintable() and not _EDITOR_FILE.search(name)
