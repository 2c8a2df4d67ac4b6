"""JSON as APIs return it: where its records are, and what type each field has."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from holdall.documents.cells import MAX_SCALE, ColumnProfile, is_date
from holdall.documents.delimited import unique_names
from holdall.documents.labels import Labels
from holdall.errors import InvalidInput

MAX_FIELDS = 1000
"""An object with more keys than this uses them as data. It stays JSON, and does not become columns."""

_MAX_WRAPPERS = 5
_MAX_DEPTH = 12
_MAX_OTHER_TABLES = 8
_FEW_VALUES = 10
_MAX_BESIDE = 200
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
# A code fence or a comment may come first. "[12:00] started" and "[1/5] building" are not JSON.
_START = re.compile(
    r"(?:[\s\ufeff]|(?:```|//).*)*+(?=\{\s*[\"}]|\[\s*(?:[\[\]{\"]|(?:-?[\d.]+(?:[eE][-+]?\d+)?|true|false|null|NaN)\s*,))"
)
_AMOUNT = re.compile(r"-?\d+\.\d+")
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# The words that SQL reserves and that data uses as names.
_RESERVED = frozenset(
    "all any array as asc at by case check column create default desc describe distinct do else end false for "  # noqa: SIM905
    "foreign from full group having in into is join left like limit not null offset on only or order primary "
    "references right select show table then to true union unique using when where window with".split()
)


def json_start(text: str) -> int | None:
    """Where the JSON starts, if `text` starts like JSON."""
    start = _START.match(text)
    return start.end() if start else None


@dataclass(slots=True)
class Records:
    rows: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    others: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The document's other lists of records, by a name that can be a table's."""


def read_records(text: str) -> Records:
    """The records of a JSON document or of JSON Lines. Raises `InvalidInput` for neither."""
    values, bad_lines = _parse(text)
    records = find_records(values[0]) if len(values) == 1 else Records(_as_rows(values))
    if bad_lines:
        lines = ", ".join(map(str, bad_lines[:5]))
        records.notes.append(f"{len(bad_lines):,} line(s) are not JSON, and are left out (first: line {lines}).")
    return records


def _parse(text: str) -> tuple[list[Any], list[int]]:
    """Every value in `text`, and the numbers of the lines between them that are something else."""
    decoder = json.JSONDecoder(strict=False, parse_constant=_constant)
    values: list[Any] = []
    bad_lines: list[int] = []
    position = json_start(text) or 0
    counted = 0
    line = 1
    while start := _NOT_SPACE.search(text, position):
        line_end = text.find("\n", start.start())
        line_end = len(text) if line_end < 0 else line_end
        try:
            # An error counts the lines before it, so each value that fits on a line is parsed from that line alone.
            value, length = decoder.raw_decode(text[start.start() : line_end])
            position = start.start() + length
        except (ValueError, RecursionError):
            value = None
        if value is None and (not values or start[0] == "{") and len(bad_lines) < 10:
            try:
                value, position = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError) as error:
                if not values and not text.startswith(("\n{", "\n["), line_end):
                    raise InvalidInput(f"It is not valid JSON ({error}).") from None
        if isinstance(value, dict | list):
            values.append(value)
        else:
            line += text.count("\n", counted, start.start())
            counted = start.start()
            bad_lines.append(line)
            position = line_end
    if not values:
        raise InvalidInput("It is not valid JSON.")
    return values, bad_lines


def _constant(name: str) -> float | None:
    """Programs write NaN for a missing number, and one NaN would make every sum NaN."""
    return None if name == "NaN" else float(name)


def find_records(document: Any) -> Records:
    """An array is its own records. In an object they are the largest array, or the objects that it holds by id."""
    if isinstance(document, list):
        return Records(_as_rows(document))
    found = dict(_collections(document, ()))
    if not found:
        return Records([document])
    largest = max(found, key=lambda keys: (_holds_objects(found[keys]), len(found[keys])))
    if not _holds_objects(found[largest]) and 0 < len(found[largest]) <= _FEW_VALUES:
        return Records([document])  # One record, with a short list such as its tags.
    records = Records(_as_rows(found.pop(largest)))
    if largest:
        records.notes.append(f"The records are under .{'.'.join(largest)}.")
    for keys in list(found)[:_MAX_OTHER_TABLES]:
        name = re.sub(r"\W", "_", "_".join(keys)).lower()
        while name == "data" or name in records.others:
            name += "_"
        records.others[name] = _as_rows(found[keys])
    if records.others:
        tables = ", ".join(f"{identifier(name)} ({len(rows):,} rows)" for name, rows in records.others.items())
        records.notes.append(f"Other tables: {tables}.")
    if largest:
        rest = _without(document, [largest, *found])
        if rest:
            beside = as_json(rest)
            if len(beside) > _MAX_BESIDE:
                beside = beside[:_MAX_BESIDE] + "…"
            records.notes.append(f"Beside them: {beside}")
    return records


def _collections(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, list) or (isinstance(value, dict) and _is_by_id(value)):
        yield keys, value
    elif isinstance(value, dict) and len(keys) < _MAX_WRAPPERS:
        for key, inner in value.items():
            yield from _collections(inner, (*keys, key))


