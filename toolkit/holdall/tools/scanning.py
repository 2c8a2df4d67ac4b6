"""Searching one file of any size, in bounded memory."""

import codecs
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from holdall import documents
from holdall.documents.encodings import UTF8, is_utf8
from holdall.history.redactor import Redact
from holdall.storage.pages import CURSOR
from holdall.tools.masking import is_safe_cut, safe_cut
from holdall.tools.patterns import LONGEST_MATCH, OutOfTime, Pattern

BLOCK = 4 << 20
MARGIN = LONGEST_MATCH
MAX_DISTINCT = 100_000

_AROUND = 200  # bytes shown on each side of a match
_CONTINUATION = bytes(range(0x80, 0xC0))

Read = Callable[[int, int], bytes]


class Line(NamedTuple):
    number: int
    text: str
    origin: str = ""


class Hit(NamedTuple):
    line: int
    """Counted from 1."""
    text: str
    """The line, or the part of a long one around the match, with "…" where it is cut."""
    offset: int
    """Opens the file where `text` starts."""
    around: tuple[Line, ...] = ()
    """The lines before and after it."""
    origin: str = ""
    """Its speaker in a conversation, or its page in a PDF."""


@dataclass(slots=True)
class Scan:
    """What one file holds."""

    hits: list[Hit] = field(default_factory=list)
    matches: int = 0
    lines: int = 0
    """The lines with a match."""
    in_copies: int = 0
    """The matches that were left out, because their lines are copies."""
    texts: Counter[bytes] = field(default_factory=Counter)
    is_complete: bool = True
    encoding: str = UTF8


@dataclass(frozen=True, slots=True)
class Search:
    pattern: Pattern
    deadline: float
    count_until: float
    """After this time, a file that has given all its hits is not counted to its end."""
    context: int = 0
    keeps_texts: bool = False
    redact: Redact | None = None
    """The hook that the result will pass through."""

    def scan(
        self, read: Read, size: int, most: int, start: tuple[int, int] = (0, 0), copies: Container[int] = ()
    ) -> Scan:
        """Count every match and keep the first `most` hits.

        `start` is a byte, and the line breaks before it. `copies` are the numbers of lines to leave out.
        """
        scanner = _Scanner(self, most, start[1], copies)
        try:
            for block in _blocks(read, size, start[0], decodes=not self.pattern.is_ascii_text):
                scanner.scan(block)
        except OutOfTime:
            scanner.found.is_complete = False
        return scanner.found


class _Block(NamedTuple):
    """Part of a file with a margin on each side. The matches that start from `begin` and before `end` are its own."""

    data: bytes
    begin: int
    end: int
    position: int
    """Where `begin` is in the file."""
    is_last: bool
    encoding: str = UTF8

    def in_file(self, place: int) -> int:
        if self.encoding == UTF8 or place < self.begin:
            return self.position + place - self.begin
        as_stored = self.data[self.begin : place].decode(errors="ignore").encode(self.encoding, "replace")
        return self.position + len(as_stored)


def _blocks(read: Read, size: int, position: int, *, decodes: bool) -> Iterator[_Block]:
    while position < size:
        base = max(position - MARGIN, 0)
        data = read(base, min(position + BLOCK + MARGIN, size))
        if base == 0 and data.startswith(codecs.BOM_UTF8):
            base = len(codecs.BOM_UTF8)
            position = max(position, base)
            data = data[base:]
        begin = position - base
        is_last = len(data) <= begin + BLOCK or base + len(data) >= size
        end = len(data) if is_last else _boundary(data, begin + BLOCK)
        if decodes and not data.isascii() and not is_utf8(data[begin:end]):
            before, own, after = (documents.decode(part) for part in (data[:begin], data[begin:end], data[end:]))
            start = before.text.encode()
            middle = own.text.encode()
            whole = start + middle + after.text.encode()
            yield _Block(whole, len(start), len(start) + len(middle), position, is_last, own.encoding)
        else:
            yield _Block(data, begin, end, position, is_last)
        position = size if is_last else base + end


def _boundary(data: bytes, near: int) -> int:
    """A place to end a block: after a line if one ends nearby, and else between two characters."""
    line_end = data.rfind(b"\n", near - MARGIN, near)
    if line_end >= 0:
        return line_end + 1
    return _next_character(data, near)


def _next_character(data: bytes, place: int) -> int:
    """`place`, or just after it if it is inside a character."""
    ahead = data[place : place + 3]
    return place + len(ahead) - len(ahead.lstrip(_CONTINUATION))


