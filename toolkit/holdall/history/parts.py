"""The numbered files of a conversation."""

import re
from collections.abc import Iterable

from holdall.errors import HistoryError, NotFound
from holdall.history import markdown, markers
from holdall.history.records import Record
from holdall.storage import Files, Info

PART_BYTES = 128 * 1024
"""A part is full once it has this size. All writers agree on that, so two can never write to different parts."""

HEADER_BYTES = 2048
"""The marker at the top of a part lies within so many bytes."""

_NUMBERED = re.compile(r".*/[0-9]+\.md")
_MARKER_AT_LINE_START = re.compile(f"^{markers.PREFIX}", re.MULTILINE)


def part_path(folder: str, index: int) -> str:
    return f"{folder}/{index:04}.md"


def part_index(path: str) -> int:
    return int(path.rpartition("/")[2].removesuffix(".md"))


def is_numbered(path: str) -> bool:
    """Whether a file is named as a part is. Only its content can tell whether it is one."""
    return _NUMBERED.fullmatch(path) is not None


def list_parts(files: Files, folder: str) -> dict[str, str]:
    """The path and version of each part, in order."""
    return {info.path: info.version for info in parts_among(files, files.list(folder))}


def parts_among(files: Files, listed: Iterable[Info]) -> list[Info]:
    """The parts among the files of one folder, in order.

    A file that is out of sequence is opened, since it may be a person's own, such as 2024.md.
    """
    numbered = [info for info in listed if is_numbered(info.path) and not info.is_dir]
    numbered.sort(key=lambda info: part_index(info.path))
    parts = []
    expected = 1
    for info in numbered:
        if part_index(info.path) == expected or starts_as_part(files, info.path):
            parts.append(info)
            expected = part_index(info.path) + 1
    return parts


def read_part(files: Files, path: str, start: int = 0, end: int | None = None) -> list[Record]:
    """The whole records among some bytes of a part. A missing part has none."""
    try:
        return whole_records(files.read(path, start, end), path)
    except NotFound:
        return []


def whole_records(data: bytes, path: str) -> list[Record]:
    """For a reader that leaves it to others to report damage. A part that cannot be read has none."""
    try:
        return list(markdown.parse(data, path, on_damage=lambda _: None))
    except HistoryError:
        return []


def starts_as_part(files: Files, path: str) -> bool:
    try:
        return has_marker(files.read(path, 0, HEADER_BYTES))
    except NotFound:
        return False


def has_marker(data: bytes) -> bool:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # It is still ours, and reading it says how to mend it.
        return markers.PREFIX in data.decode("utf-16", "replace")
    return _MARKER_AT_LINE_START.search(markers.decode(data)) is not None


def continuation(next_index: int) -> str:
    """The last line of a full part. With it, the loss of the parts that follow can be noticed."""
    return f"<!-- The conversation goes on in {next_index:04}.md -->\n"
