"""A framework's own form of a message, kept so that it can be given back as it was, in any process.

What the history has anyway (text, arguments, media, call ids) is cut out of it and leaves a named slot. The slots are
filled from what the window shows. So nothing is stored twice, and reasoning and signatures stay in place around
whatever was shortened.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import to_jsonable_python

from holdall.context.items import Item
from holdall.history.extent import ERASED
from holdall.history.redacting import redacted_values
from holdall.history.redactor import Redact
from holdall.messages import Message, Opaque, Text

EXTRA = "holdall:host"
_SLOT = "holdall:slot"
_BYTES = "holdall:bytes"
_MASKED_REASONING = "masked_reasoning"
_LABELS = {"type", "role", "kind", "part_kind", "name", "tool_name", "status"}
"""Keys whose values say what a part is. They stay, even if a message happens to have the same text."""


@dataclass(frozen=True, slots=True)
class HostMessage:
    """One message of a framework's list."""

    message: Message
    original: Callable[[], Any]
    """Gives the framework's form, as data."""
    identity: str | None = None
    """Tells it from another with the same words, where the framework can."""
    is_stand_in: bool = False
    """The framework wrote it in place of a tool's result, which it has moved elsewhere or never took in."""
    whole: Message | None = None
    """What to store, if `message` is less than the tool returned."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """How one framework spells messages."""

    name: str
    read: Callable[[Sequence[Any]], Iterator[HostMessage]]
    load: Callable[[Any], Any]
    """The framework's object, from `HostMessage.original`."""
    plain: Callable[[Message], Any]
    """The framework's object for a message that it did not make."""
    rebuilt: Callable[[Message, Any], Any] | None = None
    """Used in place of `plain` for one that it did make, with what is left of the original. It has no reasoning."""

    def to_store(self, entry: HostMessage, redact: Redact | None, **marks: int | None) -> Message:
        if entry.whole:
            return replace(entry.whole, extra={EXTRA: marks})
        message = entry.message
        original = entry.original()
        if redact and message.role == "assistant":
            reasoning = _cut(list(_reasoning_in(original)), {})
            if redacted_values(reasoning, redact) != reasoning:
                marks[_MASKED_REASONING] = True
        names = {repr(value): name for name, value in _slots(message).items()}
        extra = {EXTRA: {**marks, self.name: _cut(original, names)}}
        parts = message.parts
        if message.usage:  # With an opaque part, a reply is measured by what it took to write, reasoning included.
            parts += (Opaque(self.name, {}),)
        return replace(message, parts=parts, extra=extra)


class Translator:
    """Gives the window's items in a framework's form. Each is translated once.

    A provider refuses reasoning that no longer fits its signature. So once any of a reply's reasoning has been masked,
    erased or refused, the reply is sent without it.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._translated: WeakKeyDictionary[Item, tuple[Message, Any]] = WeakKeyDictionary()
        self._without_reasoning: set[int] = set()  # The numbers of their records.

    def to_send(self, item: Item) -> Any:
        known = self._translated.get(item)
        if known is None or known[0] is not item.shown:
            known = (item.shown, self._translate(item))
            self._translated[item] = known
        return known[1]

    def drop_reasoning(self, items: Iterable[Item]) -> bool:
        """Send these items without their reasoning from now on. Return whether that changes any of them."""
        having = {item.record.number for item in items if item.is_reply and any(_reasoning_in(self._original(item)))}
        if having <= self._without_reasoning:
            return False
        self._without_reasoning |= having
        self._translated.clear()
        return True

    def turn_has_lost_reasoning(self, items: Sequence[Item]) -> bool:
        """Whether any reply since the user's last message is sent without the reasoning that it had."""
        for item in reversed(items):
            if item.is_from_user:
                break
            if item.record.number in self._without_reasoning:
                return True
        return False

    def _original(self, item: Item) -> Any:
        return item.shown.extra.get(EXTRA, {}).get(self._dialect.name)

    def _translate(self, item: Item) -> Any:
        dialect = self._dialect
        original = self._original(item)
        if not original:
            return dialect.plain(item.shown)
        slots = _slots(item.shown)
        if item.is_reply and _has_changed_reasoning(item.shown, original):
            self._without_reasoning.add(item.record.number)
        is_shortened_result = not item.is_reply and (item.reduction or item.file)
        if not is_shortened_result and item.record.number not in self._without_reasoning:
            with suppress(KeyError):  # A part was taken out, by hand or as a last resort.
                return dialect.load(_fill(original, slots))
        if dialect.rebuilt:
            return dialect.rebuilt(item.shown, _fill(original, defaultdict(str, slots)))
        return dialect.plain(item.shown)


def _reasoning_in(value: Any) -> Iterator[Mapping[str, Any]]:
    """The blocks of reasoning in a framework's form of a reply. Their type always says "thinking" or "reasoning"."""
    if isinstance(value, Mapping):
        kind = str(value.get("type") or value.get("part_kind"))
        if "thinking" in kind or "reasoning" in kind:
            yield value
        else:
            yield from _reasoning_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _reasoning_in(inner)


def _has_changed_reasoning(reply: Message, original: Any) -> bool:
    return _MASKED_REASONING in reply.extra[EXTRA] or any(ERASED in str(block) for block in _reasoning_in(original))


def _slots(message: Message) -> dict[str, Any]:
    """Each spelling in which a framework may hold a piece of the message."""
    slots: dict[str, Any] = {}
    if message.call_id:
        slots["answers"] = message.call_id
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    arguments = [call.arguments for call in message.calls]
    for kind, pieces in (("text", texts), ("arguments", arguments)):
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
    for number, call in enumerate(message.calls):
        slots[f"call {number}"] = call.id
    return slots


def _cut(value: Any, names: Mapping[str, str]) -> Any:
    if value and (name := names.get(repr(value))):
        return {_SLOT: name}
    if isinstance(value, Mapping):
        return {key: _cut_member(key, inner, names) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_cut(inner, names) for inner in value]
    if isinstance(value, bytes):
        return {_BYTES: base64.b64encode(value).decode()}
    if isinstance(value, str | int | float | None):
        return value
    return to_jsonable_python(value, fallback=str)


def _cut_member(key: str, value: Any, names: Mapping[str, str]) -> Any:
    if key in _LABELS and isinstance(value, str):
        return value
    return _cut(value, names)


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
