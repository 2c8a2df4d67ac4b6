"""Going through a workspace's files for a text: which hold it, and writing them back without it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from holdall import documents
from holdall.erasure import rewriting
from holdall.erasure.matching import Eraser
from holdall.erasure.written import AgentsWrites
from holdall.errors import Forbidden, HoldallError, NotFound
from holdall.history.inventory import unfinished_writes
from holdall.history.pointers import blocks
from holdall.history.reading import is_part
from holdall.memory import Memory
from holdall.search import Search
from holdall.search.cache import delete_indexes
from holdall.storage import Backend, Files, Info
from holdall.storage.paths import (
    CHANGES,
    FILES,
    HISTORY,
    LEDGERS,
    MEMORIES,
    RESULTS,
    SKILLS,
    join,
    name_of,
    parent_of,
    within,
)

_SWEPT = (HISTORY, RESULTS, MEMORIES)  # The history comes first: it tells how the results must be treated.
_OVERLAP_BYTES = 64 * 1024
_HASHED_NAME = re.compile(r"(?P<label>.+)-(?P<rest>[0-9a-f]{8,16}\.\w+)")
_SHARED_BY_SPANS = re.compile(rb'<!-- holdall:text \{"path":"([^"]+)","span"')


class Erasable(Protocol):
    """What this module needs of a `Workspace`."""

    root: Backend
    storage: Files
    memory: Memory

    @property
    def search(self) -> Search: ...

    def users(self) -> list[str]: ...

    def user(self, name: str) -> Self: ...


@dataclass(slots=True)
class Erased:
    """Where a text is, or was. The paths of a user's files start with `user NAME: `."""

    places: dict[str, int] = field(default_factory=dict)
    """How often it is blanked in each file."""
    yours: list[str] = field(default_factory=list)
    """Files that hold it and are not changed, because Holdall did not put it there. They are under /files or
    /skills, or are the top AGENTS.md."""
    left: dict[str, str] = field(default_factory=dict)
    """Why it stays in each stored file where it does, and what to do."""
    longer_words: list[str] = field(default_factory=list)
    """Other words that a short word is part of, as Anna is of Savannah. They are not changed."""


def erase(ws: Erasable, text: str, *, dry_run: bool = False) -> Erased:
    """Put `[erased]` in place of a text wherever Holdall or the agent stored it, and delete this machine's index."""
    eraser = Eraser(text)
    erased = Erased()
    _Sweep(ws, eraser, erased, "", dry_run).run()
    for user in ws.users():
        _Sweep(ws.user(user), eraser, erased, f"user {user}: ", dry_run).run()
    erased.longer_words = sorted(eraser.longer_words)
    if not dry_run:
        # A workspace that was moved or copied has left an index under its old place.
        delete_indexes(lambda block: eraser.occurrences(block.decode(errors="replace")) > 0)
    return erased


