"""Large files that are read where they are, at DuckDB's own speed.

Their types are judged from their start, and the SQL checks every value that a query uses. If one does not fit, the
query fails in a way that `is_irregular` knows, and the next way of reading the file is tried.
"""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterator

import duckdb

from holdall import documents
from holdall.documents import cells, delimited, records
from holdall.documents.cells import ColumnType
from holdall.documents.encodings import UTF8
from holdall.documents.records import quoted
from holdall.documents.summaries import summarise
from holdall.tools.query.job import Job
from holdall.tools.query.sources import Source, connect, converted, literal, named, read_csv, struct, value_of

LARGE = 16_000_000
"""From this size on, a file is first tried where it is."""

_SAMPLE = 1 << 20
_SCALAR = re.compile(r"(?P<name>BIGINT|DOUBLE|BOOLEAN|DATE|TIMESTAMP|DECIMAL)(\(38,(?P<scale>\d+)\))?")
_LINK = "data"
_IRREGULAR = "The file is not as regular as its start"


def sources_in_place(job: Job, *, names_its_columns: bool) -> Iterator[Source | None]:
    """The ways to read the file where it is, the fastest first. A way that does not suit it is None."""
    with open(job.source, "rb") as file:
        head = file.read(_SAMPLE)
    if head.startswith(b"PAR1") and b"\0" in head:
        _link(job.source)
        yield Source({"data": f"FROM read_parquet('{_LINK}', hive_partitioning = false)"}, [_LINK])
        return
    if os.path.getsize(job.source) < LARGE or documents.kind_of(job.path, head) != documents.TEXT:
        return
    text, encoding = documents.decode(head[: head.rfind(b"\n") + 1] or head.decode(errors="ignore").encode())
    if encoding != UTF8:
        return
    if json_layout := _json_layout(text):
        _link(job.source)
        options = f"'{_LINK}', format = '{json_layout}', records = true, hive_partitioning = false"
        if names_its_columns:
            yield _plain_fields(options, text)
        yield _all_fields(options)
    elif records.json_start(text) is None and (layout := delimited.find_layout(job.path, text)):
        _link(job.source)
        yield _csv(job, layout, text)


def is_irregular(error: duckdb.Error, source: Source) -> bool:
    """Whether another way of reading the file would mend this error, as it would not a mistake in the SQL."""
    if source.is_partial and isinstance(error, duckdb.ProgrammingError):
        return True  # The query may be about a field that was left out, and its error must show them all.
    signs = (_IRREGULAR, "CSV Error", "CSV Parser", "Malformed JSON", "JSON transform error", "maximum_object_size")
    return any(sign in str(error) for sign in signs)


def _link(source: str) -> None:
    """Give the file a name of our own, since DuckDB takes `*` and `[` in a name for a pattern."""
    try:
        os.symlink(source, _LINK)
    except OSError:  # Windows lets few users make links.
        shutil.copyfile(source, _LINK)


def _json_layout(head: str) -> str | None:
    if re.match(r"\s*\[\s*\{", head):
        return "array"
    if re.match(r"\{.*\n\{", head):
        return "newline_delimited"
    return None


def _plain_fields(options: str, head: str) -> Source | None:
    """Only the fields that the first records have and that are not nested. It takes one pass over the file."""
    summary = summarise("", head, is_whole=False)
    if summary is None:
        return None
    values = {}
    for name, kind in summary.types.items():
        if kind == "VARCHAR":
            values[name] = f"nfc_normalize({quoted(name)})"
        elif scalar := _SCALAR.fullmatch(kind):
            column = ColumnType(scalar["name"], scale=int(scalar["scale"] or 0))
            values[name] = _checked(quoted(name), column)
    if not values:
        return None
    rows = f"read_json({options}, columns = {struct(dict.fromkeys(values, 'VARCHAR'))})"
    return Source(
        {"data": f"SELECT {named(list(values.values()), list(values))} FROM {rows}"},
        [_LINK],
        summary.notes,
        is_partial=True,
    )


def _all_fields(options: str) -> Source | None:
    """DuckDB reads the whole file once to find every field."""
    whole_scan = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
    try:
        with connect() as connection:
            table = connection.sql(f"FROM read_json({options}, {whole_scan})")
            types = dict(zip(table.columns, map(str, table.types), strict=True))
    except duckdb.Error:
        return None
    notes = []
    if any("DOUBLE" in kind for kind in types.values()):
        notes.append("In JSON this large, fractions are floats. For an exact sum of prices, cast them to DECIMAL.")
    return Source({"data": f"FROM read_json({options}, columns = {struct(types)})"}, [_LINK], notes)


def _csv(job: Job, layout: delimited.Layout, head: str) -> Source | None:
    reader = delimited.TableReader(layout)
    for _ in reader.batches(io.StringIO(head, newline="")):
        pass
    types = reader.types()
    if reader.has_odd_rows or _ends_with_footer(job, layout):
        return None
    values = [_checked(f"c{number}", column) for number, column in enumerate(types)]
    names = [f"c{number}" for number in range(len(types))]
    is_header = " AND ".join(f"{name} = {literal(title)}" for name, title in zip(names[:2], layout.names, strict=False))
    is_data = f"CASE WHEN {is_header} THEN error('{_IRREGULAR}') ELSE coalesce({', '.join(names)}) IS NOT NULL END"
    rows = read_csv(_LINK, len(types), f"delim = {literal(layout.delimiter)}, skip = {layout.skipped_lines}")
    select = f"SELECT {named(values, layout.names)} FROM {rows} WHERE {is_data}"
    return Source({"data": select}, [_LINK], reader.notes())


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
        return f"nfc_normalize({value_of(cell, column)})"
    if column.name in ("BIGINT", "DECIMAL", "DOUBLE"):
        fits = f"regexp_full_match({cell}, {literal(cells.pattern_of(column))})"
        value = f"CASE WHEN {fits} THEN {converted(cell, column)} END"
    elif column.name == "DATE":
        value = f"CASE WHEN strlen({cell}) <= 10 THEN try({converted(cell, column)}) END"
    else:
        value = f"try({converted(cell, column)})"
    is_present = " AND ".join([f"{cell} IS NOT NULL", *(f"{cell} != {literal(word)}" for word in column.missing)])
    return f"CASE WHEN {is_present} THEN coalesce({value}, error('{_IRREGULAR}')) END"
