"""What is in view. It is built from the history's records alone, so every process arrives at the same bytes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from holdall.context.dates import spoken
from holdall.context.items import Item, arguments_of, is_bulky
from holdall.context.meter import Meter, Size
from holdall.context.reducing import reduced
from holdall.context.state import HandoffState
from holdall.errors import HoldallError
from holdall.history import Record
from holdall.history.attachments import Attachments
from holdall.history.notes import (
    ClearNote,
    DayNote,
    MemoryNote,
    PauseNote,
    PinNote,
    RecallNote,
    Reductions,
    RestartNote,
    StateNote,
    TodoNote,
    TypedNote,
    read_note,
)
from holdall.messages import Message, ToolCall, assistant, result, sendable, user
from holdall.storage.paths import normalise

UNKNOWN_OUTCOME = (
    "The run was interrupted and this call has no result: its outcome is unknown. Check before you make it again."
)
_GAP = "[The steps between these have left the window.]"
_FILE_TOOLS = ("read_file", "write_file", "edit_file")


@dataclass(frozen=True, slots=True)
class _OpenCall:
    """A call that has no result yet."""

    stored: ToolCall
    shown: ToolCall
    """The same with an id that no other call in view has."""


class Window:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.state = HandoffState()
        self._empty()

    def _empty(self) -> None:
        self.opening: list[Item] = []
        """System messages that the conversation starts with."""
        self.items: list[Item] = []
        self.handoff: Item | None = None
        self.paused: tuple[str, ...] = ()
        """The ids of calls that wait for approval, and so are known not to have run."""
        self.has_stored_text = False
        """Whether any text is only in the files, so that the model needs tools to read it."""
        self._open_calls: list[_OpenCall] = []
        self._call_order: list[str] = []  # The shown ids of the newest reply's calls.
        self._call_ids: set[str] = set()
        self._waiting_notes: list[Record] = []  # Nothing may come between a call and its result.
        self._with_media: list[Item] = []

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that have no result yet, as they are stored."""
        return [call.stored for call in self._open_calls]

    @property
    def last_reply(self) -> int:
        """Where the newest reply is in `items`, or -1. The model has seen nothing after it."""
        for index in reversed(range(len(self.items))):
            if self.items[index].is_reply:
                return index
        return -1

    @property
    def last_message(self) -> Message | None:
        """The newest turn. A pin or other note that came after an answer does not reopen the task."""
        for item in reversed(self.items):
            if not item.is_aside or item is self.handoff:
                return item.original
        return None

    @property
    def is_at_new_turn(self) -> bool:
        return bool(self.items) and self.items[-1].is_from_user

    def end_of_last_request(self) -> int:
        """How many items the model has already been sent, and so has in its cache."""
        if self.items and self.items[-1].call:
            return self.last_reply
        if self.is_at_new_turn:
            return len(self.items) - 1
        return len(self.items)

    def sizes(self, end: int | None = None) -> list[Size]:
        return [item.size for item in self.opening + self.items[:end]]

    def with_media(self) -> list[Item]:
        """The items that show an image or another attachment."""
        return [item for item in self._with_media if item.shown.media]

    def first_copy(self, item: Item) -> Item:
        """The result that shows this item's text: an earlier one if this is a repeat, or else itself."""
        repeats = item.reduction and item.reduction.repeats
        if not repeats:
            return item
        copies = (other for other in reversed(self.items) if other.record.number == repeats and other.is_bulky)
        return next(copies, item)

    def apply(self, record: Record) -> None:
        """Take in the next record."""
        self.state.began = self.state.began or record.at
        match read_note(record.note):
            case None if record.message:
                self._take_message(record, record.message)
            case RestartNote() as note:
                self.restart(record, note, [item.record for item in self.opening + self.items])
            case ClearNote() as note:
                self._reduce(note.reductions)
            case PauseNote() as note:
                self.paused = note.calls
            case note if note:
                self.state.take_note(note)
                self._place(record)

    def restart(self, record: Record, note: RestartNote, earlier: Iterable[Record]) -> None:
        """Start anew from a handoff or a revision, with those of the `earlier` records that it keeps."""
        by_number = {kept.number: kept for kept in earlier}
        self._empty()
        self.state = HandoffState.from_json(note.state)
        self.state.began = self.state.began or record.at
        for number in note.before:
            self._place(by_number.get(number))
        if note.text:
            self.handoff = self._append(record, user(note.text, synthetic=True))
            self.has_stored_text = True
        for number in note.after:
            if number in note.gaps and not self._open_calls:
                self._append(record, user(_GAP, synthetic=True)).is_placeholder = True
            self._place(by_number.get(number))
        self._reduce(note.reductions)

    def load_media(self, attachments: Attachments) -> None:
        """Fetch the attachments in view. Those that were cleared since they came are never read."""
        for item in self.with_media():
            if any(media.path and not media.data for media in item.shown.media):
                item.shown = attachments.restore(item.shown, texts=False)
                item.size = self.meter.message(item.shown, item.original)

    def measure_again(self) -> None:
        """Estimate what no provider has counted yet with all that the meter has learnt since."""
        for item in self.items:
            if not item.size.counted:
                item.size = self.meter.message(item.shown, item.original)

    def _take_message(self, record: Record, message: Message) -> None:
        if "tools" in record.call:
            self.state.tools = list(record.call["tools"])
        if message.role == "tool":
            self.state.take_result(self._place_result(record, message))
        else:
            self._place(record)

    def _place(self, record: Record | None) -> None:
        """Put a record at the end of the window. None stands for one that was removed from the history by hand."""
        if record is None:
            return
        message = record.message
        if message is None:
            self._place_note(record)
        elif message.role == "tool":
            self._place_result(record, message)
        else:
            self._close_round(record)
            if not self._is_opening(record, message):
                self._append(record, self._open_round(record, message))

    def _place_note(self, record: Record) -> None:
        text = _announcement(read_note(record.note))
        if text and self._open_calls:
            self._waiting_notes.append(record)
        elif text:
            self._append(record, user(text, synthetic=True))

    def _is_opening(self, record: Record, message: Message) -> bool:
        """System messages at the start, and later copies of them, belong to the system prompt."""
        if message.role not in ("system", "developer"):
            return False
        if not self.items:
            self.opening.append(self._item(record, message))
        return any(item.record.message and item.record.message.text == message.text for item in self.opening)

    def _open_round(self, record: Record, message: Message) -> Message:
        """Wait for the results of `message`'s calls. Return it with ids that no other call in view has."""
        if not message.calls:
            return message
        parts = list(message.parts)
        for index, stored in enumerate(parts):
            if not isinstance(stored, ToolCall):
                continue
            shown = stored
            while not shown.id or shown.id in self._call_ids:
                shown = replace(stored, id=f"{shown.id or 'call'}_{record.number}_{index}")
            parts[index] = shown
            self._call_ids.add(shown.id)
            self._open_calls.append(_OpenCall(stored, shown))
        self._call_order = [call.shown.id for call in self._open_calls]
        self.paused = ()
        return replace(message, parts=tuple(parts))

    def _close_round(self, record: Record) -> None:
        """Give a placeholder result to each call that has none."""
        for call in self.pending:
            placeholder = self._place_result(record, result(call, UNKNOWN_OUTCOME, is_error=True))
            placeholder.is_placeholder = True

    def _place_result(self, record: Record, message: Message) -> Item:
        call = self._take_open_call(record, message.call_id or "")
        item = self._item(record, replace(message, call_id=call.id))
        item.call = call
        item.path = _file_path(call)

        # Results are stored as they finish, and shown in the order of their calls.
        rank = self._call_order.index(call.id)
        place = len(self.items)
        while (before := self.items[place - 1].call) and self._call_order.index(before.id) > rank:
            place -= 1
        self.items.insert(place, item)

        while self._waiting_notes and not self._open_calls:
            self._place_note(self._waiting_notes.pop(0))
        return item

    def _take_open_call(self, record: Record, call_id: str) -> ToolCall:
        """The call that a result answers, as it is shown. A result with no call gets a placeholder for one."""
        ids = [call.stored.id for call in self._open_calls]
        if call_id in ids:
            return self._open_calls.pop(ids.index(call_id)).shown
        if call_id or not ids:
            self._close_round(record)
            asked = assistant(ToolCall(call_id, "unknown_tool", "{}"))
            self._append(record, self._open_round(record, asked)).is_placeholder = True
        return self._open_calls.pop(0).shown

    def _append(self, record: Record, message: Message) -> Item:
        item = self._item(record, message)
        self.items.append(item)
        return item

    def _item(self, record: Record, message: Message) -> Item:
        message = _as_sendable(message)
        size = self.meter.message(message)
        item = Item(record, message, message, size, is_bulky=is_bulky(message, size))
        if message.media:
            self._with_media.append(item)
        if item.file:
            self.has_stored_text = True
        return item

    def _reduce(self, reductions: Reductions) -> None:
        for item in self.items:
            reduction = reductions.get(item.record.number)
            if reduction is None or item.is_placeholder:
                continue
            item.reduction = reduction
            item.shown = reduced(item, reduction)
            item.size = self.meter.message(item.shown, item.original)
            can_shrink_again = not reduction.is_pointer and (item.call or item.shown.media)
            item.is_bulky = bool(can_shrink_again) and is_bulky(item.shown, item.size)
            if reduction.attachments or not (reduction.tidied or reduction.repeats):
                self.has_stored_text = True
        self.meter.forget_surplus()


def _announcement(note: TypedNote | None) -> str:
    """What the model is shown of a note. It has no need to be told what it did itself."""
    match note:
        case RecallNote() | MemoryNote():
            return note.text
        case DayNote():
            return f"[Today is {spoken(note.date)}.]"
        case PinNote(by="user", removed=False):
            return f"[Pinned by the user]\n{note.text}"
        case PinNote(by="user"):
            return f"[No longer pinned]\n{note.text}"
        case TodoNote(by="user"):
            return f"[The to-do list is now]\n{note.text or '(empty)'}"
        case StateNote():
            return f"[State] {note.key}: {note.text or '(removed)'}"
    return ""


def _as_sendable(message: Message) -> Message:
    if message.text.isascii() and all(call.arguments.isascii() for call in message.calls):
        return message
    return message.map_text(sendable)


def _file_path(call: ToolCall) -> str:
    if call.name in _FILE_TOOLS:
        with suppress(HoldallError, KeyError):
            return normalise(str(arguments_of(call)["file_path"]))
    return ""
