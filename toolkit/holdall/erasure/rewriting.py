"""Blanking a text in each kind of stored file, so that the file still opens."""

import codecs
import json
import re
from collections.abc import Callable, Collection, Iterator
from itertools import groupby
from typing import Any

from holdall.documents.encodings import is_utf8
from holdall.erasure.matching import Eraser
from holdall.history import markdown, markers
from holdall.history.extent import ERASED_REASONING
from holdall.history.markers import Section
from holdall.history.redactor import JSON_STRING, is_json
from holdall.storage.paths import MEMORIES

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
_FREE_FORM = ("state", "args", "arguments", "input", "parameters", "metadata", "artifact")
"""What lies under these keys is a user's or a model's, whatever its own keys are called."""
_LISTS_OF_LINES = ("removed", "added", "system")
_PROGRAM_KEY = re.compile("[a-z_:]+")

_LABEL = re.compile(r"\n(?:#{1,2} |Calls \*\*)")
_FENCED_JSON = re.compile(r"(?P<before>.*?\n`{3,}\n)(?P<json>[\[{].*)(?P<after>\n`{3,}\n?)", re.DOTALL)
_JSON_VALUE = re.compile(rf"{JSON_STRING.pattern}|-?[0-9][0-9.eE+-]*")
_NAMES_IN_HANDOFF = re.compile(r"(?P<start>^## Names in .*\n`{3,}\r?\n)(?P<names>.*)", re.MULTILINE)
_NOTE_MARKER = re.compile(rf"^{markers.PREFIX}(?:clear|handoff|revision) .*", re.MULTILINE)
_NAMES_IN_MARKER = re.compile(r'(?P<start>(?P<list>"names":\[)|Names: )(?P<names>(?(list)(?:"[^"]*",?)*|[^"\\]*))')
_CHANGED_FILE = re.compile(rf'(?P<start>(?<!\\)"path": ?"{MEMORIES}/)(?P<name>(?:[^"\\]|\\.)+)(?=\.md")')
_UNSENT_REASONING = {"source": ERASED_REASONING, "data": {}}


def in_text_file(data: bytes, eraser: Eraser, *, same_length: bool = False) -> bytes:
    """Only the blanked places change: the encoding and line endings stay."""
    for encoding, errors in _encodings_of(data, eraser):
        text = data.decode(encoding, errors)
        blanked = eraser.blank(text, same_length=True) if same_length else _still_json(text, eraser)
        if blanked != text:
            data = blanked.encode(encoding, errors)
    return data


def in_record(data: bytes, eraser: Eraser) -> bytes:
    """A change record of memory, or a stored prompt."""
    return _in_json_file(data, eraser, _RECORD_KEYS)


def in_name_of_changed_file(data: bytes, eraser: Eraser, exists: Callable[[str], bool]) -> bytes:
    """A change record needs the name of its file only while the file is there."""

    def blank_if_gone(found: re.Match[str]) -> str:
        path = f"{MEMORIES}/{found['name']}.md"
        if not eraser.occurrences(found["name"]) or exists(json.loads(f'"{path}"')):
            return found[0]
        return found["start"] + eraser.blank(found["name"])

    return _CHANGED_FILE.sub(blank_if_gone, data.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")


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


def readings(data: bytes, eraser: Eraser) -> Iterator[str]:
    """`data` as text, in each encoding that it may hold the eraser's text in."""
    for encoding, errors in _encodings_of(data, eraser):
        yield data.decode(encoding, errors)


def _encodings_of(data: bytes, eraser: Eraser) -> list[tuple[str, str]]:
    """Each comes with an error handler with which the bytes come back as they were."""
    if len(data) % 2 == 0:
        if data.startswith(codecs.BOM_UTF16_LE):
            return [("utf-16-le", "surrogatepass")]
        if data.startswith(codecs.BOM_UTF16_BE):
            return [("utf-16-be", "surrogatepass")]
    encodings = ["utf-8"]
    if eraser.legacy_encodings and not is_utf8(data):
        encodings += eraser.legacy_encodings
    return [(encoding, "surrogateescape") for encoding in encodings]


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
