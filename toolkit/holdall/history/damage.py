"""Finding what is missing or broken in a conversation. An edit that docs/history.md permits is not an error."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from holdall.errors import NotFound
from holdall.history import markdown, markers
from holdall.history.escaping import is_fenced
from holdall.history.parts import PART_BYTES, continuation, has_marker, part_index, part_path
from holdall.history.records import Record
from holdall.storage import Files
from holdall.storage.paths import HANDOFF_FILE, RESULTS, name_of

_NEWER_THAN_0_1 = re.compile(rb'\{"n":\d+,"at":"[^"]*","ms":')  # That release stored no milliseconds.
_STAND_IN = b"<!-- holdall:part -->"
# At the end of what a writer wrote, zeros stand for a write that never finished, and are no loss.
_ZEROS_INSIDE = re.compile(rb"\0(?!\0|\r?\n<!-- holdall:|\Z)")
_RESULT_NUMBER = re.compile(r"(?P<record>[0-9]{4,9})-[\w-]*-[0-9a-f]{8}\.\w+")


class Damage(NamedTuple):
    """Something that is missing or broken in a conversation's files."""

    text: str
    is_error: bool = True
    """False if no message that was once stored whole is lost by accident."""
    breaks_export: bool = False
    """An export would be wrong, and nothing in it would show that."""


@dataclass(slots=True)
class _PartReport:
    numbers: list[int] = field(default_factory=list)
    tears: list[tuple[int, str]] = field(default_factory=list)
    """Each record that was passed over, with how many whole records of the part come before it."""
    damage: list[Damage] = field(default_factory=list)
    goes_on: bool = False
    """It ends by naming the next part."""
    is_full: bool = False
    is_from_0_1: bool = False
    """That release never named the next part."""
    is_stand_in: bool = False
    """A person has put it in the place of a part that is lost."""


