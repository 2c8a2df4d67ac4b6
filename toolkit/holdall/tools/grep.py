"""Searching files of any size and number, and sharing a token budget among what is found."""

import codecs
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from holdall import tokens
from holdall.errors import HoldallError, InvalidInput
from holdall.messages import sendable
from holdall.storage import Files, Info
from holdall.storage.pages import CURSOR, PagedFile
from holdall.tools import listing
from holdall.tools.reading import kind_of

MAX_HITS = 200

_CHUNK, _OVERLAP = 4 << 20, 1 << 16
_AROUND = 200  # bytes shown on each side of a match
_BATCH, _REMOTE_READERS = 32, 16
_LINE_END = re.compile(r"(\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*+\])|\$")
_CONTINUATION = bytes(range(0x80, 0xC0))


class Hit(NamedTuple):
    line: int
    """Counted from 1."""
    text: str
    """The line, or the part of a long one around the match, with "…" where it is cut."""
    offset: int
    """Opens the file where `text` starts."""


@dataclass(slots=True)
class Found:
    hits: dict[str, list[Hit]] = field(default_factory=dict)
    more: dict[str, int] = field(default_factory=dict)
    """For a file with further matches, the offset of the first of them."""
    notes: list[str] = field(default_factory=list)
    """What was not searched, or not as asked."""


