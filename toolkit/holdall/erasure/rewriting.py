"""Blanking a text in each kind of stored file, so that the file still opens."""

import codecs
import json
import re
from collections.abc import Collection
from itertools import groupby
from typing import Any

from holdall.erasure.matching import Eraser
from holdall.history import markdown, markers
from holdall.history.markers import Section
from holdall.history.redacting import is_json

# The values of these keys are the program's own, and a file would not open without them.
_MARKER_KEYS = frozenset(
    {
        *("at", "id", "call_id", "path", "mime", "source", "model", "form", "role", "type", "version", "parent"),
        *("prompt", "tools", "masked", "calls", "parts", "files", "why", "by", "date", "day", "began", "holdall:slot"),
    }
)
_RECORD_KEYS = frozenset({"id", "at", "session", "path", "action", "undoes", "style", "base"})
_CHECKPOINT_KEYS = frozenset(
    {"event", "step", "phase", "id", "type", "form", "name", "tool", "path", "artefact", "produces", "excludes"}
)
_KEYED_BY_TEXT = ("pins", "state")
_FREE_FORM = ("state", "args", "arguments", "input", "parameters")
"""What lies under these keys is a user's or a model's, whatever its own keys are called."""
_LISTS_OF_LINES = ("removed", "added", "system")
_PROGRAM_KEY = re.compile("[a-z_:]+")

_LABEL = re.compile(r"\n(?:#{1,2} |Calls \*\*)")
_FENCED_JSON = re.compile(r"(?P<before>.*?\n`{3,}\n)(?P<json>[\[{].*)(?P<after>\n`{3,}\n?)", re.DOTALL)
_JSON_VALUE = re.compile(r'"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.eE+-]*')
_NAMES_IN_HANDOFF = re.compile(r"(?P<start>^## Names in .*\n`{3,}\r?\n)(?P<names>.*)", re.MULTILINE)
_NOTE_MARKER = re.compile(rf"^{markers.PREFIX}(?:clear|handoff|revision) .*", re.MULTILINE)
_NAMES_IN_MARKER = re.compile(r'(?P<start>(?P<list>"names":\[)|Names: )(?P<names>(?(list)(?:"[^"]*",?)*|[^"\\]*))')
_UNSENT_REASONING = {"source": "erased", "data": {}}


def in_text_file(data: bytes, eraser: Eraser, *, same_length: bool = False) -> bytes:
    """Only the blanked places change: the encoding and line endings stay."""
    encoding, errors = _encoding_of(data)
    text = data.decode(encoding, errors)
    if same_length:
        return eraser.blank(text, same_length=True).encode(encoding, errors)
    return _still_json(text, eraser).encode(encoding, errors)


def in_record(data: bytes, eraser: Eraser) -> bytes:
    """A change record of memory, or a stored prompt."""
    return _in_json_file(data, eraser, _RECORD_KEYS)


def in_checkpoint(data: bytes, eraser: Eraser) -> bytes:
    return _in_json_file(data, eraser, _CHECKPOINT_KEYS)


