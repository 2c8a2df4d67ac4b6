"""What must stay exact however often the conversation is cut. Each handoff stores it whole."""

from dataclasses import dataclass, field, fields
from typing import Self, TypedDict

from holdall.context.items import Item
from holdall.history import Note
from holdall.messages import Json

_LISTED = 40
_WRITERS = ("write_file", "edit_file")


class Word(TypedDict):
    """One of the user's messages that has left the window."""

    n: int
    text: str
    place: str
    whole: bool


@dataclass(slots=True)
class Carried:
    handoffs: int = 0
    words: list[Word] = field(default_factory=list)
    words_lost: int = 0
    summary: str = ""
    pins: dict[str, str] = field(default_factory=dict)
    """Each note, and who pinned it: "user" or "agent"."""
    todo: str = ""
    state: dict[str, str] = field(default_factory=dict)
    skills: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Where the agent has worked, which decides the AGENTS.md files that apply."""
    offloaded: list[str] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, data: Json) -> Self:
        values = {f.name: data[f.name] for f in fields(cls) if f.name in data}
        return cls(**{name: type(value)(value) for name, value in values.items()})  # copies: the note stays as stored

    @property
    def notes(self) -> str:
        return "\n".join([*self.pins, self.todo, *(f"{key}: {value}" for key, value in self.state.items())])

    def take_note(self, note: Note) -> None:
        if note.kind == "pin":
            if self.pins.get(note.text) != "user":  # or the agent could make a user's pin its own, and remove it
                self.pins[note.text] = note.data.get("by", "agent")
        elif note.kind == "unpin":
            self.pins.pop(note.text, None)
        elif note.kind == "todo":
            self.todo = note.text
        elif note.kind == "state":
            self.state.pop(key := str(note.data.get("key")), None)
            self.state |= {key: note.text} if note.text else {}

    def take_result(self, item: Item) -> None:
        if item.call is None or item.whole.is_error:
            return
        if item.path:
            add_newest(self.folders, item.path.rpartition("/")[0] or "/")
        if item.path and item.call.name in _WRITERS:
            add_newest(self.written, item.path)
        if item.is_skill:
            add_newest(self.skills, item.path)
        if item.file:
            add_newest(self.offloaded, item.file)


def add_newest(entries: list[str], entry: str) -> None:
    entries[:] = [*(other for other in entries if other != entry), entry][-_LISTED:]
