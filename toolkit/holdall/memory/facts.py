"""Finding, adding, changing and removing one fact, with every other line left as it is."""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from holdall.errors import InvalidInput
from holdall.memory.page import PLAIN_ITEM, Page, Part, outline, span
from holdall.memory.stamps import NO_STAMP, Stamp, split_stamp, without_stamp

DEFAULT_HEADING = "Notes"
ALWAYS_HEADING = "Always"
"""All under this heading stays in the prompt when memory is over its budget."""
MAX_FACT = 2_000
MAX_HEADING = 200

_MARKER = re.compile(r"(?:\s*(?:>|(?:[-*+]|\d{1,9}[.)])\s))*\s*")
_BULLETS = re.compile(r"^([-*+]( |$))+")
_BLOCK_START = re.compile(r"^(?=#+( |$)|[<>]|```|~~~|[-+*_=|: ]+$|\[[^]]*\]:)|^\d+(?=[.)]( |$))")
_CLOSING_COMMENT = re.compile(r"(?<!\s)\s*<!--(?:(?!<!--).)*-->\s*$")
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]")
_MOST_COMPARED = 2_000
"""Only this many of the newest facts are compared with a misspelt one."""


class Fact(NamedTuple):
    """A list item or a paragraph."""

    text: str
    heading: str
    stamp: Stamp
    start: int
    """Its first line, counted from 0."""
    end: int

    @property
    def id(self) -> str:
        return fingerprint(self.text)


def fingerprint(text: str) -> str:
    """A short id that stands for a text without keeping it."""
    return sha256(comparable(text).encode("utf-8", "replace")).hexdigest()[:8]


def comparable(text: str) -> str:
    """What is left when case, spacing, the bullet, escapes and a closing comment or full stop do not count."""
    bare = _BULLETS.sub("", " ".join(without_stamp(text).split())).replace("\\", "")
    if bare.endswith("-->"):
        bare = _CLOSING_COMMENT.sub("", bare) or bare
    return (bare.rstrip(".: ") or bare).casefold()


def on_lines(edit: Callable[[list[str]], list[str]], path: str) -> Callable[[bytes | None], bytes]:
    """An edit of lines as an edit of a file, which keeps its line endings and byte order mark."""

    def edit_file(before: bytes | None) -> bytes:
        if before and b"\0" in before:
            raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.")
        page = Page.of(before)
        return page._replace(lines=edit(page.lines)).data

    return edit_file


def read(lines: list[str]) -> list[Fact]:
    return list(_facts(lines, outline(lines)))


def add(lines: list[str], text: str, heading: str, stamp: Stamp = NO_STAMP) -> list[str]:
    """Add a fact, unless any heading has it already. Then it only takes a new expiry, or the mark `always`."""
    text = _as_fact(text)
    heading = _one_line(heading, "heading", MAX_HEADING).strip("# ")
    if not heading:
        raise InvalidInput("The heading is empty.")
    parts = outline(lines)
    same = _same(lines, parts, text)
    if same:
        always = is_always(heading) and not is_always(same[0].heading)
        return _renewed(lines, same[0], stamp._replace(always=stamp.always or always))
    text += stamp.comment()
    for part in parts[1:]:
        if comparable(part.title) == comparable(heading):
            return _add_to_list(lines, part, text) or _add_block(lines, part, [f"- {text}"])
    return _add_block(lines, parts[-1], [f"## {heading}", "", f"- {text}"])


def replace(lines: list[str], old: str, new: str, heading: str | None, stamp: Stamp = NO_STAMP) -> list[str]:
    """Put `new` in the place of the fact `old`. A person's comment and the mark `always` stay."""
    found = find(lines, old, heading)
    new = _as_fact(new)
    if comparable(new) != comparable(found.text) and _same(lines, outline(lines), new):
        return remove(lines, old, heading)
    first = lines[found.start]
    last = lines[found.end - 1]
    marker = first.removesuffix(_MARKER.sub("", first, count=1))
    comment = _CLOSING_COMMENT.search(split_stamp(last)[0].rstrip())
    if comment and comment[0] not in new:
        new += comment[0]
    stamp = stamp._replace(always=stamp.always or found.stamp.always)
    return [*lines[: found.start], marker + new + stamp.comment() + _line_ending(last), *lines[found.end :]]


def remove(lines: list[str], text: str, heading: str | None) -> list[str]:
    found = find(lines, text, heading)
    return lines[: found.start] + lines[found.end :]


def find(lines: list[str], text: str, heading: str | None = None) -> Fact:
    """The fact whose whole text is `text`. `heading` chooses between equal facts."""
    parts = outline(lines)
    same = _same(lines, parts, text)
    if not same:
        raise InvalidInput(_not_found(text, [fact.text for fact in _facts(lines, parts)]))
    same = [fact for fact in same if comparable(fact.heading) == comparable(heading or "")] or same
    headings = dict.fromkeys(fact.heading for fact in same)
    if len(headings) > 1:
        raise InvalidInput(f"That fact is under several headings. Name one: {', '.join(map(repr, headings))}.")
    return same[0]


def is_always(heading: str) -> bool:
    return split_stamp(heading)[1].always or comparable(heading) == comparable(ALWAYS_HEADING)


def without_marker(line: str) -> str:
    """A line without the bullet, number or quotation mark before it."""
    return _MARKER.sub("", line, count=1).strip()


