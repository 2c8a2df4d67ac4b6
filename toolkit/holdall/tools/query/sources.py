"""A file as DuckDB's table.

Python reads most files first, and writes a clean copy: that way every row is accounted for. A large file that is
regular is read where it is, at DuckDB's own speed. If it turns out not to be regular, it is cleaned after all.
"""

import codecs
import csv
import io
import json
import os
import shutil
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from holdall import documents
from holdall.documents import cells, delimited, records
from holdall.documents.cells import ColumnType
from holdall.documents.encodings import UTF8
from holdall.documents.records import quoted
from holdall.errors import InvalidInput
from holdall.history.reading import is_part
from holdall.tools.query.job import Job

LARGE = 16_000_000
"""From this size on, a file is first tried where it is."""

_BLOCK = 4 << 20
_SAMPLE = 1 << 20
_MAX_ROW = 32 << 20
# DuckDB takes a file's first line break for its kind of line end, even inside a cell. So a copy starts with its own.
_FIRST_LINE = "copy\r\n"
_OUR_DIALECT = "delim = ',', skip = 1"
_IRREGULAR = "The file is not as regular as its start"


@dataclass(slots=True)
class Source:
    tables: dict[str, str]
    """For each table's name, the SELECT that gives its rows."""
    files: list[str]
    """The only files that DuckDB may open."""
    notes: list[str] = field(default_factory=list)
    is_in_place: bool = False


class Irregular(Exception):
    """The file cannot be read where it is."""


def is_about_the_file(error: Exception) -> bool:
    """Whether a clean copy would mend this error, as it would not a mistake in the SQL."""
    signs = (_IRREGULAR, "CSV Error", "CSV Parser", "Malformed JSON", "JSON transform error", "maximum_object_size")
    return isinstance(error, Irregular) or any(sign in str(error) for sign in signs)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


# Files that are read where they are


def in_place(connection: duckdb.DuckDBPyConnection, job: Job) -> Source | None:
    with open(job.source, "rb") as file:
        head = file.read(_SAMPLE)
    if head.startswith(b"PAR1") and b"\0" in head:
        link = _plain_name(job.source)
        return Source({"data": f"FROM read_parquet({literal(link)}, hive_partitioning = false)"}, [link])
    if os.path.getsize(job.source) < LARGE or documents.kind_of(job.path, head) != documents.TEXT:
        return None
    text, encoding = documents.decode(head[: head.rfind(b"\n") + 1] or head.decode(errors="ignore").encode())
    if encoding != UTF8:
        return None
    if records.json_start(text) is not None:
        return _json_in_place(connection, job, text)
    if layout := delimited.find_layout(job.path, text):
        return _csv_in_place(job, layout, text)
    return None


def _plain_name(source: str) -> str:
    """The file under a name of our own, since DuckDB takes `*` and `[` in a name for a pattern."""
    try:
        os.symlink(source, "data")
    except OSError:  # Windows lets few users make links.
        shutil.copyfile(source, "data")
    return "data"


def _json_in_place(connection: duckdb.DuckDBPyConnection, job: Job, head: str) -> Source | None:
    if head.lstrip().startswith("[") and head.lstrip()[1:].lstrip().startswith("{"):
        layout = "array"
    elif head.startswith("{") and head.partition("\n")[2].startswith("{"):
        layout = "newline_delimited"
    else:
        return None
    link = _plain_name(job.source)
    options = f"{literal(link)}, format = '{layout}', records = true, hive_partitioning = false"
    whole_scan = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
    try:
        table = connection.sql(f"FROM read_json({options}, {whole_scan})")
    except duckdb.Error:
        raise Irregular from None
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    notes = []
    if any("DOUBLE" in kind for kind in types.values()):
        notes.append("In JSON this large, fractions are floats. For an exact sum of prices, cast them to DECIMAL.")
    return Source({"data": f"FROM read_json({options}, columns = {_struct(types)})"}, [link], notes, is_in_place=True)


