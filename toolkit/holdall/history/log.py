"""One conversation's numbered parts: reading them, and adding to the last."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from holdall.errors import Conflict, NotFound
from holdall.history import markdown
from holdall.history.records import Entry, Record
from holdall.messages import Json
from holdall.storage import Files, Snapshot

PART_BYTES = 128 * 1024
"""A part is full once it has this size. All writers agree on that, so two can never write to different parts."""

_PART = re.compile(r".*/(\d+)\.md")
logger = logging.getLogger("holdall")


@dataclass(slots=True)
class _Part:
    index: int
    stored: Snapshot | None
    lines: int
    staged: bytes = b""

    @property
    def size(self) -> int:
        return len(self.stored.data if self.stored else b"") + len(self.staged)


class Log:
    """Records are staged, and then flushed together: one write, however many there are."""

    def __init__(self, files: Files, folder: str, title: str) -> None:
        self.files, self.folder, self.title = files, folder, title
        self._versions: dict[str, str] | None = None  # the parts as last seen; None until they are
        self._open: list[_Part] = []
        self._staged: list[Record] = []
        self._last = 0
        self.edited = False
        """Someone edited the files under this writer, so places in records handed out earlier may be off."""

    @property
    def next_number(self) -> int:
        self._find_end()
        return self._last + 1

    def look(self) -> list[str]:
        """The paths of the parts, in order, as they are now. Writing goes on from here."""
        self._versions, self._open, self._staged, self.edited = self._list(), [], [], False
        return list(self._versions)

    def changed(self) -> bool:
        """Whether anyone else has written since `look`."""
        return self.edited or self._versions != self._list()

    def read(self, path: str) -> list[Record]:
        return list(markdown.parse(self.files.read(path), path, logger.warning))

    def __iter__(self) -> Iterator[Record]:
        for path in self._list():
            yield from self.read(path)

    def stage(self, entry: Entry, call: Json | None = None, at: str | None = None) -> Record:
        number, at = self.next_number, at or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        text = markdown.render(number, at, entry, call or {})
        part = self._open[-1]
        if not part.index or part.size >= PART_BYTES:
            part = _Part(part.index + 1, None, 0)
            self._open.append(part)
            self._put(part, markdown.header(f"{self.title}, part {part.index}"))
        elif not part.staged and part.stored and not part.stored.data.endswith(b"\n"):
            self._put(part, "\n")  # after a torn write
        line = part.lines + 2
        self._put(part, text)
        self._last = number
        self._staged.append(Record(number, at, entry, call or {}, self._path(part.index), line, part.lines - 2))
        return self._staged[-1]

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """On a failure, take back what was staged in here. What was staged before stays."""
        before = [replace(part) for part in self._open], list(self._staged), self._last
        try:
            yield
        except BaseException:
            self._open, self._staged, self._last = before
            raise

    def flush(self) -> None:
        """Store what is staged. After a failure it is forgotten, and the files are read anew."""
        if not self._staged:
            return
        staged, first = self._staged, self._open[0]
        try:
            try:
                self._write()
            except Conflict:
                self.look()
                if self.next_number != staged[0].number or self._open[0].index != first.index:
                    raise
                self._stage_again(staged)  # no new records: the change was an edit by hand
                self._write()
                self.edited = True
        except BaseException as error:
            self._versions, self._open, self._staged = None, [], []
            if isinstance(error, Conflict):
                raise Conflict(
                    f"Another writer has added to the conversation {self.title!r}, so this write was not stored. "
                    "Use one writer for each conversation."
                ) from error
            raise

    def _stage_again(self, records: Iterable[Record]) -> None:
        for record in records:
            self.stage(record.entry, record.call, record.at)

    def _write(self) -> None:
        assert self._versions is not None
        for part in self._open:
            if part.staged:
                path = self._path(part.index)
                if part.stored:
                    part.stored = self.files.append(path, part.staged, part.stored)
                else:
                    part.stored = Snapshot(part.staged, self.files.write(path, part.staged, expect=None))
                part.staged, self._versions[path] = b"", part.stored.version
        self._open, self._staged = self._open[-1:], []

    def _find_end(self) -> None:
        if self._open:
            return
        paths = self.look() if self._versions is None else list(self._versions)
        part, self._last = _Part(0, None, 0), 0
        for path in reversed(paths):
            with suppress(NotFound):
                stored = self.files.load(path)
                if not part.index:
                    # The version that was listed, not the one loaded: what came in between was not seen.
                    listed = Snapshot(stored.data, (self._versions or {})[path])
                    part = _Part(_index(path), listed, stored.data.count(b"\n"))
                self._last = max((r.number for r in markdown.parse(stored.data, path, logger.debug)), default=0)
            if self._last:
                break
        self._open = [part]

    def _list(self) -> dict[str, str]:
        parts = [info for info in self.files.list(self.folder) if _PART.fullmatch(info.path) and not info.is_dir]
        return {info.path: info.version for info in sorted(parts, key=lambda info: _index(info.path))}

    def _path(self, index: int) -> str:
        return f"{self.folder}/{index:04}.md"

    @staticmethod
    def _put(part: _Part, text: str) -> None:
        part.staged += text.encode()
        part.lines += text.count("\n")


def _index(path: str) -> int:
    return int(path.rpartition("/")[2].removesuffix(".md"))
