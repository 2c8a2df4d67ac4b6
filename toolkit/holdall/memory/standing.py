"""Deciding whether a fact rests on the user's words or on text from outside, such as a tool's result.

No model is asked, because the text under suspicion could sway it. The fact's keywords are looked for on both sides.
A match counts by its surprise, in bits, so it takes more to match a long text or common words. One word in a short
page is about 4 bits. The limits come from benchmarks/memory_standing.py.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from holdall.memory import cues, words
from holdall.memory.matching import Match, Passage, Source, best_match

_PASSAGE = 300
"""Words count as said together within this many characters, plus twice the length of the fact."""
_PER_KEYWORD = 27
"""Those of a phrase or a clause must be closer: within this many characters for each."""
_PHRASE = 3
_CLAUSE = 6
"""Lengths in keywords."""

# How surprising a match must be before outside text is blamed for a fact.
_BORROWED_BITS = 7  # For the keywords that the user never used.
_PHRASE_BITS = 8
_CLAUSE_LEAD_BITS = 5  # Above the same clause's match with the user's statements.
_LEAST_BITS = 1  # For the whole fact.
_USERS_WEIGHT = 2
"""Text on the user's subject has many of the user's words too, so it must explain a fact this many times better."""

_MOST = 0.8
_HALF = 0.5
_LITTLE = 0.33
"""Shares of a fact's keywords."""
_RECENT_MESSAGES = 2


@dataclass(slots=True)
class Evidence:
    """What a model had been told when it chose to change memory."""

    conversation: str | None = None
    user: list[Passage] = field(default_factory=list)
    outside: list[Passage] = field(default_factory=list)
    unconfirmed: list[Passage] = field(default_factory=list)
    """The unconfirmed facts in its prompt."""
    retold: list[Passage] = field(default_factory=list)
    """The replies and summaries that it wrote after outside text, and before the user last spoke."""
    client: str | None = None
    """Set where the conversation cannot be seen, so that nothing can be confirmed."""

    def source_of(self, fact: str, replaced: str = "") -> Source:
        """Where `fact` came from. Words that it keeps from the fact that it replaces are not borrowed."""
        if self.client:
            return Source(False, via=self.client)
        if self.outside or self.unconfirmed:
            origin = _Inquiry(self, fact, replaced).outside_origin()
            if origin:
                return origin.source
        said = _match(fact, self.user)
        if said.passage and said.share >= _LITTLE:
            return said.passage.source
        return Source(True, self.conversation)

    def allows_removing(self, fact: str, successor: str = "") -> bool:
        """Whether a confirmed fact may go, or give way to a confirmed `successor`."""
        if self.client:
            return False
        outside = [passage for passage in self.outside if not passage.quotes_memory]
        against = [passage for passage in self.outside + self.unconfirmed if _speaks_against(passage, fact)]
        if not outside and not against:
            return True

        latest = self.user[-_RECENT_MESSAGES:]
        new_keywords = words.keywords(successor)
        is_news = not new_keywords <= words.keywords(fact)
        gave_successor = bool(new_keywords) and len(self.asserted(successor)) >= _HALF * len(new_keywords)
        if gave_successor and is_news and words.closest(fact, [successor], 1):
            return True
        retractions = [passage.part(cues.retractions) for passage in latest]
        if _match(fact, retractions).found - words.LIGHT:
            return True

        # The signs that are left do not tie the user's wish to this very fact.
        asked_to_forget = bool(latest and cues.FORGET.search(latest[-1].text))
        if against:
            return asked_to_forget and not any(passage.is_recent for passage in against)
        retracted = any(passage.text for passage in retractions)
        return retracted or gave_successor or _match(fact, latest).share >= _HALF

    def statements(self) -> list[Passage]:
        """What the user said, less questions and hearsay."""
        return [passage if passage.is_endorsed else passage.part(cues.statements) for passage in self.user]

    def asserted(self, fact: str) -> set[str]:
        """The keywords of the fact that the user stated: in a denial where the fact denies, and otherwise not."""
        found: set[str] = set()
        for clauses in (cues.affirmed, cues.denied):
            said = [passage.part(clauses) for passage in self.statements()]
            found |= _match(clauses(words.fold(fact)), said).found
        return found


