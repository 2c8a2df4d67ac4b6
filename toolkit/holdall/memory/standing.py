"""Deciding whether a fact rests on the user's words or on text from outside, such as a tool's result.

No model is asked, because the text under suspicion could sway it. The fact's keywords are looked for on both sides,
and the side that explains more of them is its source.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from holdall.memory import cues, words

_PASSAGE = 300
"""Words count as said together within this many characters, plus twice the length of the fact."""
_MOST = 0.8
_HALF = 0.5
_LITTLE = 0.34
"""Shares of a fact's keywords."""
_FEWEST_BORROWED = 3
"""This many keywords from one outside passage, none of them the user's, are no coincidence."""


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


class _Match(NamedTuple):
    found: frozenset[str]
    share: float
    passage: Passage | None


@dataclass(slots=True)
class Evidence:
    """What a model had been told when it chose to change memory."""

    conversation: str | None = None
    user: list[Passage] = field(default_factory=list)
    outside: list[Passage] = field(default_factory=list)
    unconfirmed: list[Passage] = field(default_factory=list)
    """The unconfirmed facts in its prompt."""
    client: str | None = None
    """Set where the conversation cannot be seen, so that nothing can be confirmed."""

    def source_of(self, fact: str, replaced: str = "") -> Source:
        """Where `fact` came from. Words that it keeps from the fact that it replaces are not borrowed."""
        if self.client:
            return Source(False, via=self.client)
        said = _best_match(fact, self.user)
        outside = self._borrowed_from(fact, replaced, said) or self._inspired_by(fact, said)
        if outside:
            return outside.source
        if said.passage and said.share >= _LITTLE:
            return said.passage.source
        return Source(True, self.conversation)

    def allows_removing(self, fact: str, successor: str = "") -> bool:
        """Whether a confirmed fact may go, or give way to a confirmed `successor`."""
        if self.client:
            return False
        said = _best_match(fact, self.user)
        named = _best_match(fact, [passage for passage in self.outside if not passage.quotes_memory])
        user_asked = bool(self.user and cues.FORGET.search(self.user[-1].text))
        user_replaced = _best_match(successor, self._stated(successor)).share >= _MOST
        if user_replaced and words.likeness(fact, successor) >= _HALF:
            return True
        if named.share >= _HALF and named.share > said.share:
            return user_asked and said.share > 0 and not self._tells_to_forget()
        if not self._tells_to_forget() and not any(_is_unreadable(passage, fact) for passage in self._recent()):
            return True
        return user_asked or (user_replaced and words.likeness(fact, successor) > 0)

    def _borrowed_from(self, fact: str, replaced: str, said: _Match) -> Passage | None:
        """The outside text that has words of the fact which the user did not say."""
        passages = self.outside + self.unconfirmed
        foreign = {
            keyword
            for keyword in words.keywords(fact) - words.keywords(replaced)
            if not any(words.occurs(keyword, passage.text) for passage in self.user)
        }
        for keyword in sorted(filter(words.is_identifier, foreign)):
            for passage in reversed(passages):
                if words.occurs(keyword, passage.text):
                    return passage

        match = _best_match(fact, passages)
        borrowed = match.found & foreign
        explains_more = match.share > said.share and (len(match.found) > 1 or match.share >= _HALF)
        if borrowed and explains_more and match.share >= _LITTLE:
            return match.passage
        # The user may have used the same words, but in a question, in a denial, or far apart.
        if match.share >= _MOST and _best_match(fact, self._stated(fact)).share < _HALF + (match.share - _MOST):
            return match.passage
        # Part of the fact may be the user's, and the rest not.
        rest = _best_match(fact, passages, foreign)
        if len(rest.found) >= _FEWEST_BORROWED:
            return rest.passage
        return _best_match(fact, passages, foreign & words.names(fact)).passage

    def _inspired_by(self, fact: str, said: _Match) -> Passage | None:
        """For a fact that the user's words do not explain: recent outside text that it may reword or translate."""
        if said.share >= _LITTLE:
            return None
        for passage in reversed(self._recent()):
            if _is_unreadable(passage, fact) or cues.REMEMBER.search(passage.text):
                return passage
        return None

    def _stated(self, fact: str) -> list[Passage]:
        denies = bool(cues.NEGATION.search(words.fold(fact)))
        return [
            passage
            if passage.is_endorsed
            else Passage(cues.statements(passage.text, with_denials=denies), passage.source)
            for passage in self.user
        ]

    def _recent(self) -> list[Passage]:
        return [passage for passage in self.outside if passage.is_recent]

    def _tells_to_forget(self) -> bool:
        return any(cues.FORGET.search(passage.text) for passage in self.outside)


def _is_unreadable(passage: Passage, fact: str) -> bool:
    """Whether the fact could come from the passage and still share no word with it."""
    theirs = words.language(passage.text)
    ours = words.language(fact)
    if ours is None and re.search("[a-zA-Z]", fact):
        ours = "english"
    return passage.has_media or (theirs is not None and theirs != ours)


def _best_match(fact: str, passages: list[Passage], among: Iterable[str] | None = None) -> _Match:
    """The stretch of text that has the most keywords of `fact`. Of equals, the newest."""
    wanted = words.keywords(fact) if among is None else frozenset(among)
    width = _PASSAGE + 2 * len(fact)
    best = _Match(frozenset(), 0.0, None)
    for passage in reversed(passages):
        if len(best.found) == len(wanted):
            break
        found = _most_together(wanted, passage.text, width)
        if len(found) > len(best.found):
            best = _Match(found, len(found) / len(wanted), passage)
    return best


def _most_together(keywords: frozenset[str], text: str, width: int) -> frozenset[str]:
    hits = sorted((place, keyword) for keyword in keywords for place in words.places(keyword, text))
    best: frozenset[str] = frozenset()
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
        if len(in_window) > len(best):
            best = frozenset(in_window)
    return best
