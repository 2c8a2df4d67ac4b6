"""Listing conversations, the latest first, without reading them whole."""

import heapq
import logging
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from holdall.errors import HistoryError, InvalidInput, NotFound
from holdall.history import markdown
from holdall.history.inventory import REQUESTS_AT_ONCE, Conversation, identify, list_folders, map_files
from holdall.history.parts import HEADER_BYTES, part_index, part_path, parts_among
from holdall.history.records import stamp
from holdall.history.titles import TITLE_FILE, default_title, read_title, shortened
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY

_OUTCOME_CHARACTERS = 200
_TAIL_BYTES = 8192
_RECORD_TIME = re.compile(rb'^<!-- holdall:[a-z_]+ \{"n":\d+,"at":"([^"]*)"', re.MULTILINE)

logger = logging.getLogger("holdall")


@dataclass(frozen=True, slots=True)
class Overview:
    """What a list shows of one conversation. Times are in UTC, as in 2026-03-01T09:00:02Z."""

    name: str
    title: str
    started: str
    updated: str
    """The time of its last record."""
    outcome: str
    """The start of its last answer. Empty if it has none since the user's last message."""
    parent: str | None
    size: int
    """The bytes of all its files."""
    is_plan: bool = False


def names(files: Files) -> list[str]:
    """The names of all conversations and plan runs, subagents' and steps' too."""
    found = []
    for folder in list_folders(files, [HISTORY]):
        has_first_part = any(info.path == part_path(folder.history, 1) for info in folder.files)
        if has_first_part or folder.checkpoints or parts_among(files, folder.numbered):
            found.append(folder.name)
    return sorted(found)


def recent(
    files: Files, limit: int | None = None, offset: int = 0, *, children: bool = False, plans: bool = False
) -> list[Overview]:
    """One page of conversations, the latest first.

    Args:
        offset: How many to pass over.
        children: Also list the conversations of subagents and plan steps.
        plans: Also list the runs of plans.
    """
    if offset < 0 or (limit is not None and limit < 0):
        raise InvalidInput(f"A page's limit and offset cannot be negative, and they are {limit} and {offset}.")

    def is_listed(conversation: Conversation) -> bool:
        if not identify(files, conversation) or not conversation.has_history:
            return False
        return (children or not conversation.parent) and (plans or not conversation.checkpoints)

    listed = (pair for pair in _latest_first(files) if is_listed(pair[0]))
    page = list(islice(listed, offset, None if limit is None else offset + limit))
    return map_files(files, lambda pair: _overview(files, *pair), page)


def last_written(files: Files, conversation: Conversation) -> tuple[int, float]:
    """What orders conversations: the second of the last record, and then the time of its file.

    The record's own time comes first because it outlasts a copy, an import and an edit by hand.
    """
    last = _last_file(conversation)
    modified = last.modified or time.time()
    stamps = []
    if not conversation.checkpoints:
        with suppress(NotFound):
            stamps = _RECORD_TIME.findall(files.read(last.path, max(last.size - _TAIL_BYTES, 0)))
            stamps = stamps or _RECORD_TIME.findall(files.read(last.path))
    if not stamps:
        return int(modified), modified
    return int(min(_seconds(stamps[-1], modified), modified)), modified


def _latest_first(files: Files) -> Iterator[tuple[Conversation, int]]:
    """Each conversation with its time. No record is newer than its file, so only the newest files are opened."""
    unread = [folder for folder in list_folders(files) if folder.numbered or folder.checkpoints]
    unread.sort(key=_modified)
    read: list[tuple[int, float, str, Conversation]] = []
    while unread or read:
        while unread and (not read or int(_modified(unread[-1])) > -read[0][0]):
            batch = [unread.pop() for _ in range(min(len(unread), REQUESTS_AT_ONCE))]
            times = map_files(files, lambda conversation: last_written(files, conversation), batch)
            for conversation, (second, modified) in zip(batch, times, strict=True):
                heapq.heappush(read, (-second, -modified, conversation.folder, conversation))
        second, _, _, conversation = heapq.heappop(read)
        yield conversation, -second


def _last_file(conversation: Conversation) -> Info:
    """The last part or checkpoint. A numbered file that is out of sequence may be a person's own."""
    records = conversation.checkpoints or conversation.numbered
    in_order = sorted(records, key=lambda info: (len(info.path), info.path))
    if conversation.checkpoints:
        return in_order[-1]
    in_sequence = [info for index, info in enumerate(in_order, 1) if part_index(info.path) == index]
    return (in_sequence or in_order)[-1]


def _modified(conversation: Conversation) -> float:
    return _last_file(conversation).modified or time.time()


def _overview(files: Files, conversation: Conversation, updated: int) -> Overview:
    folder = conversation.history
    if any(info.path == f"{folder}/{TITLE_FILE}" for info in conversation.files):
        title = read_title(files, folder)
    else:
        title = default_title(files, folder)
    parts = parts_among(files, conversation.numbered)
    started = float(updated)
    outcome = ""
    with suppress(NotFound, HistoryError):
        if parts:
            first = _RECORD_TIME.search(files.read(parts[0].path, 0, HEADER_BYTES))
            started = _seconds(first[1], updated) if first else updated
            outcome = _outcome(files, parts)
    return Overview(
        name=conversation.name,
        title=title,
        started=stamp(started),
        updated=stamp(updated),
        outcome=outcome,
        parent=conversation.parent,
        size=conversation.size,
        is_plan=bool(conversation.checkpoints),
    )


def _outcome(files: Files, parts: list[Info]) -> str:
    for part in reversed(parts[-2:]):  # The last part may hold only a note.
        records = list(markdown.parse(files.read(part.path), part.path, logger.debug))
        for record in reversed(records):
            message = record.message
            if not message or message.synthetic:
                continue
            is_answer = message.role == "assistant" and not message.calls
            return shortened(message.text, _OUTCOME_CHARACTERS) if is_answer else ""
    return ""


def _seconds(written: bytes, otherwise: float) -> float:
    try:
        moment = datetime.fromisoformat(written.decode())
    except ValueError:
        return otherwise
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
