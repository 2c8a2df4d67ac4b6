"""Pages of a file of any size, found by line or by byte, in bounded memory."""

import codecs
import re
import threading
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from holdall import tokens
from holdall.errors import InvalidInput
from holdall.storage.backend import Info
from holdall.storage.files import Files

CURSOR = 1_000_000_000
"""An offset below this counts lines. From here on, it is this plus a position in bytes."""
HEAD = 8192
"""How many of a file's first bytes tell what kind it is."""

_BLOCK = 1 << 18  # the spacing of the line index, and the largest page
_UNDECODED = re.compile("[\udc80-\udcff]")


class Page(NamedTuple):
    text: str
    start: int
    end: int
    """With `start`, the page's bytes in the file."""
    line: int
    """How many line breaks come before it."""
    total: int | None
    """The lines in the file. None if it is too large to count them unasked."""
    next: int | None
    """The offset of the next page, always larger than this page's. None at the end of the file."""
    exact: bool
    """False if bytes that are not UTF-8 are shown as U+FFFD."""


@dataclass(slots=True)
class _Index:
    head: bytes | None = None
    breaks: list[int] = field(default_factory=lambda: [0])
    """The line breaks before each block, as far as the file has been scanned."""
    open_end: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=256)
def _index(url: str, info: Info) -> _Index:
    return _Index()


class PagedFile:
    """One version of a file. What a read learns about its lines serves later reads, which then fetch one range."""

    def __init__(self, files: Files, info: Info) -> None:
        self.files, self.info = files, info
        backend = files.backend(info.path)
        self._index = _index(backend.url, info) if info.size > _BLOCK else _Index()
        self._stride, self._counted_up_to = (8 << 20, 32 << 20) if backend.remote else (1 << 20, 1 << 30)
        self._start, self._data = 0, b""

    @property
    def head(self) -> bytes:
        if self._index.head is None:
            self._index.head = self._read(0, HEAD)
        return self._index.head

    def page(self, offset: int, limit: int | None, budget: int) -> Page:
        """At most `limit` lines and `budget` tokens. It ends with a whole line, unless its first line is too long."""
        start, line = self.locate(offset)
        data = self._read(start, min(max(budget, 1) * 16, _BLOCK))
        whole = start + len(data) >= self.info.size
        raw = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(data, final=whole)
        text = _UNDECODED.sub("\ufffd", raw)
        length = tokens.fit(text, budget)
        if not whole or length < len(text):
            length = text.rfind("\n", 0, length) + 1 or length
        if limit and text.count("\n", 0, length) >= limit:
            length = _after_breaks(text, limit)
        text, raw = text[:length], raw[:length]
        end = start + len(raw.encode("utf-8", "surrogateescape"))
        onward = line + text.count("\n") if offset < CURSOR and text.endswith("\n") else CURSOR + end
        more = bool(text) and end < self.info.size
        return Page(text, start, end, line, self._total(), onward if more else None, text == raw)

    def locate(self, offset: int) -> tuple[int, int]:
        """The byte at which an offset points, and the number of line breaks before it."""
        if offset < 0:
            raise InvalidInput("offset is the number of lines to skip, so it cannot be negative.")
        breaks = self._index.breaks
        if self.info.size <= self._counted_up_to:
            self._scan(self.info.size)
        if offset >= CURSOR:
            position = min(offset - CURSOR, self.info.size)
            self._scan(position)
            block, inside = divmod(position, _BLOCK)
            line = breaks[block] + self._read(block * _BLOCK, inside).count(b"\n")
        else:
            while breaks[-1] < offset and self._scanned < self.info.size:
                self._scan(self._scanned + 1)
            block, position, line = max(bisect_left(breaks, offset) - 1, 0), self.info.size, offset
            if offset <= breaks[-1]:
                data = self._read(block * _BLOCK, _BLOCK).decode("latin-1")
                position = block * _BLOCK + _after_breaks(data, offset - breaks[block])
        if position >= self.info.size and offset:
            raise InvalidInput(f"offset {offset} is past the end of {self.info.path}, which has {self._total()} lines.")
        return position, line

    @property
    def _scanned(self) -> int:
        return (len(self._index.breaks) - 1) * _BLOCK

    def _total(self) -> int | None:
        with self._index.lock:
            return self._index.breaks[-1] + self._index.open_end if self._scanned >= self.info.size else None

    def _scan(self, end: int) -> None:
        with self._index.lock:
            breaks = self._index.breaks
            while (start := self._scanned) < end:
                data = self._read(start, self._stride)
                for at in range(0, min(self._stride, self.info.size - start), _BLOCK):
                    breaks.append(breaks[-1] + data.count(b"\n", at, at + _BLOCK))
                self._index.open_end = not data.endswith(b"\n")

    def _read(self, start: int, length: int) -> bytes:
        """Fetches ahead, so that finding a line and reading the page there take one request."""
        end = min(start + length, self.info.size)
        if start < end and not self._start <= start < end <= self._start + len(self._data):
            ahead = min(max(end, start + 2 * _BLOCK), self.info.size)
            self._start, self._data = start, self.files.read(self.info.path, start, ahead)
        return self._data[start - self._start : end - self._start]


def _after_breaks(text: str, count: int) -> int:
    return len(text) - len(text.split("\n", count)[-1])
