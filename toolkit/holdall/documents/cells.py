"""What type a column of text cells has: numbers and dates as people write them, or else text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

MISSING = ("", "-", "–", "—", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
"""What stands for no value in a column of numbers or dates."""
MAX_DIGITS = 18
"""A longer whole number is a code, and stays text."""
MAX_SCALE = 9
"""Numbers with more decimal places are measurements, and become floats."""

ISO = "ISO"
_DATE_FORMATS = (ISO, "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")

UNITS = "$€£¥₹₩₽%"
_SPACES = " \u00a0\u202f"
_SEPARATOR = "\x1f"
_ALL_NINES = bytes.maketrans(b"012345678", b"999999999")
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?"
    r"|\d\d?[./]\d\d?[./]\d{4}|\d{4}/\d\d?/\d\d?"
    r"|\d\d?[ -][A-Z][a-z]{2}[ -]\d{4}|[A-Z][a-z]{2} \d\d?, \d{4}"
)
_PHONE = re.compile(r"\+[\d ]{8,}")
_IP_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_BOOLEANS = ("true", "false")


def _number(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    unit = f"[{_SPACES}]?[{UNITS}]?[{_SPACES}]?"
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands_mark}'’{_SPACES}][0-9]{{3}})+"
    digits = rf"(?=\{decimal_mark}?[0-9])(?P<whole>{whole})?(?:\{decimal_mark}(?P<fraction>[0-9]+))?"
    return re.compile(rf"[-−+(]?{unit}[-−(]?{digits}(?P<exponent>[eE][-+]?[0-9]{{1,3}})?{unit}[-)]?")


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}


def is_number(cell: str) -> bool:
    return any(number.fullmatch(cell) for number in _NUMBERS.values()) and not _PHONE.fullmatch(cell)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether it is a number or a date, and so unlike the name of a column."""
    return is_number(cell) or is_date(cell)


@dataclass(slots=True)
class ColumnType:
    """A DuckDB type, and how the cells spell its values."""

    name: str = "VARCHAR"
    decimal_mark: str = "."
    scale: int = 0
    is_plain: bool = True
    """No number has a thousands separator, a unit or an unusual sign."""
    unit: str = ""
    date_format: str = ISO
    missing: list[str] = field(default_factory=list)
    """The words for no value that the column uses."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know to trust a sum. Each goes on from the column's name."""

    def value(self, cell: str) -> str | float | bool | None:
        """A cell as a query sees it, for an example."""
        cell = cell.strip()
        if self.name == "VARCHAR":
            return cell or None
        if cell in MISSING:
            return None
        if self.name == "BOOLEAN":
            return cell.lower() == "true"
        if self.date_format != ISO:
            return datetime.strptime(cell, self.date_format).date().isoformat()
        number = _NUMBERS[self.decimal_mark].fullmatch(cell)
        if number is None:
            return cell
        sign = "-" if re.search("(?<![eE])[-−(]", cell) else ""
        whole = sign + re.sub(r"\D", "", number["whole"] or "0")
        if self.name == "BIGINT":
            return int(whole)
        return float(f"{whole}.{number['fraction'] or 0}{number['exponent'] or ''}")


