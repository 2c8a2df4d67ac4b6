"""Files as passages: pieces small enough to rank and to show, each with its line."""

import codecs
import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from holdall.errors import NotFound
from holdall.history import Record, markdown
from holdall.messages import Text, ToolCall, sendable
from holdall.search.sources import Source
from holdall.storage import Files

CHARACTERS = 1_200
MAX_BYTES = 256 * 1024 * 1024
"""Only this much of a file is indexed."""

_BLOCK = 1024 * 1024
_BREAKS = (("\n#",), ("\n\n", "\n\r\n"), ("\n",), (". ", "。", "।", "? ", "! ", "},"), (" ", ",", "，", "、"))
_LOOKUPS = ("search", "grep")
_READERS = (*_LOOKUPS, "read_file", "ls", "glob")
logger = logging.getLogger("holdall")


class Passage(NamedTuple):
    line: int
    text: str
    date: str | None = None
    speaker: str | None = None
    role: str | None = None
    weight: float = 1.0
    """What its score is multiplied by."""


def first_block(files: Files, source: Source) -> bytes:
    """What `passages` starts from. Fetching is apart from parsing so that many fetches can run at once."""
    whole = source.kind == "history" or source.info.size <= _BLOCK
    return files.read(source.info.path, 0, None if whole else _BLOCK)


def passages(files: Files, source: Source, first: bytes) -> Iterator[Passage]:
    info = source.info
    if source.kind == "history":
        yield from _history(files, info.path, first)
        return
    if source.kind != "results" and (first.count(0, 0, 8192) > 4 or first.startswith(b"%PDF-")):
        return  # binary; a log may have a stray NUL or two
    if info.size > MAX_BYTES:
        logger.warning("Search covers the first %d MB of %s. Use grep for the rest.", MAX_BYTES >> 20, info.path)
    day = time.strftime("%Y-%m-%d", time.gmtime(info.modified)) if info.modified else None
    if source.card:
        yield Passage(1, sendable(source.card), day, weight=2.0)
    starts = range(_BLOCK, min(info.size, MAX_BYTES), _BLOCK)
    blocks = chain([first], (files.read(info.path, start, start + _BLOCK) for start in starts))
    for line, text in split(codecs.iterdecode(blocks, "utf-8-sig", "replace"), 1):
        yield Passage(line, text, day)


def split(pieces: Iterable[str], line: int) -> Iterator[tuple[int, str]]:
    """A text that starts at `line`, cut at the strongest break that leaves each passage at least half full."""
    text = ""
    for piece in chain(pieces, [None]):
        text, start = text + (piece or ""), 0
        while len(text) - start > (0 if piece is None else CHARACTERS):
            end = _cut(text, start) if len(text) - start > CHARACTERS else len(text)
            passage = text[start:end]
            if shown := passage.strip():
                yield line + passage.count("\n", 0, passage.index(shown[0])), shown.replace("\r\n", "\n")
            line, start = line + passage.count("\n"), end
        text = text[start:]


def _cut(text: str, start: int) -> int:
    for marks in _BREAKS:
        if (at := max(text.rfind(mark, start + CHARACTERS // 2, start + CHARACTERS) for mark in marks)) >= 0:
            return at + 1
    return start + CHARACTERS


def _history(files: Files, path: str, data: bytes) -> Iterator[Passage]:
    lines = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    ours = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, files.mounts))})(?![\w.-])")
    calls: dict[str | None, ToolCall] | None = None
    today, turn = None, 0 if path.endswith("/0001.md") else 99
    for record in markdown.parse(data, path, logger.debug):
        if not (message := record.message) or message.synthetic:
            continue
        if calls is None:
            calls = _calls(_part_before(files, path)) if message.role == "tool" else {}
        calls |= _calls([record])
        call = calls.get(message.call_id)
        # Other programs have tools with these names too. Ours name a path in the workspace.
        if call and call.name in _READERS and ours.search(_about(call, message.text)):
            continue
        speaker = sendable(message.name or (call.name if call else message.role))
        day, at = sendable(str(message.timestamp or record.at))[:10], record.line
        today, turn = day, turn + 1 if today in (None, day) else 1
        for part in message.parts:
            if isinstance(part, Text) and not part.path:  # an offloaded text is indexed whole, in its own file
                text = shown = part.text
            elif isinstance(part, ToolCall) and part.name not in _LOOKUPS:
                text, shown = part.arguments, f"{part.name} {part.arguments}"
            else:
                continue
            with suppress(ValueError):
                at = lines.index(text.partition("\n")[0], at, record.end)
            for line, piece in split([sendable(shown)], at + 1):
                weight = 1.0 if message.role == "tool" else _telling(piece, turn)
                yield Passage(line, piece, day, speaker, message.role, weight)
            at += text.count("\n") + 1


def _telling(text: str, turn: int) -> float:
    """A day's first turns bring the news or set the task. A turn that ends in a question asks more than it tells."""
    return (0.8 + 2.4 / (2 + turn)) * (0.7 if text.endswith(("?", "？", "؟")) else 1)


def _about(call: ToolCall, result: str) -> str:
    return call.arguments[:500] if call.name == "read_file" else result[:300]


def _calls(records: Iterable[Record]) -> dict[str | None, ToolCall]:
    return {call.id: call for record in records if record.message for call in record.message.calls}


def _part_before(files: Files, path: str) -> list[Record]:
    folder, _, name = path.removesuffix(".md").rpartition("/")
    with suppress(NotFound, ValueError):
        before = f"{folder}/{int(name) - 1:04}.md"
        return list(markdown.parse(files.read(before), before, logger.debug))
    return []