def in_part(data: bytes, eraser: Eraser) -> bytes:
    """Every line keeps its number, so pointers stay right."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return in_text_file(data, eraser)
    before = eraser.count
    pieces = []
    for section in markers.sections(markers.decode(data)):
        if section.kind:
            pieces.append("\n" + _in_marker(section, eraser))
        pieces.append(_in_body(section, eraser))
    if eraser.count == before:
        return data
    return "".join(pieces).removeprefix("\n").encode()


def in_name_lists(data: bytes, eraser: Eraser) -> bytes:
    """Handoffs and pointers list the ids and names of what has left the window, so a text can be there in pieces."""

    def in_list(found: re.Match[str]) -> str:
        return found["start"] + eraser.blank_names(found["names"])

    text = data.decode("utf-8", "surrogateescape")
    text = _NAMES_IN_HANDOFF.sub(in_list, text)
    text = _NOTE_MARKER.sub(lambda marker: _NAMES_IN_MARKER.sub(in_list, marker[0]), text)
    return text.encode("utf-8", "surrogateescape")


def text_of(data: bytes) -> str:
    return data.decode(*_encoding_of(data))


def _encoding_of(data: bytes) -> tuple[str, str]:
    """An encoding and an error handler with which the bytes come back as they were."""
    if len(data) % 2 == 0:
        if data.startswith(codecs.BOM_UTF16_LE):
            return "utf-16-le", "surrogatepass"
        if data.startswith(codecs.BOM_UTF16_BE):
            return "utf-16-be", "surrogatepass"
    return "utf-8", "surrogateescape"


def _in_marker(section: Section, eraser: Eraser) -> str:
    if section.json is None:
        return f"{markers.PREFIX}{section.kind} -->"
    return f"{markers.PREFIX}{section.kind} {_in_marker_json(section.kind, section.json, eraser)} -->"


def _in_marker_json(kind: str, written: str, eraser: Eraser) -> str:
    if not eraser.may_be_in(written):
        return written
    try:
        values = json.loads(written)
    except (ValueError, RecursionError):
        return eraser.blank(written)
    kept = _MARKER_KEYS
    if kind in ("call", "tool"):  # A provider checks the name of a tool. On any other message it is a person's.
        kept |= {"name"}
    blanked = _in_value(values, eraser, kept)
    if blanked == values:
        return written
    if kind == "opaque":  # A provider refuses reasoning that no longer fits its signature.
        blanked = _UNSENT_REASONING
    return markers.to_json(blanked)


def _in_body(section: Section, eraser: Eraser) -> str:
    body = section.body
    if not eraser.may_be_in(body):
        return body
    if section.kind == "call" or section.kind in markdown.ROLES:
        fenced = _FENCED_JSON.fullmatch(body)
        if fenced:
            return _after_label(fenced["before"], eraser) + _still_json(fenced["json"], eraser) + fenced["after"]
    return _after_label(body, eraser)


def _after_label(body: str, eraser: Eraser) -> str:
    label = _LABEL.match(body)
    start = label.end() if label else 0
    return body[:start] + eraser.blank_with_fragments(body[start:])


def _still_json(text: str, eraser: Eraser) -> str:
    """`text` blanked. If it was JSON it still is, also where a number had to go."""
    before = eraser.count
    blanked = eraser.blank_with_fragments(text)
    if blanked == text or not text.lstrip().startswith(("{", "[")) or is_json(blanked) or not is_json(text):
        return blanked
    eraser.count = before
    return _JSON_VALUE.sub(lambda found: _in_json_value(found[0], eraser), text)


def _in_json_value(written: str, eraser: Eraser) -> str:
    text = json.loads(written) if written.startswith('"') else written
    blanked = eraser.blank(text)
    return written if blanked == text else json.dumps(blanked)


def _in_json_file(data: bytes, eraser: Eraser, kept: Collection[str]) -> bytes:
    try:
        values = json.loads(data)
    except (ValueError, RecursionError):
        return in_text_file(data, eraser)
    blanked = _in_value(values, eraser, kept)
    if blanked == values:
        return data
    indent = 1 if b"\n" in data.strip() else None
    return json.dumps(blanked, ensure_ascii=False, indent=indent).encode("utf-8", "backslashreplace") + b"\n"


def _across_lines(items: list[Any], eraser: Eraser) -> list[Any]:
    """Blank each run of single lines as one text, since a person may have wrapped what is to go."""
    blanked: list[Any] = []
    for are_lines, run in groupby(items, key=lambda item: isinstance(item, str) and "\n" not in item):
        if are_lines:
            blanked += eraser.blank("\n".join(run)).split("\n")
        else:
            blanked += run
    return blanked


def _in_value(value: Any, eraser: Eraser, kept: Collection[str], key: str = "") -> Any:
    if isinstance(value, str):
        return value if key in kept else _still_json(value, eraser)
    if isinstance(value, list):
        if key in _LISTS_OF_LINES:
            value = _across_lines(value, eraser)
        return [_in_value(inner, eraser, kept, key) for inner in value]
    if not isinstance(value, dict):
        return value
    if key in _FREE_FORM:
        kept = ()
    blanked = {}
    for name, inner in value.items():
        is_text = key in _KEYED_BY_TEXT or not _PROGRAM_KEY.fullmatch(name)
        blanked[eraser.blank(name) if is_text else name] = _in_value(inner, eraser, kept, name)
    return blanked