def _same(lines: list[str], parts: list[Part], text: str) -> list[Fact]:
    """The facts that read as `text`. Outside a list, each line of a paragraph counts as one too."""
    wanted = comparable(text)
    longest_word = max(wanted.split(), key=len, default="")
    found = []
    for part, start, end, is_listed in _paragraphs(lines, parts):
        spans = [(start, end)]
        if not is_listed and end - start > 1:
            spans += pairwise(range(start, end + 1))
        for first, last in spans:
            if longest_word in "".join(lines[first:last]).replace("\\", "").casefold():  # a quick test first
                found.append(_fact(lines, part, first, last))
    return [fact for fact in found if comparable(fact.text) == wanted]


def _facts(lines: list[str], parts: list[Part]) -> Iterator[Fact]:
    for part, start, end, _ in _paragraphs(lines, parts):
        yield _fact(lines, part, start, end)


def _fact(lines: list[str], part: Part, start: int, end: int) -> Fact:
    text, stamp = split_stamp(" ".join(map(without_marker, lines[start:end])))
    return Fact(text, part.title, stamp, start, end)


def _paragraphs(lines: list[str], parts: list[Part]) -> Iterator[tuple[Part, int, int, bool]]:
    """The part, first line and end of each paragraph, and whether it is inside a list."""
    for part in parts:
        for token in part.tokens:
            if token.type == "paragraph_open":
                first, last = span(token)
                joined_items = [at for at in range(first + 1, last) if PLAIN_ITEM.match(lines[at])]
                for start, end in pairwise([first, *joined_items, last]):
                    yield part, start, end, token.level > 0


def _not_found(text: str, known: list[str]) -> str:
    from difflib import get_close_matches

    wanted = comparable(text)
    near = [fact for fact in known if wanted in comparable(fact)]
    if not near:
        near = get_close_matches(text[:200], [fact[:200] for fact in known[-_MOST_COMPARED:]])
    message = f"Memory has no fact {text[:200]!r}. Give the whole text of one."
    if near:
        message += f" The closest: {'; '.join(repr(fact[:300]) for fact in near[:3])}."
    return message


def _renewed(lines: list[str], fact: Fact, stamp: Stamp) -> list[str]:
    renewed = fact.stamp._replace(always=fact.stamp.always or stamp.always)
    if stamp.until or (stamp.noted and fact.stamp.has_expired(stamp.noted)):
        renewed = renewed._replace(until=stamp.until)
    if renewed == fact.stamp:
        return lines
    last = lines[fact.end - 1]
    line = split_stamp(last)[0].rstrip() + renewed.comment() + _line_ending(last)
    return [*lines[: fact.end - 1], line, *lines[fact.end :]]


def _add_to_list(lines: list[str], part: Part, text: str) -> list[str] | None:
    """Add an item to the part's last list, in that list's style. None if it has no list."""
    lists = [token for token in part.tokens if token.level == 0 and token.type == "bullet_list_open"]
    if not lists:
        return None
    start, end = span(lists[-1])
    bullet = lists[-1].markup
    indent = lines[start].partition(bullet)[0]
    at = _before_blank_lines(lines, end)
    return [*lines[:at], f"{indent}{bullet} {text}", *lines[at:]]


def _add_block(lines: list[str], part: Part, block: list[str]) -> list[str]:
    """Add lines at the end of a part, with a blank line on each side."""
    at = _before_blank_lines(lines, _end_of_text(lines, part))
    if lines[at : at + 2] == ["", ""]:  # the gap that a removed fact left
        return [*lines[: at + 1], *block, *lines[at + 1 :]]
    if at > 0:
        block = ["", *block]
    if at < len(lines) and lines[at].strip():
        block = [*block, ""]
    return [*lines[:at], *block, *lines[at:]]


def _end_of_text(lines: list[str], part: Part) -> int:
    """The part's end, or the start of a fence or comment that is never closed, which would swallow a new fact."""
    blocks = [token for token in part.tokens if token.level == 0]
    if part.end == len(lines) and blocks and blocks[-1].type in ("fence", "html_block"):
        start, _ = span(blocks[-1])
        swallows_a_heading = len(outline([*lines[start:], "", "#"])) == 1
        if swallows_a_heading:
            return start
    return part.end


def _before_blank_lines(lines: list[str], end: int) -> int:
    while end and not lines[end - 1].strip():
        end -= 1
    return end


def _line_ending(line: str) -> str:
    """In a file with mixed line endings, a line holds its own carriage return."""
    return "\r" if line.endswith("\r") else ""


def _as_fact(text: str) -> str:
    """One line that Markdown reads as plain text."""
    line = _BULLETS.sub("", _one_line(text, "fact", MAX_FACT))
    if not line:
        raise InvalidInput("The fact is empty.")
    return _BLOCK_START.sub(lambda start: start[0] + "\\", line, count=1)


def _one_line(text: str, kind: str, limit: int) -> str:
    """Spaces within a line stay as they were typed, since they may matter in a command."""
    pieces = _UNSEEN.sub("\n", text).splitlines()
    line = " ".join(piece.strip() for piece in pieces if piece.strip())
    if len(line) > limit:
        raise InvalidInput(f"A {kind} can have {limit:,} characters, not {len(line):,}. Put long notes in a file.")
    return line
