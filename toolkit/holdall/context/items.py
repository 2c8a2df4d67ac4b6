"""One message in the window."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from holdall.context import policy
from holdall.context.mentions import Mentions, find_names
from holdall.context.meter import Size
from holdall.history import Record
from holdall.history.notes import Reduction
from holdall.messages import Message, Text, ToolCall
from holdall.storage.paths import HISTORY, within

_NOTE_TOOLS = ("pin", "todo")


@dataclass(slots=True, eq=False, weakref_slot=True)
class Item:
    record: Record
    original: Message
    """As stored, but with text that can be sent and call ids that are unique."""
    shown: Message
    """What the model is sent."""
    size: Size
    """Of `shown`."""
    call: ToolCall | None = None
    """The call that a result answers."""
    path: str = ""
    """The file that this call was about, if it is one of the file tools."""
    is_placeholder: bool = False
    """It stands in for steps that were cut, or for a call or a result that the history lacks."""
    reduction: Reduction | None = None
    is_bulky: bool = False
    """Clearing it would free a good deal more than its pointer takes."""
    uses: "dict[Item, float] | None" = None
    """On a reply: the points that it gives earlier messages, once they have been worked out."""
    _mentions: Mentions | None = None
    _pointer_names: tuple[Message, frozenset[str]] | None = None

    @property
    def is_reply(self) -> bool:
        return self.original.role == "assistant"

    @property
    def is_from_user(self) -> bool:
        """Whether these are the user's own words."""
        return self.original.role in ("user", "system", "developer") and not self.original.synthetic

    @property
    def is_aside(self) -> bool:
        """Whether this shows a note, such as a pin or a handoff, and is no turn of the conversation."""
        return self.record.note is not None

    @property
    def is_skill(self) -> bool:
        return self._is_read and self.path.lower().endswith("/skill.md")

    @property
    def is_restored(self) -> bool:
        """Whether this is text that the model read back from the history."""
        return self._is_read and within(self.path, HISTORY)

    @property
    def is_cleared(self) -> bool:
        """Whether a pointer stands for its bulk, because it was cleared or repeats an earlier result."""
        return self.reduction is not None and self.reduction.is_pointer

    @property
    def names_in_pointer(self) -> frozenset[str]:
        """The names that the model can still read here once this is cleared."""
        if self._pointer_names is None or self._pointer_names[0] is not self.shown:
            values = [value for call in self.shown.calls for value in values_of(call)]
            self._pointer_names = self.shown, frozenset(find_names("\n".join([self.shown.text, *values])))
        return self._pointer_names[1]

    @property
    def file(self) -> str | None:
        """The file of its own that has its text, if there is one."""
        for part in self.original.parts:
            if isinstance(part, Text) and part.path:
                return part.path
        return self.reduction.file if self.reduction else None

    @property
    def place_in_history(self) -> str:
        """The arguments with which `read_file` finds it in the history."""
        record = self.record
        return f"{record.path} offset={record.line} limit={record.end - record.line}"

    @property
    def place(self) -> str:
        """The arguments with which `read_file` brings it back."""
        return self.file or self.place_in_history

    @property
    def mentions(self) -> Mentions:
        if self._mentions is None:
            calls = [self.call] if self.call else self.original.calls
            arguments = [value for call in calls for value in values_of(call)]
            self._mentions = Mentions(self.original.text, arguments, is_reply=self.is_reply)
        return self._mentions

    @property
    def _is_read(self) -> bool:
        return self.call is not None and self.call.name == "read_file"


def weigh(items: Iterable[Item]) -> float:
    return sum([item.size.tokens for item in items])


def is_bulky(message: Message, size: Size) -> bool:
    if message.media:
        return True
    if message.role == "tool":
        return size.base > policy.BULKY_RESULT
    if message.role != "assistant":
        return False
    # Pins and the to-do list live in their calls' arguments until a handoff takes them over.
    if any(call.name in _NOTE_TOOLS for call in message.calls):
        return False
    texts = [message.text, *(call.arguments for call in message.calls)]
    return max(map(len, texts)) > policy.BULKY_REPLY


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """A call's arguments, or none if the model did not write a JSON object."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def values_of(call: ToolCall) -> list[str]:
    """Every string and number in a call's arguments, however deep, in the order written."""
    values = []
    waiting: list[Any] = [arguments_of(call) or call.arguments.strip("{} ")]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
        elif value not in (None, "") and not isinstance(value, bool):
            values.append(str(value))
    return values
