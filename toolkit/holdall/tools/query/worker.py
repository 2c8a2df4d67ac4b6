"""The query's own process. It reads job.json in its folder, and writes outcome.json there."""

import csv
import faulthandler
import io
import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from holdall import tokens
from holdall.documents.records import describe_columns, quoted
from holdall.errors import HoldallError, InvalidInput
from holdall.messages import sendable
from holdall.tools.query import sources
from holdall.tools.query.job import MAX_MEMORY, Job
from holdall.tools.query.sources import Source

_MAX_THREADS = 8
_MAX_SPILL = "4GB"
_MAX_ROWS = 2000
_FOOTER_TOKENS = 50
_CHARACTERS_IN_A_TOKEN = 16  # at most
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")


def main() -> None:
    job = Job(**json.loads(Path("job.json").read_text()))
    faulthandler.dump_traceback_later(job.seconds + 2, exit=True)
    csv.field_size_limit(2**31 - 1)
    try:
        outcome = {"answer": sendable(answer(job))}
    except (HoldallError, duckdb.Error) as error:
        outcome = {"error": sendable(tokens.cut(str(error), job.budget))}
    Path("outcome.json").write_text(json.dumps(outcome))


def answer(job: Job) -> str:
    sql = unicodedata.normalize("NFC", sendable(job.sql))
    connection = _connect()
    _check(connection, sql)
    try:
        source = sources.in_place(connection, job)
        if source:
            return _ask(connection, source, sql, job.budget)
    except (sources.Irregular, duckdb.Error) as error:
        if not sources.is_about_the_file(error):
            raise
        connection = _connect()
    return _ask(connection, sources.cleaned(job), sql, job.budget)


def _connect() -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_persistent_secrets": False,
        "memory_limit": f"{MAX_MEMORY // 2}B",
        "threads": min(os.cpu_count() or 1, _MAX_THREADS),
        "temp_directory": "spill",
        "max_temp_directory_size": _MAX_SPILL,
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET python_enable_replacements = false; SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def _check(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Only one SELECT may run, and it may call no function that reads a file or changes a setting."""
    parsed = json.loads(connection.execute(f"SELECT json_serialize_sql({sources.literal(sql)})").fetchall()[0][0])
    if parsed["error"] and parsed["error_type"] == "parser":
        return  # It cannot run, and its error will come with the columns.
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise InvalidInput(
            "Only one read-only SELECT can run, on the table data. A PIVOT must list its values with IN."
        )
    for name in _table_functions(parsed["statements"]):
        if name not in _TABLE_FUNCTIONS:
            raise InvalidInput(f"{name}() cannot be used here. The file is the table data, as in: SELECT * FROM data")


def _table_functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"]["function_name"].lower()
        node = list(node.values())
    if isinstance(node, list):
        for inner in node:
            yield from _table_functions(inner)


def _ask(connection: duckdb.DuckDBPyConnection, source: Source, sql: str, budget: int) -> str:
    for name, select in source.tables.items():
        connection.execute(f"CREATE VIEW {quoted(name)} AS {select}")
    connection.execute(f"SET allowed_paths = [{', '.join(map(sources.literal, source.files))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    notes = tokens.cut("".join(f"\n[{note}]" for note in source.notes), budget // 3)
    try:
        return _page(connection.sql(sql), budget - tokens.count(notes) - _FOOTER_TOKENS) + notes
    except duckdb.Error as error:
        if source.is_in_place and sources.is_about_the_file(error):
            raise
        cause = tokens.cut(str(error).partition("\n\nLINE")[0].strip(), budget // 4)
        table = connection.table("data")
        columns = describe_columns(dict(zip(table.columns, map(str, table.types), strict=True)))
        raise InvalidInput(f"{cause}\nThe table data has: {tokens.cut(columns, budget // 3)}{notes}") from None


def _page(result: duckdb.DuckDBPyRelation, budget: int) -> str:
    """As many of the first rows as fit, as CSV, and how to get the rest."""
    longest = max(budget, 1) * _CHARACTERS_IN_A_TOKEN
    cells = [_as_cell(number, str(kind), longest) for number, kind in enumerate(result.types, 1)]
    rows = result.limit(_MAX_ROWS + 1).project(", ".join(cells)).fetchall()
    header = _line(result.columns)
    if not rows:
        return f"{tokens.cut(header, budget)}\n[No rows.]"
    lines = [header]
    room = budget - tokens.count(header)
    for row in rows[:_MAX_ROWS]:
        line = _line(row)
        room -= tokens.count(line) + 1
        if room < 0:
            break
        lines.append(line)
    shown = len(lines) - 1
    if shown == len(rows):
        return "\n".join(lines)
    total = len(rows) if len(rows) <= _MAX_ROWS else result.aggregate("count(*)").fetchall()[0][0]
    if not shown:
        start = tokens.cut(f"{header}\n{_line(rows[0])}", budget)
        return f"{start}…\n[Row 1 of {total:,} is cut here. Select fewer columns, or parts of them with substr.]"
    lines.append(f"[Rows 1-{shown:,} of {total:,}. For the next, keep an ORDER BY and add {shown} to your OFFSET.]")
    return "\n".join(lines)


def _as_cell(number: int, kind: str, longest: int) -> str:
    if kind == "DOUBLE":
        return f"#{number}"
    if re.search(r"\]$|^STRUCT|^MAP", kind):
        return f"left(to_json(#{number})::VARCHAR, {longest})"
    return f"left(#{number}::VARCHAR, {longest})"


def _line(row: Sequence[Any]) -> str:
    cells = [_text(cell) for cell in row]
    if len(cells) == 1:
        return cells[0]
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _text(cell: object) -> str:
    if cell is None:
        return "NULL"
    if isinstance(cell, float):
        return f"{cell:.{sys.float_info.dig}g}"  # Further digits are only the noise of binary arithmetic.
    return str(cell)


if __name__ == "__main__":
    main()
