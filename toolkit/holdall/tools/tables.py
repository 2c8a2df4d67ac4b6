"""The tables of pandas, Polars, Arrow and DuckDB as plain columns, without importing those libraries."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Table(NamedTuple):
    names: list[str]
    columns: list[list[Any]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in zip(*self.columns, strict=True)]


def as_table(value: Any) -> Table | None:
    library = library_of(value)
    kinds = {kind.__name__ for kind in type(value).__mro__}
    if "NDFrame" in kinds:
        return _pandas_table(value)
    if library == "polars" and "DataFrame" in kinds:
        return Table(value.columns, [_polars_cells(column) for column in value.get_columns()])
    if library == "pyarrow" and kinds & {"Table", "RecordBatch"}:
        return Table(unique_names(value.column_names), [column.to_pylist() for column in value.columns])
    if "DuckDBPyRelation" in kinds:
        rows = value.fetchall()
        return Table(unique_names(value.columns), [[row[place] for row in rows] for place in range(len(value.columns))])
    return None


def _polars_cells(column: Any) -> list[Any]:
    has_nanoseconds = type(column.dtype).__name__ == "Datetime" and column.dtype.time_unit == "ns"
    return list(column.cast(str) if has_nanoseconds else column.to_list())  # Python's times stop at microseconds.


def _pandas_table(frame: Any) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    is_row_numbers = frame.index.names == [None] and frame.index.tolist() == list(range(len(frame)))
    if not is_row_numbers:
        frame = frame.reset_index(allow_duplicates=True)
    names = []
    columns = []
    for label, column in frame.items():
        levels = label if isinstance(label, tuple) else [label]
        names.append(" ".join(map(str, levels)).strip())
        columns.append(column.astype(object).where(column.notna(), None).tolist())
    return Table(unique_names(names), columns)


def unique_names(names: Iterable[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "_"
        unique[name] = None
    return list(unique)


def library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]