class _Scanner:
    def __init__(self, search: Search, most: int, breaks: int, copies: Container[int]) -> None:
        self.found = Scan()
        self._search = search
        self._most = most
        self._copies = copies
        self._breaks = breaks  # line breaks before the block
        self._carried_match = 0  # how far the last block's last match ran into this one
        self._line_is_counted = False  # the block starts inside a line that already has a match

    def scan(self, block: _Block) -> None:
        found = self.found
        search = self._search
        data = block.data
        if block.encoding != UTF8:
            found.encoding = block.encoding
        # An empty match can also be at the very end of a file that has no final line break.
        stop = block.end + (block.is_last and not data.endswith(b"\n"))
        line_end = _line_end(data, block.begin) if self._line_is_counted else -1
        shown_until = 0
        counted = block.begin
        end = 0
        for start, end in search.pattern.spans(data, block.begin + self._carried_match, stop, search.deadline):
            if self._copies:
                self._breaks += data.count(b"\n", counted, start)
                counted = start
                if self._breaks + 1 in self._copies:
                    found.in_copies += 1
                    continue
            if start > line_end:
                found.lines += 1
                line_end = _line_end(data, start)
            elif start == end:
                continue
            found.matches += 1
            if search.keeps_texts:
                self._count_text(data, start, min(end, start + 2 * _AROUND))
            if len(found.hits) >= self._most:
                if time.monotonic() > search.count_until:
                    raise OutOfTime
            elif start >= shown_until:
                self._breaks += data.count(b"\n", counted, start)
                counted = start
                hit, shown_until = self._hit(block, start, end)
                found.hits.append(hit)
        if not block.is_last:
            self._breaks += data.count(b"\n", counted, block.end)
            self._carried_match = max(end - block.end, 0)
            self._line_is_counted = line_end >= block.end

    def _count_text(self, data: bytes, start: int, end: int) -> None:
        text = data[start:end]
        redact = self._search.redact
        if redact and not (is_safe_cut(data, start, redact) and is_safe_cut(data, end, redact)):
            text = b"[part of masked data]"
        if len(self.found.texts) < MAX_DISTINCT or text in self.found.texts:
            self.found.texts[text] += 1

    def _hit(self, block: _Block, start: int, end: int) -> tuple[Hit, int]:
        """The hit for a match, and where a match must start to need a hit of its own."""
        data = block.data
        redact = self._search.redact
        left = data.rfind(b"\n", max(start - _AROUND - 1, 0), start) + 1
        is_deep = left == 0 and start > _AROUND
        if is_deep:
            left = safe_cut(data, _next_character(data, start - _AROUND), redact, forward=False)
            left = data.rfind(b"\n", left, start) + 1 or left
        reach = min(end, start + _AROUND) + _AROUND
        right = _line_end(data, start, reach + 1)  # Beyond `reach` if the line goes on.
        text = _shown(data, left, reach, redact)
        line = self._breaks + 1
        around = _lines_around(data, start, line, self._search.context, redact)
        if is_deep:
            hit = Hit(line, "…" + text, CURSOR + block.in_file(left), around)
        else:
            hit = Hit(line, text, self._breaks, around)
        if right > reach:
            return hit, max(end, reach - _AROUND // 4)
        return hit, right + 1


def _line_end(data: bytes, start: int, stop: int | None = None) -> int:
    found = data.find(b"\n", start, stop)
    return len(data) if found < 0 else found


def _shown(data: bytes, start: int, reach: int, redact: Redact | None) -> str:
    """A line from `start`, cut near `reach` if it goes on."""
    end = _line_end(data, start, reach + 1)
    ending = ""
    if end > reach:
        reach = safe_cut(data, _next_character(data, reach), redact, forward=True)
        end = min(_line_end(data, start, reach), reach)
        ending = "…"
    return documents.decode(data[start:end]).text.rstrip("\r") + ending


def _lines_around(data: bytes, place: int, line: int, count: int, redact: Redact | None) -> tuple[Line, ...]:
    if not count:
        return ()
    starts = {line: data.rfind(b"\n", 0, place) + 1}
    for number in range(line - 1, max(line - count, 1) - 1, -1):
        if starts[number + 1] == 0:
            break
        starts[number] = data.rfind(b"\n", 0, starts[number + 1] - 1) + 1
    for number in range(line + 1, line + count + 1):
        start = _line_end(data, starts[number - 1]) + 1
        if start >= len(data):
            break
        starts[number] = start
    del starts[line]
    return tuple(Line(number, _shown(data, at, at + 2 * _AROUND, redact)) for number, at in sorted(starts.items()))
