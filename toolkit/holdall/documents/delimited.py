"""CSV as people save it: where the header is, what separates the cells, and which rows are not data."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from holdall.documents.cells import ColumnProfile, ColumnType, column_types, is_number, is_value
from holdall.documents.labels import Labels

if TYPE_CHECKING:
    from _csv import Reader

EXTENSIONS = (".csv", ".tsv", ".tab", ".psv")

_DELIMITERS = "\t;|,"  # In a tie the first wins: a comma is the likeliest to be part of a cell.
_SAMPLE_CHARACTERS = 200_000
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_MAX_FOOTER_ROWS = 5
_MAX_NAME = 60
_BATCH_ROWS = 10_000
_YEAR = re.compile(r"(19|20)\d\d")
# It starts as a note does, has a label, or is a sentence. A name alone in its row is data.
_REMARK = re.compile(r"[\[(`#*]|[^:]+: |(\S+ ){3}")
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|gesamtsumme|totale|totaal|итого|всего|合計|合计|总计):?",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    start: int
    """How many lines come before it."""
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    names: list[str]
    skipped_lines: int
    """The lines before the first row of data."""
    notes: list[str]


def find_layout(path: str, head: str) -> Layout | None:
    """How a table is laid out, from its start. Unless its name says so, a text must be very regular to be a table."""
    is_named = path.lower().endswith(EXTENSIONS)
    head = head[:_SAMPLE_CHARACTERS].removeprefix("\ufeff")
    if not head.strip() or path.lower().endswith((".log", ".md")):
        return None
    samples = {delimiter: _sample(head, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(samples, key=lambda candidate: _regularity(samples[candidate]))
    lines = head.strip().splitlines()[:_SAMPLE_ROWS]
    if delimiter not in lines[0] and all(is_number(line.strip()) for line in lines[1:-1]) and len(lines) > 2:
        delimiter = "\t"  # One column of numbers, which may have decimal commas.
    rows = [row for row in samples[delimiter] if row.filled]
    if not rows:
        return None
    header = _find_header(rows)
    if not is_named and not _is_clearly_a_table(rows, header):
        return None
    return _layout(delimiter, rows, header)


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _sample(head: str, delimiter: str) -> list[_Row]:
    reader = _reader(io.StringIO(head, newline=""), delimiter)
    rows: list[_Row] = []
    try:
        for cells in islice(reader, _SAMPLE_ROWS):
            rows.append(_Row(rows[-1].end if rows else 0, reader.line_num, cells))
    except csv.Error:  # An open quote ran on past the size that a cell may have.
        pass
    return rows


def _regularity(rows: Sequence[_Row]) -> float:
    """The share of rows that have the usual number of cells, where that is more than one."""
    widths = Counter(len(row.cells) for row in rows if row.filled)
    return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)


def _find_header(rows: Sequence[_Row]) -> _Row | None:
    """The first row that is as full as the data. Titles above it fill fewer cells."""
    counts = Counter(len(row.filled) for row in rows)
    usual = max(counts, key=lambda count: (counts[count], count))
    place = next(place for place, row in enumerate(rows) if len(row.filled) + (not row.cells[0]) >= usual)
    for later in range(place + 1, min(len(rows) - 1, _MAX_TITLE_ROWS)):
        # Export details can be as wide as a narrow table. Then an empty line and a row of names follow them.
        follows_gap = rows[later].start > rows[later - 1].end
        is_names = len(rows[later].filled) >= usual and not _has_values(rows[later])
        if follows_gap and is_names and all(map(_has_values, rows[later + 1 :])):
            return rows[later]
    first = rows[place]
    if not _looks_like_data(first, rows[place + 1 : place + 2]):
        return first
    if place and len(rows[place - 1].filled) * 2 >= usual and len(rows[place - 1].cells) >= usual:
        return rows[place - 1]  # A header in which some columns have no name.
    return None


def _has_values(row: _Row) -> bool:
    return any(is_value(cell) for cell in row.filled)


def _looks_like_data(row: _Row, following: Sequence[_Row]) -> bool:
    values = [cell for cell in row.filled if is_value(cell)]
    if not values or all(_YEAR.fullmatch(value) for value in values):
        return False
    # A name above a number shows a header, even if other columns are named by dates.
    for below in following:
        for name, cell in zip(row.cells, below.cells, strict=False):
            if name.strip() and not is_value(name.strip()) and is_value(cell.strip()) and not name.isdigit():
                return False
    return True


def _is_clearly_a_table(rows: Sequence[_Row], header: _Row | None) -> bool:
    """Prose, code and logs have commas too."""
    if header is None or len(header.filled) < 2:
        return False
    body = rows[rows.index(header) :]
    if len(body) < 3 or len(rows) - len(body) > len(body) // 2:
        return False
    if any(len(name) > _MAX_NAME or re.search(r"\d:\d\d|[={}]|\. |^[-+#]", name) for name in header.filled):
        return False
    irregular = sum(len(row.cells) != len(header.cells) for row in body[:-1])
    return irregular <= len(body) // 10 and not all(row.cells[0] == row.cells[-1] == "" for row in body)


def _layout(delimiter: str, rows: Sequence[_Row], header: _Row | None) -> Layout:
    notes = []
    if header:
        first = header
        names = unique_names(header.cells)
    else:
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        first = next(row for row in rows if len(row.cells) == width)
        names = unique_names([""] * width)
        notes.append(f"There seems to be no header, so line {first.start + 1} is read as data.")
    if first is not rows[0]:
        title = " ".join(rows[0].filled)[:60]
        notes.append(f"The table starts on line {first.start + 1}. What is above it is left out: {title!r}.")
    return Layout(delimiter, names, first.end if header else first.start, notes)


def unique_names(names: Iterable[str]) -> list[str]:
    """Names that SQL can tell apart. It ignores letter case."""
    taken: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        name = " ".join(name.replace("\0", " ").split()) or f"column{number}"
        while name.lower() in taken:
            name += f"_{number}"
        taken[name.lower()] = name
    return list(taken.values())


class TableReader:
    """Reads the rows of data once, learns the columns' types, and keeps account of every row that is not plain."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.count = 0
        self.first_row: list[str] | None = None
        self.has_odd_rows = False
        self._profiles = [ColumnProfile() for _ in layout.names]
        self.labels = [Labels(is_trimmed=True) for _ in layout.names]
        self._odd_counts: Counter[str] = Counter()
        self._odd_lines: defaultdict[str, list[int]] = defaultdict(list)
        self._footer: list[str] = []

    def batches(self, lines: Iterable[str]) -> Iterator[list[list[str]]]:
        """Rows with one cell for each column. `lines` are all of the file's, with their line ends."""
        held: list[list[str]] = []
        for row in self._rows(lines):
            held.append(row)
            if len(held) > _BATCH_ROWS + _MAX_FOOTER_ROWS:
                yield self._learn(held[:_BATCH_ROWS])
                held = held[_BATCH_ROWS:]
        while held and len(self._footer) < _MAX_FOOTER_ROWS and is_footer(held[-1]):
            self._footer.insert(0, " ".join(cell for cell in held.pop() if cell))
        if held:
            yield self._learn(held)

    def types(self) -> list[ColumnType]:
        return column_types(self._profiles, self.layout.delimiter)

    def notes(self) -> list[str]:
        notes = list(self.layout.notes)
        for what, count in self._odd_counts.items():
            lines = ", ".join(map(str, self._odd_lines[what]))
            notes.append(
                f"{count:,} row(s) {what} (line {lines}{', ...' if count > len(self._odd_lines[what]) else ''})."
            )
        if self._footer:
            notes.append(f"Left out as a total or footer at the end: {' / '.join(self._footer)[:200]!r}.")
        for name, column, labels in zip(self.layout.names, self.types(), self.labels, strict=True):
            notes += [f"{name} {note}" for note in column.notes]
            if column.name == "VARCHAR":
                notes += [f"{name} {note}" for note in labels.notes()]
        return notes

    def _rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        layout = self.layout
        width = len(layout.names)
        reader = _reader(islice(lines, layout.skipped_lines, None), layout.delimiter)
        end = 0
        for row in reader:
            line = layout.skipped_lines + end + 1
            if reader.line_num > end + 1 and any(_holds_rows(cell, layout) for cell in row):
                self._note("have an open quote, which makes the rows after it part of one cell", line)
            end = reader.line_num
            if len(row) == width and row[0] and row[0] != layout.names[0]:
                yield row
            elif not "".join(row).strip():
                continue
            elif unique_names(row) == layout.names:
                self._note("repeat the header, and are left out", line)
            elif "".join(row[width:]).strip():
                self._note("have more cells than the header, and are left out", line)
            else:
                if len(row) < width:
                    self._note("have too few cells", line)
                yield row[:width] + [""] * (width - len(row))

    def _note(self, what: str, line: int) -> None:
        self.has_odd_rows = True
        self._odd_counts[what] += 1
        if len(self._odd_lines[what]) < 5:
            self._odd_lines[what].append(line)

    def _learn(self, rows: list[list[str]]) -> list[list[str]]:
        self.count += len(rows)
        self.first_row = self.first_row or rows[0]
        for profile, labels, cells in zip(self._profiles, self.labels, zip(*rows, strict=True), strict=True):
            profile.add(cells)
            labels.add(cells)
        return rows


def is_footer(row: Sequence[str]) -> bool:
    """Whether a last row is a total, or a remark under the table."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if len(row) < 2 or not filled:
        return False
    if _TOTAL.fullmatch(filled[0]):
        return all(is_number(cell) for cell in filled[1:])
    if len(filled) > 1 or not row[0].strip():
        return False
    return bool(_REMARK.match(filled[0]))


def _holds_rows(cell: str, layout: Layout) -> bool:
    later_lines = cell.splitlines()[1:]
    return any(line.count(layout.delimiter) == len(layout.names) - 1 > 0 for line in later_lines)
