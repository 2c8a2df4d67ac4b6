"""Passing all the text of a message or note through the workspace's `redact` hook."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from holdall.history.records import Entry, Note
from holdall.history.redactor import Redact, in_each_string, is_json
from holdall.messages import Media, Opaque, Part, Text, ToolCall

_PLAIN_KEY = re.compile(r"[A-Za-z_:$-]+")
"""Programs name their fields so. Any other key may be data, such as an address."""


def redacted(entry: Entry, redact: Redact) -> Entry:
    if isinstance(entry, Note):
        data = entry.data
        if "facts" in data:  # They come from memory's files. All other text in a note's data comes from records.
            data = {**data, "facts": redacted_values(data["facts"], redact)}
        return replace(entry, data=data, text=redact(entry.text))
    parts = tuple(_redacted_part(part, redact) for part in entry.parts)
    name = entry.name
    if name and entry.role != "tool":  # A provider checks the name of a tool. On any other message it is a person's.
        name = redact(name)
    return replace(entry, parts=parts, name=name, extra=redacted_values(entry.extra, redact))


def redacted_json(text: str, redact: Redact) -> str:
    """A call's arguments with `redact` applied to each string alone, and then to the whole."""
    if not is_json(text):
        return redact(text)
    return redact(in_each_string(text, redact))


def _redacted_part(part: Part, redact: Redact) -> Part:
    if not isinstance(part, Opaque) and part.extra:
        part = replace(part, extra=redacted_values(part.extra, redact))
    if isinstance(part, Text):
        return replace(part, text=redact(part.text))
    if isinstance(part, ToolCall):
        return replace(part, arguments=redacted_json(part.arguments, redact))
    if isinstance(part, Opaque):
        # Reasoning repeats what the model read, so it is redacted too, even though that voids its signature.
        return replace(part, data=redacted_values(part.data, redact))
    return _redacted_media(part, redact)


def _redacted_media(media: Media, redact: Redact) -> Part:
    url = media.url and redact(media.url)
    if url != media.url:  # A provider would refuse a request whose URL leads nowhere.
        return Text(f"[An attachment is left out, because its URL is masked: {url}]")
    if media.name:
        media = replace(media, name=redact(media.name))
    if media.mime.startswith("image/") or media.data.startswith(b"%PDF-"):
        return media
    if media.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = media.data.decode("utf-16", "replace")
        masked = redact(text)
        return media if masked == text else replace(media, data=masked.encode("utf-16"))
    if b"\0" in media.data:
        return media
    text = media.data.decode("utf-8", "surrogateescape")  # An attached CSV or log is text like any other.
    return replace(media, data=redact(text).encode("utf-8", "surrogateescape"))


def redacted_values(value: Any, redact: Redact) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {_redacted_key(key, redact): redacted_values(inner, redact) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted_values(inner, redact) for inner in value]
    return value


def _redacted_key(key: object, redact: Redact) -> object:
    return redact(key) if isinstance(key, str) and not _PLAIN_KEY.fullmatch(key) else key
