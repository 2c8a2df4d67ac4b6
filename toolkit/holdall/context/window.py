"""What is in view: a pure fold of the history's records, so that any process arrives at the same bytes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from holdall.context.carried import Carried
from holdall.context.items import Item, Shrunk, arguments_of, as_sendable, is_bulky, smaller
from holdall.context.meter import Meter, Size
from holdall.errors import HoldallError
from holdall.history import Note, Record
from holdall.history.attachments import Attachments
from holdall.messages import Json, Message, ToolCall, assistant, result, user
from holdall.storage.paths import normalise

UNKNOWN_OUTCOME = (
    "The run was interrupted and this call has no result: its outcome is unknown. Check before you make it again."
)
RESTARTS = ("handoff", "revision")
"""The kinds of note that name all that is in view."""
_FILE_TOOLS = ("read_file", "write_file", "edit_file")


class Window:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.carried = Carried()
        self._empty()

    def _empty(self) -> None:
        self.opening: list[Item] = []
        """System messages that the conversation starts with."""
        self.items: list[Item] = []
        self.handoff: Item | None = None
        self.paused: list[str] = []
        """Calls that wait for approval, and so are known not to have run."""
        self._waiting: list[tuple[ToolCall, ToolCall]] = []  # calls with no result yet: as stored, and as shown
        self._order: list[str] = []
        self._deferred: list[Record] = []
        self._ids: set[str] = set()
        self._unloaded: list[Item] = []

    @property
    def pending(self) -> list[ToolCall]:
        return [stored for stored, _ in self._waiting]

    @property
    def last_reply(self) -> int:
        """Where the newest reply is in `items`, or -1. The model has seen nothing after it."""
        return next((i for i in reversed(range(len(self.items))) if self.items[i].whole.role == "assistant"), -1)

    def sizes(self, end: int | None = None) -> list[Size]:
        return [item.size for item in self.opening + self.items[:end]]

    def apply(self, record: Record) -> None:
        note = record.entry
        if not isinstance(note, Note):
            if item := self._place(record):
                self.carried.take_result(item)
        elif note.kind in RESTARTS:
            self.restart(record, [item.record for item in self.opening + self.items])
        elif note.kind == "clear":
            self._shrink(note.data)
        elif note.kind == "pause":
            self.paused = list(note.data.get("calls", ()))
        else:
            self.carried.take_note(note)
            self._place(record)

    def restart(self, handoff: Record, earlier: Iterable[Record]) -> None:
        """Start from a handoff, with those of the `earlier` records that it keeps."""
        assert handoff.note
        data, records = handoff.note.data, {record.number: record for record in earlier}
        self._empty()
        self.carried = Carried.of(data.get("carried", {}))
        for number in [*data.get("before", ()), None, *data.get("after", ())]:
            if number is None and handoff.note.text:
                self.handoff = self._add(handoff, user(handoff.note.text, synthetic=True))
            elif number is not None and number in records:
                self._place(records[number])
        self._shrink(data)

    def load_media(self, attachments: Attachments) -> None:
        """Fetch the images and PDFs in view. Those that were cleared since they came are never read."""
        for item in self._unloaded:
            if not item.shrunk:
                item.shown = attachments.restore(item.whole, texts=False)
                item.size = self.meter.message(item.shown)
        self._unloaded = []

    def _place(self, record: Record) -> Item | None:
        if isinstance(record.entry, Note):
            if (text := _announcement(record.entry)) and self._waiting:  # nothing may come between call and result
                self._deferred.append(record)
            elif text:
                self._add(record, user(text, synthetic=True))
            return None
        message = record.entry
        if message.role == "tool":
            return self._answer(record, message)
        self._close_round(record)
        if message.role in ("system", "developer"):
            if not self.items:
                self.opening.append(self._item(record, message))
            if any(item.record.message and item.record.message.text == message.text for item in self.opening):
                return None
        return self._add(record, self._ask(record, message) if message.calls else message)

    def _close_round(self, record: Record) -> None:
        """Give a stand-in result to each call that has none."""
        for call in self.pending:
            self._answer(record, result(call, UNKNOWN_OUTCOME, is_error=True), filler=True)

    def _ask(self, record: Record, message: Message) -> Message:
        """`message` with ids that no other call in view has."""
        parts = list(message.parts)
        for index, part in enumerate(parts):
            if isinstance(part, ToolCall):
                shown = part
                while not shown.id or shown.id in self._ids:
                    shown = parts[index] = replace(part, id=f"{shown.id or 'call'}_{record.number}_{index}")
                self._ids.add(shown.id)
                self._waiting.append((part, shown))
        self._order, self.paused = [shown.id for _, shown in self._waiting], []
        return replace(message, parts=tuple(parts))

    def _answer(self, record: Record, message: Message, *, filler: bool = False) -> Item:
        if not any(stored.id == message.call_id for stored, _ in self._waiting):
            if self._waiting and not message.call_id:
                message = replace(message, call_id=self._waiting[0][0].id)
            else:
                self._close_round(record)
                message = replace(message, call_id=message.call_id or "")
                missing = ToolCall(message.call_id or "", "unknown_tool", "{}")
                self._add(record, self._ask(record, assistant(missing))).filler = True
        _, call = self._waiting.pop([stored.id for stored, _ in self._waiting].index(message.call_id or ""))
        item = self._item(record, replace(message, call_id=call.id))
        item.call, item.filler, item.path = call, filler, _file_path(call)
        # Results are stored as they finish, and shown in the order of their calls.
        place, rank = len(self.items), self._order.index(call.id)
        while (before := self.items[place - 1].call) and self._order.index(before.id) > rank:
            place -= 1
        self.items.insert(place, item)
        while self._deferred and not self._waiting:
            self._place(self._deferred.pop(0))
        return item

    def _add(self, record: Record, message: Message) -> Item:
        self.items.append(self._item(record, message))
        return self.items[-1]

    def _item(self, record: Record, message: Message) -> Item:
        message = as_sendable(message)
        size = self.meter.message(message)
        item = Item(record, message, message, size, bulky=is_bulky(message, size))
        if message.media:
            self._unloaded.append(item)
        return item

    def _shrink(self, data: Json) -> None:
        numbers, files, previews = set(data.get("shrunk", ())), data.get("files", {}), data.get("previews", {})
        for item in self.items:
            if item.record.number in numbers and not item.filler:
                key = str(item.record.number)
                item.shrunk = Shrunk(files.get(key), previews.get(key, 0))
                item.shown = smaller(item, item.shrunk)
                item.size = self.meter.message(item.shown, item.whole)
                item.bulky = bool(item.call and item.shrunk.preview) and is_bulky(item.shown, item.size)
        self.meter.forget_surplus()


def describe_shrunk(forms: dict[Item, Shrunk]) -> dict[str, Any]:
    """The data of a note that gives these items these forms."""
    data = {
        "shrunk": [item.record.number for item in forms],
        "files": {str(item.record.number): form.file for item, form in forms.items() if form.file},
        "previews": {str(item.record.number): form.preview for item, form in forms.items() if form.preview},
    }
    return {key: value for key, value in data.items() if value}


def _announcement(note: Note) -> str:
    """What the model is shown of a note. It has no need to be told what it did itself."""
    if note.kind == "recall":
        return note.text
    if note.data.get("by") != "user":
        return ""
    return {
        "pin": f"[Pinned by the user]\n{note.text}",
        "unpin": f"[No longer pinned]\n{note.text}",
        "todo": f"[The to-do list is now]\n{note.text or '(empty)'}",
        "state": f"[State] {note.data.get('key')}: {note.text or '(removed)'}",
    }.get(note.kind, "")


def _file_path(call: ToolCall) -> str:
    if call.name in _FILE_TOOLS:
        with suppress(HoldallError, KeyError):
            return normalise(str(arguments_of(call)["file_path"]))
    return ""
