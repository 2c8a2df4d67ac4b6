"""Reading SKILL.md as people write it. Every value stays the text that was typed."""

import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from holdall.errors import InvalidInput

MAX_FRONT_MATTER = 64 * 1024
MAX_NESTING = 20
HEAD = MAX_FRONT_MATTER + 1024
"""So many bytes of a file are enough for its fields."""

_OPENING = re.compile(r"^[ \t]{0,3}\\?-{3,}[ \t]*\n", re.M)
_CLOSING = re.compile(r"\n(?:\\?-{3,}|\.\.\.| {1,3}---(?=\n\n#))[ \t]*(?:\n|\Z)")
_KNOWN = r"(?:name|description|allowed[-_]tools|disable[-_]model[-_]invocation)[ \t]*[:：]"
_KNOWN_KEY = re.compile(rf"^[ \t]*{_KNOWN}", re.M | re.I)
_STARTS_FIELDS = re.compile(rf"\s*{_KNOWN}", re.I)
_KEY = re.compile(rf"""\n(?=[^\s:]+[ \t]*:(?:\s|\Z)|{_KNOWN})(["']?)(\w[\w.-]*)\1[ \t]*[:：]""", re.I)
_PROSE = re.compile(r"\n\n(?![\s-]|(?:#.*\n+){0,20}(?:[\w-]+:\s|\Z))")
# Rich-text editors take the closing fence for the underline of a heading, and may join the lines.
_AS_HEADING = re.compile(r"\A(\s*-{3,}\n+)## (name:.*?)(?: (?=description:)|\n)")
_PLAIN = re.compile(r"""[^\s"'\[{|>&*!#]""")
_QUOTED = re.compile(r""""([^"\\\n]*)"|'([^'\n]*)'""")
_BLOCK = re.compile(r"[|>][-+]?(?:\n+ .*)+")
_COMMENT = re.compile(r"[ \t]#.*")
_NOT_TEXT = re.compile(r"\A[|>][-+]?(?=\s)|\n#.*")
_COLONS = (":", ": ", ":\t", ":\n")
_NAMING = ("name", "description")
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)|^[^\n]+\n=+$|^(?:#+ |[-*_=]{3,}$)[^\n]*", re.M | re.S)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


Note = tuple[int, str]
"""A line, and what had to be guessed there."""


class Document(NamedTuple):
    fields: dict[str, Any]
    """By key in lower case. A value is text, or lists and mappings of text."""
    lines: dict[str, int]
    body: str
    body_line: int
    notes: list[Note]


def parse(data: bytes) -> Document:
    """Raises `InvalidInput` only if the file is not text, or its front matter is too large."""
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text[:200]:
        raise InvalidInput("it is not UTF-8 text; save it as UTF-8")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _AS_HEADING.sub(r"\1\2\n", text, 1) if _AS_HEADING.match(text) else text
    fields: dict[str, Any] = {}
    lines: dict[str, int] = {}
    notes: list[Note] = []
    start, end = _opening(text, notes), 0
    while start is not None:
        stop, after = _closing(text, start, notes)
        if len(text[:stop].encode()) >= MAX_FRONT_MATTER:
            raise InvalidInput(f"its front matter is larger than {MAX_FRONT_MATTER // 1024} KB")
        for key, (line, value) in _read_fields(text[start:stop], _line(text, start), notes).items():
            if key not in fields:
                fields[key], lines[key] = value, line
        second = not end and _OPENING.match(text, after + text.startswith("\n", after))
        start, end = None, after
        if second and _STARTS_FIELDS.match(text, second.end()):  # sync tools put their own block on top
            start = second.end()
            notes.append((_line(text, start) - 1, "a second front matter was merged into the first"))
    if (damage := text.find("\ufffd", 0, end or 1000)) >= 0:
        notes.append((_line(text, damage), "some characters are not UTF-8; save the file as UTF-8"))
    body = text[end:].lstrip("\n")
    return Document(fields, lines, body, _line(text, len(text) - len(body)), notes)


def one_line(text: str) -> str:
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def first_paragraph(body: str) -> str:
    """The first prose of a Markdown text, or failing that its heading."""
    prose = _NOT_PROSE.sub("", body[:8000]).strip() or body[:200].strip().lstrip("#")
    return one_line(re.split(r"\n[ \t]*\n", prose, maxsplit=1)[0].lstrip(">"))


def _opening(text: str, notes: list[Note]) -> int | None:
    """Where the fields start, if there are any."""
    if text.startswith("---\n"):
        return 4
    if _STARTS_FIELDS.match(text):
        start = 0
    elif fence := _OPENING.search(text, 0, 4000):
        start, before = fence.end(), text[: fence.start()].strip()
        if before and (not _STARTS_FIELDS.match(text, start) or "```" in before.lstrip("`")):
            return None  # a rule, or an example
    else:
        return None
    if text[:start].rstrip() != "---":
        notes.append((1, "the file does not start with ---"))
    return start


def _closing(text: str, start: int, notes: list[Note]) -> tuple[int, int]:
    """Where the fields stop, and where the body starts."""
    fence = _CLOSING.search(text, max(start - 1, 0))
    if fence and text[fence.start() - 1] != "\n":
        return fence.span()
    # After prose and a blank line, dashes are a rule in the body.
    prose = _PROSE.search(text, start, stop := fence.start() + 1 if fence else len(text))
    if fence and (not prose or _KNOWN_KEY.search(text, prose.end(), stop)):
        return fence.span()
    notes.append((_line(text, start), "the front matter has no closing ---"))
    return (prose.start(),) * 2 if prose else (stop, stop)


def _read_fields(source: str, first_line: int, notes: list[Note]) -> dict[str, tuple[int, Any]]:
    """Each field is read alone, so that a fault in one costs no other."""
    source = "\n" + (textwrap.dedent(source) if source.lstrip("\n").startswith((" ", "\t")) else source)
    keys, line, counted = [*_KEY.finditer(source)], first_line, 0
    fields: dict[str, tuple[int, Any]] = {}
    faults = []
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(source)], strict=False):
        name, line, counted = _canonical(key[2]), line + source.count("\n", counted, key.start()), key.start()
        raw = source[key.end() : end].strip()
        is_yaml = source[key.end() - 1 : key.end() + 1] in _COLONS
        value = _value(source[key.start() : end], key[2], raw) if is_yaml else None
        if name in fields:
            faults.append((line, f"{name} is given twice; the last one counts"))
        if value is None:
            faults.append((line, f"{name} is not valid YAML and was read as plain text; put it in quotes"))
        if value is None or (name in _NAMING and not isinstance(value, str)):
            value = _as_text(raw if name == "description" else _COMMENT.sub("", raw))
        elif name == "description" and (not value or ("#" in raw and _PLAIN.match(raw))):
            value = _as_text(raw)  # YAML would end "Post to #ops" at the #
        fields[name] = line, value
    # JSON, or a long quotation
    if (faults or not keys) and (whole := _yaml(source)) and (not keys or len(whole) < len(fields)):
        valid = {_canonical(key): value for key, value in whole.items()}
        return {key: (fields.get(key, (first_line,))[0], str(v) if key in _NAMING else v) for key, v in valid.items()}
    notes += faults
    return fields


def _value(entry: str, key: str, raw: str) -> Any:
    """None if YAML cannot read it. Simple text, which most values are, needs no parser."""
    if quoted := _QUOTED.fullmatch(raw):
        return quoted[1] or quoted[2] or ""
    if raw[:1].isalnum() and "\n" not in raw and ": " not in raw and "#" not in raw:
        return raw
    if key == "description" and _BLOCK.fullmatch(raw):
        return one_line(raw.partition("\n")[2])
    return (_yaml(entry) or {}).get(key)


def _as_text(raw: str) -> str:
    text = one_line(_NOT_TEXT.sub("", raw))
    quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”")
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
        events = iter(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(source).get_event, None)
        value = build(next(islice(events, 2, None), None), events, 0)  # after the starts of stream and document
        list(events)  # anything left over is an error
    except yaml.YAMLError:
        return None
    return value if isinstance(value, dict) else None


def _canonical(key: str) -> str:
    return key.lower().replace("_", "-")


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
