"""The history's file format, as docs/history.md describes it: records to text, and back."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, get_args

from holdall.errors import HistoryError, InvalidInput
from holdall.history import markers
from holdall.history.escaping import from_block, label, to_block
from holdall.history.extent import Extent
from holdall.history.markers import Section, marker
from holdall.history.records import Entry, Note, Record
from holdall.messages import Json, Media, Message, Opaque, Part, Role, Text, ToolCall, Usage

VERSION = 1
ROLES = get_args(Role)
INNER_KINDS = ("text", "call", "media", "opaque")
"""The markers that start a piece of a message, and not a record."""
END = f"{markers.PREFIX}end -->"
CONFLICT_START = re.compile(r"^<{7}(?: |$)", re.MULTILINE)

_MESSAGE_FIELDS = ("name", "timestamp", "call_id", "is_error", "model", "truncated", "synthetic", "form", "extra")
_NO_USAGE = asdict(Usage())
_NOTE_KIND = re.compile("[a-z_]+")
_FORMAT = re.compile(r'"format":\s*(\d{1,9})')
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

OnDamage = Callable[[str], object]


def header(title: str, parent: str | None = None) -> str:
    return marker("part", {"format": VERSION, "parent": parent}) + f"# {label(title)}\n\n"


def parse_header(start: bytes) -> Json:
    """What the marker at the top of a part says. Empty if it is missing or damaged."""
    for section in markers.sections(markers.decode(start)):
        if section.kind == "part":
            try:
                return section.values()
            except _UNREADABLE:
                break
    return {}


def render(
    number: int,
    at: str,
    entry: Entry,
    call: Json,
    extents: Mapping[str, Extent] | None = None,
    milliseconds: int | None = None,
) -> str:
    values: dict[str, Any] = {"n": number, "at": at, "ms": milliseconds}
    if isinstance(entry, Note):
        return _render_note(entry, values)
    values |= _message_values(entry)
    values["call"] = call or None
    if extents:
        values["extents"] = {path: list(extent) for path, extent in extents.items()}
    prose = entry.role != "tool"
    body = "".join(_render_part(part, place, prose=prose) for place, part in enumerate(entry.parts))
    return _render_record(entry.role, values, _heading(entry, at), body)


def parse(data: bytes, path: str, on_damage: OnDamage) -> Iterator[Record]:
    """The whole records of one part. Each torn or damaged one is reported and passed over."""
    if data.startswith(_UTF_16_MARKS):
        raise HistoryError(f"{path} was saved as UTF-16. Save it as UTF-8.")
    for sections, end_line in _record_sections(markers.decode(data), path, on_damage):
        try:
            record = _parse_record(sections, path, end_line)
        except _UNREADABLE as error:
            on_damage(f"{path}, line {sections[0].line}: a damaged record is passed over ({error}).")
        else:
            yield record


def _render_record(kind: str, values: Json, heading: str, body: str) -> str:
    if "<<<<<<<" in body:  # With this count, what git writes later can be told from what the message quotes.
        values = {**values, "conflicts": len(CONFLICT_START.findall(body)) or None}
    return f"{marker(kind, values)}{markers.HEADING}{heading}\n{body}{END}\n\n"


def _render_note(note: Note, values: Json) -> str:
    if note.kind in (*ROLES, *INNER_KINDS, "part", "end") or not _NOTE_KIND.fullmatch(note.kind):
        raise InvalidInput(f"{note.kind!r} cannot be the kind of a note.")
    heading = note.kind.replace("_", " ").capitalize()
    body = to_block(note.text, prose=True) if note.text else ""
    return _render_record(note.kind, {**values, "data": note.data or None}, heading, body)


def _message_values(message: Message) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    values = {}
    for name in _MESSAGE_FIELDS:
        value = getattr(message, name)
        if value is not False and value != {}:
            values[name] = value
    if message.usage:
        values["usage"] = {key: count for key, count in asdict(message.usage).items() if count != _NO_USAGE[key]}
    return values


def _heading(message: Message, at: str) -> str:
    if message.synthetic:
        words = ["Holdall"]
    elif message.role == "tool":
        words = ["Error" if message.is_error else "Result"]
    else:
        words = [message.role.capitalize()]
    if message.name:
        words.append(label(message.name))
    when = message.timestamp or at
    if message.role == "user" and when:
        words.append(label(when[: len("YYYY-MM-DDTHH:MM")].replace("T", " ")))
    return " · ".join(words)


def _render_part(part: Part, place: int, *, prose: bool) -> str:
    if isinstance(part, Opaque):
        return marker("opaque", {"source": part.source, "data": part.data})
    extra = part.extra or None
    if isinstance(part, ToolCall):
        start = marker("call", {"id": part.id, "name": part.name, "extra": extra})
        return f"{start}{markers.CALL_LABEL}{label(part.name)}**\n{to_block(part.arguments, prose=False)}"
    if isinstance(part, Media):
        start = marker(
            "media", {"mime": part.mime, "path": part.path, "url": part.url, "name": part.name, "extra": extra}
        )
        link = f"(media/{part.path.rpartition('/')[2]})" if part.path else ""
        return f"{start}[{label(part.name or part.mime)}]{link}\n"
    block = to_block(part.text, prose=prose)
    if place == 0 and not part.path and not extra:
        return block  # The usual case needs no marker: the text stands right under the heading.
    return marker("text", {"path": part.path, "span": part.span, "extra": extra}) + block


def _record_sections(text: str, path: str, on_damage: OnDamage) -> Iterator[tuple[list[Section], int]]:
    """The sections of each record that has an end, and the line of that end."""
    record: list[Section] = []

    def report_if_open() -> None:
        if record:
            on_damage(f"{path}, line {record[0].line}: a record has no end, and is passed over.")

    for section in markers.sections(text):
        if section.kind == "part":
            _check_version(section, path)
        elif section.kind == "end":
            if record:
                yield record, section.line
            else:
                on_damage(f"{path}, line {section.line}: a damaged record is passed over (it has no start).")
            record = []
        elif section.kind in INNER_KINDS:
            if record:
                record.append(section)
        elif section.kind:
            report_if_open()
            record = [section]
        broken = section.body.find(markers.PREFIX)
        if broken >= 0:
            line = section.line + section.body.count("\n", 0, broken)
            on_damage(f"{path}, line {line}: a marker is torn or damaged.")
    report_if_open()


def _check_version(part: Section, path: str) -> None:
    found = _FORMAT.search(part.json or "")
    if found and int(found[1]) > VERSION:
        raise HistoryError(f"{path} has format {found[1]}, and this Holdall reads up to {VERSION}. Upgrade Holdall.")


def _parse_record(sections: list[Section], path: str, end_line: int) -> Record:
    first, *inner = sections
    values = first.values()
    text = from_block(first.block())
    entry: Entry
    if first.kind in ROLES:
        entry = _parse_message(first.kind, values, text, inner)
    else:
        entry = Note(first.kind, values.get("data", {}), text or "")
    extents = {file: Extent(*numbers) for file, numbers in values.get("extents", {}).items()}
    return Record(values["n"], values["at"], entry, values.get("call", {}), path, first.line + 1, end_line - 1, extents)


def _parse_message(role: Any, values: Json, text: str | None, inner: list[Section]) -> Message:
    parts = [_parse_part(section) for section in inner]
    if text is not None:
        parts.insert(0, Text(text))
    fields = {name: values[name] for name in _MESSAGE_FIELDS if name in values}
    if "usage" in values:
        fields["usage"] = Usage(**values["usage"])
    return Message(role, tuple(parts), **fields)


def _parse_part(section: Section) -> Part:
    values = section.values()
    if section.kind == "media":
        return Media(data=b"", **values)
    if section.kind == "opaque":
        return Opaque(**values)
    text = from_block(section.block()) or ""
    if section.kind == "call":
        return ToolCall(arguments=text, **values)
    if values.get("span"):
        start, end = values["span"]
        values["span"] = (operator.index(start), None if end is None else operator.index(end))
    return Text(text, **values)
