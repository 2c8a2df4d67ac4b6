"""What one edit did to a memory file, as it is stored, and how to take it back out of a later version."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Self
from zlib import crc32

from holdall.errors import Conflict, InvalidInput
from holdall.memory.page import Page, outline

FORMAT = 1
NEIGHBOURS = 3
"""How many lines on each side of a hunk help to find it again."""
MAX_COMPARED = 3_000
"""Past this many differing lines an edit is one hunk, because comparing them takes quadratic time."""

_WEIGHT_ABOVE = 1.1
"""Lines are more often added below a hunk than above it, so the lines above are the better guide."""
_WEIGHT_OF_BLANK = 0.1

Clean = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class Hunk:
    """One run of lines that an edit replaced."""

    line: int
    """How many lines of the new file come before it."""
    removed: list[str]
    added: list[str]
    above: list[int]
    """The lines before it, nearest first. They are checksums, so that a line that is deleted does not live on here."""
    below: list[int]
    heading: int
    """The checksum of the nearest line above that starts with `#`, or 0."""


@dataclass(frozen=True, slots=True)
class Change:
    """One recorded edit of a memory file, which `Memory.undo` can take back."""

    id: str
    at: str
    """When it was made, in UTC."""
    session: str | None
    path: str
    action: str
    """One of create, edit and delete."""
    hunks: list[Hunk]
    undoes: str | None = None
    style: dict[str, str | bool] = field(default_factory=dict)
    """The file's former `newline` and `bom`, where the change altered them."""
    part_of: str | None = None
    """The id of a change to another file, with which this one is undone."""
    masked: bool = False
    """The lines that it removed are recorded with masks in place of secrets."""

    @classmethod
    def between(cls, path: str, before: bytes | None, after: bytes | None, session: str | None = None) -> Self:
        old = Page.of(before)
        new = Page.of(after)
        action = "edit"
        if before is None:
            action = "create"
        elif after is None:
            action = "delete"
        style = {key: getattr(old, key) for key in ("newline", "bom") if getattr(old, key) != getattr(new, key)}
        at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return cls(os.urandom(4).hex(), at, session, path, action, compare(old.lines, new.lines), style=style)

    @classmethod
    def decode(cls, data: bytes, name: str) -> Self:
        try:
            stored = json.loads(data)
            if stored["format"] > FORMAT:
                raise ValueError("a newer Holdall wrote it")
            stored["hunks"] = [Hunk(*(hunk[key.name] for key in fields(Hunk))) for hunk in stored["hunks"]]
            stored.setdefault("part_of", None)
            stored.setdefault("masked", False)
            return cls(**{key.name: stored[key.name] for key in fields(cls)})
        except (ValueError, LookupError, TypeError) as error:
            raise InvalidInput(f"The record {name} cannot be read ({error}). Move it away to go on.") from error

    def encode(self) -> bytes:
        text = json.dumps({"format": FORMAT} | asdict(self), ensure_ascii=False)
        return text.encode("utf-8", "backslashreplace") + b"\n"

    @property
    def file_name(self) -> str:
        stamp = re.sub("[-:.]", "", self.at)
        return f"{stamp[:8]}/{stamp}-{self.id}.json"

    @property
    def added(self) -> list[str]:
        """The lines that it added, less the blank ones."""
        return [line for hunk in self.hunks for line in hunk.added if line.strip()]

    @property
    def removed(self) -> list[str]:
        """The lines that it removed, less the blank ones."""
        return [line for hunk in self.hunks for line in hunk.removed if line.strip()]

    def cleaned(self, clean: Clean) -> Self:
        """With its text passed through `clean`, so that a record does not keep a secret that the file has lost."""
        hunks = [
            replace(hunk, removed=clean_lines(clean, hunk.removed), added=clean_lines(clean, hunk.added))
            for hunk in self.hunks
        ]
        cleaned = replace(self, hunks=hunks)
        return replace(cleaned, masked=cleaned.removed != self.removed)

    def revert(self, data: bytes | None, clean: Clean = str) -> bytes | None:
        """The file as it is now, without this change. None is no file. `clean` is what the record went through."""
        if self.action == "delete" and data is not None:
            raise Conflict(f"There is a new {self.path}, which restoring the old one would replace.")
        page = Page.of(data)
        places = _locate_all(self.hunks, page.lines)
        if min(places, default=0) < 0:  # the file may hold a secret that the record does not
            places = _locate_all(self.hunks, [clean(line) for line in page.lines])
            if self.masked and min(places) >= 0:
                raise Conflict(f"Undoing this would put a mask in place of text in {self.path}. Edit the file instead.")

        lines = list(page.lines)
        untouched = len(lines)
        in_order = sorted(zip(places, self.hunks, strict=True), key=lambda pair: pair[0])
        for at, hunk in reversed(in_order):
            end = at + len(hunk.added)
            if at < 0 or end > untouched:
                raise Conflict(f"Another edit changed the same lines of {self.path}, and it would be lost.")
            lines[at + _lines_in_use(hunk, page.lines, at) : end] = hunk.removed
            untouched = at

        if self.action == "create" and not any(lines):
            return None
        newline = str(self.style.get("newline", page.newline))
        bom = bool(self.style.get("bom", page.bom))
        return Page(lines, newline, bom).data


