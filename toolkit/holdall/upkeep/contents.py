"""What makes up a workspace. Its root may hold much else, such as a project."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate

from holdall.errors import Forbidden
from holdall.storage import Files, Info, Mount
from holdall.storage.paths import (
    BORROWED,
    CHANGES,
    FILES,
    HISTORY,
    MEMORIES,
    RESULTS,
    SKILLS,
    STANDARD,
    TEMPORARY,
    join,
    name_of,
    parent_of,
    relative,
)
from holdall.workspace import Workspace

INSTRUCTIONS = "/AGENTS.md"
PERSONAL = (MEMORIES, FILES, RESULTS, HISTORY)
"""The folders that each user has to themselves."""
EVERYTHING = (INSTRUCTIONS, *STANDARD, *(f"/{path}" for path in BORROWED.values()))

_OWN_IGNORES = {f"{folder}/.gitignore" for folder in (HISTORY, RESULTS, CHANGES)}


class Contents:
    """The files of a workspace under the given top folders, as they were when this was made."""

    def __init__(self, ws: Workspace, tops: Iterable[str]) -> None:
        memories = ws.storage.mounts[MEMORIES]
        changes = memories.backend.folder(name_of(CHANGES), private=True)
        mounts = {at: ws.storage.mounts[at] for at in STANDARD}
        mounts["/"] = Mount(ws.root, writable=True, hide=())
        mounts[CHANGES] = Mount(changes, writable=memories.writable, hide=())
        self.files = Files(mounts)
        self._tops = list(tops)
        self.listed = {info.path: info for top in self._tops for info in self._list(top)}

    def secrets(self) -> dict[str, str]:
        """Each file among skills and memory that may hold a key, with the file or folder whose name says so."""
        guards = {
            at: Mount(mount.backend) for at, mount in self.files.mounts.items() if at not in (FILES, HISTORY, RESULTS)
        }
        found = {}
        for path in self.listed:
            at = self.files.mount_point(path) or "/"
            if at in guards and guards[at].hides(relative(path, at)):
                from_the_top = accumulate(relative(path, at).split("/"), join)
                found[path] = join(at, next(filter(guards[at].hides, from_the_top)))
        return found

    def unlisted(self) -> Iterator[str]:
        """What the folders on this machine hold that a listing passes over, such as a link that leads out."""
        known = _with_folders(self.listed) | _OWN_IGNORES
        for top in self._tops:
            try:
                root = self.files.local_path(top)
            except Forbidden:
                yield top
                continue
            if root and not self._is_linked(top):
                yield from (path for path in _on_disk(root, top) if path not in known)

    def _list(self, top: str) -> list[Info]:
        if top == INSTRUCTIONS:
            return [info for info in self.files.list("/") if info.path.lower() == top.lower() and not info.is_dir]
        found = []
        with suppress(Forbidden):  # `unlisted` names it.
            found = [info for info in self.files.walk(top) if info.path not in _OWN_IGNORES]
        if self._is_linked(top):
            return _only_skills(found)
        return found

    def _is_linked(self, top: str) -> bool:
        return top == SKILLS and self.files.mounts[SKILLS].linked


def _only_skills(found: list[Info]) -> list[Info]:
    """A linked skills folder may lead anywhere, so nothing that lies beside the skills is taken from it."""
    skills = {parent_of(info.path) for info in found if name_of(info.path).lower() == "skill.md"}
    return [info for info in found if not skills.isdisjoint(_with_folders([info.path]))]


def _with_folders(paths: Iterable[str]) -> set[str]:
    """These paths, and every folder above one of them."""
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = parent_of(path)
    return found


def _on_disk(root: str, top: str) -> Iterator[str]:
    """The virtual path of each file and link under a folder on disk."""
    for folder, subfolders, names in os.walk(root):
        inner = join(top, folder.removeprefix(root).replace(os.sep, "/").lstrip("/"))
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        for name in names + links:
            if not name.startswith(TEMPORARY):
                yield f"{inner}/{name}"
