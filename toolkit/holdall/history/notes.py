"""The kinds of note that shape a window, each as a class with its stored form. docs/history.md lists the keys."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

from holdall.history.records import Note
from holdall.messages import Json, Usage

Author = Literal["user", "agent"]


@dataclass(frozen=True, slots=True)
class Reduction:
    """How a stored message is shown in less space. With no field set, its bulk is replaced by a pointer."""

    file: str | None = None
    """Holds the text, where the history does not have it character for character."""
    preview: int = 0
    """How many tokens of the text are still shown."""
    label: str | None = None
    """Words to show: what a pointer hides, the call that a repeat names, or a whole preview."""
    repeats: int | None = None
    """The number of an earlier result with the same text."""
    tidied: bool = False
    """All of the text is shown, without colour codes and other noise."""
    attachments: Mapping[str, str] = field(default_factory=dict)
    """By path, the previews that are shown in place of attachments that a model cannot take."""

    @property
    def is_pointer(self) -> bool:
        return not (self.preview or self.tidied or self.attachments)


Reductions = Mapping[int, Reduction]
"""By the number of the record that each applies to."""


@dataclass(frozen=True, slots=True)
class ClearNote:
    """From here on, these messages are shown in less space."""

    why: str
    reductions: Reductions

    def stored(self) -> Note:
        return Note("clear", {"why": self.why, **_dump_reductions(self.reductions)})

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(str(note.data.get("why", "clear")), _read_reductions(note.data))


@dataclass(frozen=True, slots=True, kw_only=True)
class RestartNote:
    """Names all that is in view from here on: the records `before`, then `text`, then the records `after`."""

    kind: str
    """`handoff` when old messages were cut, and `revision` when the caller changed the conversation."""
    why: str = ""
    text: str = ""
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    gaps: tuple[int, ...] = ()
    """The records in `after` that no longer follow the one before them."""
    parts: tuple[str, ...] = ()
    """The names of the history files that hold those records."""
    reductions: Reductions = field(default_factory=dict)
    state: Json = field(default_factory=dict)
    """What the next handoff builds on."""
    usage: Usage = field(default_factory=Usage)
    """What the summary cost."""

    def stored(self) -> Note:
        optional = {
            "why": self.why,
            "gaps": list(self.gaps),
            **_dump_reductions(self.reductions),
            "usage": _without_empty(asdict(self.usage)),
        }
        data = {
            "before": list(self.before),
            "after": list(self.after),
            "parts": list(self.parts),
            "carried": self.state,
            **_without_empty(optional),
        }
        return Note(self.kind, data, self.text)

    @classmethod
    def read(cls, note: Note) -> Self:
        usage = note.data.get("usage", {})
        return cls(
            kind=note.kind,
            why=str(note.data.get("why", note.kind)),
            text=note.text,
            before=tuple(note.data.get("before", ())),
            after=tuple(note.data.get("after", ())),
            gaps=tuple(note.data.get("gaps", ())),
            parts=tuple(note.data.get("parts", ())),
            reductions=_read_reductions(note.data),
            state=note.data.get("carried", {}),
            usage=Usage(**{known.name: usage[known.name] for known in fields(Usage) if known.name in usage}),
        )


@dataclass(frozen=True, slots=True)
class PinNote:
    """A text that stays in view word for word, or with `removed`, the end of that."""

    text: str
    by: Author
    removed: bool = False

    def stored(self) -> Note:
        return Note("unpin" if self.removed else "pin", {"by": self.by}, self.text)

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(note.text, _author(note), removed=note.kind == "unpin")


@dataclass(frozen=True, slots=True)
class TodoNote:
    """The whole to-do list."""

    text: str
    by: Author

    def stored(self) -> Note:
        return Note("todo", {"by": self.by}, self.text)

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(note.text, _author(note))


@dataclass(frozen=True, slots=True)
class StateNote:
    """One value of the program's state, as JSON. An empty text removes it."""

    key: str
    text: str

    def stored(self) -> Note:
        return Note("state", {"by": "user", "key": self.key}, self.text)

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(str(note.data.get("key")), note.text)