def grep(
    files: Files,
    pattern: str,
    path: str = "/",
    glob: str | None = None,
    *,
    ignore_case: bool = False,
    literal: bool = False,
    offset: int = 0,
    most: int = MAX_HITS,
    seconds: float = 60.0,
) -> Found:
    """Match line by line. Each file that matches gives at least one hit, and enough for its share of `most`."""
    found, skipped, deadline = Found(), [], time.monotonic() + seconds
    regex = _compile(pattern, literal, ignore_case, found.notes)
    start = (0, 0)
    if offset:
        if (top := listing.find(files, path)).is_dir:
            raise InvalidInput("offset needs the path of one file.")
        start = PagedFile(files, top).locate(offset)

    def search(limit: int, info: Info) -> list[Hit] | str:
        try:
            return list(islice(_hits(files, info, regex, start, deadline), limit + 1))
        except HoldallError as error:
            return str(error)

    candidates, room = listing.glob(files, glob, path), most
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        while time.monotonic() < deadline and (batch := list(islice(candidates, _BATCH))):
            limit = max(room, most // (len(found.hits) + 1), 1)
            remote = any(files.backend(info.path).remote for info in (batch[0], batch[-1]))
            for info, hits in zip(batch, (pool.map if remote else map)(partial(search, limit), batch), strict=True):
                if isinstance(hits, str):
                    skipped.append(hits)
                elif hits:
                    found.hits[info.path], room = hits[:limit], room - len(hits)
                    if len(hits) > limit:
                        found.more[info.path] = hits[limit].offset
    if not found.hits and not regex.options.literal and re.search(r"(?<!\\)[([$?+]", pattern):
        found.notes.append("The pattern is a regex: put \\ before any of ( ) [ $ ? + that is meant as text.")
    if time.monotonic() >= deadline:
        found.notes.append(f"Stopped after {seconds:g} s, so not all was searched. Narrow the path.")
    if skipped:
        found.notes.append(f"{len(skipped):,} file(s) not searched. First: {skipped[0][:200]}")
    return found


def show(found: Found, budget: int) -> str:
    """Each file gets its first hit before any gets its second. What is left out is said."""
    notes = [f"[{note}]" for note in found.notes]
    if not found.hits:
        return sendable("\n".join(["No matches.", *notes]))
    budget -= tokens.count("\n".join(notes)) + min(budget // 4, 150)
    turns = sorted((rank, path) for path, hits in found.hits.items() for rank in range(len(hits)))[:MAX_HITS]
    # A file's first hit also pays for its path, and for the line that says where its other hits start.
    costs = [_line(found.hits[path][rank]) + ("" if rank else f"\n{path}\n{_onward(CURSOR)}") for rank, path in turns]
    counts = Counter(path for _, path in turns[: max(listing.fitting(costs, budget), 1)])
    lines = []
    for path, count in counts.items():
        hits = found.hits[path]
        lines += [path, *map(_line, hits[:count])]
        if (onward := hits[count].offset if count < len(hits) else found.more.get(path)) is not None:
            lines.append(_onward(onward))
    if left := Counter(path.rpartition("/")[0] for path in found.hits if path not in counts):
        folders = [f"{count:,} in {folder}" for folder, count in left.most_common(5)]
        where = ", ".join(folders[: listing.fitting(folders, min(budget // 8, 100))])
        notes.insert(0, f"[{left.total():,} more files match{where and ': ' + where}. Narrow the path or glob.]")
    return sendable("\n".join(lines + notes))


def _line(hit: Hit) -> str:
    return f"{hit.line}{f' (offset={hit.offset})' * (hit.offset >= CURSOR)}: {hit.text}"


def _onward(offset: int) -> str:
    return f"[More: grep this file with offset={offset}]"


def _compile(pattern: str, literal: bool, ignore_case: bool, notes: list[str]) -> Any:
    listing.check_length(pattern)
    compile_regex = partial(listing.compile_regex, case_sensitive=not ignore_case, never_nl=True)
    if "\n" in pattern or r"\n" in pattern:
        notes.append("A match never spans lines.")
    if not literal:
        try:
            compile_regex(pattern)
            return compile_regex("(?m)" + _LINE_END.sub(lambda token: token[1] or r"(?:\r?$)", pattern))
        except InvalidInput as error:
            notes.append(f"Not a valid RE2 regex ({error}), so it was taken as plain text.")
    return compile_regex(pattern, literal=True)


def _hits(files: Files, info: Info, regex: Any, start: tuple[int, int], deadline: float) -> Iterator[Hit]:
    """Each chunk is read with some of its neighbours, and reports the matches that start in it."""
    resume, breaks = start
    for first in range(resume, info.size, _CHUNK):
        if time.monotonic() > deadline:
            return
        base = max(first - _AROUND - 1, 0)
        data = files.read(info.path, base, min(first + _CHUNK + _OVERLAP, info.size))
        if first == 0 and (kind := kind_of(info.path, data)) != "text":
            raise InvalidInput(f"{info.path} is not UTF-8 text ({kind}).")
        if base == 0 and data.startswith(codecs.BOM_UTF8):
            base, data = 3, data[3:]
        counted, stop = max(first - base, 0), min(first + _CHUNK - base, len(data) + (data[-1:] != b"\n"))
        at = max(resume - base, counted)
        while at < stop and (match := regex.search(data, at)) and match.start() < stop:
            breaks += data.count(b"\n", counted, match.start())
            counted = match.start()
            text, deep, at = _excerpt(data, match.start(), match.end(), info.size - base)
            resume = base + at
            yield Hit(breaks + 1, text, breaks if deep is None else CURSOR + base + deep)
        if first + _CHUNK < info.size:
            breaks += data.count(b"\n", counted, stop)


def _excerpt(data: bytes, start: int, end: int, file_end: int) -> tuple[str, int | None, int]:
    """The text around a match; where it starts, unless with its line; and where to search on."""
    left = data.rfind(b"\n", max(start - _AROUND - 1, 0), start) + 1
    deep = not left and start > _AROUND
    if deep:
        left = start - len(data[start - _AROUND : start].lstrip(_CONTINUATION))
    reach = min(min(end, start + _AROUND) + _AROUND, len(data))
    right = data.find(b"\n", start, reach + 1)
    cut = right < 0 and reach < file_end
    right = reach if right < 0 else right
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(data[left:right], final=not cut)
    onward = max(end, right - _AROUND // 4) if cut else right + 1
    return "…" * deep + text.rstrip("\r") + "…" * cut, left if deep else None, onward
