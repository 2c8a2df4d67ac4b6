"""Which files are searched, and their versions now."""

import logging
import os
import time
import zlib
from collections.abc import Collection, Iterator
from typing import NamedTuple

from holdall.errors import StorageError
from holdall.skills import Skills
from holdall.storage import Files, Info
from holdall.storage.files import MAX_DEPTH
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, SKILLS, within

KINDS = ("history", "results", "memory", "files", "skills")
_FOLDERS = {HISTORY: "history", RESULTS: "results", MEMORIES: "memory", SKILLS: "skills"}
_GENERATED = ("node_modules", "__pycache__", HISTORY[1:], RESULTS[1:])  # a mount may hold the workspace itself
_SETTLED_NS = 2_000_000_000
"""A folder that changed more lately than this can change again and keep its time."""

logger = logging.getLogger("holdall")

_Stamp = tuple[int, int, int] | None


class Source(NamedTuple):
    info: Info
    kind: str
    conversation: str = ""
    """Its conversation's folder name."""
    card: str = ""
    """A skill's name and description."""


class _Folder(NamedTuple):
    sources: list[Source]
    folders: list[str]
    places: list[str]
    stamps: list[_Stamp]


class Sources:
    """A local folder is listed again only when one `stat` of it, or of a file in it, says that it has changed."""

    def __init__(self, files: Files, skills: Skills) -> None:
        self.files, self.skills = files, skills
        self._seen: dict[str, _Folder] = {}
        self._mounts = files.mounts

    def find(self, kinds: Collection[str], conversation: str | None) -> dict[str, Source]:
        skills = self.skills.list() if conversation is None and {"skills", "files"} & set(kinds) else []
        if self._mounts != self.files.mounts:
            self._mounts, self._seen = self.files.mounts, {}
        tops = [f"{HISTORY}/{conversation}", f"{RESULTS}/{conversation}"] if conversation else self._tops()
        found = {s.info.path: s for top in tops if _kind(top) in kinds for s in self._walk(top, ())}
        listed = {path: source for path, source in found.items() if source.kind != "skills"}
        for skill in skills:
            card = f"{skill.name}: {skill.description}"
            listed.pop(skill.path, None)
            if "skills" not in kinds:
                continue
            if info := found[skill.path].info if skill.path in found else self.files.stat(skill.path):
                version = f"{info.version} {zlib.crc32(card.encode(errors='replace'))}"
                listed[skill.path] = Source(info._replace(version=version), "skills", card=card)
        return listed

    def _tops(self) -> list[str]:
        mounts = [at for at in self._mounts if at != "/"]
        return sorted(at for at in mounts if not any(at != other and within(at, other) for other in mounts))

    def _walk(self, path: str, above: tuple[str, ...]) -> Iterator[Source]:
        folder = self._seen.get(path)
        if not folder or list(map(_stamp, folder.places)) != folder.stamps:
            if self.files.backend(path).remote:  # one listing of the whole tree, not one for each folder
                yield from (_source(info) for info in self.files.walk(path) if _wanted(info, path))
                return
            folder = self._list(path)
        yield from folder.sources
        if folder.folders and (place := (folder.places or [path])[0]) not in above and len(above) < MAX_DEPTH:
            for inner in folder.folders:
                yield from self._walk(inner, (*above, place))

    def _list(self, path: str) -> _Folder:
        settled = time.time_ns() - _SETTLED_NS
        try:
            infos = [info for info in self.files.list(path) if _wanted(info, path)]
        except StorageError as error:
            logger.warning("Search leaves out %s: %s", path, error)
            return _Folder([], [], [], [])
        sources = [_source(info) for info in infos if not info.is_dir]
        local = self.files.local_path(path)
        places = [local, *(f"{local}{source.info.path[len(path) :]}" for source in sources)] if local else []
        folder = _Folder(sources, [info.path for info in infos if info.is_dir], places, list(map(_stamp, places)))
        if local and all(stamp and stamp[2] < settled for stamp in folder.stamps):
            self._seen[path] = folder
        return folder


def _stamp(place: str) -> _Stamp:
    try:
        status = os.stat(place)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _kind(path: str) -> str:
    return _FOLDERS.get("/" + path.split("/", 2)[1], "files")


def _wanted(info: Info, top: str) -> bool:
    names = info.path[len(top) + 1 :].split("/")
    if any(name.startswith(".") for name in names):
        return False
    if (kind := _kind(info.path)) == "history":
        depth = info.path.count("/")
        return depth == 2 if info.is_dir else depth == 3 and info.path.endswith(".md")
    return kind == "results" or not any(name in _GENERATED for name in names)


def _source(info: Info) -> Source:
    kind = _kind(info.path)
    return Source(info, kind, info.path.split("/")[2] if kind in ("history", "results") else "")
