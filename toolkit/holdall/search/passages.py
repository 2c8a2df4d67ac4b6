"""Files and conversations as passages: what is indexed, ranked and shown."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from holdall import clock, documents
from holdall.documents.kinds import HEAD
from holdall.documents.views import view_of
from holdall.errors import NotFound
from holdall.history import Record, markdown
from holdall.memory.documents import UNCONFIRMED
from holdall.messages import Message, Text, ToolCall, sendable
from holdall.search.sources import Source
from holdall.search.splitting import split
from holdall.storage import Files

MAX_BYTES = 256 * 1024 * 1024
"""Only this much of a file is indexed."""
BLOCK_BYTES = 4 * 1024 * 1024
"""A larger text file is read in blocks of this size."""

_STRAY_NULS = 4
"""A log may have this many NUL bytes near its start, and still be text."""
_LOOKUP_TOOLS = ("search", "grep")
_READING_TOOLS = (*_LOOKUP_TOOLS, "read_file", "ls", "glob")
_SEARCH_WITHOUT_PATHS = ('Conversation "', "No hits.", "There are no other conversations.")

logger = logging.getLogger("holdall")


class Voice(StrEnum):
    """Whose words a passage holds."""

    PERSON = "person"
    ANSWER = "answer"
    """A reply that calls no tool."""
    WORK = "work"
    """A tool call, what the model said beside one, or the task that it gave a subagent."""
    TOOL = "tool"
    FILE = "file"
    MENU_ENTRY = "menu entry"


SPEECH = (Voice.PERSON, Voice.ANSWER)
"""The voices that make a conversation's turns."""


class Passage(NamedTuple):
    line: int
    date: str | None
    voice: str
    text: str
    speaker: str | None = None
    turn: int | None = None
    """For speech: its message's number among the turns of this file."""
    pieces: int = 1
    """For speech: how many passages its message has."""
    page: int | None = None


def first_block(files: Files, source: Source) -> bytes:
    """What `passages` starts from. Fetching is apart from parsing, so that many fetches can run at once."""
    if _is_history_part(source) or source.info.size <= BLOCK_BYTES:
        return files.read(source.info.path)
    return files.read(source.info.path, 0, BLOCK_BYTES)


def passages(files: Files, source: Source, first: bytes) -> Iterator[Passage]:
    if _is_history_part(source):
        return _history_passages(files, source, first)
    return _file_passages(files, source, first)


def file_date(source: Source) -> str | None:
    if not source.info.modified:
        return None
    modified = datetime.fromtimestamp(source.info.modified, UTC)
    return clock.local_day(modified.isoformat(), source.timezone).isoformat()


def _is_history_part(source: Source) -> bool:
    return source.kind == "history" and source.info.path.endswith(".md")


def _file_passages(files: Files, source: Source, first: bytes) -> Iterator[Passage]:
    path = source.info.path
    day = file_date(source)
    voice = _file_voice(source)
    if source.menu_entry:
        yield Passage(1, day, Voice.MENU_ENTRY, sendable(source.menu_entry))

    view = view_of(path, first)
    if view is None and not _is_text(path, first):
        return
    blocks = chain([first], _later_blocks(files, source))
    if view == documents.PDF:
        yield from _pdf_passages(b"".join(blocks), day, voice)
        return

    text_blocks: Iterable[str]
    if view is None and (source.info.size > BLOCK_BYTES or b"\0" in first):
        text_blocks = codecs.iterdecode(blocks, "utf-8-sig", "replace")
    else:  # as `read_file` shows it, so that the lines are the same
        whole = documents.readable_text(path, b"".join(blocks)) or ""
        text_blocks = [whole.removeprefix("\ufeff")]
    for line, text in split(text_blocks):
        yield Passage(line, day, voice, text)


def _file_voice(source: Source) -> Voice:
    if source.kind == "results":
        return Voice.TOOL
    if source.info.path == UNCONFIRMED:  # Its facts came from tools, and no person has vouched for them.
        return Voice.WORK
    return Voice.FILE


def _is_text(path: str, first: bytes) -> bool:
    without_strays = first[:HEAD].replace(b"\0", b" ", _STRAY_NULS)
    return documents.kind_of(path, without_strays) == documents.TEXT


