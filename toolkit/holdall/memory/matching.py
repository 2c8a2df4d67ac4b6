"""Finding where a conversation has the words of a fact, and how unlikely that is to be chance."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from math import log2
from typing import NamedTuple

from holdall.memory import words

_UNSEEN_TEXT = 8_000
"""A short text says little about how common its words are. So they count as absent from this many more characters."""


class Source(NamedTuple):
    confirmed: bool
    conversation: str | None = None
    message: int | None = None
    via: str | None = None
    """For a fact that is not confirmed: the tool or client that it came from."""


@dataclass(slots=True)
class Passage:
    """One message's text, folded."""

    text: str
    source: Source
    is_recent: bool = False
    """It came after the user last spoke."""
    has_media: bool = False
    is_endorsed: bool = False
    """It is a reply that the user told the model to remember."""
    quotes_memory: bool = False
    """It is from a search of the workspace, which also finds the facts in memory."""
    _parts: dict[Callable[[str], str], "Passage"] = field(default_factory=dict, repr=False)
    _places: dict[str, list[int]] = field(default_factory=dict, repr=False)

    def part(self, select: Callable[[str], str]) -> "Passage":
        """What `select` keeps of the text. An edit of many lines asks the same of each passage many times."""
        if select not in self._parts:
            self._parts[select] = Passage(select(self.text), self.source)
        return self._parts[select]

    def places(self, keyword: str) -> list[int]:
        if keyword not in self._places:
            self._places[keyword] = words.places(keyword, self.text)
        return self._places[keyword]


class Match(NamedTuple):
    found: frozenset[str] = frozenset()
    share: float = 0.0
    """Of the keywords that were looked for."""
    surprise: float = 0.0
    """In bits: chance alone would put these keywords together in one of 2**surprise texts of this length."""
    passage: Passage | None = None


def best_match(keywords: Collection[str], passages: list[Passage], width: int, doubled: Collection[str] = ()) -> Match:
    """The `width` characters whose keywords are least likely to be there by chance. Of equals, the newest.

    The keywords in `doubled` count twice.
    """
    length = sum(len(passage.text) for passage in passages)
    bits = {}
    for keyword in keywords:
        if count := sum(len(passage.places(keyword)) for passage in passages):
            bits[keyword] = log2(1 + (length + _UNSEEN_TEXT) / (count * width))
            if keyword in doubled:
                bits[keyword] *= 2
    tries = log2(1 + length / width)

    best = Match()
    for passage in reversed(passages):
        for found in _said_together(bits, passage, width):
            surprise = sum(bits[keyword] for keyword in sorted(found)) - tries
            if surprise > best.surprise or not best.passage:
                best = Match(found, len(found) / len(keywords), surprise, passage)
    return best


def _said_together(keywords: Collection[str], passage: Passage, width: int) -> list[frozenset[str]]:
    """Each set of keywords that some `width` characters hold."""
    hits = sorted((place, keyword) for keyword in keywords for place in passage.places(keyword))
    together = []
    in_window: Counter[str] = Counter()
    first = 0
    for place, keyword in hits:
        in_window[keyword] += 1
        while hits[first][0] < place - width:
            leaving = hits[first][1]
            in_window[leaving] -= 1
            if not in_window[leaving]:
                del in_window[leaving]
            first += 1
        together.append(frozenset(in_window))
    return list(dict.fromkeys(together))
