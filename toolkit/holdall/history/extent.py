"""Telling an offloaded file that was cut short or spoiled from one that a person has edited."""

import re
from typing import NamedTuple, Self
from zlib import crc32

from holdall.storage.paths import HISTORY, RESULTS

ERASED = "[erased]"
"""What stands where `Workspace.erase` took text out."""
ERASED_REASONING = "erased"
"""The source of the empty part that stands where it took a model's reasoning out."""
ERASED_IN_BASE64 = "W2VyYXNlZF0g"
"""`ERASED` and a space, in base64."""

SAMPLE_BYTES = 1024
"""So much of each end of a file is enough to measure it."""
_ZEROED = bytes(256)
_LFS_POINTER = b"version https://git-lfs"
_COMPARED_BYTES = 24
_LEFT_OUT = re.compile(r"\]\n(?P<start>.*)\n\[\.\.\. (?P<count>[\d,]+) characters left out \.\.\.\]\n(?P<end>.*)", re.S)


class Extent(NamedTuple):
    """A file's size, and checksums of its two ends. The checksums are too short to give away any text."""

    size: int
    start: int
    end: int

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls.from_ends(len(data), data[:SAMPLE_BYTES], data[-SAMPLE_BYTES:])

    @classmethod
    def from_ends(cls, size: int, start: bytes, end: bytes) -> Self:
        return cls(size, _checksum(_visible(start)[:_COMPARED_BYTES]), _checksum(_visible(end)[-_COMPARED_BYTES:]))

    @classmethod
    def from_preview(cls, preview: str) -> Self | None:
        """Release 0.1 stored no extent, but its previews show both ends and count the characters between them."""
        found = _LEFT_OUT.search(preview)
        if not found:
            return None
        if HISTORY in found[0] or RESULTS in found[0]:  # A rename changes such a path in the preview alone.
            return None
        start = found["start"].encode(errors="replace")
        end = found["end"].encode(errors="replace")
        left_out = int(found["count"].replace(",", ""))
        return cls.from_ends(len(start) + left_out + len(end), start, end)

    def fault_in(self, data: bytes) -> str | None:
        """What has happened to this file, if it is something that no edit by hand would do."""
        now = Extent.of(data)
        has_new_start = now.start != self.start
        if (has_new_start and data.startswith(_ZEROED)) or (now.end != self.end and data.endswith(_ZEROED)):
            return "has zero bytes in place of text, as a crash leaves"
        if has_new_start and data.startswith(_LFS_POINTER):
            return "is a Git LFS pointer, and not the file itself"
        if self._was_cut_to(data, now):
            return f"is cut short: it has {len(data):,} of {self.size:,} bytes"
        return None

    def _was_cut_to(self, data: bytes, now: "Extent") -> bool:
        """Whether `data` looks like the start of this file and no more. An edit by hand leaves the end in place."""
        if len(data) >= self.size:
            return False
        if has_erasure(data):  # That makes a file shorter too, but leaves its end unless the text stood there.
            ending = _visible(data[-SAMPLE_BYTES:])[-_COMPARED_BYTES - len(ERASED) :]
            return now.end != self.end and not has_erasure(ending)
        too_short_to_compare = len(_visible(data[:SAMPLE_BYTES])) < _COMPARED_BYTES
        if now.start != self.start and not too_short_to_compare:
            return False
        # A file of like rows ends the same wherever it is cut, so the loss of most of it counts too.
        return now.end != self.end or now.size < self.size / 2


def has_erasure(data: bytes) -> bool:
    """Whether `Workspace.erase` has left its mark in a file."""
    marks = [ERASED.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
    return any(mark in data for mark in (*marks, ERASED_IN_BASE64.encode()))


def _visible(data: bytes) -> bytes:
    """Without what an editor changes unasked: a byte order mark, line endings and trailing space."""
    return b"".join(data.removeprefix(b"\xef\xbb\xbf").split())


def _checksum(data: bytes) -> int:
    return crc32(data) & 0xFFFF