def _pdf_passages(data: bytes, day: str | None, voice: Voice) -> Iterator[Passage]:
    """Lines are counted as `read_file` shows them, with one more at the top of each page."""
    mark_line = 1
    for page, page_text in enumerate(documents.pdf_pages(data), 1):
        for line, text in split([page_text], mark_line + 1):
            yield Passage(line, day, voice, text, page=page)
        mark_line += page_text.count("\n") + 2


def _later_blocks(files: Files, source: Source) -> Iterator[bytes]:
    info = source.info
    if info.size > MAX_BYTES:
        logger.warning("Search covers the first %d MB of %s. Use grep for the rest.", MAX_BYTES >> 20, info.path)
    for start in range(BLOCK_BYTES, min(info.size, MAX_BYTES), BLOCK_BYTES):
        yield files.read(info.path, start, start + BLOCK_BYTES)


def _history_passages(files: Files, source: Source, data: bytes) -> Iterator[Passage]:
    path = source.info.path
    lines = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    records = _message_records(data, path)
    header = markdown.parse_header(data[:2000]) or {}
    workspace_path = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, files.mounts))})(?![\w.-])")

    calls: dict[str | None, ToolCall] = {}
    if records and records[0][1].role == "tool":  # its call is in the part before
        calls = {call.id: call for _, message in _part_before(files, path) for call in message.calls}

    turns = 0
    for record, message in records:
        calls |= {call.id: call for call in message.calls}
        call = calls.get(message.call_id)
        if call and _repeats_the_workspace(call, message, workspace_path):
            continue

        voice = _voice(message, is_subagent="parent" in header)
        speaker = sendable(message.name or (call.name if call else message.role))
        day = message_date(record, message, source.timezone)
        pieces = list(_message_pieces(record, message, lines))
        if voice in SPEECH:
            turns += 1
            yield from (Passage(line, day, voice, text, speaker, turns, len(pieces)) for line, text in pieces)
        else:
            yield from (Passage(line, day, voice, text, speaker) for line, text in pieces)


def _message_records(data: bytes, path: str) -> list[tuple[Record, Message]]:
    records = markdown.parse(data, path, logger.debug)
    return [(record, record.message) for record in records if record.message and not record.message.synthetic]


def _part_before(files: Files, path: str) -> list[tuple[Record, Message]]:
    folder, _, number = path.removesuffix(".md").rpartition("/")
    before = f"{folder}/{int(number) - 1:04}.md"
    try:
        return _message_records(files.read(before), before)
    except NotFound:
        return []


def _repeats_the_workspace(call: ToolCall, result: Message, workspace_path: re.Pattern[str]) -> bool:
    """Whether a result only shows files that are indexed themselves.

    Other programs have tools with the same names. Holdall's name a path in the workspace.
    """
    if call.name == "read_file":
        return workspace_path.search(call.arguments[:500]) is not None
    if call.name == "search" and result.text.startswith(_SEARCH_WITHOUT_PATHS):
        return True
    return call.name in _READING_TOOLS and workspace_path.search(result.text[:300]) is not None


def _voice(message: Message, *, is_subagent: bool) -> Voice:
    if message.role == "tool":
        return Voice.TOOL
    if message.role == "user" and not is_subagent:
        return Voice.PERSON
    if message.role != "assistant" or message.calls:
        return Voice.WORK
    if message.name:  # a talk between people is imported with each side's name, and one side as the assistant
        return Voice.PERSON
    return Voice.ANSWER


def message_date(record: Record, message: Message, timezone: str | None) -> str | None:
    """The day of the message's own timestamp, or else the day on which it was stored."""
    for moment in (message.timestamp, record.at):
        with suppress(ValueError, OverflowError):
            return clock.local_day(str(moment), timezone).isoformat()
    return None


def _message_pieces(record: Record, message: Message, lines: list[str]) -> Iterator[tuple[int, str]]:
    """The pieces of a message's texts and calls, each with its line in the file that has these `lines`."""
    lines_above = record.line
    for part in message.parts:
        if isinstance(part, Text) and not part.path:  # an offloaded text is indexed whole, in its own file
            stored = part.text
            shown = part.text
        elif isinstance(part, ToolCall) and part.name not in _LOOKUP_TOOLS:
            stored = part.arguments
            shown = f"{part.name} {part.arguments}"
        else:
            continue
        with suppress(ValueError):  # its first line was escaped, so the line that was reached so far has to do
            lines_above = lines.index(stored.partition("\n")[0], lines_above, record.end)
        yield from split([sendable(shown)], lines_above + 1)
        lines_above += stored.count("\n") + 1
