"""The text that stands for a file when it is read, searched or queried."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from holdall.documents.encodings import decode
from holdall.documents.kinds import HEAD, HTML, PDF, TEXT, UTF16, is_html, kind_of
from holdall.documents.readers import html_text, pdf_text
from holdall.storage.paths import RESULTS, within

JSON_LINE = "JSON on one line"

_LONGEST_JSON_LINE = 20_000
_SPACE = re.compile(r"\s*")
_COMMA_OR_COLON = re.compile(r"\s*[,:]?\s*")
_JSON = json.JSONDecoder(strict=False)


def view_of(path: str, head: bytes) -> str | None:
    """`PDF`, `HTML`, `UTF16` or `JSON_LINE`, for a file whose readable text is not just its bytes."""
    kind = kind_of(path, head)
    if kind in (PDF, UTF16):
        return kind
    if kind != TEXT:
        return None
    if is_html(path, head):
        return HTML
    # Only results, which cannot be edited: text that may be copied into an edit must be shown as it is.
    is_one_line = len(head) >= HEAD and b"\n" not in head[:HEAD]
    if is_one_line and within(path, RESULTS) and head.startswith((b"[", b"{")):
        return JSON_LINE
    return None


def readable_text(path: str, data: bytes) -> str | None:
    """What `read_file` shows of a file, with the same line numbers. None for an image or other binary data."""
    view = view_of(path, data)
    if view == PDF:
        return pdf_text(data)
    if view is None and kind_of(path, data) != TEXT:
        return None
    text = decode(data).text
    if view == HTML:
        return html_text(text)
    if view == JSON_LINE:
        return json_in_lines(text)
    return text


def json_in_lines(text: str) -> str:
    """`text` with a line break before each record. Nothing else changes, so joining the lines gives it back."""
    try:
        breaks = [0, *_member_starts(text, 0), len(text)]
    except (ValueError, IndexError, RecursionError):
        return text
    return "\n".join(text[start:end] for start, end in pairwise(breaks))


def _member_starts(text: str, start: int) -> Iterator[int]:
    """Where each member of the array or object at `start` begins, and each member of those that are long."""
    position = _skip(_SPACE, text, start + 1)
    while text[position] not in "]}":
        yield position
        if text[start] == "{":
            _, key_end = _JSON.raw_decode(text, position)
            position = _skip(_COMMA_OR_COLON, text, key_end)
        _, end = _JSON.raw_decode(text, position)
        if end - position > _LONGEST_JSON_LINE and text[position] in "[{":
            yield from _member_starts(text, position)
        position = _skip(_COMMA_OR_COLON, text, end)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