def _is_by_id(value: dict[str, Any]) -> bool:
    """Whether its keys name things of one kind, and are not the fields of one thing."""
    kinds = set(map(type, value.values())) - {type(None)}
    if kinds != {dict}:
        return len(value) > 100 and (len(kinds) == 1 or kinds == {int, float})
    objects = [inner for inner in value.values() if inner]
    fields = Counter(chain.from_iterable(objects))
    return len(objects) > 1 and max(fields.values()) > max(len(objects) / 2, 1)


def _holds_objects(collection: Any) -> bool:
    return isinstance(collection, dict) or any(isinstance(item, dict) for item in collection[:10])


def _without(value: dict[str, Any], places: Sequence[tuple[str, ...]]) -> dict[str, Any]:
    rest = {}
    for key, inner in value.items():
        below = [place[1:] for place in places if place[0] == key]
        if not below:
            rest[key] = inner
        elif all(below) and (inner_rest := _without(inner, below)):
            rest[key] = inner_rest
    return rest


def _as_rows(collection: Any) -> list[dict[str, Any]]:
    if isinstance(collection, list):
        return [item if isinstance(item, dict) else {"value": item} for item in collection]
    rows = _as_rows(list(collection.values()))
    name = "key"
    while any(name in row for row in rows):
        name += "_"
    return [{name: key, **row} for key, row in zip(collection, rows, strict=True)]


def with_unique_names(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows, with names such as `id` and `ID` made distinct for SQL."""
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(keys) > MAX_FIELDS or not keys:
        return [{"value": row} for row in rows]
    names = dict(zip(keys, unique_names(keys), strict=True))
    if all(key == name for key, name in names.items()):
        return rows
    return [{names[key]: value for key, value in row.items()} for row in rows]


def field_types(rows: Sequence[dict[str, Any]], depth: int = 0) -> dict[str, str]:
    """The DuckDB type of every field that any row has."""
    values: dict[str, list[Any]] = {key: [] for key in chain.from_iterable(rows)}
    if len(values) > MAX_FIELDS:
        return {}
    return {key: _type_of([row[key] for row in rows if key in row], depth) for key in values}


def _type_of(values: list[Any], depth: int) -> str:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if depth > _MAX_DEPTH:
        return "JSON"
    if kinds == {dict}:
        fields = field_types(values, depth + 1)
        if not fields or unique_names(fields) != list(fields):
            return "JSON"
        return f"STRUCT({', '.join(f'{identifier(name)} {kind}' for name, kind in fields.items())})"
    if kinds == {list}:
        return _type_of(list(chain.from_iterable(values)), depth + 1) + "[]"
    if kinds & {dict, list}:
        return "JSON"
    if kinds == {bool}:
        return "BOOLEAN"
    if kinds == {str}:
        return _text_type(values)
    if kinds and kinds <= {int, float}:
        return _number_type(values, has_fractions=float in kinds)
    return "VARCHAR"


def _text_type(values: list[str]) -> str:
    if not re.match(r"\d{4}-", values[0]) or "" in values:
        return "VARCHAR"
    profile = ColumnProfile()
    profile.add(values)
    column = profile.type()
    return column.name if column.name in ("DATE", "TIMESTAMP") and not column.notes else "VARCHAR"


def _number_type(values: list[float], *, has_fractions: bool) -> str:
    largest = max(map(abs, values))
    if not has_fractions:
        return "BIGINT" if largest < 2**63 else "VARCHAR"
    # Prices must add up exactly, and floats do not. A float holds any decimal number of up to 15 digits.
    distinct = set(values)
    for scale in (2, 4, 6, MAX_SCALE):
        if largest < 10 ** (15 - scale) and all(round(value, scale) == value for value in distinct):
            return f"DECIMAL(38,{scale})"
    return "DOUBLE"


def text_fields(rows: Sequence[dict[str, Any]], types: dict[str, str]) -> dict[str, list[Any]]:
    """The values of each field that SQL sees as text."""
    names = [name for name, kind in types.items() if kind == "VARCHAR"]
    return {name: [row[name] for row in rows if row.get(name) is not None] for name in names}


def notes_on_text(fields: dict[str, list[Any]]) -> list[str]:
    """Numbers and dates that are text sort as text, so "9.50" would be the largest. A reader must know."""
    notes = []
    for name, values in fields.items():
        texts = [value for value in values if isinstance(value, str)]
        sample = texts[:100]
        if not sample:
            continue
        if len(texts) < len(values) / 2:
            notes.append(f"{name} is text, because of values like {texts[0][:40]!r}. try_cast makes those NULL.")
        elif all(map(_AMOUNT.fullmatch, sample)):
            notes.append(f"{name} holds numbers as text. Cast it, as in {identifier(name)}::DECIMAL(38,6).")
        elif all(is_date(text) and not text[:4].isdigit() for text in sample):
            notes.append(f"{name} holds dates as text, like {texts[0]!r}. To compare them, use strptime.")
        else:
            notes += [f"{name} {note}" for note in Labels().add(texts).notes()]
    return notes


def identifier(name: str) -> str:
    """`name` as it must be written in SQL."""
    if _PLAIN_NAME.fullmatch(name) and name.lower() not in _RESERVED:
        return name
    return quoted(name)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def describe_columns(types: dict[str, str]) -> str:
    listed = ", ".join(f"{identifier(name)} {kind}" for name, kind in types.items())
    return re.sub(r"DECIMAL\(\d+, ?\d+\)", "DECIMAL", listed)