@dataclass(frozen=True, slots=True)
class RecallNote:
    """Search hits from earlier in the conversation, shown before the user's next message."""

    text: str

    def stored(self) -> Note:
        return Note("recall", text=self.text)

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(note.text)


@dataclass(frozen=True, slots=True)
class MemoryNote:
    """Facts that the system prompt has no room for, shown before the user's next message."""

    text: str

    def stored(self) -> Note:
        # As data, the facts stay out of grep and search, so one that is later forgotten cannot be found here.
        return Note("memory", {"facts": self.text})

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(str(note.data.get("facts", "")))


@dataclass(frozen=True, slots=True)
class DayNote:
    """A new day has begun for the user. `date` is YYYY-MM-DD."""

    date: str

    def stored(self) -> Note:
        return Note("day", {"date": self.date})

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(str(note.data.get("date", "")))


@dataclass(frozen=True, slots=True)
class PauseNote:
    """These calls wait for approval, and so are known not to have run."""

    calls: tuple[str, ...] = ()

    def stored(self) -> Note:
        return Note("pause", _without_empty({"calls": list(self.calls)}))

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(tuple(note.data.get("calls", ())))


@dataclass(frozen=True, slots=True)
class BranchNote:
    """A framework's list of messages is now its first `keep`, followed by the records `then`."""

    keep: int
    then: tuple[int, ...]

    def stored(self) -> Note:
        return Note("branch", {"keep": self.keep, "then": list(self.then)})

    @classmethod
    def read(cls, note: Note) -> Self:
        return cls(note.data.get("keep", 0), tuple(note.data.get("then", ())))


TypedNote = (
    ClearNote
    | RestartNote
    | PinNote
    | TodoNote
    | StateNote
    | RecallNote
    | MemoryNote
    | DayNote
    | PauseNote
    | BranchNote
)

_KINDS: Mapping[str, type[TypedNote]] = {
    "clear": ClearNote,
    "handoff": RestartNote,
    "revision": RestartNote,
    "pin": PinNote,
    "unpin": PinNote,
    "todo": TodoNote,
    "state": StateNote,
    "recall": RecallNote,
    "memory": MemoryNote,
    "day": DayNote,
    "pause": PauseNote,
    "branch": BranchNote,
}


def read_note(note: Note | None) -> TypedNote | None:
    """The typed form of a note, or None if it is of a kind that does not shape a window."""
    if note is None or note.kind not in _KINDS:
        return None
    return _KINDS[note.kind].read(note)


def _dump_reductions(reductions: Reductions) -> dict[str, Any]:
    entries = reductions.items()
    data = {
        "shrunk": list(reductions),
        "files": {str(number): entry.file for number, entry in entries if entry.file},
        "previews": {str(number): entry.preview for number, entry in entries if entry.preview},
        "labels": {str(number): entry.label for number, entry in entries if entry.label is not None},
        "repeats": {str(number): entry.repeats for number, entry in entries if entry.repeats},
        "tidied": [number for number, entry in entries if entry.tidied],
        "attachments": {str(number): entry.attachments for number, entry in entries if entry.attachments},
    }
    return _without_empty(data)


def _read_reductions(data: Json) -> dict[int, Reduction]:
    return {
        number: Reduction(
            file=data.get("files", {}).get(str(number)),
            preview=data.get("previews", {}).get(str(number), 0),
            label=data.get("labels", {}).get(str(number)),
            repeats=data.get("repeats", {}).get(str(number)),
            tidied=number in data.get("tidied", ()),
            attachments=data.get("attachments", {}).get(str(number), {}),
        )
        for number in data.get("shrunk", ())
    }


def _author(note: Note) -> Author:
    return "user" if note.data.get("by") == "user" else "agent"


def _without_empty(data: Json) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value}
