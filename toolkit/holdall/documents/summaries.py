"""What a model must know about data to write its first query: how many records, which columns, and one example."""

import csv
import io
from dataclasses import dataclass
from typing import Any

from holdall import tokens
from holdall.documents import delimited, records
from holdall.documents.labels import Labels
from holdall.errors import InvalidInput
from holdall.messages import sendable

_EXAMPLES_TRIED = 20
# How far a record that does not fit is cut: the characters of a text, and the items of a list.
_CUTS = ((200, 3), (60, 1), (15, 1))


@dataclass(slots=True)
class DataSummary:
    format: str
    count: int
    types: dict[str, str]
    examples: list[Any]
    notes: list[str]
    labels: dict[str, Labels]

    def columns(self, budget: int) -> str:
        """Names and types. Where those do not fit, the example must show what nested fields there are."""
        flat = {name: _outer_type(kind) for name, kind in self.types.items()}
        for types in (self._with_labels(self.types), self._with_labels(flat), flat):
            listed = records.describe_columns(types)
            if tokens.count(listed) <= budget:
                return listed
        return tokens.cut(listed, budget).rpartition(", ")[0] + f", ... ({len(self.types):,} in all)"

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
        for characters, items in _CUTS:
            text = records.as_json(_cut(self.examples[0], characters, items))
            if tokens.count(text) <= budget:
                break
        return f"Record 1, shortened: {tokens.cut(text, budget)}"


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
    types = {name: column.name for name, column in zip(layout.names, reader.types(), strict=True)}
    examples = [dict(zip(layout.names, reader.first_row, strict=True))] if reader.first_row else []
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


def _cut(value: Any, characters: int, items: int, depth: int = 8) -> Any:
    if isinstance(value, dict | list) and not depth:
        return "…"
    if isinstance(value, dict):
        return {key: _cut(inner, characters, items, depth - 1) for key, inner in value.items()}
    if isinstance(value, list):
        kept = [_cut(inner, characters, items, depth - 1) for inner in value[:items]]
        if len(value) > items:
            kept.append(f"… {len(value) - items:,} more")
        return kept
    if isinstance(value, str) and len(value) > characters:
        return value[:characters] + "…"
    return value