def clean_lines(clean: Clean, lines: list[str]) -> list[str]:
    """The lines are cleaned together, because a private key takes several."""
    return clean("\n".join(lines)).split("\n") if lines else []


def compare(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    from difflib import SequenceMatcher

    same_end = _shared_start(old[::-1], new[::-1])
    same_start = _shared_start(old[: len(old) - same_end], new[: len(new) - same_end])
    was = list(old[same_start : len(old) - same_end])
    now = list(new[same_start : len(new) - same_end])
    steps: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(was), 0, len(now))]
    if max(len(was), len(now)) <= MAX_COMPARED:
        steps = SequenceMatcher(None, was, now).get_opcodes()

    headings = _headings(new)
    hunks = []
    for kind, was_start, was_end, now_start, now_end in steps:
        if kind != "equal":
            at = same_start + now_start
            above, below = _neighbours(new, at, same_start + now_end)
            hunks.append(Hunk(at, was[was_start:was_end], now[now_start:now_end], above, below, headings[at]))
    return hunks


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    for index, (was, now) in enumerate(zip(old, new, strict=False)):
        if was != now:
            return index
    return min(len(old), len(new))


def _neighbours(lines: Sequence[str], start: int, end: int) -> tuple[list[int], list[int]]:
    above = reversed(lines[max(start - NEIGHBOURS, 0) : start])
    below = lines[end : end + NEIGHBOURS]
    return list(map(_checksum, above)), list(map(_checksum, below))


def _headings(lines: Sequence[str]) -> list[int]:
    """For each place between lines, the checksum of the heading that it is under."""
    headings = [0]
    for line in lines:
        headings.append(_checksum(line) if line.startswith("#") else headings[-1])
    return headings


def _checksum(line: str) -> int:
    return crc32(line.strip().encode("utf-8", "surrogateescape")) & 0xFFFF


def _locate_all(hunks: list[Hunk], lines: list[str]) -> list[int]:
    headings = _headings(lines)
    return [_locate(hunk, lines, headings) for hunk in hunks]


def _locate(hunk: Hunk, lines: list[str], headings: list[int]) -> int:
    """Where the hunk's lines are, or -1. The same heading counts most, then the same neighbours, then nearness."""
    size = len(hunk.added)

    def likeness(at: int) -> tuple[bool, float, int]:
        above, below = _neighbours(lines, at, at + size)
        agreement = _WEIGHT_ABOVE * _agreement(hunk.above, above) + _agreement(hunk.below, below)
        return headings[at] == hunk.heading, agreement, -abs(at - hunk.line)

    starts = [at for at in range(len(lines) - size + 1) if not size or lines[at] == hunk.added[0]]
    matches = [at for at in starts if lines[at : at + size] == hunk.added]
    return max(matches, key=likeness, default=-1)


def _agreement(recorded: list[int], present: list[int]) -> float:
    """How well two lists of neighbours agree. Near lines count more than far ones, and blank lines little."""
    total = 0.0
    for distance, (was, now) in enumerate(zip(recorded, present, strict=False), 1):
        if was == now:
            total += (1 if was else _WEIGHT_OF_BLANK) / distance
    return total


def _lines_in_use(hunk: Hunk, lines: list[str], at: int) -> int:
    """How many of the hunk's lines must stay, because later facts have been put under a heading that it added."""
    end = at + len(hunk.added)
    _, below = _neighbours(lines, at, end)
    added_heading = any(line.startswith("#") for line in hunk.added)
    if hunk.removed or not added_heading or below == hunk.below:
        return 0
    part = next(part for part in outline(lines) if part.start < end <= part.end)
    later = [line for line in lines[end : part.end] if line.strip()]
    if not part.title or part.start < at or not later or _checksum(later[0]) in hunk.below:
        return 0
    first_fact = next((number for number in range(part.start + 1, end) if lines[number].strip()), end)
    return first_fact - at
