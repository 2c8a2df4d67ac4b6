"""Files that Python reads first, and copies in a clean form for DuckDB. That way every row is accounted for."""

import codecs
import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from holdall import documents
from holdall.documents import delimited, records
from holdall.documents.encodings import UTF8
from holdall.errors import InvalidInput
from holdall.history.reading import is_part
from holdall.tools.query.job import Job
from holdall.tools.query.sources import MAX_ROW, Source, literal, named, read_csv, struct, value_of

_BLOCK = 4 << 20
# DuckDB takes a file's first line break for its kind of line end, even inside a cell. So a copy starts with its own.
_FIRST_LINE = "copy\r\n"
_OUR_DIALECT = f"delim = ',', skip = 1, max_line_size = {MAX_ROW // 2}"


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
        f"SELECT row_number() OVER () AS line, coalesce(c0, '') AS text FROM {read_csv('lines.csv', 1, _OUR_DIALECT)}"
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
        options = f"format = 'array', records = true, maximum_object_size = {MAX_ROW}"
        source.tables[name] = f"FROM read_json({literal(file)}, {options}, columns = {struct(types)})"
        source.files.append(file)
        if name == "data":
            source.notes += records.notes_on_text(records.text_fields(rows, types))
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
    values = [value_of(f"c{number}", column) for number, column in enumerate(reader.types())]
    select = f"SELECT {named(values, layout.names)} FROM {read_csv('table.csv', len(values), _OUR_DIALECT)}"
    return Source({"data": select}, ["table.csv"], reader.notes())
