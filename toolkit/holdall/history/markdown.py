"""The history's file format, as docs/history.md describes it.

Only a line that starts with the marker is structure, and no text is ever written that way.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from operator import index
from typing import Any, get_args

from holdall.errors import HistoryError, InvalidInput
from holdall.history.records import Entry, Note, Record
from holdall.history.shapes import checked
from holdall.messages import Json, Media, Message, Opaque, Part, Role, Text, ToolCall, Usage

VERSION = 1

_UNUSED = Usage()
_ROLES = get_args(Role)
_PARTS = ("text", "call", "media", "opaque")
_FIELDS = ("name", "timestamp", "call_id", "is_error", "model", "truncated", "synthetic", "form", "extra")
_MARKER = re.compile(r"\n<!-- holdall:([a-z_]+)(?: (.*))? -->[ \t]*(?=\n|\Z)")
# What an editor or a terminal would change or act on. The two patterns after it are rare, so are looked for first.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_IMITATION = re.compile(r"<(?=!-- holdall:)|&(?=#x[0-9A-F]{4};)")
_ESCAPE = re.compile(r"&#x([0-9A-F]{4});")
_NOT_PROSE = re.compile(r"<|!\[|&#|^[ \t>*+\-\d.)]*(?:#|```|~~~)|^[ \t>]*[-=]+[ \t]*$", re.MULTILINE)
_FENCED = re.compile(r"(`{3,})\w*[ \t]*\n(?:(.*)\n)?\1[ \t]*", re.DOTALL)


def header(title: str, parent: str | None = None) -> str:
    marker = _marker("part", {"format": VERSION, "parent": parent})
    return f"{marker}# {_label(title)}\n\n"


def parse_header(start: bytes) -> Json | None:
    """What the marker at the top of a part says, or None if `start` is not the start of a part."""
    found = _MARKER.search(_text_of(start))
    if not found or found[1] != "part":
        return None
    try:
        return checked("part", json.loads(found[2]))
    except (ValueError, TypeError, AttributeError):
        return {}


def _text_of(data: bytes) -> str:
    return "\n" + data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def render(number: int, at: str, entry: Entry, call: Json) -> str:
    if isinstance(entry, Note):
        kind, title = entry.kind, entry.kind.replace("_", " ").capitalize()
        if kind in (*_ROLES, *_PARTS, "part", "end") or not re.fullmatch("[a-z_]+", kind):
            raise InvalidInput(f"{kind!r} cannot be the kind of a note.")
        meta: dict[str, Any] = {"data": entry.data or None}
        body = _block(entry.text, prose=True) if entry.text else ""
    else:
        kind, title = entry.role, _title(entry, at)
        meta = {name: _stated(getattr(entry, name)) for name in _FIELDS}
        meta |= {
            "usage": entry.usage and {k: v for k, v in asdict(entry.usage).items() if v != getattr(_UNUSED, k)},
            "call": call or None,
        }
        body = "".join(_render_part(part, place == 0, kind != "tool") for place, part in enumerate(entry.parts))
    return f"{_marker(kind, {'n': number, 'at': at, **meta})}## {title}\n{body}<!-- holdall:end -->\n\n"


def is_verbatim(text: str) -> bool:
    """Whether the file holds `text` character for character."""
    return _escape(text) == text


def fenced(text: str) -> str:
    """`text` in a block that it cannot close, so that it cannot pass for what stands around it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    return f"{fence}\n{text}\n{fence}"