class _Sweep:
    """One pass over the shared space, or over one user's."""

    def __init__(self, ws: Erasable, eraser: Eraser, erased: Erased, prefix: str, dry_run: bool) -> None:
        self._ws = ws
        self._files = ws.storage
        self._eraser = eraser
        self._erased = erased
        self._prefix = prefix
        self._dry_run = dry_run
        self._new_names: dict[str, str] = {}  # For attachments that have the text in their file's name.
        self._shared_by_spans: set[str] = set()  # Texts in which records count characters, so none may move.
        self._had_it: set[str] = set()  # The conversations in which the text has been found so far.
        self._agents_writes = AgentsWrites(eraser)

    def run(self) -> None:
        try:
            self._sweep()
        finally:
            if not self._dry_run:
                self._ws.memory.refresh()
                self._ws.search.destroy()
        self._find_in_own_files()

    def _sweep(self) -> None:
        stored = [info.path for top in _SWEPT for info in self._files.walk(top)]
        moves = {path: new for path in stored if (new := self._without_text_in_name(path)) != path}
        self._new_names = {name_of(old): name_of(new) for old, new in moves.items()}
        if not self._dry_run:
            for old, new in moves.items():
                self._files.write(new, self._files.read(old))
        for path in stored:
            with suppress(NotFound):  # It was deleted meanwhile.
                self._erase_in(path, path if self._dry_run else moves.get(path, path))
        for path in sorted(self._agents_writes.paths):
            with suppress(NotFound):
                self._erase_in(path, path)
        for old in moves:
            self._count(old, 1)
            if not self._dry_run:
                self._files.delete(old)
        for top in (*_SWEPT, FILES):
            self._remove_unfinished_writes(top)

    def _erase_in(self, listed_path: str, path: str) -> None:
        count = 0

        def blanked(data: bytes | None) -> bytes:
            nonlocal count
            if data is None:
                raise NotFound(path)
            before = self._eraser.count
            data = self._rewritten(path, data)
            if within(path, HISTORY) and path.endswith(".md") and not _is_attachment(path):
                if self._eraser.count > before:
                    self._had_it.add(parent_of(path))
                if parent_of(path) in self._had_it:
                    data = rewriting.in_name_lists(data, self._eraser)
            count = self._eraser.count - before
            return data

        try:
            data = blanked(self._files.read(path)) if self._dry_run else self._files.update(path, blanked).data
        except Forbidden:
            self._leave(path, "it is in a read-only file or mount: edit it there")
            return
        self._count(listed_path, count)
        self._report_what_stays(path, data)

    def _rewritten(self, path: str, data: bytes) -> bytes:
        if within(path, LEDGERS):
            return data
        if _is_binary(path, data):
            return self._eraser.blank_binary(data) if _is_attachment(path) else data
        if within(path, HISTORY) and not _is_attachment(path):
            for old, new in self._new_names.items():
                data = data.replace(old.encode(), new.encode())
        may_hold_text = any(map(self._eraser.may_be_in, rewriting.readings(data, self._eraser)))
        if is_part(path):
            self._shared_by_spans.update(named.decode() for named in _SHARED_BY_SPANS.findall(data))
            self._agents_writes.read(data, path, may_hold_text=may_hold_text)
        if not may_hold_text:
            return data
        if is_part(path):
            return rewriting.in_part(data, self._eraser)
        if path.endswith(".json") and within(path, CHANGES):
            data = rewriting.in_name_of_changed_file(data, self._eraser, lambda file: bool(self._files.stat(file)))
        if path.endswith(".json") and (within(path, CHANGES) or name_of(parent_of(path)) == ".prompts"):
            return rewriting.in_record(data, self._eraser)
        if path.endswith(".json") and name_of(parent_of(path)) == ".plan":
            return rewriting.in_checkpoint(data, self._eraser)
        return rewriting.in_text_file(data, self._eraser, same_length=path in self._shared_by_spans)

    def _report_what_stays(self, path: str, data: bytes) -> None:
        folder = path.split("/")[2]
        is_named_by_hand = within(path, MEMORIES) or within(path, FILES)
        if not is_named_by_hand and self._eraser.occurrences(folder):
            self._leave(f"{HISTORY}/{folder}", "it is in the conversation's name: rename that, and erase again")
        elif _is_binary(path, data):
            if self._is_in_document(path, data):
                self._leave(path, "it is in a file that cannot be edited: delete that file")
        elif self._is_in(data):
            self._leave(path, "it is part of a name, an id or a path that the file needs")
        elif is_named_by_hand and self._eraser.occurrences(path):
            self._leave(path, "it is in the file's name: rename that")

    def _is_in_document(self, path: str, data: bytes) -> bool:
        if documents.kind_of(path, data) == documents.PDF:
            with suppress(HoldallError):
                return bool(self._eraser.occurrences(documents.pdf_text(data)))
        return self._eraser.blank_binary(data) != data

    def _find_in_own_files(self) -> None:
        tops = [FILES] if self._prefix else [FILES, SKILLS]  # Users share the skills.
        for top in tops:
            for info in self._files.walk(top):
                if info.path not in self._agents_writes.paths and any(map(self._is_in, self._blocks(info))):
                    self._erased.yours.append(self._prefix + info.path)
        for info in self._ws.root.list(""):
            if info.path.lower() == "agents.md" and not info.is_dir and self._is_in(self._ws.root.read(info.path)):
                self._erased.yours.append(self._prefix + info.path)

    def _remove_unfinished_writes(self, top: str) -> None:
        for path in unfinished_writes(self._files, top):
            with suppress(FileNotFoundError):
                if self._is_in(Path(path).read_bytes()):
                    self._count(path, 1)
                    if not self._dry_run:
                        os.unlink(path)

    def _without_text_in_name(self, path: str) -> str:
        named = _HASHED_NAME.fullmatch(name_of(path))
        if named and (within(path, RESULTS) or _is_attachment(path)) and self._eraser.occurrences(named["label"]):
            return join(parent_of(path), f"erased-{named['rest']}")
        return path

    def _is_in(self, data: bytes) -> bool:
        return any(map(self._eraser.occurrences, rewriting.readings(data, self._eraser)))

    def _blocks(self, info: Info) -> Iterator[bytes]:
        with suppress(NotFound):
            yield from blocks(self._files, info, _OVERLAP_BYTES)

    def _count(self, path: str, count: int) -> None:
        if count:
            key = self._prefix + path
            self._erased.places[key] = self._erased.places.get(key, 0) + count

    def _leave(self, path: str, reason: str) -> None:
        self._erased.left[self._prefix + path] = reason


def _is_attachment(path: str) -> bool:
    return within(path, HISTORY) and name_of(parent_of(path)) == "media"


def _is_binary(path: str, data: bytes) -> bool:
    return documents.kind_of(path, data) not in (documents.TEXT, documents.UTF16)
