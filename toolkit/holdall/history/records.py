"""What a history holds."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from holdall.history.extent import Extent
from holdall.messages import Json, Message


@dataclass(frozen=True, slots=True)
class Note:
    """Anything that is not a message: a context decision, a pin, a pause. Readers skip kinds they do not know."""

    kind: str
    data: Json = field(default_factory=dict)
    text: str = ""


Entry = Message | Note


@dataclass(frozen=True, slots=True)
class Record:
    """An entry and its place in the history."""

    number: int
    at: str
    """When it was stored, in UTC."""
    entry: Entry
    call: Json
    """On a reply: what its request held."""
    path: str
    line: int
    """Its heading's line, counted from 1."""
    end: int
    """Its last line of content."""
    extents: Mapping[str, Extent] = field(default_factory=dict)
    """What each file that holds its offloaded text was like when it was stored."""

    @property
    def message(self) -> Message | None:
        """The entry, if it is a message."""
        return self.entry if isinstance(self.entry, Message) else None

    @property
    def note(self) -> Note | None:
        """The entry, if it is a note."""
        return self.entry if isinstance(self.entry, Note) else None


@dataclass(frozen=True, slots=True)
class Place:
    """Where a run of records stands in one part. `Log.relocate` finds it again after an edit by hand."""

    path: str
    first: int
    """The number of its first record."""
    last: int
    line: int
    end: int
    version: str = ""
    """The version of the part in which it had these lines."""

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(data["path"], data["first"], data["last"], data["line"], data["end"], data.get("version", ""))


def stamp(seconds: float) -> str:
    """A time as records hold it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
