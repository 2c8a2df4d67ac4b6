"""Memory as a section of the system prompt, within a budget."""

import re
from functools import lru_cache
from itertools import groupby

from holdall.memory.facts import DEFAULT_HEADING
from holdall.memory.page import outline
from holdall.memory.sources import Document
from holdall.request import Section
from holdall.storage.paths import within
from holdall.tokens import count, fit

INTRO = (
    "# Memory\n"
    "Standing notes from the user and earlier conversations. Follow them, unless the user now says otherwise. "
    "A project's AGENTS.md holds under its folder, and the nearest wins."
)
NEAREST_SHARE = 0.75
"""How much of the room the nearest project files may take before the others get any."""
MAX_CUT = 3
"""Of more sections than this, each too large alone, the rest are left out whole."""


@lru_cache(maxsize=16)
def render(documents: tuple[Document, ...], working_in: tuple[str, ...], budget: int) -> Section:
    warnings = tuple(dict.fromkeys(document.warning for document in documents if document.warning))
    last = {document.text: document for document in documents}  # one file may be reached in two ways
    shown = [document for document in documents if document.text and last[document.text] is document]
    if not shown:
        return Section("", warnings)
    texts, room = [document.text for document in shown], budget - count(_join(shown, [""] * len(shown)))
    while (excess := count(text := _join(shown, texts)) - budget) > 0 and room > 0:
        texts = _share(shown, _nearest(shown, working_in), room)
        room -= max(count(_join(shown, texts)) - budget, room // 10, 1)
    if excess > 0:
        text, texts = f"Memory does not fit here. Read: {', '.join(d.path for d in reversed(shown))}", [""] * len(shown)
    cut = ", ".join(document.path for document, kept in zip(shown, texts, strict=True) if kept != document.text)
    if cut:
        warnings += (
            f"Memory is over its budget of {budget:,} tokens, so part of {cut} is left out of the prompt. "
            "The model is told where to read it.",
        )
    return Section(text if count(text) <= budget else "", warnings)


def _nearest(documents: list[Document], working_in: tuple[str, ...]) -> frozenset[str]:
    homes = {document.path.rpartition("/")[0]: document.path for document in documents if not document.listing}
    deepest = (max((home for home in homes if within(folder, home)), key=len, default=None) for folder in working_in)
    return frozenset(homes[home] for home in deepest if home is not None)


def _join(documents: list[Document], texts: list[str]) -> str:
    blocks = [INTRO]
    for document, text in zip(documents, texts, strict=True):
        about = "Other notes, to read when they matter:\n" * document.listing
        path = re.sub('["<>]', lambda found: f"&#{ord(found[0])};", document.path)
        body = re.sub(r"(?i)<(?=\s*/?\s*memory\b)", "&lt;", text)  # no file can close its frame or open another
        blocks.append(f'<memory path="{path}">\n{about}{body}\n</memory>')
    return "\n\n".join(blocks)


def _share(documents: list[Document], nearest: frozenset[str], room: int) -> list[str]:
    """The nearest files choose first. Then small files stay whole, and large ones split what is left evenly."""
    texts: dict[Document, str] = {}
    first, rest = [d for d in documents if d.path in nearest], [d for d in documents if d.path not in nearest]
    reserved = min(sum(count(document.text) for document in rest), int(room * (1 - NEAREST_SHARE)))
    for group, held_back in ((first, reserved), (rest, 0)):
        for done, document in enumerate(sorted(group, key=lambda document: count(document.text))):
            share = (room - held_back) // (len(group) - done)
            shorten = _shorten_listing if document.listing else _shorten
            texts[document] = document.text if count(document.text) <= share else shorten(document, share)
            room -= count(texts[document])
    return [texts[document] for document in documents]


def _shorten_listing(listing: Document, room: int) -> str:
    lines = listing.text.split("\n")
    kept = _lines_within(lines, room - 15)
    return "\n".join([*lines[:kept], f"[{len(lines) - kept:,} more: ls {listing.path}]"])


def _shorten(document: Document, room: int) -> str:
    """New facts go last, so it is the middle that gives way. Only a section that could never fit is cut."""
    lines, parts = document.text.split("\n"), _sections(document.text)
    ranks = [-1 if title == DEFAULT_HEADING else min(n, len(parts) - n - 1) for n, (title, *_) in enumerate(parts)]
    ranked = [part for _, part in sorted(zip(ranks, parts, strict=True), key=lambda pair: pair[0])]
    kept, gap, left = [False] * len(lines), False, room - 60
    oversize = [(start, end) for _, start, end, size in ranked if size > left][:MAX_CUT]
    reserved = left // 4 if oversize else 0
    for _, start, end, size in ranked:
        if size + 30 * gap <= left - reserved:  # each further gap needs a notice
            kept[start:end], left, gap = [True] * (end - start), left - size - 30 * gap, False
        else:
            gap = True
    for start, end in oversize:
        half = (left // len(oversize) - 30) // 2
        head, tail = _lines_within(lines[start:end], half), _lines_within(lines[start:end][::-1], half)
        kept[start : start + head], kept[end - tail : end] = [True] * head, [True] * tail
    shown: list[str] = []
    for keep, run in groupby(range(len(lines)), key=kept.__getitem__):
        first, last = (numbers := list(run))[0], numbers[-1]
        titles = [title[:40] for title, start, end, _ in parts if title and start <= last and end > first]
        named = f" ({', '.join(titles[:6])}{', ...' * (len(titles) > 6)})" if titles and room > 100 else ""
        notice = f"[Lines {first + 1}-{last + 1}{named} are left out. Read them in {document.path} when they matter.]"
        shown += lines[first : last + 1] if keep else [notice]
    return "\n".join(shown)


@lru_cache(maxsize=16)
def _sections(text: str) -> list[tuple[str, int, int, int]]:
    """The title, first line, end and tokens of each."""
    lines = text.split("\n")
    return [(title, start, end, count("\n".join(lines[start:end]) + "\n")) for title, start, end, _ in outline(lines)]


def _lines_within(lines: list[str], room: int) -> int:
    text = "\n".join(lines) + "\n"
    return text.count("\n", 0, fit(text, room)) if room > 0 else 0
