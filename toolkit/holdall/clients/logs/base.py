"""What the readers of all clients' logs have in common."""

import codecs
import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from holdall.messages import Message, Part, Text

MAX_RECORD_BYTES = 64 * 1024 * 1024
"""The most that one line of a log, or one file with a tool's output, may hold."""
ABANDONED_AFTER_SECONDS = 3600
"""Once a log has not changed for this long, an unfinished reply in it is taken as it is."""
DAMAGED = "damaged"
TOO_LARGE = "over 64 MB"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What a record of an unexpected shape raises in a reader."""

Row = dict[str, Any]
Position = dict[str, Any]
"""How far a log has been read, as JSON: offsets and ids, and never text. A reader updates it as it goes."""


@dataclass(frozen=True)
class Origin:
    """Which conversation a log holds, in the client's own ids."""

    id: str
    project: str = ""
    """The folder that the client ran in."""
    parent: str | None = None
    """The conversation that started this one as a subagent."""
    copy_of: tuple[str, ...] = ()
    """The conversations that the log says it was forked or imported from, by their names in Holdall."""


@dataclass(slots=True)
class Said:
    """A message, or a piece of a reply."""

    id: str
    """The same whenever the log is read, so that nothing is archived twice."""
    at: str | None
    message: Message
    reply: str | None = None
    """The pieces that share this value make one reply."""
    subagent: str | None = None
    """Set if a subagent said it, and has no log of its own."""
    retells: bool = False
    """It is a summary or a copy of what was said earlier, here or in another conversation."""
    first_id: str | None = None
    """Of a copy with a new id: its id in the conversation that was forked, if the log says."""
    first_at: datetime | None = None
    """Of a copy with a new time: when its turn first started, if the log says."""
    has_unknown_origin: bool = False
    """It is a copy that could be of any of the client's conversations."""
    is_erased: bool = False
    """The message is not the log's, but its original's after an erasure."""


@dataclass(slots=True)
class Rewind:
    """The user went back, and the conversation goes on without the message `first_dropped` and all after it."""

    id: str
    at: str | None
    first_dropped: str


Event = Said | Rewind


class Log(ABC):
    """One conversation, as a client stored it."""

    client: ClassVar[str]

    def __init__(self, path: Path) -> None:
        status = path.stat()
        self.path = path
        self.key = path.name
        """Tells this log from others of the same conversation. It stays when the file is moved."""
        self.size = status.st_size
        self.modified = status.st_mtime
        self.order = f"{status.st_mtime_ns:020}"
        """Logs are archived in the order of this value, so that an original comes before its copies."""
        self.stamp = f"{status.st_size}-{status.st_mtime_ns}"
        """Changes whenever the log does."""
        self.skipped: Counter[str] = Counter()
        """The records that were not understood, by kind."""
        self.on_progress: Callable[[int], object] = _ignore
        """Is told how many more bytes were read."""

    @abstractmethod
    def origin(self) -> Origin | None:
        """None if the log does not yet say whose it is."""

    @abstractmethod
    def read(self, position: Position) -> Iterator[Event]:
        """What has come since `position`. A log that was rewritten is read from its start."""

    def whole_output(self, folder: Path, name: str, shortened: str) -> str:
        """The output that the client saved in its own `folder`, or `shortened` if that file is gone."""
        path = (folder / name).resolve()
        # The name comes from a tool's text, which could point at any file.
        if not path.is_relative_to(folder.resolve()) or not path.is_file():
            return shortened
        if path.stat().st_size > MAX_RECORD_BYTES:
            self.skipped[TOO_LARGE] += 1
            return shortened
        return path.read_bytes().decode(errors="replace")

    def understood(self, events: Iterable[Event]) -> list[Event]:
        """The events of one record. A record of an unexpected shape is counted, and has none."""
        try:
            return [_checked(event) for event in events]
        except MALFORMED:
            self.skipped[DAMAGED] += 1
            return []


