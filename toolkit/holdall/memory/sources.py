"""Finding the files that belong in the prompt, and reading them again only when they may have changed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple

from holdall.errors import Forbidden, HoldallError, InvalidInput
from holdall.memory.chosen import Chosen
from holdall.memory.page import MAX_BYTES, front_matter
from holdall.storage import Backend, Files, Info, Mount, connect
from holdall.storage.paths import MEMORIES, STANDARD, join, normalise, within
from holdall.storage.watch import Watch

NAME = "AGENTS.md"
MAX_DESCRIBED = 50

_EDITOR_FILE = re.compile(r"^[.#]|^4913$|(~|\.(sw[px]|tmp|bak|orig|crswap)|___jb_\w+)$")


class Document(NamedTuple):
    path: str
    """Where the agent can read it."""
    text: str
    warning: str = ""
    listing: bool = False
    """It is the list of the other notes, and `path` their folder."""


class _Source:
    """What `load` makes of the watched files. It sees each with its path under `at`."""

    def __init__(self, at: str, watch: Watch, load: Callable[[list[Info]], Iterable[Document]]) -> None:
        self.at, self.watch, self.load = at, watch, load
        self.documents: tuple[Document, ...] = ()
        self.warnings: tuple[Document, ...] = ()

    def current(self) -> tuple[Document, ...]:
        if (watch := self.watch).changed():
            faults = [f"{join(self.at, path) or NAME} {why}" for path, why in watch.faults.items()]
            try:
                found = [watch.found[path]._replace(path=join(self.at, path)) for path in sorted(watch.found)]
                self.documents = tuple(self.load(found))
            except (HoldallError, OSError) as error:  # an outage must not make the agent forget what it has read
                self.documents = () if isinstance(error, Forbidden) else self.documents
                faults.append(str(error))
                watch.retry()
            self.warnings = tuple(Document(self.at, "", f"Some memory cannot be read: {fault}") for fault in faults)
        return self.documents + self.warnings


class Sources:
    """All the places that memory comes from, the most general first."""

    def __init__(self, root: Backend, files: Files, extra: Sequence[str]) -> None:
        self.root, self.files, self.chosen = root, files, Chosen()
        self.folder = "/instructions"
        while any(within(at, self.folder) for at in files.mounts):
            self.folder += "_"
        self.projects: dict[str, _Source] = {}
        self.fetch = lru_cache(maxsize=256)(lambda info, size: files.read(info.path, 0, size))
        self.applying = lru_cache(maxsize=64)(self._applying)
        self.own = [
            _Source(at, Watch(mount.backend, "", _is_note), partial(self._memories, at))
            for at, mount in sorted(files.mounts.items())
            if within(at, MEMORIES)
        ]
        self.fixed = [
            _Source("", Watch(root, "", _is_agents_file, optional=True), self._root),
            *(self._named(os.fspath(name), number) for number, name in enumerate(extra, 1)),
            *self.own,
        ]

    def documents(self, working_in: tuple[str, ...]) -> tuple[Document, ...]:
        return tuple(document for source in self.applying(working_in) for document in source.current())

    def reset(self, *, own: bool = False) -> None:
        for source in self.own if own else (*self.fixed, *self.projects.values()):
            source.watch.reset()

    def _applying(self, working_in: tuple[str, ...]) -> list[_Source]:
        above = {str(up) for folder in working_in for up in PurePosixPath(normalise(folder), NAME).parents}
        sources = [*self.fixed]
        for folder in sorted(above):
            if (at := self.files.mount_point(folder)) and not any(within(at, own) for own in (*STANDARD, self.folder)):
                # An agent may visit hundreds of folders, so those with no file are not polled.
                watch = Watch(
                    self.files.mounts[at].backend, folder[len(at) :].lstrip("/"), _is_agents_file, optional=True
                )
                sources.append(self.projects.setdefault(folder, _Source(at, watch, self._project)))
        return sources

    def _named(self, name: str, number: int) -> _Source:
        path = origin = "/" + name.removeprefix("./").lstrip("/")
        place = os.path.join(self.root.local_path("") or "", os.path.expanduser(name))
        if "://" not in name and ".." not in name and (at := self.files.mount_point(path)):
            backend, inner = self.files.mounts[at].backend, path[len(at) :].lstrip("/")
        else:
            if "://" in name or os.path.isabs(place):
                folder, inner = os.path.split(name if "://" in name else os.path.realpath(place))
                backend = connect(folder)
            else:
                backend, inner = self.root, normalise(name)[1:]
            origin, path = join(backend.url, inner), self._offer(f"{number}-{os.path.basename(name)}", backend, inner)
        missing = [Document(path, "", f"The memory file {origin} does not exist.")]
        return _Source(
            "", Watch(backend, inner), lambda found: [self._read(i._replace(path=path)) for i in found] or missing
        )

    def _root(self, found: list[Info]) -> Iterable[Document]:
        return self._project([info._replace(path=self._offer(NAME, self.root, info.path)) for info in found[:1]])

    def _project(self, found: list[Info]) -> Iterator[Document]:
        return map(self._read, found[:1])

    def _memories(self, at: str, found: list[Info]) -> Iterator[Document]:
        lines, mount = list[str](), self.files.mounts[at]
        main = agents_file(info for info in found if info.path.rpartition("/")[0] == MEMORIES)
        for info in found:
            if self.files.mount_point(info.path) != at or mount.hides(info.path[len(at) + 1 :], follow=False):
                continue
            try:
                self.files.backend(info.path)  # which refuses a link that leads out
                if info is main:
                    yield self._read(info)
                else:
                    lines.append(self._summary(info) if len(lines) < MAX_DESCRIBED else info.path)
            except (Forbidden, InvalidInput) as error:
                yield Document(at, "", f"Some memory cannot be read: {error}")
        yield Document(at, "\n".join(lines), listing=True)

    def _summary(self, note: Info) -> str:
        try:
            lines = self.fetch(note, 2000).decode("utf-8-sig", "replace").splitlines()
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

    def _read(self, info: Info) -> Document:
        path, data = info.path, self.fetch(info, MAX_BYTES + 1)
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
    return min((i for i in listed if _is_agents_file(i.path.rpartition("/")[2]) and not i.is_dir), default=None)


def _is_agents_file(name: str, is_dir: bool = False) -> bool:
    return name.lower() == NAME.lower()


def _is_note(name: str, is_dir: bool) -> bool:
    return name.isprintable() and not _EDITOR_FILE.search(name)
