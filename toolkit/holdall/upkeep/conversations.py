"""Stored conversations as sets of files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from holdall.errors import NotFound
from holdall.history.session import folder_name, session_name
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, RESULTS, within
from holdall.workspace import Workspace

BLOCK = 8 * 1024 * 1024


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


def conversations(ws: Workspace, folders: Sequence[str] = (HISTORY, RESULTS)) -> list[Conversation]:
    """All conversations, by name, from listings alone."""
    found: dict[str, Conversation] = {}
    for top in folders:
        for info in ws.storage.walk(top):
            folder, _, inner = info.path[len(top) + 1 :].partition("/")
            if inner and not folder.startswith("."):
                found.setdefault(folder, Conversation(folder)).files.append(info)
    return [found[folder] for folder in sorted(found)]


def delete(ws: Workspace, name: str) -> list[str]:
    """Remove a conversation and its subagents', with results, media and index entries. Return their names."""
    folder = folder_name(name)
    stored = {info.path[len(top) + 1 :] for top in (HISTORY, RESULTS) for info in ws.storage.list(top) if info.is_dir}
    family = sorted(other for other in stored if other == folder or other.startswith(f"{folder}~"))
    if not family:
        raise NotFound(f"There is no conversation named {name!r}.")
    remove(ws, [family])
    return [*map(session_name, family)]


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


def blocks(files: Files, info: Info, overlap: int = 0) -> Iterator[bytes]:
    """A file as it was listed, in bounded memory."""
    for start in range(0, info.size, BLOCK):
        yield files.read(info.path, start, min(start + BLOCK + overlap, info.size))
