"""Listing conversations, the latest first, without reading them whole."""

import heapq
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from holdall.errors import InvalidInput, NotFound
from holdall.history.inventory import REQUESTS_AT_ONCE, Conversation, identify, list_folders, map_files, relisted
from holdall.history.names import find_folder
from holdall.history.parts import part_index, part_path, parts_among, read_part
from holdall.history.records import Record, stamp
from holdall.history.titles import TITLE_FILE, read_title, shortened, title_from
from holdall.messages import Message
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY

_OUTCOME_CHARACTERS = 200
_SAMPLE_BYTES = 4096  # So much of a part's start or end is read first. It is usually enough.
_FILE_TIME_PRECISION = 1.0  # Seconds. A record can seem this much newer than its file.
_RECORD_TIME = re.compile(rb'^<!-- holdall:[a-z_]+ \{"n":\d+,"at":"([^"]*)"(?:,"ms":(\d+))?', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Overview:
    """What a list shows of one conversation.

    Times are in UTC, as in 2026-03-01T09:00:02Z. A message's `timestamp` that names no zone is given without the Z.
    """

    name: str
    title: str
    started: str
    updated: str
    """The time of its last record. Here and in `started`, a message's own `timestamp` is preferred."""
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


def overviews(files: Files, names: Sequence[str]) -> list[Overview]:
    """The conversations of these names, in this order. Those that are gone are left out."""

    def look_up(name: str) -> Overview | None:
        conversation = relisted(files, Conversation(find_folder(files, name)))
        if not conversation.has_history:
            return None
        return _overview(files, conversation, last_written(files, conversation)[0])

    return [overview for overview in map_files(files, look_up, names) if overview]


def last_written(files: Files, conversation: Conversation) -> tuple[float, float]:
    """What orders conversations: the time of the last record, and then the time of its file.

    The record's own time comes first because it outlasts a copy, an import and an edit by hand.
    """
    modified = _modified(conversation)
    last = _last_file(conversation)
    times = []
    if not conversation.checkpoints:
        with suppress(NotFound):
            times = _RECORD_TIME.findall(files.read(last.path, max(last.size - _SAMPLE_BYTES, 0)))
            times = times or _RECORD_TIME.findall(files.read(last.path))
    if not times:
        return modified, modified
    at, milliseconds = times[-1]
    written = _seconds(at.decode(errors="replace"), modified) + int(milliseconds or 0) / 1000
    if written >= modified + _FILE_TIME_PRECISION:  # The writer's clock was ahead.
        return modified, modified
    return written, modified


def _latest_first(files: Files) -> Iterator[tuple[Conversation, float]]:
    """Each conversation with its time. No record is newer than its file, so only the newest files are opened."""
    unread = [folder for folder in list_folders(files) if folder.numbered or folder.checkpoints]
    unread.sort(key=_modified)
    heap: list[tuple[float, float, str, Conversation]] = []  # The times are negated, to put the latest on top.
    while unread or heap:
        while unread and (not heap or _modified(unread[-1]) + _FILE_TIME_PRECISION > -heap[0][0]):
            batch = [unread.pop() for _ in range(min(len(unread), REQUESTS_AT_ONCE))]
            times = map_files(files, lambda conversation: last_written(files, conversation), batch)
            for conversation, (written, modified) in zip(batch, times, strict=True):
                heapq.heappush(heap, (-written, -modified, conversation.folder, conversation))
        negated, _, _, conversation = heapq.heappop(heap)
        yield conversation, -negated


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


def _overview(files: Files, conversation: Conversation, updated: float) -> Overview:
    parts = parts_among(files, conversation.numbered)
    opening = _opening(files, parts[0]) if parts else []
    last_said = _last_said(files, parts)
    first_said = next((record.message for record in opening if record.message), None)

    started = _seconds(opening[0].at, updated) if opening else updated
    title = title_from(opening)
    if any(info.path == f"{conversation.history}/{TITLE_FILE}" for info in conversation.files):
        title = read_title(files, conversation.history)
    outcome = ""
    if last_said and last_said.role == "assistant" and not last_said.calls:
        outcome = shortened(last_said.text, _OUTCOME_CHARACTERS)
    return Overview(
        name=conversation.name,
        title=title,
        started=_own_time(first_said) or stamp(started),
        updated=_own_time(last_said) or stamp(updated),
        outcome=outcome,
        parent=conversation.parent,
        size=conversation.size,
        is_plan=bool(conversation.checkpoints),
    )


def _opening(files: Files, first_part: Info) -> list[Record]:
    """The first records, up to the user's first message at least."""
    records = read_part(files, first_part.path, 0, _SAMPLE_BYTES)
    if title_from(records) or first_part.size <= _SAMPLE_BYTES:
        return records
    return read_part(files, first_part.path)


def _last_said(files: Files, parts: list[Info]) -> Message | None:
    for part in reversed(parts[-2:]):  # The last part may hold only a note.
        starts = {max(part.size - _SAMPLE_BYTES, 0), 0}
        for start in sorted(starts, reverse=True):
            for record in reversed(read_part(files, part.path, start)):
                if record.message and not record.message.synthetic:
                    return record.message
    return None


def _own_time(message: Message | None) -> str | None:
    if not message or not message.timestamp:
        return None
    try:
        moment = datetime.fromisoformat(message.timestamp)
    except ValueError:
        return None
    if moment.tzinfo is None:
        return moment.isoformat(timespec="seconds")
    return stamp(moment.timestamp())


def _seconds(written: str, otherwise: float) -> float:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return otherwise
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
