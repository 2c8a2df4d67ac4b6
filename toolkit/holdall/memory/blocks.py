"""A memory file as a model sees it: whole, or in the blocks from which a part of it is put together."""

import re
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from holdall.memory import facts
from holdall.memory.documents import Document, Kind
from holdall.memory.page import PLAIN_ITEM, Part, outline, span
from holdall.memory.stamps import Stamp, split_stamp

_LONGEST_BLOCK = 2_500
"""A paragraph, table or item with more characters than this is taken line by line."""
_FRAME_TAG = re.compile(r"<(?=\s*/?\s*memory\b)", re.IGNORECASE)
_EXPIRY = re.compile(r"(?:until|expires):? +(\d{4}-\d\d-\d\d)", re.IGNORECASE)


class Block(NamedTuple):
    """A list item with all under it, a paragraph, a table or a piece of code."""

    text: str
    """As it is shown, with the blank lines that follow it."""
    heading: str
    """The lines of the heading that it is under, as they are shown."""
    section: int
    noted: date | None = None
    always: bool = False


def shown(document: Document, today: date) -> str:
    """The whole text, with stamps in their short form, and without what has expired."""
    if document.kind is Kind.UNCONFIRMED:
        return join(blocks(document, today))
    if any(day < str(today) for day in _EXPIRY.findall(document.text)):
        return join(blocks(document, today))
    return _shown(document.text.split("\n")).rstrip()


def blocks(document: Document, today: date) -> list[Block]:
    """The blocks that have not expired. A heading's stamp holds for all under it, subheadings included."""
    lines = document.text.split("\n")
    if document.kind is Kind.UNCONFIRMED:
        notes = [fact for fact in facts.read(lines) if not fact.stamp.has_expired(today)]
        return [Block(_as_note(fact), "", 0, fact.stamp.noted) for fact in notes]

    found = []
    above: list[tuple[int, str]] = []  # the level and title of each heading that the part is under
    for section, part in enumerate(outline(lines)):
        starts = _block_starts(lines, part)
        if section:
            level = int(part.tokens[0].tag.removeprefix("h"))
            above = [*(outer for outer in above if outer[0] < level), (level, part.title)]
        if any(split_stamp(title)[1].has_expired(today) for _, title in above):
            continue
        always = any(facts.is_always(title) for _, title in above)
        heading = _shown(lines[part.start : starts[0]])
        if len(starts) == 1:
            found.append(Block("", heading, section, always=always))
        for start, end in pairwise(starts):
            own = lines[start:end]
            stamps = [split_stamp(line)[1] for line in own]
            current = _without_expired(own, stamps, today)
            if current:
                is_marked = always or any(stamp.always for stamp in stamps)
                found.append(Block(_shown(current), heading, section, stamps[0].noted, is_marked))
    return found


def join(chosen: list[Block]) -> str:
    """Blocks in their order, each section's under its heading."""
    pieces = []
    section = None
    for block in chosen:
        if block.section != section:
            pieces.append(block.heading)
            section = block.section
        pieces.append(block.text)
    return "".join(pieces).rstrip()


def _shown(lines: list[str]) -> str:
    text = "".join(f"{line}{stamp.shown()}\n" for line, stamp in map(split_stamp, lines))
    return _FRAME_TAG.sub("&lt;", text) if "<" in text else text  # no file can close its frame or open another


def _as_note(fact: facts.Fact) -> str:
    """Each line says what it is, so that it stays marked wherever it is copied."""
    origin = f"Unconfirmed, from {fact.stamp.via or 'an unknown source'}"
    if fact.stamp.conversation:
        origin += f" in {fact.stamp.conversation}"
    text = fact.text.replace('"', "'")
    note = " ".join(f'- {origin}{fact.stamp.shown()}: "{text}"'.split())
    return _FRAME_TAG.sub("&lt;", note) + "\n"


def _block_starts(lines: list[str], part: Part) -> list[int]:
    """The first line of each block of a part, and then the part's end."""
    starts = {part.end}
    if part.start == 0 and not part.title and part.end:
        starts.add(0)
    for token in part.tokens:
        start, end = span(token)
        if token.level == 0 and token.type != "heading_open":
            starts.add(start)
        if token.level == 1 and token.type == "list_item_open":
            starts.add(start)
            starts.update(at for at in range(start, end) if PLAIN_ITEM.match(lines[at]))
    for start, end in pairwise(sorted(starts)):
        if end - start > 1 and sum(map(len, lines[start:end])) > _LONGEST_BLOCK:
            starts.update(at for at in range(start, end) if lines[at].strip())
    return sorted(starts)


def _without_expired(lines: list[str], stamps: list[Stamp], today: date) -> list[str]:
    """A block's lines less each fact that has expired. The block's own fact takes the items under it along."""
    if not any(stamp.has_expired(today) for stamp in stamps):
        return lines
    expired = [fact for fact in facts.read(lines) if fact.stamp.has_expired(today)]
    if expired and expired[0].start == 0 and lines[0] != facts.without_marker(lines[0]):
        return []
    gone = {at for at, stamp in enumerate(stamps) if stamp.has_expired(today)}
    gone.update(at for fact in expired if fact.start > 0 for at in range(fact.start, fact.end))
    return [line for at, line in enumerate(lines) if at not in gone]