def _csv_in_place(job: Job, layout: delimited.Layout, head: str) -> Source | None:
    reader = delimited.TableReader(layout)
    for _ in reader.batches(io.StringIO(head, newline="")):
        pass
    types = reader.types()
    # A note counts cells, and the start of a file cannot tell how many there are.
    if reader.has_odd_rows or any(column.notes for column in types) or _ends_with_footer(job, layout):
        return None
    values = [_checked(f"c{number}", column) for number, column in enumerate(types)]
    names = [f"c{number}" for number in range(len(types))]
    is_header = " AND ".join(f"{name} = {literal(title)}" for name, title in zip(names[:2], layout.names, strict=False))
    is_data = f"CASE WHEN {is_header} THEN error('{_IRREGULAR}') ELSE coalesce({', '.join(names)}) IS NOT NULL END"
    link = _plain_name(job.source)
    rows = _read_csv(link, len(types), f"delim = {literal(layout.delimiter)}, skip = {layout.skipped_lines}")
    select = f"SELECT {_named(values, layout.names)} FROM {rows} WHERE {is_data}"
    return Source({"data": select}, [link], list(layout.notes), is_in_place=True)


def _ends_with_footer(job: Job, layout: delimited.Layout) -> bool:
    with open(job.source, "rb") as file:
        file.seek(max(os.path.getsize(job.source) - _SAMPLE, 0))
        tail = file.read().decode(errors="replace")
    last_line = tail.rstrip(f"\r\n {layout.delimiter}").rpartition("\n")[2]
    row = next(csv.reader([last_line.replace("\r", "")], delimiter=layout.delimiter))
    return delimited.is_footer(row + [""] * (len(layout.names) - len(row)))


def _checked(cell: str, column: ColumnType) -> str:
    """The cell's value. Its type was judged from the start of the file, so a cell that does not fit is an error."""
    if column.name == "VARCHAR":
        return f"nfc_normalize({_value(cell, column)})"
    if column.name in ("BIGINT", "DECIMAL", "DOUBLE"):
        fits = f"regexp_full_match({cell}, {literal(cells.pattern_of(column))})"
        value = f"CASE WHEN {fits} THEN {_converted(cell, column)} END"
    elif column.name == "DATE":
        value = f"CASE WHEN strlen({cell}) <= 10 THEN try({_converted(cell, column)}) END"
    else:
        value = f"try({_converted(cell, column)})"
    return f"CASE WHEN {cell} IS NOT NULL THEN coalesce({value}, error('{_IRREGULAR}')) END"


# Files that are cleaned first


def cleaned(job: Job) -> Source:
    text = _Text(job)
    blocks = text.blocks()
    head = next(blocks, "")
    if not head:
        raise InvalidInput(f"{job.path} is empty.")
    blocks = chain([head], blocks)
    if text.is_document:
        source = _lines(blocks, [])
    elif records.json_start(head) is not None and not job.path.lower().endswith(delimited.EXTENSIONS):
        source = _json("".join(blocks))
    elif layout := delimited.find_layout(job.path, head):
        source = _csv(layout, blocks)
    else:
        source = _lines(blocks, _why_lines(job.path))
    source.notes[:0] = [f"The file is not UTF-8. It was read as {name}." for name in sorted(text.encodings - {UTF8})]
    return source


