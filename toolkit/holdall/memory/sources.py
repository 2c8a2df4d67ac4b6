"""Finding the files that belong in the prompt."""

import os
import posixpath
import re
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath

from holdall.errors import Forbidden, HoldallError, InvalidInput
from holdall.memory.documents import (
    NAME,
    UNCONFIRMED,
    Document,
    Kind,
    Watched,
    decode,
    instruction_files,
    is_instruction_file,
    unreadable,
    warning,
)
from holdall.memory.imports import check_importable, with_imports
from holdall.memory.instructions import Instructions
from holdall.memory.page import MAX_BYTES
from holdall.storage import Backend, Excluded, Files, Info
from holdall.storage.paths import MEMORIES, STANDARD, fold, normalise, parent_of, relative, within
from holdall.storage.watch import Watch

MAX_DESCRIBED = 50
"""Further notes are listed by their paths alone, so that they need not be read."""
_DESCRIPTION_BYTES = 16_000
_DESCRIPTION_CHARACTERS = 100

_EDITOR_FILE = re.compile(r"^[.#]|^4913$|(~|\.(sw[px]|tmp|bak|orig|crswap)|___jb_\w+)$")


class Sources:
    """All the places that memory comes from. `folder` is where the agent finds those outside its own folders."""

    def __init__(self, root: Backend, files: Files, named: Sequence[str], folder: str) -> None:
        self._files = files
        self._lock = threading.Lock()
        self._fetch = lru_cache(maxsize=MAX_DESCRIBED + 16)(lambda info, size: files.read(info.path, 0, size))
        self._projects: dict[str, Watched] = {}
        self._projects_above = lru_cache(maxsize=64)(self._find_projects)
        self._imported: dict[str, Watched] = {}
        self._own = [
            Watched(at, Watch(mount.backend, "", _is_note), partial(self._load_memories, at))
            for at, mount in sorted(files.mounts.items())
            if within(at, MEMORIES)
        ]

        self._named_count = len(named)
        self._named_in_mounts: dict[int, Watched] = {}
        named_outside = {}
        for number, name in enumerate(map(os.fspath, named), 1):
            path = "/" + name.removeprefix("./").lstrip("/")
            if "://" not in name and ".." not in name and files.mount_point(path):
                missing = warning(f"The memory file {path} does not exist.")
                self._named_in_mounts[number] = self._watch_file(path, [missing])
            else:
                named_outside[number] = name
        self.instructions = Instructions(root, folder, named_outside)

    def documents(self, working_in: tuple[str, ...]) -> tuple[Document, ...]:
        """For an agent that has worked in these folders, the most general first."""
        found: list[Document] = []
        with self._lock:
            for number in range(self._named_count + 1):
                if number in self._named_in_mounts:
                    found += with_imports(self._named_in_mounts[number].current(), self._open_import)
                else:
                    outside = self.instructions.documents(number)
                    found += [document for document in outside if not self._files.excludes(document.path)]
            for watched in (*self._own, *self._projects_above(working_in)):
                found += with_imports(watched.current(), self._open_import)
        return tuple(found)

    def reset(self) -> None:
        self.instructions.reset()
        with self._lock:
            for watched in (*self._named_in_mounts.values(), *self._projects.values()):
                watched.watch.reset()
        self.reset_own()

    def reset_own(self) -> None:
        """After a write under /memories."""
        with self._lock:
            for watched in (*self._own, *self._imported.values()):
                watched.watch.reset()

    def _find_projects(self, working_in: tuple[str, ...]) -> list[Watched]:
        folders = {str(above) for folder in working_in for above in PurePosixPath(normalise(folder), NAME).parents}
        found = []
        for folder in sorted(folders):
            at = self._files.mount_point(folder)
            if not at or any(within(at, standard) for standard in STANDARD):
                continue
            if folder not in self._projects:
                # An agent may visit hundreds of folders, so those with no file are not polled.
                watch = Watch(self._files.mounts[at].backend, relative(folder, at), is_instruction_file, optional=True)
                self._projects[folder] = Watched(at, watch, self._load_project)
            found.append(self._projects[folder])
        return found

    def _watch_file(self, path: str, if_missing: list[Document]) -> Watched:
        at = self._files.mount_point(path)
        if at is None:
            raise Forbidden("It is outside the agent's folders. Name it in the workspace's `memory` setting.")
        watch = Watch(self._files.mounts[at].backend, relative(path, at))
        return Watched(at, watch, lambda found: [self._read(info) for info in found] or if_missing)

    def _open_import(self, importer: Document, reference: str) -> tuple[str, Watched]:
        path = reference
        if not reference.startswith("~"):
            path = normalise(posixpath.join(parent_of(importer.path), reference))
        if path not in self._imported:
            check_importable(path)
            self._imported[path] = self._watch_file(path, [])
        return path, self._imported[path]

    def _load_project(self, found: list[Info]) -> list[Document]:
        return [self._read(info, Kind.PROJECT) for info in instruction_files(found)]

    def _load_memories(self, at: str, found: list[Info]) -> Iterator[Document]:
        mount = self._files.mounts[at]
        main_files = instruction_files(info for info in found if parent_of(info.path) == MEMORIES)
        listed: list[str] = []
        for info in found:
            if self._files.mount_point(info.path) != at or mount.hides(relative(info.path, at), follow=False):
                continue
            try:
                self._files.backend(info.path)  # which refuses a link that leads out
                if info in main_files:
                    yield self._read(info)
                elif fold(info.path) == UNCONFIRMED:
                    yield self._read(info, Kind.UNCONFIRMED)
                elif len(listed) < MAX_DESCRIBED:
                    listed.append(self._described(info))
                else:
                    listed.append(info.path)
            except Excluded:
                continue
            except (Forbidden, InvalidInput) as error:
                yield unreadable(error)
        yield Document(at, "\n".join(listed), Kind.LISTING)

    def _described(self, note: Info) -> str:
        """A note's path, with its `description:` or else its first line."""
        from holdall import frontmatter

        try:
            start = self._fetch(note, _DESCRIPTION_BYTES).decode("utf-8-sig", "replace")
            parsed = frontmatter.parse(start.lstrip())
        except HoldallError:
            return note.path
        description = parsed.fields.get("description")
        candidates = parsed.body.splitlines()
        if isinstance(description, str):
            candidates.insert(0, description)
        for candidate in candidates:
            line = frontmatter.one_line(candidate).strip("#-*>| ")
            if line and not line.startswith("<!--"):
                return f"{note.path}: {line[:_DESCRIPTION_CHARACTERS]}" if line.isprintable() else note.path
        return note.path

    def _read(self, info: Info, kind: Kind = Kind.STANDING) -> Document:
        return decode(info.path, self._fetch(info, MAX_BYTES + 1), kind)


def _is_note(name: str, is_dir: bool) -> bool:
    return name.isprintable() and not _EDITOR_FILE.search(name)