class LineLog(Log):
    """A log with one JSON object on each line, which grows at its end."""

    def rows(self, position: Position) -> Iterator[tuple[int, Row]]:
        """Each new line's offset and value. A last line that is still being written is left for the next time."""
        if position and not self._is_unchanged_up_to(position):
            position.clear()
        offset = position.get("offset", 0)
        with self.path.open("rb") as file:
            file.seek(offset)
            while line := file.readline(MAX_RECORD_BYTES):
                row = _parse(line)
                if len(line) == MAX_RECORD_BYTES:
                    self.skipped[TOO_LARGE] += 1
                    while line and not line.endswith(b"\n"):
                        line = file.readline(MAX_RECORD_BYTES)
                elif row is not None:
                    if mark := _mark(row):
                        position["last_row"] = [offset, mark]
                    yield offset, row
                elif not line.endswith(b"\n"):
                    break
                elif line.strip():
                    self.skipped[DAMAGED] += 1
                self.on_progress(file.tell() - offset)
                offset = file.tell()
        position["offset"] = offset

    def first_rows(self) -> Iterator[Row]:
        """The rows from the start, for finding a header. Nothing is counted."""
        with self.path.open("rb") as file:
            while line := file.readline(MAX_RECORD_BYTES):
                if row := _parse(line):
                    yield row

    def row_at(self, offset: int) -> Row:
        with self.path.open("rb") as file:
            file.seek(offset)
            return _parse(file.readline(MAX_RECORD_BYTES)) or {}

    def _is_unchanged_up_to(self, position: Position) -> bool:
        """Whether the last row that was read is still in its place. A checksum would give away a short, erased text."""
        if "last_row" not in position:
            return False
        offset, mark = position["last_row"]
        with self.path.open("rb") as file:
            file.seek(position["offset"] - 1)
            ends_a_row = file.read(1) in (b"\n", b"\r", b"}")
        return ends_a_row and _mark(self.row_at(offset)) == mark


def user_turn(id: str, at: str | None, parts: Iterable[tuple[Part, bool]]) -> list[Said]:
    """A turn in the user's role, from its parts and whether the client injected each.

    What was injected goes into messages of its own, so that it is never taken for the user's words.
    """
    said: list[Said] = []
    for injected, group in groupby(parts, key=lambda pair: pair[1]):
        message = Message("user", tuple(part for part, _ in group), synthetic=injected)
        own_id = f"{id}:{len(said)}" if said else id
        said.append(Said(own_id, at, message))
    return said


def summary(id: str, at: str | None, text: str) -> Said:
    """What a client wrote when it compacted a conversation."""
    return Said(id, at, Message("user", (Text(text),), synthetic=True), retells=True)


def seconds_between(earlier: object, later: object) -> float:
    """Infinite unless both are times in ISO format."""
    try:
        return abs(datetime.fromisoformat(str(later)) - datetime.fromisoformat(str(earlier))).total_seconds()
    except (ValueError, TypeError):
        return math.inf


def as_text(value: object) -> Text:
    """Content of a kind that Holdall does not know is kept as its JSON."""
    if isinstance(value, str):
        return Text(value)
    return Text(json.dumps(value, ensure_ascii=False))


def tokens(counts: Row, name: str) -> int:
    return int(counts.get(name) or 0)


def is_indented_object(path: Path) -> bool:
    """Whether a file holds one JSON object over many lines, and not one on each line."""
    with path.open("rb") as file:
        return file.readline(16).removeprefix(codecs.BOM_UTF8).strip() == b"{"


def _checked(event: Event) -> Event:
    """Refuse here what a history could not store, so that one such record does not hold up its whole log."""
    texts: list[object] = [event.id]
    if isinstance(event, Rewind):
        texts.append(event.first_dropped)
    else:
        message = event.message
        optional = [event.reply, message.model, message.call_id, *(media.name for media in message.media)]
        texts += [value for value in optional if value is not None]
        texts += [part.text for part in message.parts if isinstance(part, Text)]
        texts += [value for call in message.calls for value in (call.id, call.name)]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("A text or an id is not a string.")
    return event


def _mark(row: Row) -> str:
    """What tells a row from others, without its text."""
    return " ".join(row[key] for key in ("uuid", "id", "timestamp") if isinstance(row.get(key), str))


def _parse(line: bytes) -> Row | None:
    try:
        value = json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _ignore(size: int) -> None:
    pass
