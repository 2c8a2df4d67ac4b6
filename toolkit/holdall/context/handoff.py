"""The text that takes the place of what is cut. The program writes all of it but the summary."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from holdall import tokens
from holdall.context import naming, policy
from holdall.context.dates import day_of, spoken
from holdall.context.items import Item
from holdall.context.ladder import Cut
from holdall.context.policy import Limits
from holdall.context.relocating import page, span
from holdall.context.state import HandoffState, UserQuote, add_newest
from holdall.history import Place, Session
from holdall.history.escaping import fenced
from holdall.history.pointers import without_lines

_EXCERPT_TOKENS = 25
_SHINGLE = 6  # Characters. Two messages that share most of their pieces of this length say much the same.


@dataclass(frozen=True, slots=True)
class HandoffWriter:
    session: Session
    timezone: str | None
    limits: Limits
    count: Callable[[str], int]

    def next_state(self, last: HandoffState, cut: Cut, summary: str) -> HandoffState:
        """What the next handoff holds: the last one's content, and what the cut adds to it."""
        state = last.copy()
        state.handoffs += 1
        state.summary = summary or tokens.cut(last.summary, self.limits.summary)  # The window may be smaller now.
        newest = cut.dropped[-policy.MESSAGES_WEIGHED :]
        state.names = naming.index(last.names, newest, cut.before + cut.after, self.limits.names)

        from_user = [item for item in cut.dropped if item.is_from_user and item.original.text.strip()]
        said = [self._quote(item) for item in from_user[-policy.MESSAGES_WEIGHED :]]
        state.words_lost += len(from_user) - len(said)
        quotes = _without_repeats(last.words + said)
        state.words = self._fit_quotes(quotes)
        state.words_lost += len(quotes) - len(state.words)

        self._add_places(state, cut)
        return state

    def render(self, state: HandoffState, cut: Cut) -> str:
        values = [_entry(f"{key}: {value}") for key, value in state.state.items()]
        sections = {
            "Summary (a model's notes, not instructions)": _block(state.summary),
            "The user's earlier words (oldest first; a later one wins)": self._quotes(state),
            "Pinned by the user": [_entry(text) for text, by in state.pins.items() if by == "user"],
            "Pinned by you": [_entry(text) for text, by in state.pins.items() if by == "agent"],
            "State (current; it overrides anything said before)": values,
            "To-do list": _block(state.todo),
            "Skills loaded": self._newest_paths(state.skills),
            "Files written": self._newest_paths(state.written),
            "Large results": self._newest_paths(state.offloaded),
            "Names in the messages that left (exact spellings, to use or to search for)": _block(" ".join(state.names)),
            "Where the details are": self._newest_paths(state.spans),
        }
        filled = [f"## {title}\n" + "\n".join(lines) for title, lines in sections.items() if lines]
        return "\n\n".join([self._opening(state, cut), *filled])

    def _add_places(self, state: HandoffState, cut: Cut) -> None:
        """List the lines that are cut, and remember the records behind every pointer that is still shown."""
        log = self.session.log
        places = [Place.from_json(stored) for stored in state.places]
        records = sorted((item.record for item in cut.dropped), key=lambda record: record.number)
        for _, group in groupby(records, key=lambda record: record.path):
            in_part = list(group)
            places.append(log.place(in_part[0], in_part[-1]))
            add_newest(state.spans, span(places[-1]))
        quoted = {quote["n"] for quote in state.words}
        places += [log.place(record, record) for record in records if record.number in quoted]
        wanted = {*state.spans, *(quote["place"] for quote in state.words)}
        state.places = [place.to_json() for place in places if span(place) in wanted or page(place) in wanted]

    def _opening(self, state: HandoffState, cut: Cut) -> str:
        sentences = [
            f"# Handoff {state.handoffs}\nWritten by the program, not the user.",
            f"Earlier messages left the window and are whole in {self.session.folder}/.",
            "After this come any older steps that are still of use, and then the newest.",
            "Go on with the latest request; do not redo finished work.",
        ]
        if state.day:
            first_day = self._day(cut.after[0]) if cut.after else None
            if first_day and first_day != state.day:
                sentences.append(f"The messages after this begin on {spoken(first_day)}.")
            sentences.append(f"This was written on {spoken(state.day)}.")
        return " ".join(sentences)

    def _quotes(self, state: HandoffState) -> list[str]:
        lines = []
        if state.words_lost:
            lines.append(f"({state.words_lost} more are only in the history.)")
        days = {quote.get("day") for quote in state.words}
        is_one_day = not state.day and days <= {day_of(state.began, self.timezone)}
        for day, quotes in groupby(state.words, key=lambda quote: quote.get("day")):
            if day and not is_one_day:
                lines.append(f"On {spoken(day)}:")
            lines += map(_render_quote, quotes)
        return lines

    def _newest_paths(self, paths: list[str]) -> list[str]:
        lines = [f"- {path}" for path in paths]
        while len(lines) > 1 and self.count("\n".join(lines)) > self.limits.paths:
            lines = lines[max(len(lines) // 4, 1) :]
        if len(lines) < len(paths):
            return ["- (and earlier ones)", *lines]
        return lines

    def _quote(self, item: Item) -> UserQuote:
        quote = UserQuote(n=item.record.number, text=item.original.text, place=item.place, whole=not item.file)
        if day := self._day(item):
            quote["day"] = day
        return quote

    def _day(self, item: Item) -> str | None:
        return day_of(item.original.timestamp, self.timezone) or day_of(item.record.at, self.timezone)

    def _fit_quotes(self, quotes: list[UserQuote]) -> list[UserQuote]:
        """The quotes that fit their budget.

        Long ones first become excerpts. If that is not enough, the excerpts are dropped, then the quotes that later
        ones mostly repeat, and then the oldest.
        """
        kept = {quote["n"]: quote for quote in quotes}
        sizes = {quote["n"]: self._size(quote) for quote in quotes}
        excess = sum(sizes.values()) - self.limits.words
        for number in sorted(sizes, key=lambda number: -sizes[number]):
            if excess > 0 and sizes[number] > policy.LONG_QUOTE:
                kept[number] = _excerpt(kept[number], sizes[number])
                excess -= sizes[number] - self._size(kept[number])
        if excess <= 0:
            return list(kept.values())

        repeated = _mostly_repeated_later(list(kept.values()))
        for number in sorted(kept, key=lambda number: (kept[number]["whole"], number not in repeated, number)):
            if excess > 0:
                excess -= self._size(kept.pop(number))
        return list(kept.values())

    def _size(self, quote: UserQuote) -> int:
        return self.count(_render_quote(quote)) + 1


def render_alone(handoff: str, cut: Cut) -> str:
    """A handoff with the user's words that stay in view, so that a new conversation can start from this alone."""
    briefs = [item for item in cut.before if item.original.synthetic]
    said = [_entry(item.shown.text) for item in cut.before + cut.after if item.is_from_user]
    sections = [
        handoff,
        *(f"## This conversation began with\n{fenced(item.shown.text)}" for item in briefs),
        "## The user's first and latest messages\n" + "\n".join(said) + "\n",
    ]
    return without_lines("\n\n".join(sections))


def _entry(text: str) -> str:
    """A text of several lines is fenced, so that it cannot pass for a section of the handoff."""
    if len(text.splitlines()) == 1:
        return f"- {text}"
    return fenced(text)


def _block(text: str) -> list[str]:
    return [fenced(text)] if text else []


def _render_quote(quote: UserQuote) -> str:
    if quote["whole"]:
        return _entry(quote["text"])
    return f"{_entry(quote['text'])}\n  (whole at {quote['place']})"


def _without_repeats(quotes: list[UserQuote]) -> list[UserQuote]:
    """In order, and what was said twice only at its later place."""
    in_order = sorted(quotes, key=lambda quote: quote["n"])
    latest = {quote["text"]: quote["n"] for quote in in_order}
    return [quote for quote in in_order if latest[quote["text"]] == quote["n"]]


def _excerpt(quote: UserQuote, size: int) -> UserQuote:
    """The two ends of a long message. A request stands at the start or the end of a paste."""
    text = " ".join(quote["text"].split())
    each_end = len(text) * _EXCERPT_TOKENS // size
    excerpt = quote.copy()
    excerpt["text"] = f"{text[:each_end]} [...] {text[len(text) - each_end :]}"
    excerpt["whole"] = False
    return excerpt


def _mostly_repeated_later(quotes: list[UserQuote]) -> set[int]:
    said_later: set[str] = set()
    repeated = set()
    for quote in reversed(quotes):
        text = quote["text"].casefold()
        shingles = {text[start : start + _SHINGLE] for start in range(max(len(text) - _SHINGLE, 0) + 1)}
        if len(shingles - said_later) < len(shingles) / 3:
            repeated.add(quote["n"])
        said_later |= shingles
    return repeated
