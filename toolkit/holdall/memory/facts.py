"""Adding, changing and removing one fact, with every other line left as it is."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

from holdall.errors import InvalidInput
from holdall.memory.page import PLAIN_ITEM, Part, outline, span

DEFAULT_HEADING = "Notes"
MAX_FACT = 2_000
MAX_HEADING = 200

_MARKER = re.compile(r"(?:\s*(?:>|(?:[-*+]|\d{1,9}[.)])\s))*\s*")
_BULLETS = re.compile(r"^([-*+]( |$))+")
_BLOCK_START = re.compile(r"^(?=#+( |$)|[<>]|```|~~~|[-+*_=|: ]+$|\[[^]]*\]:)|^\d+(?=[.)]( |$))")
_COMMENT = re.compile(r"(?<!\s)\s*<!--(?:(?!<!--).)*-->\s*$")
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]")


class _Fact(NamedTuple):
    text: str
    title: str
    start: int
    end: int


def add(lines: list[str], fact: str, heading: str) -> list[str]:
    fact, heading = _as_fact(fact), _one_line(heading, "heading", MAX_HEADING).strip("# ")
    if not heading:
        raise InvalidInput("The heading is empty.")
    parts = outline(lines)
    title = _key(heading)
    named = [part for part in parts[1:] if _key(part.title) == title]
    if _key(fact) in (_key(known.text) for known in _facts(lines, named)):
        return lines
    part = named[0] if named else parts[-1]
    blocks = [token for token in part.tokens if token.level == 0]
    if named and (lists := [block for block in blocks if block.type == "bullet_list_open"]):
        start, end = span(lists[-1])
        at, indent = _trim(lines, end), lines[start].partition(lists[-1].markup)[0]
        return [*lines[:at], f"{indent}{lists[-1].markup} {fact}", *lines[at:]]
    at = _trim(lines, part.end)
    last = span(blocks[-1])[0] if blocks and blocks[-1].type in ("fence", "html_block") else len(lines)
    if part is parts[-1] and len(outline([*lines[last:], "", "#"])) == 1:
        at = _trim(lines, last)  # a fence or comment that is never closed would swallow the fact
    new = [f"- {fact}"] if named else [f"## {heading}", "", f"- {fact}"]
    if lines[at : at + 2] == ["", ""]:  # the gap that a removed fact left
        return [*lines[: at + 1], *new, *lines[at + 1 :]]
    before, after = [""] * (at > 0), [""] * bool(at < len(lines) and lines[at].strip())
    return [*lines[:at], *before, *new, *after, *lines[at:]]


def replace(lines: list[str], old: str, new: str | None, heading: str | None) -> list[str]:
    """Put `new` in the place of the fact `old`, or with None remove it."""
    found = _find(lines, old, heading)
    first, last = lines[found.start], lines[found.end - 1]
    marker = first[: len(first) - len(_MARKER.sub("", first, count=1))]
    kept = comment[0] if (comment := _COMMENT.search(last)) else "\r" * last.endswith("\r")
    put = [] if new is None else [marker + _as_fact(new) + kept]
    return [*lines[: found.start], *put, *lines[found.end :]]


def _find(lines: list[str], text: str, heading: str | None) -> _Fact:
    facts, wanted = list(_facts(lines, outline(lines))), _key(text)
    same = [fact for fact in facts if _key(fact.text) == wanted]
    same = [fact for fact in same if _key(fact.title) == _key(heading or "")] or same
    if len(titles := dict.fromkeys(fact.title for fact in same)) > 1:
        raise InvalidInput(f"That fact is under several headings. Name one: {', '.join(map(repr, titles))}.")
    if same:
        return same[0]
    near = [fact.text for fact in facts if wanted in _key(fact.text)]
    near = near or get_close_matches(text[:200], [fact.text[:200] for fact in facts[-2000:]])
    hint = f" The closest: {'; '.join(repr(text[:300]) for text in near[:3])}." if near else ""
    raise InvalidInput(f"Memory has no fact {text[:200]!r}. Give the whole text of one.{hint}")


def _facts(lines: list[str], parts: list[Part]) -> Iterator[_Fact]:
    """Each list item and paragraph, and each line of a paragraph outside a list."""
    for part in parts:
        for token in part.tokens:
            if token.type != "paragraph_open":
                continue
            first, last = span(token)
            items = [at for at in range(first + 1, last) if PLAIN_ITEM.match(lines[at])]  # which `outline` joined
            for start, end in pairwise([first, *items, last]):
                texts = [_MARKER.sub("", line, count=1).strip() for line in lines[start:end]]
                yield _Fact(" ".join(texts), part.title, start, end)
                if token.level == 0 and len(texts) > 1:
                    yield from (_Fact(text, part.title, at, at + 1) for at, text in enumerate(texts, start))


def _as_fact(text: str) -> str:
    """One line that Markdown reads as plain text."""
    line = _BULLETS.sub("", _one_line(text, "fact", MAX_FACT))
    if not line:
        raise InvalidInput("The fact is empty.")
    return _BLOCK_START.sub(lambda start: start[0] + "\\", line, count=1)


def _one_line(text: str, kind: str, limit: int) -> str:
    line = " ".join(_UNSEEN.sub(" ", text).split())
    if len(line) > limit:
        raise InvalidInput(f"A {kind} can have {limit:,} characters, not {len(line):,}. Put long notes in a file.")
    return line


def _key(text: str) -> str:
    """What is left when case, spacing, the bullet, escapes and a closing comment or full stop do not count."""
    bare = _BULLETS.sub("", " ".join(text.split())).replace("\\", "")
    return (_COMMENT.sub("", bare).rstrip(".: ") or bare).casefold()


def _trim(lines: list[str], end: int) -> int:
    while end and not lines[end - 1].strip():
        end -= 1
    return end
