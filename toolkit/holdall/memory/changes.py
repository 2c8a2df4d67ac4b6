"""What one edit did to a memory file, as it is stored, and how to take it back out of a later version."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from operator import eq
from typing import Self
from zlib import crc32

from holdall.errors import Conflict, InvalidInput
from holdall.memory.page import Page, outline
from holdall.secrets import MASK

FORMAT = 1
CONTEXT = 3
MAX_COMPARED = 3_000
"""Past this many differing lines an edit is one hunk: comparing them takes quadratic time."""


@dataclass(frozen=True, slots=True)
class Hunk:
    line: int
    """How many lines of the new file come before it."""
    removed: list[str]
    added: list[str]
    above: list[int]
    """Checksums of the lines around it, nearest first: a line that a person deletes must not live on here."""
    below: list[int]
    heading: int
    """The checksum of the nearest line above that starts with `#`, or 0."""


@dataclass(frozen=True, slots=True)
class Change:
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

    @classmethod
    def between(
        cls, path: str, before: bytes | None, after: bytes | None, session: str | None, undoes: str | None
    ) -> Self:
        old, new = Page.of(before), Page.of(after)
        action = "create" if before is None else "delete" if after is None else "edit"
        style = {key: getattr(old, key) for key in ("newline", "bom") if getattr(old, key) != getattr(new, key)}
        at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return cls(os.urandom(4).hex(), at, session, path, action, compare(old.lines, new.lines), undoes, style)

    @classmethod
    def decode(cls, data: bytes, name: str) -> Self:
        try:
            stored = json.loads(data)
            if stored["format"] > FORMAT:
                raise ValueError("a newer Holdall wrote it")
            stored["hunks"] = [Hunk(*(hunk[key.name] for key in fields(Hunk))) for hunk in stored["hunks"]]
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

    def cleaned(self, removed: Callable[[str], str], added: Callable[[str], str]) -> Self:
        """With its text passed through these, so that a record does not keep a secret that the file has lost."""

        def through(clean: Callable[[str], str], lines: list[str]) -> list[str]:
            return lines and clean("\n".join(lines)).split("\n")

        hunks = [replace(h, removed=through(removed, h.removed), added=through(added, h.added)) for h in self.hunks]
        return replace(self, hunks=hunks)

    def revert(self, data: bytes | None) -> bytes | None:
        """The file as it is now, without this change. None is no file."""
        if self.action == "delete" and data is not None:
            raise Conflict(f"There is a new {self.path}, which restoring the old one would replace.")
        page = Page.of(data)
        lines, sums, under = list(page.lines), list(map(_checksum, page.lines)), _headings(page.lines)
        places, untouched = [_locate(hunk, lines, sums, under) for hunk in self.hunks], len(lines)
        for at, hunk in sorted(zip(places, self.hunks, strict=True), key=lambda pair: pair[0])[::-1]:
            if at < 0 and MASK in "".join(hunk.added):
                raise Conflict(f"Those lines held a secret, which records do not keep. Edit {self.path} by hand.")
            if at < 0 or at + len(hunk.added) > untouched:
                raise Conflict(f"Another edit changed the same lines of {self.path}, and it would be lost.")
            lines[at + _in_use(hunk, page.lines, at) : at + len(hunk.added)], untouched = hunk.removed, at
        if self.action == "create" and not any(lines):
            return None
        return Page(lines, str(self.style.get("newline", page.newline)), bool(self.style.get("bom", page.bom))).data


def compare(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    tail = _shared(old[::-1], new[::-1])
    head = _shared(old[: len(old) - tail], new[: len(new) - tail])
    was, now = list(old[head : len(old) - tail]), list(new[head : len(new) - tail])
    steps: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(was), 0, len(now))]
    if max(len(was), len(now)) <= MAX_COMPARED:
        steps = SequenceMatcher(None, was, now).get_opcodes()
    under = _headings(new)
    return [
        Hunk(
            head + start, was[first:last], now[start:end], *_around(new, head + start, head + end), under[head + start]
        )
        for kind, first, last, start, end in steps
        if kind != "equal"
    ]


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _around(lines: Sequence[str], start: int, end: int) -> tuple[list[int], list[int]]:
    above, below = lines[max(start - CONTEXT, 0) : start][::-1], lines[end : end + CONTEXT]
    return list(map(_checksum, above)), list(map(_checksum, below))


def _headings(lines: Sequence[str]) -> list[int]:
    """For each place between lines, the checksum of the heading that it is under."""
    return list(accumulate(lines, lambda last, line: _checksum(line) if line[:1] == "#" else last, initial=0))


def _checksum(line: str) -> int:
    return crc32(line.strip().encode("utf-8", "surrogateescape")) & 0xFFFF


def _locate(hunk: Hunk, lines: list[str], sums: list[int], under: list[int]) -> int:
    """Where the hunk's lines are, or -1. The same heading counts most, then the same neighbours, then nearness."""
    size = len(hunk.added)

    def likeness(at: int) -> tuple[bool, float, int]:
        sides = (hunk.above, sums[max(at - CONTEXT, 0) : at][::-1]), (hunk.below, sums[at + size : at + size + CONTEXT])
        score = sum(
            weight * (1 if was else 0.1) / distance  # a blank line, whose checksum is 0, says little
            for weight, side in zip((1.1, 1), sides, strict=True)
            for distance, (was, now) in enumerate(zip(*side, strict=False), 1)
            if was == now
        )
        return under[at] == hunk.heading, score, -abs(at - hunk.line)

    starts = [at for at in range(len(lines) - size + 1) if not size or lines[at] == hunk.added[0]]
    return max((at for at in starts if lines[at : at + size] == hunk.added), key=likeness, default=-1)


def _in_use(hunk: Hunk, lines: list[str], at: int) -> int:
    """How many of the hunk's lines must stay, because later facts have been put under a heading that it added."""
    end = at + len(hunk.added)
    if hunk.removed or _around(lines, at, end)[1] == hunk.below or not any(line[:1] == "#" for line in hunk.added):
        return 0
    part = next(part for part in outline(lines) if part.start < end <= part.end)
    later = [line for line in lines[end : part.end] if line.strip()]
    if not part.title or part.start < at or not later or _checksum(later[0]) in hunk.below:
        return 0
    return next((number for number in range(part.start + 1, end) if lines[number].strip()), end) - at
