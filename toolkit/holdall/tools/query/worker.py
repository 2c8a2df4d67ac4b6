"""The query's own process. It reads job.json in its folder, and writes outcome.json there."""

import csv
import faulthandler
import io
import json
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
from holdall.tools.query.cleaning import cleaned
from holdall.tools.query.in_place import is_irregular, sources_in_place
from holdall.tools.query.job import Job
from holdall.tools.query.sources import Source, connect, literal

_MAX_ROWS = 2000
_FOOTER_TOKENS = 50
_CHARACTERS_IN_A_TOKEN = 16  # at most
_WORDY_END = re.compile(r"\n\nLINE|Candidate functions:")
_ALL_COLUMNS = ("STAR", "SHOW_REF", "POSITIONAL_REFERENCE", "PIVOT", "JOIN")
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
    try:
        nodes = _checked_nodes(sql)
    except RecursionError:
        raise InvalidInput("The SQL is nested too deeply.") from None
    for source in filter(None, sources_in_place(job, names_its_columns=_names_its_columns(nodes))):
        with _open(source) as connection:
            try:
                return _ask(connection, source, sql, job.budget)
            except duckdb.Error as error:
                if not is_irregular(error, source):
                    raise _with_columns(error, connection, source, job.budget) from None
    source = cleaned(job)
    with _open(source) as connection:
        try:
            return _ask(connection, source, sql, job.budget)
        except duckdb.Error as error:
            raise _with_columns(error, connection, source, job.budget) from None


def _checked_nodes(sql: str) -> list[dict[str, Any]]:
    """The parsed SQL. Only one SELECT may run, and it may call no function that reads a file or changes a setting."""
    with connect() as connection:
        parsed = json.loads(connection.execute(f"SELECT json_serialize_sql({literal(sql)})").fetchall()[0][0])
    if parsed["error"] and parsed["error_type"] == "parser":
        return []  # It cannot run, and its error will come with the columns.
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise InvalidInput(
            "Only one read-only SELECT can run, on the table data. A PIVOT must list its values with IN."
        )
    nodes = list(_nodes(parsed["statements"]))
    for node in nodes:
        if (
            node.get("type") == "TABLE_FUNCTION"
            and (name := node["function"]["function_name"].lower()) not in _TABLE_FUNCTIONS
        ):
            raise InvalidInput(f"{name}() cannot be used here. The file is the table data, as in: SELECT * FROM data")
    return nodes


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)


def _names_its_columns(nodes: list[dict[str, Any]]) -> bool:
    """Whether the answer is the same whatever other columns the table has. That of `SELECT *` is not."""
    kinds = [node.get("type") for node in nodes]
    if not nodes or any(kind in _ALL_COLUMNS for kind in kinds):
        return False
    # A table's name in the place of a column stands for the whole row.
    tables = {(node["alias"] or "data").lower() for node in nodes if node.get("type") == "BASE_TABLE"}
    return not any(node["column_names"][-1].lower() in tables for node in nodes if node.get("type") == "COLUMN_REF")


def _open(source: Source) -> duckdb.DuckDBPyConnection:
    """A connection that has the tables, and from then on can open no other file and change no setting."""
    connection = connect()
    for name, select in source.tables.items():
        connection.execute(f"CREATE VIEW {quoted(name)} AS {select}")
    connection.execute(f"SET allowed_paths = [{', '.join(map(literal, source.files))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


def _ask(connection: duckdb.DuckDBPyConnection, source: Source, sql: str, budget: int) -> str:
    notes = _notes(source, budget)
    connection.extract_statements(sql)  # Raises for what could not be parsed, and so was never checked.
    return _page(connection.sql(_as_subquery(sql)), budget - tokens.count(notes) - _FOOTER_TOKENS) + notes


def _as_subquery(sql: str) -> str:
    """The statement without its semicolon, and with its last comment ended."""
    data = sql.encode()
    semicolons = [place for place, _ in duckdb.tokenize(sql) if place and data[place : place + 1] == b";"]
    return data[: min(semicolons, default=len(data))].decode() + "\n"


def _with_columns(
    error: duckdb.Error, connection: duckdb.DuckDBPyConnection, source: Source, budget: int
) -> InvalidInput:
    cause = tokens.cut(_WORDY_END.split(str(error))[0].strip(), budget // 4)
    table = connection.table("data")
    columns = describe_columns(dict(zip(table.columns, map(str, table.types), strict=True)))
    return InvalidInput(f"{cause}\nThe table data has: {tokens.cut(columns, budget // 3)}{_notes(source, budget)}")


def _notes(source: Source, budget: int) -> str:
    return tokens.cut("".join(f"\n[{note}]" for note in source.notes), budget // 3)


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
        room -= tokens.count(line) + 2  # the line break, and rounding
        if room < 0:
            break
        lines.append(line)
    shown = len(lines) - 1
    if shown == len(rows):
        return "\n".join(lines)
    total = len(rows) if len(rows) <= _MAX_ROWS else result.aggregate("count(*)").fetchall()[0][0]
    if not shown:
        start = tokens.cut(f"{header}\n{_line(rows[0])}", budget)
        start = re.sub(r"""[^\s,"]{1,200}\Z""", "", start)  # Half a secret would get past the `redact` hook.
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
