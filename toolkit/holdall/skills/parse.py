"""Reading SKILL.md as people write it. Every value stays the text that was typed."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from holdall.errors import InvalidInput

MAX_FRONT_MATTER = 64 * 1024
MAX_NESTING = 20
HEAD = MAX_FRONT_MATTER + 1024
"""So many bytes of a file are enough for its fields."""

_FENCE = re.compile(r"^[ \t]{0,3}-{3,}[ \t]*(?:\n|\Z)", re.M)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[ \t]*(?:\n|\Z)", re.M)
_KNOWN = r"(?:name|description|allowed[-_]tools|disable[-_]model[-_]invocation)[ \t]*[:：]"
_KNOWN_KEY = re.compile(rf"^[ \t]*{_KNOWN}", re.M | re.I)
_KEY = re.compile(rf"""^(?={_KNOWN}|[^\s:]+[ \t]*:(?:\s|\Z))(["']?)(\w[\w.-]*)\1[ \t]*[:：]""", re.M | re.I)
_PLAIN = re.compile(r"""[^\s"'\[{|>&*!#]""")
_COMMENT = re.compile(r"[ \t]#.*")
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)|^[^\n]+\n=+$|^(?:#+ |[-*_=]{3,}$)[^\n]*", re.M | re.S)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Note(NamedTuple):
    line: int
    text: str


class Document(NamedTuple):
    fields: dict[str, Any]
    """By key in lower case. A value is text, or lists and mappings of text."""
    lines: dict[str, int]
    body: str
    body_line: int
    notes: list[Note]
    """What had to be guessed."""


def parse(data: bytes) -> Document:
    """Raises `InvalidInput` only if the file is not text, or its front matter is too large."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text[:200]:
        raise InvalidInput("it is not UTF-8 text; save it as UTF-8")
    document, end = Document({}, {}, "", 1, []), 0
    if block := _front_matter(text, document.notes):
        start, stop, end = block
        if len(text[:stop].encode()) >= MAX_FRONT_MATTER:
            raise InvalidInput(f"its front matter is larger than {MAX_FRONT_MATTER // 1024} KB")
        _read_fields(text, start, stop, document)
        if (second := _FENCE.match(text, len(text) - len(text[end:].lstrip("\n")))) and _KNOWN_KEY.match(
            text, second.end()
        ):
            document.notes.append(Note(_line(text, second.start()), "a second front matter was merged into the first"))
            _read_fields(text, second.end(), (ends := _closing(text, second.end(), document.notes))[0], document)
            end = ends[1]
    if (damage := text.find("\ufffd", 0, end or 1000)) >= 0:
        document.notes.append(Note(_line(text, damage), "some characters are not UTF-8; save the file as UTF-8"))
    body = text[end:].lstrip("\n")
    return document._replace(body=body, body_line=_line(text, len(text) - len(body)))


def one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def first_paragraph(body: str) -> str:
    """The first prose of a Markdown text, or failing that its heading."""
    prose = _NOT_PROSE.sub("", body[:8000]).strip() or body[:200].strip().lstrip("#")
    return one_line(re.split(r"\n[ \t]*\n", prose, maxsplit=1)[0].lstrip(">"))


def _front_matter(text: str, notes: list[Note]) -> tuple[int, int, int] | None:
    """Where the fields start and stop, and where the body starts."""
    fence, key = _FENCE.search(text, 0, 4000), _KNOWN_KEY.search(text, 0, 4000)
    if fence and not text[: fence.start()].strip():
        start = fence.end()
    elif key and not text[: key.start()].strip():
        start = 0
    elif fence and key and not text[fence.end() : key.start()].strip() and key.start() >= fence.end():
        if re.search(r"^```.*\n(?s:.*)\S", text[: fence.start()], re.M) or re.search(
            r"\S\s+```", text[: fence.start()]
        ):
            return None  # an example in the body
        start = fence.end()
    else:
        return None
    if not (fence and fence.start() == 0):
        notes.append(Note(1, "the file does not start with ---"))
    return start, *_closing(text, start, notes)


def _closing(text: str, start: int, notes: list[Note]) -> tuple[int, int]:
    heading = text.find("\n\n#", start)
    closing = _CLOSING.search(text, start) or _FENCE.search(text, start)
    # A rule further down the body is no fence. A comment among the fields is followed by more fields.
    if closing and not (0 <= heading < closing.start() and not _KEY.search(text, heading, closing.start())):
        return closing.span()
    notes.append(Note(_line(text, start), "the front matter has no closing ---"))
    stop = blank if (blank := text.find("\n\n", start)) >= 0 else len(text)
    return stop, stop


def _read_fields(text: str, start: int, stop: int, document: Document) -> None:
    source, first = (
        textwrap.dedent(text[start:stop]) if text[start : start + 1] == " " else text[start:stop],
        _line(text, start),
    )
    keys = list(_KEY.finditer(source))
    ends = [key.start() for key in keys[1:]] + [len(source)]
    typed = [source[key.end() : end].strip() for key, end in zip(keys, ends, strict=False)]
    whole = None
    if not keys or not all("\n" not in value and _PLAIN.match(value) for value in typed):  # most need no YAML parser
        whole = _yaml(source)
    fields: dict[str, Any] = {_canonical(key): value for key, value in whole.items()} if whole else {}
    lines: dict[str, int] = {}
    line, counted = first, 0
    for key, end, raw in zip(keys, ends, typed, strict=False):
        name, line, counted = _canonical(key[2]), line + source.count("\n", counted, key.start()), key.start()
        if name in lines:
            document.notes.append(Note(line, f"{name} is given twice; the last one counts"))
        lines[name] = line
        if whole is not None and name not in fields:  # a line within a quoted value
            continue
        value = fields[name] if whole else _alone(key[2], source[key.start() : end], raw)
        if value is None:
            document.notes.append(Note(line, f"{name} is not valid YAML and was read as plain text; put it in quotes"))
        if value is None or (name in ("name", "description") and not isinstance(value, str)):
            value = _as_text(raw if name == "description" else _COMMENT.sub("", raw))
        elif name == "description" and _PLAIN.match(raw):
            value = _as_text(raw)  # YAML would end "Post to #ops" at the #
        fields[name] = value
    if not fields and source.strip():
        document.notes.append(Note(first, "the front matter has no fields"))
    document.fields.update(fields | document.fields)
    document.lines.update(lines | document.lines)


def _alone(key: str, entry: str, raw: str) -> Any:
    """The value of one field, whatever is wrong with the others. None if YAML cannot read it."""
    if "\n" not in raw and _PLAIN.match(raw) and ": " not in raw and ": " in entry:
        return _COMMENT.sub("", raw).rstrip()
    return (_yaml(entry) or {}).get(key)


def _as_text(raw: str) -> str:
    text = one_line(re.sub(r"\A[|>][-+]?(?=\s)|\n#.*", "", raw))
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if quoted else text


def _yaml(source: str) -> dict[str, Any] | None:
    import yaml

    def build(event: Any, events: Iterator[Any], depth: int) -> Any:
        """From events, because the loader expands aliases without limit and overflows its stack on deep nesting."""
        if isinstance(event, yaml.ScalarEvent):
            return event.value
        if not isinstance(event, yaml.CollectionStartEvent) or depth > MAX_NESTING:
            raise yaml.YAMLError
        items = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            items.append(build(inner, events, depth + 1))
        is_list = isinstance(event, yaml.SequenceStartEvent)
        return items if is_list else dict(zip(map(str, items[::2]), items[1::2], strict=True))

    try:
        events = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        top = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        value = build(top, events, 0)
        list(events)  # anything left over is an error
    except yaml.YAMLError:
        return None
    return value if isinstance(value, dict) else None


def _canonical(key: str) -> str:
    return key.lower().replace("_", "-")


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
