"""Which files are searched, and their versions now."""

import logging
import os
import re
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from holdall.errors import StorageError
from holdall.skills import Skills
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, MAX_DEPTH, MEMORIES, RESULTS, SKILLS, relative, within

KINDS = ("history", "results", "memory", "files", "skills")

_KIND_OF_FOLDER = {HISTORY: "history", RESULTS: "results", MEMORIES: "memory", SKILLS: "skills"}
# The last two are there because a mount may hold the workspace itself.
_GENERATED = ("node_modules", "__pycache__", HISTORY[1:], RESULTS[1:])
_HISTORY_FOLDER = re.compile(rf"{HISTORY}/[^/]+(/media)?")
_HISTORY_FILE = re.compile(rf"{HISTORY}/[^/]+/(\d+\.md|media/[^/]+\.pdf)")
_SETTLED_NS = 2_000_000_000
"""A folder that changed more lately than this can change again and keep its time."""

logger = logging.getLogger("holdall")


class Source(NamedTuple):
    """A file to search."""

    info: Info
    kind: str
    timezone: str | None
    """In which its dates are counted. None is this machine's."""
    conversation: str = ""
    """The name of its conversation's folder."""
    menu_entry: str = ""
    """A skill's name and description."""

    @property
    def version(self) -> str:
        """Changes whenever its passages may."""
        entry = zlib.crc32(self.menu_entry.encode(errors="replace"))
        return f"{self.info.version} {self.timezone or time.timezone} {entry}"


class _Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int


class _Listing(NamedTuple):
    sources: list[Source]
    folders: list[str]
    place: str
    """Where the folder really is, whatever links led to it."""
    stamps: dict[str, _Stamp | None]
    """Of the folder and each of its files, by their paths on disk."""

    def is_current(self) -> bool:
        return all(_stamp(place) == stamp for place, stamp in self.stamps.items())


class Sources:
    """A local folder is listed again only when one `stat` of it, or of a file in it, says that it has changed."""

    def __init__(
        self, files: Files, skills: Skills, excludes: Callable[[str], bool] | None, timezone: str | None
    ) -> None:
        self.files = files
        self._excludes = excludes
        self._skills = skills
        self._timezone = timezone
        self._listings: dict[str, _Listing] = {}

    def find(self, kinds: Collection[str], conversation: str | None) -> dict[str, Source]:
        """Each file of these kinds by its path, in one conversation's folders or in the whole workspace."""
        found: dict[str, Source] = {}
        for top in self._top_folders(kinds, conversation):
            if _kind(top) in kinds and top != SKILLS:
                found |= {source.info.path: source for source in self._walk(top) if source.kind in kinds}
        if conversation is None and "skills" in kinds:
            found |= {source.info.path: source for source in self._skill_sources()}
        return found

    def excluded(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Those that give no hits. They are indexed all the same, so that the steps of a plan share one index."""
        if not self._excludes:
            return ()
        return tuple(filter(self._excludes, paths))

    def _top_folders(self, kinds: Collection[str], conversation: str | None) -> list[str]:
        if conversation:
            return [f"{HISTORY}/{conversation}", f"{RESULTS}/{conversation}"]
        if "files" not in kinds:
            return list(_KIND_OF_FOLDER)
        mounts = set(self.files.mounts_for("/")) - {"/"}
        return sorted(at for at in mounts if not any(within(at, other) for other in mounts - {at}))

    def _skill_sources(self) -> Iterator[Source]:
        infos = self._skills.infos()
        for skill in self._skills.list():
            info = infos.get(skill.path, Info(skill.path))
            yield Source(info, "skills", self._timezone, menu_entry=f"{skill.name}: {skill.description}")

    def _source(self, info: Info) -> Source:
        kind = _kind(info.path)
        if kind in ("history", "results"):
            return Source(info, kind, self._timezone, conversation=info.path.split("/")[2])
        return Source(info, kind, self._timezone)

    def _walk(self, top: str) -> Iterator[Source]:
        if self.files.backend(top).remote:  # one listing of the whole tree, not one for each folder
            yield from (self._source(info) for info in self.files.walk(top) if _is_wanted(info, top))
            return

        pending: list[tuple[str, tuple[str, ...]]] = [(top, ())]
        while pending:
            folder, above = pending.pop()
            listing = self._listings.get(folder)
            if not listing or not listing.is_current():
                listing = self._list(folder)
            if listing.place in above or len(above) > MAX_DEPTH:  # a link may lead back up
                continue
            yield from listing.sources
            pending += [(inner, (*above, listing.place)) for inner in reversed(listing.folders)]

    def _list(self, folder: str) -> _Listing:
        settled_before = time.time_ns() - _SETTLED_NS
        try:
            infos = [info for info in self.files.list(folder) if _is_wanted(info, folder)]
        except StorageError as error:
            logger.warning("Search leaves out %s: %s", folder, error)
            infos = []
        sources = [self._source(info) for info in infos if not info.is_dir]
        folders = [info.path for info in infos if info.is_dir]

        on_disk = self.files.local_path(folder)
        if not on_disk:
            return _Listing(sources, folders, folder, {})
        places = [on_disk] + [os.path.join(on_disk, relative(source.info.path, folder)) for source in sources]
        listing = _Listing(sources, folders, on_disk, {place: _stamp(place) for place in places})
        if all(stamp and stamp.changed_ns < settled_before for stamp in listing.stamps.values()):
            self._listings[folder] = listing
        return listing


def _stamp(place: str) -> _Stamp | None:
    try:
        status = os.stat(place)
    except OSError:
        return None
    # On Windows, ctime is when the file was made.
    return _Stamp(status.st_ino, status.st_size, max(status.st_ctime_ns, status.st_mtime_ns))


def _kind(path: str) -> str:
    top = "/" + path.split("/", 2)[1]
    return _KIND_OF_FOLDER.get(top, "files")


def _is_wanted(info: Info, folder: str) -> bool:
    names = relative(info.path, folder).split("/")
    if any(name.startswith(".") for name in names):
        return False
    kind = _kind(info.path)
    if kind == "history":
        pattern = _HISTORY_FOLDER if info.is_dir else _HISTORY_FILE
        return pattern.fullmatch(info.path) is not None
    return kind == "results" or not any(name in _GENERATED for name in names)
