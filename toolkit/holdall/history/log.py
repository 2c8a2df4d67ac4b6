"""One conversation's numbered parts: reading them, and adding to the last."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from holdall.errors import Conflict, NotFound
from holdall.history import markdown
from holdall.history.attachments import Attachments
from holdall.history.records import Entry, Record
from holdall.messages import Json
from holdall.storage import Files, Snapshot

PART_BYTES = 128 * 1024
"""A part is full once it has this size. All writers agree on that, so two can never write to different parts."""

_PART = re.compile(r".*/(\d+)\.md")
logger = logging.getLogger("holdall")


@dataclass(slots=True)
class _OpenPart:
    """A part that is being added to. Index 0 stands for a conversation that has no part yet."""

    index: int
    stored: Snapshot | None = None
    lines: int = 0
    staged: bytes = b""

    @property
    def stored_data(self) -> bytes:
        return self.stored.data if self.stored else b""

    @property
    def has_room(self) -> bool:
        return self.index > 0 and len(self.stored_data) + len(self.staged) < PART_BYTES

    def add(self, text: str) -> None:
        self.staged += text.encode()
        self.lines += text.count("\n")


class Log:
    """Records are staged, and then flushed together: one write, however many there are."""

    def __init__(self, files: Files, folder: str, title: str, attachments: Attachments, parent: str | None) -> None:
        self.files = files
        self.folder = folder
        self.title = title
        self.edited = False
        """Someone edited the files under this writer, so the lines in records handed out earlier may be off."""
        self._attachments = attachments
        self._parent = parent
        self._versions: dict[str, str] | None = None  # Each part as it was last seen. None until the first look.
        self._open: list[_OpenPart] = []
        self._staged: list[Record] = []
        self._last_number = 0
        self._in_doubt = False  # A write failed, so any amount of what is staged may have been stored.

    @property
    def next_number(self) -> int:
        self._find_end()
        return self._last_number + 1

    @property
    def has_staged(self) -> bool:
        """Whether any record waits for `flush`."""
        return bool(self._staged)

    def look(self) -> list[str]:
        """Store what is staged, and return the paths of the parts in order. Writing goes on from what is there now."""
        self.flush()
        self._versions = list_parts(self.files, self.folder)
        self._open = []
        self.edited = False
        return list(self._versions)

    def changed(self) -> bool:
        """Whether anyone else has written since `look`. After a failed write, only the next `flush` can tell."""
        if self._in_doubt:
            return False
        return self.edited or self._versions != list_parts(self.files, self.folder)

    def read(self, path: str) -> list[Record]:
        return list(markdown.parse(self.files.read(path), path, logger.warning))

    def __iter__(self) -> Iterator[Record]:
        for path in list_parts(self.files, self.folder):
            yield from self.read(path)

    def stage(self, entry: Entry, call: Json | None = None, at: str | None = None) -> Record:
        number = self.next_number
        at = at or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        text = markdown.render(number, at, entry, call or {})
        part = self._part_with_room()
        heading_line = part.lines + 2  # The record's marker comes first.
        part.add(text)
        last_line = part.lines - 2  # The end marker and a blank line follow.
        record = Record(number, at, entry, call or {}, part_path(self.folder, part.index), heading_line, last_line)
        self._last_number = number
        self._staged.append(record)
        return record

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """On a failure, take back what was staged in here. What was staged before stays."""
        open_parts = [replace(part) for part in self._open]
        staged = list(self._staged)
        last_number = self._last_number
        try:
            yield
        except BaseException:
            self._open = open_parts
            self._staged = staged
            self._last_number = last_number
            raise

    def flush(self) -> None:
        """Store what is staged.

        If another writer got there first, raise `Conflict` and drop what is staged. After any other failure it stays
        staged, and the next flush stores it exactly once.
        """
        if not self._staged:
            return
        try:
            self._attachments.flush()
            if self._in_doubt:
                self._skip_what_landed()
            try:
                self._write()
            except Conflict:
                self._stage_after_edit()
                self._write()
        except Conflict as error:
            self.discard()
            raise Conflict(
                f"Another writer has added to or deleted the conversation {self.title!r}, so this write was not "
                "stored. Use one writer for each conversation."
            ) from error
        except BaseException:
            self._in_doubt = True
            raise
        self._in_doubt = False

    def discard(self) -> None:
        """Drop what is staged, and read the files anew before the next write."""
        self._versions = None
        self._open = []
        self._staged = []
        self._in_doubt = False
        self._attachments.discard()

    def _part_with_room(self) -> _OpenPart:
        part = self._open[-1]
        if not part.has_room:
            part = _OpenPart(part.index + 1)
            part.add(markdown.header(f"{self.title}, part {part.index}", self._parent))
            self._open.append(part)
        elif not part.staged and not part.stored_data.endswith(b"\n"):
            part.add("\n")  # A killed writer or an editor left the last line open.
        return part

    def _write(self) -> None:
        for part in self._open:
            if not part.staged:
                continue
            path = part_path(self.folder, part.index)
            if part.stored:
                stored = self.files.append(path, part.staged, part.stored)
            else:
                stored = Snapshot(part.staged, self.files.write(path, part.staged, expect=None))
            self._note_stored(part, stored, still_staged=b"")
        self._open = self._open[-1:]
        self._staged = []

    def _note_stored(self, part: _OpenPart, stored: Snapshot, still_staged: bytes) -> None:
        assert self._versions is not None
        part.stored = stored
        part.staged = still_staged
        self._versions[part_path(self.folder, part.index)] = stored.version

    def _skip_what_landed(self) -> None:
        """Go on from the byte that a failed write reached, which may be its first or its last."""
        for part in self._open:
            if not part.staged:
                continue
            try:
                found = self.files.load(part_path(self.folder, part.index))
            except NotFound:
                return
            intended = part.stored_data + part.staged
            if found.data.startswith(part.stored_data) and intended.startswith(found.data):
                self._note_stored(part, found, still_staged=intended[len(found.data) :])

    def _stage_after_edit(self) -> None:
        """The files changed under this writer. Go on after an edit by hand, and raise `Conflict` after a new record."""
        versions = list_parts(self.files, self.folder)
        last_part, last_number = self._read_end(versions)
        waiting = self._staged
        if self._in_doubt:
            waiting = self._not_yet_stored(versions)
        if waiting and (waiting[0].number != last_number + 1 or last_part.index < self._open[0].index):
            raise Conflict
        self._versions = versions
        self._open = [last_part]
        self._last_number = last_number
        self._staged = []
        self.edited = True
        for record in waiting:
            self.stage(record.entry, record.call, record.at)

    def _not_yet_stored(self, paths: Iterable[str]) -> list[Record]:
        """The staged records that a failed write did not get into the files."""
        staged_paths = {record.path for record in self._staged}
        stored = {record.number: record for path in staged_paths.intersection(paths) for record in self.read(path)}
        return [record for record in self._staged if not _is_same(record, stored.get(record.number))]

    def _find_end(self) -> None:
        if self._open:
            return
        if self._versions is None:
            self._versions = list_parts(self.files, self.folder)
        last_part, self._last_number = self._read_end(self._versions)
        self._open = [last_part]

    def _read_end(self, versions: dict[str, str]) -> tuple[_OpenPart, int]:
        """The last part, and the number of the last whole record, which may be in an earlier part."""
        last_part = _OpenPart(0)
        for path in reversed(versions):
            try:
                data = self.files.read(path)
            except NotFound:
                continue
            if not last_part.index:
                # With the version that was listed, a write that came between the listing and this read is a conflict.
                last_part = _OpenPart(part_index(path), Snapshot(data, versions[path]), data.count(b"\n"))
            numbers = [record.number for record in markdown.parse(data, path, logger.debug)]
            if numbers:
                return last_part, max(numbers)
        return last_part, 0


def list_parts(files: Files, folder: str) -> dict[str, str]:
    """The path and version of each part, in order."""
    parts = [info for info in files.list(folder) if _PART.fullmatch(info.path) and not info.is_dir]
    parts.sort(key=lambda info: part_index(info.path))
    return {info.path: info.version for info in parts}


def part_path(folder: str, index: int) -> str:
    return f"{folder}/{index:04}.md"


def part_index(path: str) -> int:
    return int(path.rpartition("/")[2].removesuffix(".md"))


def _is_same(staged: Record, stored: Record | None) -> bool:
    """Compare as written, since reading turns a tuple in a note's data into a list."""
    if stored is None:
        return False
    ours = markdown.render(staged.number, staged.at, staged.entry, staged.call)
    return ours == markdown.render(stored.number, stored.at, stored.entry, stored.call)
