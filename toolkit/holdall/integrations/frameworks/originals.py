"""A framework's own form of a message, kept so that it can be given back as it was, in any process.

What the history has anyway (text, arguments, media, call ids) is cut out of it, and put back as the window shows it.
So nothing is stored twice, and reasoning and signatures stay in place around whatever was shortened.
"""

import base64
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from holdall.context.items import Item
from holdall.messages import Message, Opaque

EXTRA = "holdall:host"
_SLOT, _BYTES = "holdall:slot", "holdall:bytes"
_LABELS = {"type", "role", "kind", "part_kind", "name", "tool_name", "status"}


class Listed(NamedTuple):
    """One message of a framework's list."""

    message: Message
    original: Callable[[], Any]
    """Gives the framework's form, as data."""
    identity: str | None = None
    """Tells it from another with the same words, where the framework can."""


class Dialect(NamedTuple):
    name: str
    read: Callable[[Sequence[Any]], Iterator[Listed]]
    load: Callable[[Any], Any]
    """The framework's object, from `Listed.original`."""
    plain: Callable[[Message], Any]
    """The framework's object for a message that it did not make."""

    def to_store(self, listed: Listed, **marks: int | None) -> Message:
        message = listed.message
        names = {repr(value): name for name, value in _slots(message).items()}
        extra = {EXTRA: {**marks, self.name: _cut(listed.original(), names)}}
        # With an opaque part, a reply is measured by what it took to write, reasoning included.
        unseen = (Opaque(self.name, {}),) if message.usage else ()
        return replace(message, parts=message.parts + unseen, extra=extra)

    def to_send(self, item: Item) -> Any:
        message = item.shown
        if self.name not in message.wire:
            original = message.extra.get(EXTRA, {}).get(self.name)
            if original and (message.role == "assistant" or not (item.shrunk or item.file)):
                with suppress(KeyError):  # a part was taken out, by hand or as a last resort
                    message.wire[self.name] = self.load(_fill(original, _slots(message)))
            if self.name not in message.wire:
                message.wire[self.name] = self.plain(message)
        return message.wire[self.name]


def _slots(message: Message) -> dict[str, Any]:
    """Each spelling in which a framework may hold a piece of the message."""
    slots: dict[str, Any] = {"answers": message.call_id} if message.call_id else {}
    texts = [part.text for part in message.parts if hasattr(part, "text")]
    for kind, pieces in (("text", texts), ("arguments", [call.arguments for call in message.calls])):
        for number, text in enumerate(pieces):
            slots[f"{kind} {number}"] = text
            if text.startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    slots[f"{kind} {number} json"] = json.loads(text)
    for number, media in enumerate(message.media):
        encoded = base64.b64encode(media.data).decode()
        slots[f"media {number}"] = encoded
        slots[f"media {number} url"] = media.url or f"data:{media.mime};base64,{encoded}"
        slots[f"media {number} urlsafe"] = encoded.replace("+", "-").replace("/", "_")
    return slots | {f"call {number}": call.id for number, call in enumerate(message.calls)}


def _cut(value: Any, names: Mapping[str, str]) -> Any:
    if value and (name := names.get(repr(value))):
        return {_SLOT: name}
    if isinstance(value, Mapping):
        return {
            key: inner if key in _LABELS and isinstance(inner, str) else _cut(inner, names)
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return [_cut(inner, names) for inner in value]
    if isinstance(value, bytes):
        return {_BYTES: base64.b64encode(value).decode()}
    return value if isinstance(value, str | int | float | None) else to_jsonable_python(value, fallback=str)


def _fill(value: Any, slots: Mapping[str, Any]) -> Any:
    match value:
        case {"holdall:slot": str(name)}:
            return slots[name]
        case {"holdall:bytes": str(encoded)}:
            return base64.b64decode(encoded)
        case {}:
            return {key: _fill(inner, slots) for key, inner in value.items()}
        case [*_]:
            return [_fill(inner, slots) for inner in value]
    return value
