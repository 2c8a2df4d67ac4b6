"""Stored conversations as sets of files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from holdall.errors import Conflict, NotFound
from holdall.history.session import folder_name, session_name
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, within
from holdall.workspace import Workspace

BLOCK = 8 * 1024 * 1024

_POINTER = re.compile(rf"(?:{HISTORY[1:]}|{RESULTS[1:]})/(?=([\w%.~@+=-]+))")
# A part, a result, media or the engine's own. The history may be mounted in a folder that holds other things too.
_OURS = re.compile(r"\d{4,}\.md|[\w-]*-[0-9a-f]{8}\.\w+|(media|\.\w+)/[0-9a-f]{4,}\.\w+")


@dataclass(slots=True)
class Conversation:
    folder: str
    """The name of its folders in the history and among the results."""
    files: list[Info] = field(default_factory=list)

    @property
    def name(self) -> str:
        return session_name(self.folder)

    @property
    def size(self) -> int:
        return sum(info.size for info in self.files)

    @property
    def updated(self) -> float | None:
        """When a file of it was last written, if the backend says."""
        return max((info.modified for info in self.files if info.modified), default=None)

    @property
    def has_history(self) -> bool:
        return any(within(info.path, HISTORY) for info in self.files)


def conversations(ws: Workspace) -> list[Conversation]:
    """All conversations, by name, from listings alone."""
    found: dict[str, Conversation] = {}
    ours = set()
    for top in (HISTORY, RESULTS):
        for info in ws.storage.walk(top):
            folder, _, inner = info.path[len(top) + 1 :].partition("/")
            found.setdefault(folder, Conversation(folder)).files.append(info)
            if _OURS.fullmatch(inner) and not folder.startswith("."):
                ours.add(folder)
    return [found[folder] for folder in sorted(ours)]


def delete(ws: Workspace, *names: str, force: bool = False) -> list[str]:
    """Remove conversations and their subagents', with results, media and index entries. Return their names.

    Unless `force`, nothing is removed if memory or another conversation points into one of them.
    """
    stored = {info.path[len(top) + 1 :] for top in (HISTORY, RESULTS) for info in ws.storage.list(top) if info.is_dir}
    doomed: set[str] = set()
    for name in names:
        if not (family := {folder for folder in stored if f"{folder}~".startswith(f"{folder_name(name)}~")}):
            raise NotFound(f"There is no conversation named {name!r}.")
        doomed |= family
    if not force:
        kept = [info for other in conversations(ws) if other.folder not in doomed for info in other.files]
        for path, folder in pointers(ws.storage, kept + notes(ws)):
            if folder in doomed:
                raise Conflict(
                    f"{path} points into {session_name(folder)!r}. Nothing was deleted; --force overrides this."
                )
    remove(ws, [sorted(doomed)])
    return [*map(session_name, sorted(doomed))]


def remove(ws: Workspace, families: Iterable[Sequence[str]]) -> None:
    """The history goes last, so that whatever an interruption leaves can still be found and deleted."""
    names = []
    try:
        for family in families:
            with ExitStack() as held:
                for folder in family:
                    held.enter_context(ws.storage.hold(f"{HISTORY}/{folder}"))
                for folder in sorted(family, reverse=True):
                    names.append(session_name(folder))
                    ws.storage.delete(f"{RESULTS}/{folder}")
                    ws.storage.delete(f"{HISTORY}/{folder}")
    finally:
        if names:
            ws.search.forget(*names)


def notes(ws: Workspace) -> list[Info]:
    return [info for info in ws.storage.walk(MEMORIES) if "/." not in info.path]


def pointers(files: Files, infos: Sequence[Info]) -> list[tuple[str, str]]:
    """The path of each file that names a conversation's folder, with that folder."""

    def named(info: Info) -> set[tuple[str, str]]:
        found: set[str] = set()
        with suppress(NotFound):
            for block in () if info.path.split("/")[3:-1] == ["media"] else blocks(files, info, overlap=512):
                found.update(_POINTER.findall(block.decode("utf-8", "replace")))
        return {(info.path, folder) for name in found for folder in (name, name.rstrip("."))}  # at a sentence's end

    with ThreadPoolExecutor(8) as pool:
        return [pointer for some in pool.map(named, infos) for pointer in sorted(some)]


def blocks(files: Files, info: Info, overlap: int = 0) -> Iterator[bytes]:
    """A file as it was listed, in bounded memory."""
    for start in range(0, info.size, BLOCK):
        yield files.read(info.path, start, min(start + BLOCK + overlap, info.size))