class ColumnProfile:
    """Sees a column's cells in batches, in bounded memory.

    Cells are counted by shape: with every digit as 9, except a leading zero. A million prices have a few shapes.
    """

    def __init__(self) -> None:
        self._shapes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._date_formats = list(_DATE_FORMATS)
        self._is_prose = False

    def add(self, cells: Sequence[str]) -> None:
        if self._is_prose or not cells:
            return
        shapes = _shapes_of(cells)
        if len(shapes) != len(cells):
            self._is_prose = True
            return
        counts = Counter(shapes)
        if not counts.keys() <= self._examples.keys():
            self._examples = dict(zip(shapes, cells, strict=True)) | self._examples
        self._shapes += counts
        # Counting the shapes of free text would cost time and memory, and tell nothing.
        common = [shape.strip() for shape, _ in self._shapes.most_common(100) if shape.strip() not in MISSING]
        self._is_prose = bool(common) and not any(is_value(shape) or shape.lower() in _BOOLEANS for shape in common)
        if any(is_date(shape) for shape in common):
            dates = {cell.strip() for cell in set(cells)}.difference(MISSING)
            self._date_formats = [form for form in self._date_formats if _all_parse(dates, form)]

    def decimal_mark(self) -> str | None:
        """The decimal mark, if the numbers here can be read in only one way."""
        marks = self._possible_marks(self._present())
        return marks[0] if len(marks) == 1 else None

    def type(self, usual_mark: str = ".", doubtful: str = "") -> ColumnType:
        """`usual_mark` is the decimal mark where the cells do not show it, as with 1,234 and 1.234.

        If such a cell has one of the characters in `doubtful`, a note says how it was read.
        """
        shapes = self._present()
        if not shapes:
            return ColumnType()
        if marks := self._possible_marks(shapes):
            column = self._number_type(shapes, usual_mark if usual_mark in marks else marks[0])
            if len(marks) > 1:
                column.notes += self._ambiguity(shapes, usual_mark, doubtful)
        elif all(shape.lower() in _BOOLEANS for shape in shapes):
            column = ColumnType("BOOLEAN")
        elif all(is_date(shape) for shape in shapes):
            column = self._date_type(shapes)
        else:
            column = ColumnType(notes=self._why_text(shapes))
        column.missing = sorted({shape.strip() for shape in self._shapes}.intersection(MISSING) - {""})
        if column.missing and column.name != "VARCHAR":
            column.notes.append(f"has {' and '.join(map(repr, column.missing))}, read as NULL.")
        return column

    def _present(self) -> dict[str, str]:
        """Each shape that is not a missing value, with a cell that has it."""
        if self._is_prose:
            return {}
        return {shape.strip(): cell.strip() for shape, cell in self._examples.items() if shape.strip() not in MISSING}

    def _possible_marks(self, shapes: dict[str, str]) -> list[str]:
        is_addresses = all(_IP_ADDRESS.fullmatch(shape) for shape in shapes)
        if is_addresses or not all(is_number(shape) for shape in shapes):
            return []
        return [mark for mark, number in _NUMBERS.items() if all(number.fullmatch(shape) for shape in shapes)]

    def _number_type(self, shapes: dict[str, str], mark: str) -> ColumnType:
        units = sorted({character for shape in shapes for character in shape if character in UNITS})
        if len(units) > 1:
            return ColumnType(notes=[f"is text, because it mixes {' and '.join(units)}."])
        column = ColumnType("BIGINT", mark)
        digits = 0
        has_exponent = False
        for shape in shapes:
            parts = _NUMBERS[mark].fullmatch(shape)
            assert parts
            digits = max(digits, sum(map(str.isdigit, parts["whole"] or "")))
            column.scale = max(column.scale, len(parts["fraction"] or ""))
            has_exponent = has_exponent or bool(parts["exponent"])
        column.is_plain = all(re.fullmatch(rf"-?\d*(\{mark}\d+)?([eE][-+]?\d+)?", shape) for shape in shapes)
        if digits > MAX_DIGITS:
            return ColumnType()
        if has_exponent or column.scale > MAX_SCALE:
            column.name = "DOUBLE"
        elif column.scale:
            column.name = "DECIMAL"
        if units:
            column.unit = units[0]
            column.notes.append(f"is in {column.unit}.")
        return column

    def _ambiguity(self, shapes: dict[str, str], mark: str, doubtful: str) -> list[str]:
        unclear = [cell for cell in shapes.values() if set(cell) & set(doubtful)]
        if not unclear:
            return []
        return [
            f"is ambiguous: {unclear[0]!r} was read with {mark!r} as the decimal mark. If not, it is 1,000 times off."
        ]

    def _date_type(self, shapes: dict[str, str]) -> ColumnType:
        example = next(iter(shapes.values()))
        if not self._date_formats:
            return ColumnType(notes=[f"is text, because its dates, like {example!r}, are not all valid in one format."])
        if len(self._date_formats) > 1:
            return ColumnType(notes=[f"is text: it is ambiguous whether {example!r} has the day or the month first."])
        has_time = any(":" in shape for shape in shapes)
        return ColumnType("TIMESTAMP" if has_time else "DATE", date_format=self._date_formats[0])

    def _why_text(self, shapes: dict[str, str]) -> list[str]:
        """A few odd cells in a column of numbers or dates are worth naming."""
        odd = [shape for shape in shapes if not is_value(shape)]
        if not odd:
            if any(map(_IP_ADDRESS.fullmatch, shapes)):
                return []  # An address such as 192.168.100.200 only looks like a number.
            examples = " and ".join(map(repr, list(shapes.values())[:2]))
            return [f"is text, because its values are written in different ways, like {examples}."]
        if all(shape.isdigit() for shape in odd):
            return []  # Codes with leading zeros.
        counts: Counter[bool] = Counter()
        for shape, count in self._shapes.items():
            if shape.strip() in shapes:
                counts[is_value(shape.strip())] += count
        if counts[False] > counts[True]:
            return []
        return [f"is text, because of values like {shapes[odd[0]][:40]!r}. try_cast makes those NULL."]


def _shapes_of(cells: Sequence[str]) -> list[str]:
    joined = _SEPARATOR + _SEPARATOR.join(cells)
    data = joined.encode("utf-8", "replace").replace(b"\x1f0", b"\x1f\0").replace(b"\x1f 0", b"\x1f \0")
    return data.translate(_ALL_NINES).replace(b"\0", b"0").decode().split(_SEPARATOR)[1:]


def _all_parse(dates: set[str], form: str) -> bool:
    try:
        for date in dates:
            if form == ISO:
                datetime.fromisoformat(date)
            else:
                datetime.strptime(date, form)
    except ValueError:
        return False
    return True


def pattern_of(column: ColumnType) -> str:
    """An RE2 pattern for the numbers that this type holds exactly."""
    whole = f"0|[1-9][0-9]{{0,{MAX_DIGITS - 1}}}"
    ending = ""
    if column.name == "DECIMAL":
        ending = f"([{column.decimal_mark}][0-9]{{1,{column.scale}}})?"
    elif column.name == "DOUBLE":
        ending = f"([{column.decimal_mark}][0-9]+)?([eE][-+]?[0-9]+)?"
    if column.is_plain:
        return f"-?({whole}){ending}"
    thousands_mark = "," if column.decimal_mark == "." else "."
    grouped = f"[1-9][0-9]{{0,2}}([{thousands_mark}'’{_SPACES}][0-9]{{3}}){{1,5}}"
    unit = f"[{column.unit}{_SPACES}]{{0,2}}"
    return f"[-−(]?{unit}[-−]?({whole}|{grouped}){ending}{unit}[-)]?"


def column_types(profiles: Sequence[ColumnProfile], delimiter: str) -> list[ColumnType]:
    """A file has one decimal mark, so the columns that show it settle those that do not."""
    shown = {profile.decimal_mark() for profile in profiles} - {None}
    if len(shown) == 1:
        mark = shown.pop()
        assert mark
        return [profile.type(mark) for profile in profiles]
    if delimiter == ";":
        return [profile.type(",", doubtful=".,") for profile in profiles]
    if delimiter == "," and not shown:
        return [profile.type(".", doubtful=",") for profile in profiles]
    return [profile.type(".", doubtful=".,") for profile in profiles]