def parse(data: bytes, path: str, on_damage: Callable[[str], object]) -> Iterator[Record]:
    """The whole records of one part. Each torn or damaged one is reported and passed over."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise HistoryError(f"{path} was saved as UTF-16. Save it as UTF-8.")
    text = _text_of(data)
    _, *pieces = split = _MARKER.split(text)
    line = split[0].count("\n")
    sections: list[tuple[str, str, str]] = []
    start = 0
    for kind, meta, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        line += 1
        if kind == "part":
            _check_version(meta, path)
        elif kind in _PARTS:
            if sections:
                sections.append((kind, meta, body))
        elif kind != "end":
            if sections:
                on_damage(f"{path}, line {start}: a record has no end, and is passed over.")
            sections, start = [(kind, meta, body)], line
        else:
            try:
                yield _parse_record(sections, path, start + 1, line - 1)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                on_damage(f"{path}, line {start if sections else line}: a damaged record is passed over ({error}).")
            sections = []
        if (broken := body.find("<!-- holdall:")) >= 0:
            where = line + body.count("\n", 0, broken)
            on_damage(f"{path}, line {where}: a marker is torn or damaged.")
        line += body.count("\n")
    if sections:
        on_damage(f"{path}, line {start}: a record has no end, and is passed over.")


def _check_version(meta: str | None, path: str) -> None:
    if (found := re.search(r'"format":\s*(\d{1,9})', meta or "")) and int(found[1]) > VERSION:
        raise HistoryError(f"{path} has format {found[1]}, and this Holdall reads up to {VERSION}. Upgrade Holdall.")


def _parse_record(sections: list[tuple[str, str, str]], path: str, line: int, end: int) -> Record:
    (kind, raw, body), *rest = sections
    meta = checked(kind, json.loads(raw))
    text = _unblock(body, label="## ")
    entry: Entry
    if kind in _ROLES:
        parts = [*([] if text is None else [Text(text)]), *(_parse_part(*section) for section in rest)]
        fields: dict[str, Any] = {name: meta[name] for name in _FIELDS if name in meta}
        usage = Usage(**meta["usage"]) if "usage" in meta else None
        entry = Message(kind, tuple(parts), usage=usage, **fields)  # type: ignore[arg-type]
    else:
        entry = Note(kind, dict(meta.get("data", {})), text or "")
    return Record(meta["n"], meta["at"], entry, meta.get("call", {}), path, line, end)


def _render_part(part: Part, first: bool, prose: bool) -> str:
    if isinstance(part, Opaque):
        return _marker("opaque", {"source": part.source, "data": part.data})
    extra = {"extra": part.extra or None}
    if isinstance(part, ToolCall):
        marker = _marker("call", {"id": part.id, "name": part.name, **extra})
        return f"{marker}Calls **{_label(part.name)}**\n{_block(part.arguments, prose=False)}"
    if isinstance(part, Media):
        marker = _marker("media", {"mime": part.mime, "path": part.path, "url": part.url, "name": part.name, **extra})
        link = f"(media/{part.path.rpartition('/')[2]})" if part.path else ""
        return f"{marker}[{_label(part.name or part.mime)}]{link}\n"
    plain = first and not (part.path or part.extra)
    return ("" if plain else _marker("text", {"path": part.path, "span": part.span, **extra})) + _block(
        part.text, prose
    )


def _parse_part(kind: str, raw: str, body: str) -> Part:
    meta = checked(kind, json.loads(raw))
    if kind == "call":
        return ToolCall(arguments=_unblock(body, label="Calls **") or "", **meta)
    if kind == "text":
        span = meta.pop("span", None)
        return Text(
            _unblock(body) or "", span=span and (index(span[0]), None if span[1] is None else index(span[1])), **meta
        )
    return Media(data=b"", **meta) if kind == "media" else Opaque(**meta)


def _block(text: str, prose: bool) -> str:
    """Prose that Markdown shows as it is stands bare. All else goes in a fence that it cannot close."""
    escaped = _escape(text)
    if prose and text and text == text.strip() and not _NOT_PROSE.search(escaped):
        return f"{escaped}\n"
    return f"{fenced(escaped)}\n"


def _unblock(body: str, label: str | None = None) -> str | None:
    body = body.strip("\n")
    if label and body.startswith(label):
        body = body.partition("\n")[2].lstrip("\n")
    if block := _FENCED.fullmatch(body):
        body = block[2] or ""
    elif not body:
        return None
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), body)


def _escape(text: str) -> str:
    if "<!-- holdall:" in text or "&#x" in text:
        text = _IMITATION.sub(_reference, text)
    return _CONTROL.sub(_reference, text)


def _reference(found: re.Match[str]) -> str:
    return f"&#x{ord(found[0]):04X};"


def _marker(kind: str, meta: Json) -> str:
    try:
        stated = checked(kind, {k: v for k, v in meta.items() if v is not None})
        data = json.dumps(stated, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"Only JSON values can be stored in a history: {error}") from None
    data = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", data).replace("<", "\\u003c").replace(">", "\\u003e")
    return f"<!-- holdall:{kind} {data} -->\n"


def _stated(value: object) -> object:
    return None if value is False or value == {} else value


def _title(message: Message, at: str) -> str:
    role = {"tool": "Error" if message.is_error else "Result"}.get(message.role, message.role.capitalize())
    when = (message.timestamp or at)[:16].replace("T", " ") if message.role == "user" else None
    return " · ".join(_label(word) for word in ("Holdall" if message.synthetic else role, message.name, when) if word)


def _label(text: str) -> str:
    return re.sub(r"[^\w .,:/@+-]", "_", text[:80])
