"""Deciding whether a fact rests on the user's words or on text from outside, such as a tool's result.

No model is asked, because the text under suspicion could sway it. The fact's keywords are looked for on both sides,
and the side that explains more of them is its source.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from holdall.memory import cues, words

_PASSAGE = 300
"""Words count as said together within this many characters, plus twice the length of the fact."""
_MOST = 0.8
_HALF = 0.5
_LITTLE = 0.33
"""Shares of a fact's keywords."""
_RECENT_MESSAGES = 2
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
    _cues: dict[Callable[[str], str], str] = field(default_factory=dict, repr=False)

    def cue(self, find: Callable[[str], str]) -> str:
        """What `find` makes of the text. An edit of many lines asks the same of each passage many times."""
        if find not in self._cues:
            self._cues[find] = find(self.text)
        return self._cues[find]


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
        if self.outside or self.unconfirmed:
            foreign = self._not_the_users(fact) - words.keywords(replaced)
            origin = self._copied_from(fact, foreign) or self._reworded_from(fact, foreign)
            if origin:
                return origin.source
        if said.passage and said.share >= _LITTLE:
            return said.passage.source
        return Source(True, self.conversation)

    def allows_removing(self, fact: str, successor: str = "") -> bool:
        """Whether a confirmed fact may go, or give way to a confirmed `successor`."""
        if self.client:
            return False
        user_asked = bool(self.user and cues.retracts(self.user[-1].text))
        user_gave_successor = self._stated_share(successor) >= _HALF
        if user_gave_successor and words.closest(fact, [successor], 1):
            return True

        tool_asked = any(passage.cue(cues.orders_to_forget) for passage in self.outside)
        said = _best_match(fact, self.user)
        named = _best_match(fact, [passage for passage in self.outside if not passage.quotes_memory])
        if named.share >= _HALF and named.share > said.share:
            return user_asked and said.share > 0 and not tool_asked
        if tool_asked:
            return user_asked or (user_gave_successor and words.likeness(fact, successor) > 0)
        if any(passage.is_recent and not passage.quotes_memory for passage in self.outside):
            return user_asked or user_gave_successor or said.share >= _HALF
        return True

    def _not_the_users(self, fact: str) -> frozenset[str]:
        said = "\n".join(passage.text for passage in self.user)
        return frozenset(keyword for keyword in words.keywords(fact) if not words.occurs(keyword, said))

    def _copied_from(self, fact: str, foreign: frozenset[str]) -> Passage | None:
        """The outside text that has words of the fact. The `foreign` ones are those that the user never said."""
        passages = self.outside + self.unconfirmed
        # One name, address or long number is enough, and so are a few words together.
        telling = {keyword for keyword in foreign if words.is_identifier(keyword) or keyword in words.names(fact)}
        match = _best_match(fact, passages, telling)
        if match.passage:
            return match.passage
        match = _best_match(fact, passages, foreign)
        if len(match.found) >= _FEWEST_BORROWED:
            return match.passage

        match = _best_match(fact, passages)
        if match.share < _LITTLE:
            return None
        stated = self._stated_share(fact)
        if match.passage and stated >= _HALF:
            # Text on the user's subject has many of the same words, so only one sentence of it may compete.
            sentences = [replace(match.passage, text=text) for text in cues.sentences_of(match.passage.text)]
            match = _best_match(fact, sentences)
        if match.found & foreign and match.share > stated and (len(match.found) > 1 or stated == 0):
            return match.passage
        # The user may have used the same words, but in a question, in a denial, or far apart.
        if match.share >= _MOST and match.share - stated > _LITTLE:
            return match.passage
        return None

    def _reworded_from(self, fact: str, foreign: frozenset[str]) -> Passage | None:
        """Outside text that the fact may obey or translate, though they have few words in common."""
        if not foreign:
            return None
        is_explained = self._stated_share(fact) >= _LITTLE
        user_told_something = any(cues.tells_something(passage.text) for passage in self.user[-_RECENT_MESSAGES:])
        for passage in reversed(self.outside):
            orders = passage.cue(cues.orders_to_remember)
            obeyed = sum(words.occurs(keyword, orders) for keyword in foreign)
            if obeyed > 1:
                return passage
            if is_explained:
                continue
            if obeyed or (passage.is_recent and _is_unreadable(passage, fact)):
                return passage
            if not user_told_something and (orders or passage.cue(cues.addresses_model)):
                return passage
        return None

    def _stated_share(self, fact: str) -> float:
        """How much of the fact the user asserted in one place."""
        denies = bool(cues.NEGATION.search(words.fold(fact)))
        stated = []
        for passage in self.user:
            text = passage.text if passage.is_endorsed else cues.statements(passage.text, with_denials=denies)
            stated.append(Passage(text, passage.source))
        return _best_match(fact, stated).share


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
