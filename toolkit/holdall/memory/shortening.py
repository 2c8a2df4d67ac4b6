"""Choosing what stays in the prompt of a file that is over its share of the budget."""

import re
from collections.abc import Iterable
from datetime import date
from itertools import groupby, zip_longest

from holdall.memory.blocks import Block, join
from holdall.memory.facts import DEFAULT_HEADING
from holdall.tokens import count

NOTICE_TOKENS = 70
RULES_SHARE = 0.25
NEWEST_SHARE = 0.25
_MOST_NAMED = 6
_MOST_MISSES = 20
"""After this many blocks that did not fit, the room counts as full."""
_RULE = re.compile(r"\b(?:never|always|must|do not|don't)\b|al+erg|аллерг|过敏|アレルギ", re.IGNORECASE)
"""Wording of things that do harm if they are missed, and that no message may hint at."""


def shorten(blocks: list[Block], room: int, path: str) -> str:
    """The blocks that matter most, in their order, and a notice of the rest."""
    choice = _Choice(blocks, room - NOTICE_TOKENS)
    numbered = list(enumerate(blocks))
    sections = [[index for index, _ in group] for _, group in groupby(numbered, key=lambda pair: pair[1].section)]

    choice.take_each(index for index, block in numbered if block.always)
    choice.take_each([0], NEWEST_SHARE)
    choice.take_each((index for index, block in numbered if _RULE.search(block.text)), RULES_SHARE)
    choice.take_each(_newest_first(blocks), NEWEST_SHARE)
    large = choice.take_whole(_smallest_first(sections, blocks))
    ends_first = zip_longest(*map(reversed, large))
    choice.take_each(index for indexes in ends_first for index in indexes if index is not None)

    kept = [block for index, block in numbered if index in choice.taken]
    left_out = [block for index, block in numbered if index not in choice.taken]
    return f"{join(kept)}\n{_notice(left_out, path)}".strip()


def marked_tokens(blocks: list[Block]) -> int:
    """The room that the blocks marked `always` need, with the notice of the rest."""
    marked = [block for block in blocks if block.always]
    if not marked:
        return 0
    headings = {block.heading for block in marked}
    return NOTICE_TOKENS + sum(map(count, headings)) + sum(count(block.text) for block in marked)


class _Choice:
    """The blocks taken so far, by index, and the room that is left."""

    def __init__(self, blocks: list[Block], room: int) -> None:
        self.blocks = blocks
        self.room = room
        self.taken: set[int] = set()
        self._sections: set[int] = set()

    def take_each(self, indexes: Iterable[int], share: float = 1.0) -> None:
        """Take single blocks, within this share of the room that is left."""
        floor = self.room * (1 - share)
        misses = 0
        for index in indexes:
            if not self._take([index], floor):
                misses += 1
                if misses >= _MOST_MISSES:
                    return

    def take_whole(self, sections: list[list[int]]) -> list[list[int]]:
        """Take whole sections, and return those that are worth cutting because they are too large ever to fit."""
        too_large = self.room // 2
        large = []
        for section in sections:
            if not self._take(section, 0) and self._cost(section) > too_large:
                large.append(section)
        return large

    def _take(self, indexes: list[int], floor: float) -> bool:
        cost = self._cost(indexes)
        if cost and self.room - cost < floor:
            return False
        self.room -= cost
        self.taken.update(indexes)
        self._sections.add(self.blocks[indexes[0]].section)
        return True

    def _cost(self, indexes: list[int]) -> int:
        first = self.blocks[indexes[0]]
        cost = count("".join(self.blocks[index].text for index in indexes if index not in self.taken))
        if first.section not in self._sections:
            cost += count(first.heading)
        return cost


def _newest_first(blocks: list[Block]) -> list[int]:
    """The end of the section that new facts go to, and the facts with a date. An undated last line counts as new."""
    notes = [index for index, block in enumerate(blocks) if _title(block) == DEFAULT_HEADING]
    dated = [index for index, block in enumerate(blocks) if block.noted]
    dated.sort(key=lambda index: (blocks[index].noted or date.min, index), reverse=True)
    return [*notes[-1:], *dated, *reversed(notes)]


def _smallest_first(sections: list[list[int]], blocks: list[Block]) -> list[list[int]]:
    """A small section says the most for its cost. Of sections of about one size, those at the file's ends go first."""

    def rank(numbered: tuple[int, list[int]]) -> tuple[int, int]:
        number, section = numbered
        size = sum(len(blocks[index].text) for index in section)
        return size.bit_length(), min(number, len(sections) - 1 - number)

    return [section for _, section in sorted(enumerate(sections), key=rank)]


def _notice(left_out: list[Block], path: str) -> str:
    if not left_out:
        return ""
    headings = {block.section: block for block in left_out}
    titles = [_title(block)[:25] for block in headings.values() if block.heading]
    where = ""
    if titles:
        where = " under " + ", ".join(titles[:_MOST_NAMED])
    if len(titles) > _MOST_NAMED:
        where += ", ..."
    return f"[{len(left_out):,} more{where} are left out. Read them in {path} when they matter.]"


def _title(block: Block) -> str:
    return block.heading.partition("\n")[0].strip("# ")
