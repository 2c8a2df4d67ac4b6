"""The smaller forms that a message can take. Stored notes name these forms, so the text of each must never change."""

import json
import re
from dataclasses import replace

from holdall.context import policy
from holdall.context.items import Item, arguments_of, values_of
from holdall.context.noise import has_control_codes, without_noise
from holdall.history.notes import Reduction
from holdall.history.preview import PreviewBuilder
from holdall.messages import Media, Message, Part, Text, ToolCall, sendable

_MAX_ARGUMENTS = 1_200
_POINTER_START = re.compile(r"\[Cleared: /\S+ offset=\d+ limit=\d+\]")


def reduced(item: Item, reduction: Reduction) -> Message:
    """The message as the model is shown it."""
    message = item.original
    if item.is_aside and reduction.label:
        return replace(message, parts=(Text(reduction.label),))
    if reduction.tidied or reduction.attachments:
        return _on_arrival(item, reduction)
    if reduction.repeats:
        text = f"[The same text as {reduction.label} gave earlier. If that has left your window: {item.place}]"
        return replace(message, parts=(Text(text),), form=None)
    if message.role == "tool" and reduction.is_pointer:
        return replace(message, parts=(Text(_result_pointer(item, reduction)),), form=None)

    parts = [_without_bulk(part, item, reduction) for part in message.parts]
    if reduction.preview and item.file:
        parts = _with_text_replaced(parts, message, _preview(item, reduction))
    elif reduction.label and item.is_reply:
        parts = _with_label(parts, item, reduction.label)
    return replace(message, parts=tuple(parts))


def has_pointer(call: ToolCall) -> bool:
    """Whether the model wrote a pointer as an argument, in imitation of its own shortened calls."""
    return "[Cleared: " in call.arguments and any(map(_POINTER_START.match, values_of(call)))


def _on_arrival(item: Item, reduction: Reduction) -> Message:
    message = item.original
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, Media) and part.path and part.path in reduction.attachments:
            part = Text(reduction.attachments[part.path])
        elif isinstance(part, Text) and reduction.tidied:
            part = replace(part, text=without_noise(part.text))
        parts.append(part)
    if reduction.tidied and has_control_codes(message.text):
        parts.append(Text(f"[Terminal codes are left out. With them: {item.place}]"))
    return replace(message, parts=tuple(parts))


def _result_pointer(item: Item, reduction: Reduction) -> str:
    places = [_media_place(media) for media in item.original.media]
    if item.original.text or not places:
        places.insert(0, _first_place(item, reduction))
    return f"[Cleared: {'; '.join(places)}] {reduction.label or ''}".rstrip()


def _first_place(item: Item, reduction: Reduction) -> str:
    """Text that was read back points to where it first was, and not to its copy."""
    if not (item.is_restored and item.call and reduction.label is not None):
        return item.place
    arguments = arguments_of(item.call)
    page = [f"{name}={arguments[name]}" for name in ("offset", "limit") if isinstance(arguments.get(name), int)]
    return " ".join([item.path, *page])


def _without_bulk(part: Part, item: Item, reduction: Reduction) -> Part:
    pointer = f"[Cleared: {item.place_in_history}]"
    if isinstance(part, Media):
        label = reduction.label if reduction.is_pointer and not item.is_reply else None
        return Text(f"[Cleared: {_media_place(part)}] {label or ''}".rstrip())
    if isinstance(part, ToolCall) and len(part.arguments) > policy.LONG_VALUE:
        return replace(part, arguments=_short_arguments(part, pointer))
    shortens_text = item.is_reply and reduction.is_pointer and reduction.label is not None
    if isinstance(part, Text) and shortens_text and len(part.text) > policy.BULKY_REPLY:
        return replace(part, text=f"{part.text[: policy.LONG_VALUE]}… [Cleared: {item.place}]")
    return part


def _short_arguments(call: ToolCall, pointer: str) -> str:
    arguments = arguments_of(call)
    for name, value in arguments.items():
        if len(str(value)) > policy.LONG_VALUE:
            arguments[name] = pointer
    text = sendable(json.dumps(arguments, ensure_ascii=False))
    if arguments and len(text) <= _MAX_ARGUMENTS:
        return text
    return json.dumps({"arguments": pointer})


def _with_label(parts: list[Part], item: Item, label: str) -> list[Part]:
    """A reply may have several pointers, and the first gets the label."""
    pointer = f"[Cleared: {item.place_in_history}]"
    for index, part in enumerate(parts):
        if isinstance(part, Text) and part.text.endswith(f"[Cleared: {item.place}]"):
            parts[index] = replace(part, text=f"{part.text} {label}")
            break
        if isinstance(part, ToolCall) and pointer in part.arguments:
            escaped = json.dumps(label, ensure_ascii=False)[1:-1]
            parts[index] = replace(part, arguments=part.arguments.replace(pointer, f"{pointer} {escaped}", 1))
            break
    return parts


def _with_text_replaced(parts: list[Part], message: Message, preview: str) -> list[Part]:
    """The preview takes the place of the message's first text, and its other texts go."""
    kept: list[Part] = []
    is_placed = False
    for part, original in zip(parts, message.parts, strict=True):
        if not isinstance(original, Text):
            kept.append(part)
        elif not is_placed:
            kept.append(Text(preview))
            is_placed = True
    return kept


def _preview(item: Item, reduction: Reduction) -> str:
    if reduction.label:
        return reduction.label
    # The first release stored no text for a preview.
    if reduction.file and reduction.preview > 1:
        return PreviewBuilder().add(item.original.text).preview(reduction.file, reduction.preview)
    return f"[Too large to show. Stored whole at {item.file}]"


def _media_place(media: Media) -> str:
    return media.path or (media.url or media.mime)[:300]
