"""One conversation's numbered parts: reading them, and adding to the last."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from holdall.errors import Conflict, NotFound, StorageError
from holdall.history import markdown
from holdall.history.attachments import Attachments, stored_paths
from holdall.history.damage import Survey
from holdall.history.open_part import OpenPart, read_end
from holdall.history.parts import continuation, list_parts, part_path, read_part
from holdall.history.records import Entry, Place, Record, stamp
from holdall.messages import Json
from holdall.storage import Files, Snapshot

logger = logging.getLogger("holdall")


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
        self._open: list[OpenPart] = []
        self._staged: list[Record] = []
        self._last_number = 0
        self._in_doubt = False  # A write failed, so any amount of what is staged may have been stored.
        self._held = False
        self._known_to_exist = False  # The parts were seen during the present hold, so nobody has deleted them.
        self._survey = Survey(files, folder)
        self._offloading: dict[int, Record] = {}  # The records read since `take_damage` that have files of their own.
        self._places: dict[str, list[Place]] = {}  # Of each record in the parts that `places_in` has read.
        self._reported: set[str] = set()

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
        self._versions = self._list()
        self._survey = Survey(self.files, self.folder)
        self._places = {}
        self._open = []
        self.edited = False
        return list(self._versions)

    def changed(self) -> bool:
        """Whether anyone else has written since `look`. After a failed write, only the next `flush` can tell."""
        if self._in_doubt:
            return False
        return self.edited or self._differs_from_files()

    def read(self, path: str) -> list[Record]:
        """The whole records of one part. `take_damage` tells of the others."""
        records = self._survey.read(self.files.read(path), path)
        self._offloading |= {record.number: record for record in records if stored_paths(record)}
        return records

    def take_damage(self) -> list[str]:
        """What is missing or broken among the parts that `look` listed and `read` opened. Each is told once."""
        found = self._survey.findings(self._versions or ())
        found += self._attachments.check(self._offloading.values())
        self._offloading = {}
        new = [damage.text for damage in found if damage.is_error and damage.text not in self._reported]
        self._reported.update(new)
        return new

    def __iter__(self) -> Iterator[Record]:
        return self.after(0)

    def after(self, number: int) -> Iterator[Record]:
        """The stored records with a higher number. Parts are opened from the last, only as far back as needed."""
        paths = list(list_parts(self.files, self.folder))
        if number:
            paths = self._paths_after(paths, number)
        for path in paths:
            for record in markdown.parse(self.files.read(path), path, logger.warning):
                if record.number > number:
                    yield record

    def place(self, first: Record, last: Record) -> Place:
        """Where the records from `first` to `last` stand. They must be in one part."""
        version = (self._versions or {}).get(first.path, "")
        return Place(first.path, first.number, last.number, first.line, last.end, version)

    def places_in(self, path: str) -> list[Place]:
        """Where each record of a part stood at the last `look`."""
        if path not in (self._versions or {}):
            return []
        if path not in self._places:
            self._places[path] = [self.place(record, record) for record in self.read(path)]
        return self._places[path]

    def relocate(self, place: Place) -> Place | None:
        """`place` with the lines that its records had at the last `look`, or None if they are all gone."""
        version = (self._versions or {}).get(place.path)
        if version is None:
            return None
        if version == place.version:
            return place
        present = [one for one in self.places_in(place.path) if place.first <= one.first <= place.last]
        if not present:
            return None
        return replace(place, line=present[0].line, end=present[-1].end, version=version)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Say that the caller holds the conversation, so that one look at it is enough to know that it exists."""
        self._held = True
        try:
            yield
        finally:
            self._held = False
            self._known_to_exist = False

    def stage(self, entry: Entry, call: Json | None = None, at: str | None = None) -> Record:
        number = self.next_number
        milliseconds = 0  # It is always stored, since a record without it is taken for one of release 0.1.
        if not at:
            now = time.time()
            at = stamp(now)
            milliseconds = int(now % 1 * 1000)  # They order conversations where files have whole seconds, as on S3.
        call = call or {}
        extents = self._attachments.extents_of(entry)
        text = markdown.render(number, at, entry, call, extents, milliseconds)
        part = self._part_with_room()
        heading_line = part.lines + 2  # The record's marker comes first.
        part.add(text)
        last_line = part.lines - 2  # The end marker and a blank line follow.
        record = Record(number, at, entry, call, part_path(self.folder, part.index), heading_line, last_line, extents)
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
            with self._attachments.all_or_none():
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
            if self._in_doubt:
                self._skip_what_landed()
            if self._could_bring_back() and self._differs_from_files():
                self._stage_after_edit()
            self._attachments.flush()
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
        self._attachments.forget(self._staged)
        self._staged = []
        self._in_doubt = False

    def _list(self) -> dict[str, str]:
        self._known_to_exist = self._held
        return list_parts(self.files, self.folder)

    def _differs_from_files(self) -> bool:
        if self._versions == self._list():
            return False
        self._known_to_exist = False  # What was just seen is not what this writer goes on from.
        return True

    def _could_bring_back(self) -> bool:
        """Whether writing now could put back files of a conversation that has been deleted.

        An append notices by itself on a disk, or under a hold. A new file has nothing to check, and MinIO accepts a
        conditional write to an object that is gone.
        """
        if self._known_to_exist or not self._versions:
            return False
        makes_files = self._attachments.has_unwritten or len(self._open) > 1
        return makes_files or (not self._held and self.files.backend(self.folder).remote)

    def _paths_after(self, paths: list[str], number: int) -> list[str]:
        for start in reversed(range(len(paths))):
            records = read_part(self.files, paths[start])
            if records and records[0].number <= number + 1:
                return paths[start:]
        return paths

    def _part_with_room(self) -> OpenPart:
        part = self._open[-1]
        if not part.has_room:
            part = OpenPart(part.index + 1)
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
        for full in self._open[:-1]:
            self._close(full)
        self._open = self._open[-1:]
        self._attachments.forget(self._staged)
        self._staged = []

    def _close(self, part: OpenPart) -> None:
        """Name the next part at the end of a full one. The next part is stored first, so a crash raises no alarm."""
        if not part.stored:
            return
        with suppress(StorageError):  # The records are stored, and they do not depend on this line.
            line = continuation(part.index + 1).encode()
            stored = self.files.append(part_path(self.folder, part.index), line, part.stored)
            self._note_stored(part, stored, still_staged=b"")

    def _note_stored(self, part: OpenPart, stored: Snapshot, still_staged: bytes) -> None:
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
        versions = self._list()
        last_part, last_number = read_end(self.files, self.folder, versions)
        waiting = self._staged
        if self._in_doubt:
            waiting = self._not_yet_stored(versions)
        if waiting and (waiting[0].number != last_number + 1 or last_part.index < self._open[0].index):
            raise Conflict
        self._versions = versions
        self._open = [last_part]
        self._last_number = last_number
        self._staged = []
        self._places = {}
        self.edited = True
        for record in waiting:
            self.stage(record.entry, record.call, record.at)

    def _not_yet_stored(self, paths: Iterable[str]) -> list[Record]:
        """The staged records that a failed write did not get into the files."""
        staged_paths = {record.path for record in self._staged}
        stored = {r.number: r for path in staged_paths.intersection(paths) for r in read_part(self.files, path)}
        return [record for record in self._staged if not _is_same(record, stored.get(record.number))]

    def _find_end(self) -> None:
        if self._open:
            return
        if self._versions is None:
            self._versions = self._list()
        last_part, self._last_number = read_end(self.files, self.folder, self._versions)
        self._open = [last_part]


def _is_same(staged: Record, stored: Record | None) -> bool:
    """Compare as written, since reading turns a tuple in a note's data into a list."""
    if stored is None:
        return False
    ours = markdown.render(staged.number, staged.at, staged.entry, staged.call)
    return ours == markdown.render(stored.number, stored.at, stored.entry, stored.call)
