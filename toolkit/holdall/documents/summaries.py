"""What a model must know about data to write its first query: how many records, which columns, and one example."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from holdall import tokens
from holdall.documents import delimited, records
from holdall.documents.labels import Labels
from holdall.errors import InvalidInput
from holdall.messages import sendable

_EXAMPLES_TRIED = 20
_FIELDS_SHOWN = (24, 12, 8, 4, 2)
"""How many fields of each nested object are named, when all of them do not fit."""
_TYPE_PIECE = re.compile(r'"[^"]*"|[(),]|[^"(),]+')


class _Cut(NamedTuple):
    """How much is kept of a record that does not fit."""

    characters: int
    items: int
    fields: int
    """Of each nested object. The record itself keeps all of its own."""


_CUTS = (_Cut(200, 3, 50), _Cut(60, 1, 24), _Cut(60, 1, 8), _Cut(15, 1, 8), _Cut(15, 1, 4), _Cut(15, 1, 2))


@dataclass(slots=True)
class DataSummary:
    format: str
    count: int
    types: dict[str, str]
    examples: list[Any]
    notes: list[str]
    labels: dict[str, Labels]

    def columns(self, budget: int) -> str:
        """Names and types. Where those do not fit, the widest nested objects give up their last fields first."""
        for types in self._shorter_and_shorter():
            listed = records.describe_columns(types)
            if tokens.count(listed) <= budget:
                return listed
        return tokens.cut(listed, budget).rpartition(", ")[0] + f", ... ({len(self.types):,} in all)"

    def _shorter_and_shorter(self) -> Iterator[dict[str, str]]:
        yield self._with_labels(self.types)
        for fields in _FIELDS_SHOWN:
            yield self._with_labels({name: _with_fewer_fields(kind, fields) for name, kind in self.types.items()})
        flat = {name: _outer_type(kind) for name, kind in self.types.items()}
        yield self._with_labels(flat)
        yield flat

    def _with_labels(self, types: dict[str, str]) -> dict[str, str]:
        labelled = dict(types)
        for name, labels in self.labels.items():
            if types[name] == "VARCHAR" and (values := labels.listed()):
                labelled[name] += f" ({'|'.join(map(repr, values))})"
        return labelled

    def example(self, budget: int) -> str:
        """A whole record if one fits, or else the first with its long values cut."""
        for number, record in enumerate(self.examples, 1):
            text = records.as_json(record)
            if tokens.count(text) <= budget:
                return f"Record {number}: {text}"
        if not self.examples or budget <= 0:
            return ""
        for cut in _CUTS:
            text = records.as_json({name: _shortened(value, cut) for name, value in self.examples[0].items()})
            if tokens.count(text) <= budget:
                return f"Record 1, shortened: {text}"
        return f"Record 1, only its start: {tokens.cut(text, budget)}…"


def summarise(path: str, text: str, *, is_whole: bool) -> DataSummary | None:
    """None if `text` is not data. Unless it `is_whole`, the summary is of the records that it starts with."""
    if not is_whole and "\n" in text:
        text = text[: text.rfind("\n") + 1]
    start = records.json_start(text)
    if start is not None and not path.lower().endswith(delimited.EXTENSIONS):
        return _of_json(text, start, is_whole)
    layout = delimited.find_layout(path, text)
    if layout is None:
        return None
    reader = delimited.TableReader(layout)
    try:
        for _ in reader.batches(io.StringIO(text.removeprefix("\ufeff"), newline="")):
            pass
    except csv.Error:
        return None
    columns = dict(zip(layout.names, reader.types(), strict=True))
    types = {name: column.name for name, column in columns.items()}
    examples = []
    if reader.first_row:
        cells = zip(layout.names, reader.first_row, strict=True)
        examples.append({name: columns[name].value(cell) for name, cell in cells})
    labels = dict(zip(layout.names, reader.labels, strict=True))
    return DataSummary("CSV", reader.count, types, examples, reader.notes(), labels)


def _of_json(text: str, start: int, is_whole: bool) -> DataSummary | None:
    try:
        found = records.read_records(text)
    except InvalidInput:
        if is_whole:
            return None
        from pydantic_core import from_json

        try:
            found = records.find_records(from_json(sendable(text[start:]), allow_partial=True))
        except ValueError:
            return None
    rows = records.with_unique_names(found.rows)
    types = records.field_types(rows)
    texts = records.text_fields(rows, types)
    notes = found.notes + records.notes_on_text(texts)
    labels = {name: Labels().add(list(map(str, values))) for name, values in texts.items()}
    return DataSummary("JSON", len(rows), types, rows[:_EXAMPLES_TRIED], notes, labels)


def _outer_type(kind: str) -> str:
    if not kind.startswith("STRUCT"):
        return kind
    return "STRUCT" + kind.rpartition(")")[2]


def _with_fewer_fields(kind: str, most: int) -> str:
    """A type in which each STRUCT names at most so many fields, and says how many more it has."""
    kept = []
    fields_met: list[int] = []  # for each bracket that is open
    for piece in _TYPE_PIECE.findall(kind):
        if piece == ",":
            fields_met[-1] += 1
        elif piece == ")" and (left_out := fields_met.pop() - most) > 0:
            piece = f", … {left_out:,} more)"
        if all(count <= most for count in fields_met):
            kept.append(piece)
        if piece == "(":
            fields_met.append(1)
    return "".join(kept)


def _shortened(value: Any, cut: _Cut, depth: int = 7) -> Any:
    if isinstance(value, dict | list) and not depth:
        return "…"
    if isinstance(value, dict):
        fields = {key: _shortened(inner, cut, depth - 1) for key, inner in islice(value.items(), cut.fields)}
        if len(value) > cut.fields:
            fields["…"] = f"{len(value) - cut.fields:,} more"
        return fields
    if isinstance(value, list):
        items = [_shortened(inner, cut, depth - 1) for inner in value[: cut.items]]
        if len(value) > cut.items:
            items.append(f"… {len(value) - cut.items:,} more")
        return items
    if isinstance(value, str) and len(value) > cut.characters:
        return value[: cut.characters] + "…"
    return value
