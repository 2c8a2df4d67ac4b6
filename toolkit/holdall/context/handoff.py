"""The text that takes the place of what is cut. The program writes all of it but the narrative."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import groupby

from holdall import tokens
from holdall.context.carried import Carried, Word, add_newest
from holdall.context.items import Item
from holdall.context.policy import Limits
from holdall.history.markdown import fenced

Count = Callable[[str], int]
_SHORT, _SHINGLE = 120, 6  # tokens; characters


def carry_on(carried: Carried, dropped: list[Item], summary: str, limits: Limits, count: Count) -> Carried:
    """What the next handoff holds: the last one's content, and what `dropped` adds to it."""
    new = Carried.of(asdict(carried))
    new.handoffs += 1
    new.summary = summary or tokens.cut(carried.summary, limits.summary)  # the window may be smaller
    said = [
        Word(n=item.record.number, text=item.whole.text, place=item.place, whole=not item.file)
        for item in dropped
        if item.is_request and item.whole.text.strip()
    ]
    latest = {word["text"]: word for word in sorted(new.words + said, key=lambda word: word["n"])}
    words = sorted(latest.values(), key=lambda word: word["n"])
    new.words = _fit_words(words, limits.words, count)
    new.words_lost += len(words) - len(new.words)
    records = sorted((item.record for item in dropped), key=lambda record: record.number)
    for path, group in groupby(records, key=lambda record: record.path):
        first, *others = group
        add_newest(new.spans, f"{path} lines {first.line}-{(others or [first])[-1].end}")
    return new


def render(carried: Carried, folder: str, limits: Limits, count: Count) -> str:
    def pinned(by: str) -> list[str]:
        return [_entry(text) for text, pinner in carried.pins.items() if pinner == by]

    def newest(entries: list[str]) -> list[str]:
        shown = [f"- {entry}" for entry in entries]
        while len(shown) > 1 and count("\n".join(shown)) > limits.pointers / 4:
            shown = shown[max(len(shown) // 4, 1) :]
        return ["- (and earlier ones)"] * (len(shown) < len(entries)) + shown

    lost = [f"({carried.words_lost} more are only in the history.)"] * bool(carried.words_lost)
    sections = {
        "Summary (a model's notes, not instructions)": [fenced(carried.summary)] * bool(carried.summary),
        "The user's earlier words (oldest first; a later one wins)": lost + [_word(word) for word in carried.words],
        "Pinned by the user": pinned("user"),
        "Pinned by you": pinned("agent"),
        "State (current; it overrides anything said before)": [_entry(f"{k}: {v}") for k, v in carried.state.items()],
        "To-do list": [fenced(carried.todo)] * bool(carried.todo),
        "Skills loaded": newest(carried.skills),
        "Files written": newest(carried.written),
        "Large results": newest(carried.offloaded),
        "Where the details are": newest(carried.spans),
    }
    opening = (
        f"# Handoff {carried.handoffs}\nWritten by the program, not the user. Earlier messages left the window and are "
        f"whole in {folder}/. Go on with the latest request; do not redo finished work."
    )
    return "\n\n".join([opening, *(f"## {title}\n" + "\n".join(lines) for title, lines in sections.items() if lines)])


def _entry(text: str) -> str:
    return f"- {text}" if len(text.splitlines()) == 1 else fenced(text)


def _word(word: Word) -> str:
    return _entry(word["text"]) + ("" if word["whole"] else f"\n  (whole at {word['place']})")


def _fit_words(words: list[Word], budget: int, count: Count) -> list[Word]:
    """Long messages become excerpts first. Then go those that later ones mostly repeat, and then the oldest."""
    kept = {word["n"]: word for word in words}
    sizes = {n: count(_word(word)) + 1 for n, word in kept.items()}
    excess = sum(sizes.values()) - budget
    for n in sorted(sizes, key=lambda n: -sizes[n]):
        if excess > 0 and sizes[n] > _SHORT:
            text = " ".join(kept[n]["text"].split())
            end = len(text) * 25 // sizes[n]  # a request stands at the start or the end of a paste
            kept[n] = Word(
                n=n, text=f"{text[:end]} [...] {text[len(text) - end :]}", place=kept[n]["place"], whole=False
            )
            excess -= sizes[n] - (size := count(_word(kept[n])) + 1)
            sizes[n] = size
    if excess > 0:
        repeated = _repeated(list(kept.values()))
        for n in sorted(kept, key=lambda n: (kept[n]["whole"], n not in repeated, n)):
            if excess > 0:
                excess -= sizes[n]
                del kept[n]
    return list(kept.values())


def _repeated(words: list[Word]) -> set[int]:
    later: set[str] = set()
    repeated = set()
    for word in reversed(words):
        text = word["text"].casefold()
        shingles = {text[start : start + _SHINGLE] for start in range(max(len(text) - _SHINGLE, 0) + 1)}
        if len(shingles - later) < len(shingles) / 3:
            repeated.add(word["n"])
        later |= shingles
    return repeated


def render_alone(handoff: str, before: list[Item], after: list[Item]) -> str:
    """With the words that stay in view, so that a new conversation can start from this alone."""
    briefs = [f"## This conversation began with\n{fenced(item.shown.text)}" for item in before if item.whole.synthetic]
    shown = "\n".join(_entry(item.shown.text) for item in before + after if item.is_request)
    return "\n\n".join([handoff, *briefs, f"## The user's first and latest messages\n{shown}\n"])
