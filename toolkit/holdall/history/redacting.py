"""Passing all the text of a message or note through the workspace's `redact` hook."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from holdall.history.records import Entry, Note
from holdall.messages import Media, Opaque, Part, Text, ToolCall

Redact = Callable[[str], str]

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def redacted(entry: Entry, redact: Redact) -> Entry:
    if isinstance(entry, Note):
        data = entry.data
        if "facts" in data:  # They come from memory's files. All other text in a note's data comes from records.
            data = {**data, "facts": _redacted_values(data["facts"], redact)}
        return replace(entry, data=data, text=redact(entry.text))
    parts = tuple(_redacted_part(part, redact) for part in entry.parts)
    return replace(entry, parts=parts, extra=_redacted_values(entry.extra, redact))


def redacted_json(text: str, redact: Redact) -> str:
    """JSON text with `redact` applied, so that no escape hides a secret from it and the result is still JSON.

    The text keeps its spelling wherever nothing is masked. Text that is not JSON is redacted as it is.
    """
    if not is_json(text):
        return redact(text)

    def redact_string(found: re.Match[str]) -> str:
        value = json.loads(found[0])
        masked = redact(value)
        return found[0] if masked == value else json.dumps(masked, ensure_ascii=False)

    by_string = _JSON_STRING.sub(redact_string, text)
    # A hook may also match a number, or a key together with its value.
    as_a_whole = redact(by_string)
    if as_a_whole == by_string or is_json(as_a_whole):
        return as_a_whole
    return json.dumps(_redacted_members(json.loads(by_string), redact), ensure_ascii=False)


def _redacted_part(part: Part, redact: Redact) -> Part:
    if not isinstance(part, Opaque) and part.extra:
        part = replace(part, extra=_redacted_values(part.extra, redact))
    if isinstance(part, Text):
        return replace(part, text=redact(part.text))
    if isinstance(part, ToolCall):
        return replace(part, arguments=redacted_json(part.arguments, redact))
    if isinstance(part, Opaque):
        # Reasoning repeats what the model read, so it is redacted too, even though that voids its signature.
        return replace(part, data=_redacted_values(part.data, redact))
    return _redacted_media(part, redact)


def _redacted_media(media: Media, redact: Redact) -> Media:
    if media.name:
        media = replace(media, name=redact(media.name))
    if media.mime.startswith("image/") or media.data.startswith(b"%PDF-") or b"\0" in media.data:
        return media
    text = media.data.decode("utf-8", "surrogateescape")  # An attached CSV or log is text like any other.
    return replace(media, data=redact(text).encode("utf-8", "surrogateescape"))


def _redacted_values(value: Any, redact: Redact) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {key: _redacted_values(inner, redact) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted_values(inner, redact) for inner in value]
    return value


def _redacted_members(value: Any, redact: Redact, key: str | None = None) -> Any:
    """Show the hook each value with its key. Where it masks any of that, what is left becomes the value."""
    if isinstance(value, dict):
        return {name: _redacted_members(inner, redact, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_redacted_members(inner, redact, key) for inner in value]
    label = "" if key is None else json.dumps(key, ensure_ascii=False) + ": "
    member = label + json.dumps(value, ensure_ascii=False)
    masked = redact(member)
    if masked == member:
        return value
    return masked.removeprefix(label).strip('"')


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
