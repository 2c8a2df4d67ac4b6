"""A handoff points to lines of the history. After an edit by hand, those pointers follow their records."""

import re
from collections.abc import Mapping
from dataclasses import replace

from holdall.context.state import HandoffState
from holdall.errors import HistoryError
from holdall.history import Place
from holdall.history.log import Log
from holdall.history.notes import RestartNote

_POINTER = re.compile(r"/\S+\.md (?:lines \d+-\d+|offset=\d+ limit=\d+)")


def span(place: Place) -> str:
    return f"{place.path} lines {place.line}-{place.end}"


def page(place: Place) -> str:
    return f"{place.path} offset={place.line} limit={place.end - place.line}"


def relocated(note: RestartNote, log: Log) -> RestartNote:
    """`note` with the lines that its records have now."""
    state = HandoffState.from_json(note.state)
    moves: dict[str, str] = {}
    places = []
    for stored in state.places:
        old = Place.from_json(stored)
        try:
            new = log.relocate(old)
        except HistoryError:  # The conversation can go on without a part that has left the window.
            new = old
        if new:
            places.append(new.to_json())
        for spelling in (span, page):
            moves[spelling(old)] = spelling(new) if new else f"{old.path} (removed by hand)"
    if all(old == new for old, new in moves.items()):
        return note

    state.places = places
    state.spans = [_moved(text, moves) for text in state.spans]
    for quote in state.words:
        quote["place"] = _moved(quote["place"], moves)
    return replace(note, text=_moved(note.text, moves), state=state.to_json())


def _moved(text: str, moves: Mapping[str, str]) -> str:
    return _POINTER.sub(lambda found: moves.get(found[0], found[0]), text)
