"""One message in the window, and the smaller forms that it can take."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from holdall.context.meter import Size
from holdall.history import Record
from holdall.history.preview import Sketch
from holdall.messages import Media, Message, Part, Text, ToolCall, sendable

_BULKY_RESULT, _BULKY_ARGUMENTS, _BULKY_VALUE = 100, 1_200, 300  # tokens; characters; characters


class Shrunk(NamedTuple):
    file: str | None = None
    """Holds the text, where the history does not have it character for character."""
    preview: int = 0
    """Tokens of text still shown. 0 means cleared: a result is a pointer, and other messages keep their text."""


@dataclass(slots=True, eq=False)
class Item:
    record: Record
    whole: Message
    """As stored, but with text that can be sent and call ids that are unique."""
    shown: Message
    size: Size
    call: ToolCall | None = None
    """What a result answers."""
    filler: bool = False
    """Stands in for a call or result that the history lacks."""
    shrunk: Shrunk | None = None
    bulky: bool = False
    """Clearing it would free a good deal more than its pointer takes."""
    path: str = ""
    """The file that a result's call was about."""

    @property
    def is_request(self) -> bool:
        """Whether these are the user's own words."""
        return self.whole.role in ("user", "system", "developer") and not self.whole.synthetic

    @property
    def is_aside(self) -> bool:
        """Whether this shows a note, such as a pin or a handoff, and is no turn of the conversation."""
        return self.record.note is not None

    @property
    def is_skill(self) -> bool:
        return bool(self.call and self.call.name == "read_file" and self.path.lower().endswith("/skill.md"))

    @property
    def file(self) -> str | None:
        """The file of its own that has its text, if there is one."""
        offloaded = (part.path for part in self.whole.parts if isinstance(part, Text) and part.path)
        return next(offloaded, self.shrunk.file if self.shrunk else None)

    @property
    def place(self) -> str:
        """The arguments with which `read_file` brings it back."""
        return self.file or _lines(self.record)


def is_bulky(message: Message, size: Size) -> bool:
    if message.role == "tool":
        return size.base > _BULKY_RESULT
    # Pins and the to-do list live in their calls' arguments until a handoff takes them over.
    calls = (call for call in message.calls if call.name not in ("pin", "todo"))
    return bool(message.media) or any(len(call.arguments) > _BULKY_ARGUMENTS for call in calls)


def smaller(item: Item, shrunk: Shrunk) -> Message:
    """The item with pointers in place of its bulk."""
    message = item.whole
    if message.role == "tool" and not shrunk.preview:
        places = [item.place] * bool(message.text or not message.media) + [_where(media) for media in message.media]
        return replace(message, parts=(Text(f"[Cleared: {'; '.join(places)}]"),), form=None)
    parts: list[Part] = []
    preview = _preview(item, shrunk.preview) if shrunk.preview else None
    for part in message.parts:
        if isinstance(part, Media):
            part = Text(f"[Cleared: {_where(part)}]")
        elif isinstance(part, ToolCall) and len(part.arguments) > _BULKY_VALUE:
            part = replace(part, arguments=_short_arguments(part, _lines(item.record)))
        elif isinstance(part, Text) and preview is not None:
            if not preview:
                continue
            part, preview = Text(preview), ""
        parts.append(part)
    return replace(message, parts=tuple(parts))


def as_sendable(message: Message) -> Message:
    if message.text.isascii() and all(call.arguments.isascii() for call in message.calls):
        return message
    return message.map_text(sendable)


def arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _preview(item: Item, budget: int) -> str | None:
    if not item.file:
        return None
    if item.shrunk and item.shrunk.file == item.file and budget > 1:
        return Sketch().add(item.whole.text).preview(item.file, budget)
    return f"[Too large to show. Stored whole at {item.file}]"


def _lines(record: Record) -> str:
    return f"{record.path} offset={record.line} limit={record.end - record.line}"


def _where(media: Media) -> str:
    return media.path or (media.url or media.mime)[:300]


def _short_arguments(call: ToolCall, place: str) -> str:
    pointer = f"[Cleared: {place}]"
    kept = {k: pointer if len(str(v)) > _BULKY_VALUE else v for k, v in arguments_of(call).items()}
    text = sendable(json.dumps(kept, ensure_ascii=False))
    return text if kept and len(text) <= _BULKY_ARGUMENTS else json.dumps({"arguments": pointer})
