"""From passages scored by their words to hits. Five rules decide the order, and all their weights are here.

1. Whose words they are matters: people's count most, and tool output and working notes least, each further
   one of them less than the one before.
2. A message gains from the turns around it, since a question and its answer seldom use the same words.
3. A message gains if the query names its speaker.
4. A long message counts once, and by how much of it is about the query.
5. Talk does not crowd out the one result or file that has a name in the query, or its rarest word.
"""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from holdall.messages import sendable
from holdall.search.index import is_a_name
from holdall.search.matching import holding_among, rarest_word
from holdall.search.names import find_names
from holdall.search.passages import Voice
from holdall.search.rows import Row, load_rows
from holdall.terms import essential_terms

# A file has no turns around it to gain from, which its weight makes up for.
VOICE_WEIGHTS: dict[str, float] = {
    Voice.PERSON: 2.0,
    Voice.ANSWER: 1.0,
    Voice.WORK: 0.3,
    Voice.TOOL: 0.3,
    Voice.FILE: 2.0,
    Voice.MENU_ENTRY: 4.0,
}
NEARBY_SHARES = {-2: 0.3, -1: 0.4, 1: 0.7, 2: 0.3}
"""What a message gains of the score of the turn this far from it."""
NAMED_SPEAKER_WEIGHT = 3.0
BEST_PASSAGE_SHARE = 0.5
"""A message's score is this much of its best passage's, and for the rest the average of all its passages."""
FURTHER_PASSAGE_WEIGHT = 0.3
"""For the passages of a message other than its best."""
FIRST_HITS = 5
"""So many hits are sure to be read."""
KEY_NAMES = 3
"""The fifth rule holds for this many names of a query."""


class _Turn(NamedTuple):
    conversation: str
    number: int


def rank(db: sqlite3.Connection, scores: Mapping[int, float], wanted: Collection[str]) -> list[Row]:
    """The best first, by the first four rules."""
    rows = load_rows(db, scores)
    final = {row.id: scores[row.id] for row in rows}
    final |= _speech_scores(db, [row for row in rows if row.turn], scores, wanted)

    working = [row.id for row in rows if row.voice in (Voice.WORK, Voice.TOOL)]
    for place, number in enumerate(sorted(working, key=final.__getitem__, reverse=True), 1):
        final[number] /= math.sqrt(place)
    rows.sort(key=lambda row: final[row.id] * VOICE_WEIGHTS[row.voice], reverse=True)
    return rows


def keep_key_words_in_view(db: sqlite3.Connection, rows: list[Row], query: str) -> None:
    """The fifth rule. A name is brought to the front, and the rarest word to the end of the first hits."""
    numbers = [row.id for row in rows]
    names = [name for name in find_names(sendable(query)) if name.is_certain]
    for name in reversed(names[:KEY_NAMES]):
        _bring_forward(rows, holding_among(db, name.spellings, numbers), place=0)
    rarest = rarest_word(db, query)
    if rarest:
        _bring_forward(rows, holding_among(db, [[rarest]], numbers), place=FIRST_HITS - 1)


def _bring_forward(rows: list[Row], holders: Collection[int], place: int) -> None:
    """Move the best of the holders to `place`, unless it is among the first hits. A turn has had its chance."""
    for position, row in enumerate(rows):
        if row.id in holders:
            if position >= FIRST_HITS and not row.turn:
                rows.insert(place, rows.pop(position))
            return


def _speech_scores(
    db: sqlite3.Connection, rows: list[Row], scores: Mapping[int, float], wanted: Collection[str]
) -> dict[int, float]:
    messages = _by_turn(db, rows)
    own = {turn: _message_score(passages, scores) for turn, passages in messages.items()}

    @cache
    def is_named(speaker: str | None) -> bool:
        return is_a_name(speaker) and not essential_terms(speaker or "").isdisjoint(wanted)

    final = {}
    for turn, passages in messages.items():
        score = own[turn]
        for distance, share in NEARBY_SHARES.items():
            score += share * own.get(_Turn(turn.conversation, turn.number + distance), 0)
        best = max(passages, key=lambda row: scores[row.id])
        if is_named(best.speaker):
            score *= NAMED_SPEAKER_WEIGHT

        for row in passages:
            final[row.id] = FURTHER_PASSAGE_WEIGHT * min(scores[row.id], score)
        final[best.id] = score
    return final


def _message_score(passages: list[Row], scores: Mapping[int, float]) -> float:
    each = [scores[row.id] for row in passages]
    average = sum(each) / passages[0].pieces
    return BEST_PASSAGE_SHARE * max(each) + (1 - BEST_PASSAGE_SHARE) * average


def _by_turn(db: sqlite3.Connection, rows: list[Row]) -> dict[_Turn, list[Row]]:
    """A conversation is stored in parts, each of which counts its turns from 1. Here they count through."""
    turns_before = dict(
        db.execute(
            "SELECT id, sum(turns) OVER (PARTITION BY conversation ORDER BY length(path), path) - turns FROM sources"
            " WHERE conversation IN (SELECT value FROM json_each(?)) AND turns > 0",
            [json.dumps(list({row.conversation for row in rows}))],
        )
    )
    messages = defaultdict(list)
    for row in rows:
        messages[_Turn(row.conversation, turns_before[row.source] + row.turn)].append(row)
    return messages
