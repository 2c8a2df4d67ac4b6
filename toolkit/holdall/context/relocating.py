"""A handoff points to lines of the history. After an edit by hand, those pointers follow their records."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from holdall.context.state import HandoffState
from holdall.errors import HistoryError
from holdall.history import Place
from holdall.history.log import Log
from holdall.history.notes import RestartNote

_POINTER = re.compile(r"/\S+\.md (?:lines \d+-\d+|offset=\d+ limit=\d+)")
_SPAN = re.compile(r"(?P<path>/\S+\.md) lines (?P<line>\d+)-(?P<end>\d+)")
_PAGE = re.compile(r"(?P<path>/\S+\.md) offset=(?P<offset>\d+) limit=(?P<limit>\d+)")


def span(place: Place) -> str:
    return f"{place.path} lines {place.line}-{place.end}"


def page(place: Place) -> str:
    """The same spelling as `Item.place_in_history`, which is what a quote stores as its place."""
    return f"{place.path} offset={place.line} limit={place.end - place.line}"


def relocated(note: RestartNote, log: Log) -> RestartNote:
    """`note` with the lines that its records have now."""
    state = HandoffState.from_json(note.state)
    found = _find_places(state, log)
    moves = _moves(found)
    state.places = [new.to_json() for new in found.values() if new]
    state.spans = [_moved(text, moves) for text in state.spans]
    for quote in state.words:
        quote["place"] = _moved(quote["place"], moves)
    return replace(note, text=_moved(note.text, moves), state=state.to_json())


def _find_places(state: HandoffState, log: Log) -> dict[Place, Place | None]:
    """Where each place is now, or None if its records are gone."""
    found = {old: _relocate(old, log) for old in _places_of(state)}
    edited = {old.path for old, new in found.items() if not new or span(new) != span(old)}
    known = {span(place) for place in found}
    for text in state.spans:
        pointer = _SPAN.fullmatch(text)
        if pointer and text not in known:
            with suppress(HistoryError):
                old = _released_span(pointer, log, edited)
                found[old] = log.relocate(old)
    return found


def _relocate(place: Place, log: Log) -> Place | None:
    try:
        return log.relocate(place)
    except HistoryError:  # The conversation can go on without a part that has left the window.
        return place


def _released_span(pointer: re.Match[str], log: Log, edited: Collection[str]) -> Place:
    """Release 0.1 stored only the lines of a span. Once those have moved, the span stands for its whole part."""
    path = pointer["path"]
    line = int(pointer["line"])
    end = int(pointer["end"])
    records = log.places_in(path)
    starts = {record.line: record.first for record in records}
    ends = {record.end: record.last for record in records}
    if path not in edited and line in starts and end in ends:
        return Place(path, starts[line], ends[end], line, end)
    return Place(path, min(starts.values(), default=0), max(ends.values(), default=0), line, end)


def _moves(found: Mapping[Place, Place | None]) -> dict[str, str]:
    """The new text of each pointer that has changed."""
    moves = {}
    for old, new in found.items():
        for spelling in (span, page):
            moves[spelling(old)] = spelling(new) if new else f"{old.path} (removed by hand)"
    return {old: new for old, new in moves.items() if old != new}


def _places_of(state: HandoffState) -> list[Place]:
    """Release 0.1 stored no places, but each of its quotes has the number of its record."""
    places = [Place.from_json(stored) for stored in state.places]
    known = {page(place) for place in places}
    for quote in state.words:
        pointer = _PAGE.fullmatch(quote["place"])
        if pointer and quote["place"] not in known:
            line = int(pointer["offset"])
            places.append(Place(pointer["path"], quote["n"], quote["n"], line, line + int(pointer["limit"])))
    return places


def _moved(text: str, moves: Mapping[str, str]) -> str:
    return _POINTER.sub(lambda found: moves.get(found[0], found[0]), text)