class _Text:
    """A file's text, in blocks of whole lines. Accents are composed, so that names compare as they look."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.encodings: set[str] = set()
        self.is_document = False

    def blocks(self) -> Iterator[str]:
        with open(self._job.source, "rb") as file:
            data = file.read(_BLOCK)
            kind = documents.kind_of(self._job.path, data)
            if kind == documents.PDF or documents.is_html(self._job.path, data):
                self.is_document = True
                yield documents.readable_text(self._job.path, data + file.read()) or ""
                return
            if kind == documents.UTF16:
                data += file.read()
            elif kind != documents.TEXT and not _is_text_with_a_few_nuls(kind, data):
                raise InvalidInput(f"{self._job.path} is {kind}. query reads CSV, JSON, Parquet, PDF, HTML and text.")
            data = data.removeprefix(codecs.BOM_UTF8)
            while data:
                text, encoding = documents.decode(data + file.readline())
                self.encodings.add(encoding)
                yield unicodedata.normalize("NFC", text.replace("\0", ""))
                data = file.read(_BLOCK)


def _is_text_with_a_few_nuls(kind: str, data: bytes) -> bool:
    return kind == documents.BINARY and data.count(b"\0") <= data.count(b"\n")


def _why_lines(path: str) -> list[str]:
    if is_part(path):
        return ["These are the lines of a conversation. To query one result in it, add offset=N from its pointer."]
    if path.lower().endswith((".json", ".jsonl", ".ndjson")):
        return ["This is not a JSON array or object, so it was read as lines."]
    return []


def _lines(blocks: Iterator[str], notes: list[str]) -> Source:
    with open("lines.csv", "w", encoding="utf-8", newline="") as copy:
        copy.write(_FIRST_LINE)
        for block in blocks:
            lines = block.replace("\r\n", "\n").removesuffix("\n").replace('"', '""')
            copy.write('"' + lines.replace("\n", '"\r\n"') + '"\r\n')
    select = (
        f"SELECT row_number() OVER () AS line, coalesce(c0, '') AS text FROM {_read_csv('lines.csv', 1, _OUR_DIALECT)}"
    )
    return Source({"data": select}, ["lines.csv"], notes)


def _json(text: str) -> Source:
    try:
        found = records.read_records(text)
    except InvalidInput as error:
        return _lines(iter([text]), [f"{error} So it was read as lines."])
    source = Source({}, [], found.notes)
    for name, rows in {"data": found.rows, **found.others}.items():
        rows = records.with_unique_names(rows)
        types = records.field_types(rows) or {"value": "JSON"}
        file = f"table{len(source.files)}.json"
        Path(file).write_bytes(_as_json(rows))
        options = f"format = 'array', records = true, maximum_object_size = {_MAX_ROW}"
        source.tables[name] = f"FROM read_json({literal(file)}, {options}, columns = {_struct(types)})"
        source.files.append(file)
    source.notes += records.notes_on_text(found.rows)
    return source


def _as_json(rows: list[dict[str, Any]]) -> bytes:
    return unicodedata.normalize("NFC", json.dumps(rows, ensure_ascii=False)).encode("utf-8", "replace")


def _csv(layout: delimited.Layout, blocks: Iterator[str]) -> Source:
    reader = delimited.TableReader(layout)
    lines = chain.from_iterable(io.StringIO(block, newline="") for block in blocks)
    with open("table.csv", "w", encoding="utf-8", newline="") as copy:
        copy.write(_FIRST_LINE)
        writer = csv.writer(copy)
        for rows in reader.batches(lines):
            writer.writerows(rows)
    values = [_value(f"c{number}", column) for number, column in enumerate(reader.types())]
    select = f"SELECT {_named(values, layout.names)} FROM {_read_csv('table.csv', len(values), _OUR_DIALECT)}"
    return Source({"data": select}, ["table.csv"], reader.notes())


# The SQL for both


def _read_csv(file: str, width: int, options: str) -> str:
    columns = _struct({f"c{number}": "VARCHAR" for number in range(width)})
    dialect = f"""{options}, quote = '"', escape = '"', header = false"""
    fixed = f"auto_detect = false, hive_partitioning = false, strict_mode = true, max_line_size = {_MAX_ROW // 4}"
    return f"read_csv({literal(file)}, {dialect}, {fixed}, columns = {columns})"


def _struct(types: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items()) + "}"


def _named(values: list[str], names: list[str]) -> str:
    return ", ".join(f"{value} AS {quoted(name)}" for value, name in zip(values, names, strict=True))


def _value(cell: str, column: ColumnType) -> str:
    if column.name == "VARCHAR":
        return f"nullif(trim({cell}), '')"
    cell = f"regexp_replace({cell}, '^[\\s\\pZ]+|[\\s\\pZ]+$', '', 'g')"
    missing = ", ".join(map(literal, cells.MISSING))
    return f"CASE WHEN {cell} NOT IN ({missing}) THEN {_converted(cell, column)} END"


def _converted(cell: str, column: ColumnType) -> str:
    if column.date_format != cells.ISO:
        return f"strptime({cell}, {literal(column.date_format)})::DATE"
    if column.name in ("BOOLEAN", "DATE", "TIMESTAMP"):
        return f"{cell}::{column.name}"
    if not column.is_plain:
        sign = f"CASE WHEN regexp_matches({cell}, '(^|[^eE])[-−(]') THEN '-' ELSE '' END"
        digits = f"regexp_extract({cell}, '[0-9{column.decimal_mark}](.*[0-9])?')"
        cell = f"({sign} || regexp_replace({digits}, '[^-0-9eE{column.decimal_mark}]', '', 'g'))"
    if column.decimal_mark == ",":
        cell = f"replace({cell}, ',', '.')"
    if column.name == "DECIMAL":
        return f"{cell}::DECIMAL(38, {column.scale})"
    return f"{cell}::{column.name}"