class Survey:
    """Reads parts of one conversation, in any order, and says what is wrong with them."""

    def __init__(self, files: Files, folder: str) -> None:
        self._files = files
        self._folder = folder
        self._reports: dict[int, _PartReport] = {}

    def read(self, data: bytes, path: str) -> list[Record]:
        index = part_index(path)
        report = _PartReport(goes_on=data.rstrip().endswith(continuation(index + 1).strip().encode()))
        report.is_full = len(data) >= PART_BYTES
        report.is_stand_in = data.strip() == _STAND_IN
        records: list[Record] = []
        for record in markdown.parse(data, path, lambda text: report.tears.append((len(records), text))):
            records.append(record)
        report.numbers = [record.number for record in records]
        report.is_from_0_1 = bool(records) and not _NEWER_THAN_0_1.search(data)
        if b"\0" in data and _ZEROS_INSIDE.search(data):
            report.damage.append(Damage(f"{path} has zero bytes in place of text, as a crash leaves."))
        if not records and not has_marker(data):
            report.damage.append(Damage(f"{path} is empty, or holds no history.", breaks_export=True))
        if not report.tears and not _is_utf_8(data):  # A tear may fall inside a character.
            report.damage.append(Damage(f"{path} has bytes that are not UTF-8. Save it as UTF-8."))
        conflict = _conflict_line(data)
        if conflict:
            text = f"{path}, line {conflict}: a git conflict is not resolved. Keep one side, and delete the markers."
            report.damage.append(Damage(text, breaks_export=True))
        self._reports[index] = report
        return records

    def findings(self, paths: Iterable[str]) -> list[Damage]:
        """What is wrong, given the paths of all the parts that there are."""
        found = list(self._missing_parts(paths))
        for index, report in sorted(self._reports.items()):
            found += report.damage
            found += self._torn_records(index, report)
            found += self._lost_end(index, report)
            found += self._misnumbered_records(index, report)
        return found

    def _missing_parts(self, paths: Iterable[str]) -> Iterator[Damage]:
        indexes = [0, *map(part_index, paths)]
        last = self._reports.get(indexes[-1])
        if last and self._goes_on(indexes[-1], last):
            indexes.append(indexes[-1] + 2)
        for before, after in pairwise(indexes):
            missing = part_path(self._folder, before + 1)
            if after - before == 2:
                yield Damage(f"{missing} is missing, with the messages that it held.", breaks_export=True)
            elif after - before > 2:
                yield Damage(f"{missing} to {after - 1:04}.md are missing, with their messages.", breaks_export=True)

    def _goes_on(self, index: int, report: _PartReport) -> bool:
        """Whether there was a part after this one. For release 0.1, only a result or a handoff from it can tell."""
        if report.goes_on:
            return True
        return report.is_full and report.is_from_0_1 and self._has_traces_after(index, report)

    def _has_traces_after(self, index: int, report: _PartReport) -> bool:
        last_number = max(report.numbers, default=0)
        for info in self._files.list(f"{RESULTS}/{name_of(self._folder)}"):
            named = _RESULT_NUMBER.fullmatch(name_of(info.path))
            if named and int(named["record"]) > last_number + 1:  # A crash can leave the file of the very next record.
                return True
        with suppress(NotFound):
            return part_path(self._folder, index + 1).encode() in self._files.read(f"{self._folder}/{HANDOFF_FILE}")
        return False

    def _torn_records(self, index: int, report: _PartReport) -> Iterator[Damage]:
        """A killed writer's record was never stored, so the next writer uses its number again. That is no loss."""
        numbers = [self._number_before(index), *report.numbers, self._number_after(index)]
        for place, text in report.tears:
            before = numbers[place]
            after = numbers[place + 1]
            is_replaced = after is not None and before in (None, after - 1)
            yield Damage(text, is_error=not is_replaced)

    def _lost_end(self, index: int, report: _PartReport) -> Iterator[Damage]:
        """A person may delete a part's last records, but then its last line is still there."""
        after = self._number_after(index)
        before = report.numbers[-1] if report.numbers else self._number_before(index)
        if after is None or before == after - 1:
            return
        if report.goes_on or report.is_from_0_1 or report.is_stand_in or report.tears or report.damage:
            return
        text = (
            f"{part_path(self._folder, index)} is cut short: the records before number {after} are gone. "
            f"If you deleted them, end it with the line {continuation(index + 1).strip()}."
        )
        yield Damage(text, breaks_export=True)

    def _misnumbered_records(self, index: int, report: _PartReport) -> Iterator[Damage]:
        path = part_path(self._folder, index)
        for before, number in pairwise([self._number_before(index), *report.numbers]):
            if before is None or number is None or number == before + 1:
                continue
            # A person may delete a record. A number that goes back means that two versions were merged.
            yield Damage(f"{path}: record {number} follows record {before}.", is_error=number <= before)

    def _number_before(self, index: int) -> int | None:
        """The number of the last record before a part, if that is known."""
        if index == 1:
            return 0
        report = self._reports.get(index - 1)
        return report.numbers[-1] if report and report.numbers else None

    def _number_after(self, index: int) -> int | None:
        report = self._reports.get(index + 1)
        return report.numbers[0] if report and report.numbers else None


def _is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _conflict_line(data: bytes) -> int | None:
    """The line of the first conflict marker that is not a message's own text."""
    if b"<<<<<<<" not in data:
        return None
    quoted: int | None = 0
    for section in markers.sections(markers.decode(data)):
        if section.kind not in markdown.INNER_KINDS:
            quoted = _quoted_conflicts(section)
        for found in markdown.CONFLICT_START.finditer(section.body):
            if quoted == 0 or not is_fenced(section.block()):
                return section.line + section.body.count("\n", 0, found.start())
            if quoted:
                quoted -= 1
    return None


def _quoted_conflicts(start: markers.Section) -> int | None:
    """How many conflicts the record that starts here was written with. None for release 0.1, which did not count."""
    try:
        count = int(start.values().get("conflicts", 0))
    except (ValueError, TypeError, RecursionError):
        return 0
    return count if _NEWER_THAN_0_1.search(str(start.json).encode()) else None
