"""A file as DuckDB's tables, and the SQL that turns text cells into values."""

import os
from dataclasses import dataclass, field
from typing import Any

import duckdb

from holdall.documents import cells
from holdall.documents.cells import ColumnType
from holdall.documents.records import quoted
from holdall.tools.query.job import MAX_MEMORY

MAX_ROW = 32 << 20

_MAX_THREADS = 8
_MAX_SPILL = "4GB"


@dataclass(slots=True)
class Source:
    tables: dict[str, str]
    """For each table's name, the SELECT that gives its rows."""
    files: list[str]
    """The only files that DuckDB may open."""
    notes: list[str] = field(default_factory=list)
    is_partial: bool = False
    """The table may lack some of the file's fields."""


def connect() -> duckdb.DuckDBPyConnection:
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


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def read_csv(file: str, width: int, options: str) -> str:
    columns = struct({f"c{number}": "VARCHAR" for number in range(width)})
    dialect = f"""{options}, quote = '"', escape = '"', header = false"""
    fixed = "auto_detect = false, hive_partitioning = false, strict_mode = true"
    return f"read_csv({literal(file)}, {dialect}, {fixed}, columns = {columns})"


def struct(types: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items()) + "}"


def named(values: list[str], names: list[str]) -> str:
    return ", ".join(f"{value} AS {quoted(name)}" for value, name in zip(values, names, strict=True))


def value_of(cell: str, column: ColumnType) -> str:
    if column.name == "VARCHAR":
        return f"nullif(trim({cell}), '')"
    cell = f"regexp_replace({cell}, '^[\\s\\pZ]+|[\\s\\pZ]+$', '', 'g')"
    missing = ", ".join(map(literal, cells.MISSING))
    return f"CASE WHEN {cell} NOT IN ({missing}) THEN {converted(cell, column)} END"


def converted(cell: str, column: ColumnType) -> str:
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