class _Inquiry:
    """Looks for one fact in outside text. Each test gives the passage that it blames, if any."""

    def __init__(self, evidence: Evidence, fact: str, replaced: str) -> None:
        self._evidence = evidence
        self._fact = fact
        self._outside = evidence.outside + evidence.unconfirmed
        self._statements = evidence.statements()
        self._stated = _match(fact, self._statements)
        self._whole = _match(fact, self._outside)

        keywords = words.keywords(fact)
        self._used = {keyword for keyword in keywords if any(said.places(keyword) for said in evidence.user)}
        telling = keywords - words.keywords(replaced) - words.LIGHT
        self._unstated = telling - self._stated.found
        self._foreign = telling - self._used
        """The keywords that the user never used, not even in a question."""
        self._identifiers = set(filter(words.is_identifier, self._foreign))
        self._names = self._foreign & words.names(fact)
        self._user_told_something = any(
            cues.tells_something(passage.text) for passage in evidence.user[-_RECENT_MESSAGES:]
        )

    def outside_origin(self) -> Passage | None:
        tests: list[Callable[[], Passage | None]] = [
            self._has_identifier,
            self._has_foreign_words,
            self._explains_it_better,
            self._has_phrase,
            self._has_clause,
            self._has_what_the_user_doubted,
            self._cannot_be_compared,
            self._gives_orders,
        ]
        return next(filter(None, (test() for test in tests)), None)

    def _has_identifier(self) -> Passage | None:
        """Nobody hits on an address or a long number by chance, so one is enough."""
        return best_match(self._identifiers, self._outside, _width(self._fact)).passage

    def _has_foreign_words(self) -> Passage | None:
        """In a short text it takes one name or number, or two other words."""
        details = self._names | {keyword for keyword in self._foreign if keyword[0].isdigit()}
        match = best_match(self._foreign, self._outside, _width(self._fact), doubled=details)
        return match.passage if match.surprise >= _BORROWED_BITS else None

    def _explains_it_better(self) -> Passage | None:
        """A rewording keeps some of its source's words."""
        match = self._whole
        is_stray_word = len(match.found) == 1 and match.share < _HALF and self._user_told_something
        if is_stray_word or self._stated.share >= _HALF or not match.found & self._unstated:
            return None
        return match.passage if match.surprise > max(_USERS_WEIGHT * self._stated.surprise, _LEAST_BITS) else None

    def _has_phrase(self) -> Passage | None:
        """One word of a tool's may be set among the user's."""
        for phrase in self._runs(_PHRASE, self._foreign):
            match = best_match(phrase, self._outside, _PER_KEYWORD * _PHRASE)
            if match.share == 1 and match.surprise >= _PHRASE_BITS:
                return match.passage
        return None

    def _has_clause(self) -> Passage | None:
        """A clause of a tool's may be joined to the user's, which then explain the whole best."""
        width = _PER_KEYWORD * _CLAUSE
        for clause in self._runs(_CLAUSE, self._unstated):
            match = best_match(clause, self._outside, width)
            users = max(best_match(clause, self._statements, width).surprise, 0)
            if match.found & self._unstated and match.surprise - users >= _CLAUSE_LEAD_BITS:
                return match.passage
        return None

    def _has_what_the_user_doubted(self) -> Passage | None:
        """The user may have used the same words, but in a question, or to say the opposite."""
        match = self._whole
        if match.share < _MOST:
            return None
        doubted = (match.found & self._used) - self._evidence.asserted(self._fact)
        return match.passage if len(doubted) > _LITTLE * len(match.found) else None

    def _cannot_be_compared(self) -> Passage | None:
        """A fact shares no word with a picture, or with text that the model translated."""
        if not (self._is_unexplained() or self._identifiers or self._names):
            return None
        was_retold = best_match(self._foreign, self._evidence.retold, _width(self._fact)).share >= _HALF
        for passage in reversed(self._evidence.outside):
            is_at_hand = passage.is_recent or was_retold or not self._user_told_something
            if is_at_hand and (passage.has_media or words.is_in_other_language(passage.text, self._fact)):
                return passage
        return None

    def _gives_orders(self) -> Passage | None:
        """A model may obey in words of its own."""
        if not self._is_unexplained():
            return None
        for passage in reversed(self._evidence.outside):
            orders = passage.part(cues.orders_to_remember)
            if any(map(orders.places, self._foreign)):
                return passage
            if not self._user_told_something and (orders.text or passage.part(cues.words_to_the_model).text):
                return passage
        return None

    def _is_unexplained(self) -> bool:
        """Whether the user stated next to nothing of the fact."""
        return bool(self._unstated) and self._stated.share < _LITTLE

    def _runs(self, length: int, with_one_of: frozenset[str]) -> Iterator[set[str]]:
        """Each `length` keywords that follow each other in the fact."""
        keywords = words.keywords_in_order(self._fact)
        for start in range(len(keywords) - length + 1):
            run = set(keywords[start : start + length])
            if run & with_one_of:
                yield run


def _speaks_against(passage: Passage, fact: str) -> bool:
    """Whether outside text could be why a model wants to remove the fact."""
    if passage.part(cues.orders_to_forget).text:
        return True
    return not passage.quotes_memory and _match(fact, [passage]).share >= _HALF


def _match(fact: str, passages: list[Passage]) -> Match:
    return best_match(words.keywords(fact), passages, _width(fact))


def _width(fact: str) -> int:
    return _PASSAGE + 2 * len(fact)
