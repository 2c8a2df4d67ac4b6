"""What a history holds."""

from dataclasses import dataclass, field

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

    @property
    def message(self) -> Message | None:
        return self.entry if isinstance(self.entry, Message) else None

    @property
    def note(self) -> Note | None:
        return self.entry if isinstance(self.entry, Note) else None
