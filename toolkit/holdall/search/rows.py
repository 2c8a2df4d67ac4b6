"""Reading passages and conversations back from the index."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from holdall.history.names import session_name
from holdall.search.filters import Filter
from holdall.search.hit import Hit
from holdall.search.passages import Voice

_COLUMNS = "p.id, source, line, text, date, voice, speaker, turn, pieces, page, s.path, kind, conversation"
_STARTS_A_FILE_OR_TURN = """iif(
    speaker IS NULL,
    place = 0,
    NOT EXISTS (SELECT 1 FROM passages b WHERE b.source = p.source AND b.place = p.place - 1 AND b.turn = p.turn)
)"""


class Row(NamedTuple):
    id: int
    source: int
    line: int
    text: str
    date: str | None
    voice: str
    speaker: str | None
    turn: int | None
    pieces: int
    page: int | None
    path: str
    kind: str
    conversation: str


def load_rows(db: sqlite3.Connection, numbers: Iterable[int]) -> list[Row]:
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM json_each(?) j JOIN passages p ON p.id = j.value JOIN sources s ON s.id = p.source",
        [json.dumps(list(numbers))],
    )
    return [Row._make(row) for row in rows]


def newest_rows(db: sqlite3.Connection, only: Filter, limit: int) -> list[Row]:
    """The starts of turns, then those of files, then tool calls and results. In each group the newest comes first."""
    select, values = only.select(_COLUMNS)
    order = f"turn IS NULL, voice != '{Voice.FILE}', date DESC, p.id DESC"
    rows = db.execute(f"{select} AND {_STARTS_A_FILE_OR_TURN} ORDER BY {order} LIMIT ?", [*values, limit])
    return [Row._make(row) for row in rows]


def conversations(db: sqlite3.Connection, only: Filter, limit: int) -> list[str]:
    """The names of those in which a person said something that the filter passes, the latest first."""
    select, values = only.select("conversation")
    query = f"{select} AND voice = ? GROUP BY conversation ORDER BY max(date) DESC, max(p.id) DESC LIMIT ?"
    return [session_name(folder) for (folder,) in db.execute(query, [*values, Voice.PERSON, limit])]


def conclusions(db: sqlite3.Connection, numbers: Iterable[int], only: Filter) -> Iterator[int]:
    """For each of these passages that a person said, the start of the answer, if tool calls lie between the two."""
    for row in load_rows(db, numbers):
        if row.voice != Voice.PERSON:
            continue
        has_worked = False
        for number, voice, turn in _after(db, row, only):
            if voice == Voice.ANSWER and has_worked:
                yield number
            if turn:
                break
            has_worked = True


def _after(db: sqlite3.Connection, row: Row, only: Filter) -> Iterator[tuple[int, str, int | None]]:
    """The id, voice and turn of each passage that follows a turn in its conversation, read part by part."""
    select, values = only.select("p.id, voice, turn")
    yield from db.execute(
        f"{select} AND source = ? AND p.id > ? AND turn IS NOT ? ORDER BY place",
        [*values, row.source, row.id, row.turn],
    )
    later_parts = "SELECT id FROM sources WHERE conversation = ? AND kind = 'history' AND path > ? ORDER BY path"
    for (part,) in db.execute(later_parts, [row.conversation, row.path]).fetchall():
        yield from db.execute(f"{select} AND source = ? ORDER BY place", [*values, part])


def unanswered_message(db: sqlite3.Connection, conversation: str) -> list[int]:
    """The passages of a conversation's last turn, if a person said it."""
    last_part = db.execute(
        "SELECT id, turns FROM sources WHERE conversation = ? AND turns > 0 ORDER BY length(path) DESC, path DESC",
        [conversation],
    ).fetchone()
    if not last_part:
        return []
    rows = db.execute("SELECT id FROM passages WHERE source = ? AND turn = ? AND voice = ?", [*last_part, Voice.PERSON])
    return [number for (number,) in rows]


def distinct_hits(rows: Iterable[Row]) -> Iterator[Hit]:
    """A skill comes once, and so does a text that one file, or one speaker on one day, repeats."""
    seen: set[object] = set()
    for row in rows:
        key: object = (row.conversation or row.path, row.text, row.speaker, row.date)
        if row.kind == "skills":
            key = row.path
        if key not in seen:
            seen.add(key)
            session = session_name(row.conversation) or None
            yield Hit(row.path, row.line, row.text, row.date, row.speaker, row.kind, session, row.page)
