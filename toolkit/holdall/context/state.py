"""What must stay exact however often the conversation is cut. Each handoff stores it whole."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from typing import NotRequired, Self, TypedDict

from holdall.context import policy
from holdall.context.items import Item
from holdall.history.notes import DayNote, PinNote, StateNote, TodoNote, TypedNote
from holdall.messages import Json, thaw
from holdall.storage.paths import parent_of

_WRITING_TOOLS = ("write_file", "edit_file")


class UserQuote(TypedDict):
    """One of the user's messages that has left the window."""

    n: int
    """The number of its record."""
    text: str
    place: str
    whole: bool
    """False if `text` is an excerpt."""
    day: NotRequired[str]


@dataclass(slots=True)
class HandoffState:
    """The fields' names are keys of the stored format."""

    handoffs: int = 0
    words: list[UserQuote] = field(default_factory=list)
    words_lost: int = 0
    """How many of the user's messages are only in the history."""
    summary: str = ""
    names: list[str] = field(default_factory=list)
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
    """The lines of the history that have been cut."""
    places: list[Json] = field(default_factory=list)
    """The records behind `spans` and the quotes' places, to find them again after an edit by hand."""
    tools: list[str] = field(default_factory=list)
    """The tools that were offered on demand, and now stay in every request."""
    began: str = ""
    """When the conversation's first record was stored."""
    day: str = ""
    """The newest date that the model was told after that."""
    has_taken_back: bool = False
    """Whether a retry, undo or edit has left messages in the history that no longer stand."""

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(**{known.name: thaw(data[known.name]) for known in fields(cls) if known.name in data})

    def to_json(self) -> Json:
        return {key: value for key, value in asdict(self).items() if value}

    def copy(self) -> Self:
        return deepcopy(self)

    def without_history(self) -> "HandoffState":
        """What still holds when the messages that were cut come back into view."""
        return HandoffState(
            pins=self.pins,
            todo=self.todo,
            state=self.state,
            folders=self.folders,
            tools=self.tools,
            began=self.began,
        )

    @property
    def notes(self) -> str:
        """Pins, the to-do list and state as one text, to measure."""
        values = [f"{key}: {value}" for key, value in self.state.items()]
        return "\n".join([*self.pins, self.todo, *values])

    def take_note(self, note: TypedNote) -> None:
        match note:
            case PinNote(removed=True):
                self.pins.pop(note.text, None)
            # The agent must not make a user's pin its own, or it could then remove it.
            case PinNote() if self.pins.get(note.text) != "user":
                self.pins[note.text] = note.by
            case TodoNote():
                self.todo = note.text
            case StateNote():
                self.state.pop(note.key, None)
                if note.text:
                    self.state[note.key] = note.text
            case DayNote():
                self.day = note.date

    def take_result(self, item: Item) -> None:
        if item.call is None or item.original.is_error:
            return
        if item.path:
            add_newest(self.folders, parent_of(item.path) or "/")
        if item.path and item.call.name in _WRITING_TOOLS:
            add_newest(self.written, item.path)
        if item.is_skill:
            add_newest(self.skills, item.path)
        if item.file:
            add_newest(self.offloaded, item.file)


def add_newest(entries: list[str], entry: str) -> None:
    """Move or add `entry` to the end, and forget the oldest once there are too many."""
    if entry in entries:
        entries.remove(entry)
    entries.append(entry)
    del entries[: -policy.MAX_PATHS]
