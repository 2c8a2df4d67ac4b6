"""Applying the rules of standing to a model's edit of a whole memory file."""

import re
from collections import Counter
from datetime import date
from typing import NamedTuple

from holdall.errors import Forbidden
from holdall.memory import words
from holdall.memory.changes import Hunk, compare
from holdall.memory.facts import without_marker
from holdall.memory.matching import Source
from holdall.memory.stamps import split_stamp, without_stamp
from holdall.memory.standing import Evidence

MAX_HELD_LINES = 30
"""An edit with more unconfirmed lines than this is a document, not a few facts."""
_MOST_COMPARED = 200
_LONGEST_LABEL = 1
"""A heading or file name with more keywords than this can say something."""


class Screened(NamedTuple):
    lines: list[str]
    """The file as it may be written."""
    held: list[tuple[str, Source]]
    """The new lines that were left out, because they are not confirmed."""
    kept: list[str]
    """The old lines that were put back."""


def screen(old: list[str], new: list[str], evidence: Evidence) -> Screened:
    """Lines that only moved pass. Every other line is judged as a fact that is added or removed."""
    if _expiries(new) - _expiries(old):  # on a heading, one would take out facts without touching them
        raise Forbidden("Nothing was written: set the last day of a fact with `remember`, not in the file.")
    result = Screened(list(new), [], [])
    old_lines = {without_marker(line) for line in old}
    new_lines = {without_marker(line) for line in new}
    for hunk in reversed(compare(old, new)):
        dropped = [line for line in hunk.removed if _says_something(line) and without_marker(line) not in new_lines]
        fresh = [line for line in hunk.added if _says_something(line) and without_marker(line) not in old_lines]
        held = {}
        for line in fresh:
            source = evidence.source_of(_fact(line), _counterpart(line, dropped))
            if not source.confirmed:
                held[line] = source
            if len(result.held) + len(held) > MAX_HELD_LINES:
                raise Forbidden("Nothing was written: /memories is for what the user said. Keep findings under /files.")
        kept = [
            line for line in dropped if held or not evidence.allows_removing(_fact(line), _counterpart(line, fresh))
        ]
        result.lines[hunk.line : hunk.line + len(hunk.added)] = _allowed(hunk, held, kept)
        result.held[:0] = [(_fact(line), source) for line, source in held.items()]
        result.kept[:0] = map(_fact, kept)
    if evidence.client:  # it may not even move a line, or rename a heading
        return result._replace(lines=old)
    return result


def is_plain_label(label: str) -> bool:
    """Whether a heading or a file's name is too short to carry an instruction."""
    keywords = words.keywords(label)
    return len(keywords) <= _LONGEST_LABEL and not any(map(words.is_identifier, keywords))


def _allowed(hunk: Hunk, held: dict[str, Source], kept: list[str]) -> list[str]:
    """What takes the hunk's place. Headings and blank lines follow the facts that they came with."""
    added = [line for line in hunk.added if line not in held]
    if not held and not kept:
        return added
    if not any(map(_says_something, added)):
        return [line for line in hunk.removed if line in kept or not _says_something(line)]
    return [line for line in hunk.removed if line in kept or line.startswith("#")] + added


def _expiries(lines: list[str]) -> Counter[tuple[bool, date]]:
    """Each last day in a file, and whether it is on a heading."""
    days = ((line.lstrip().startswith("#"), split_stamp(line)[1].until) for line in lines)
    return Counter((is_heading, day) for is_heading, day in days if day)


def _says_something(line: str) -> bool:
    if line.lstrip().startswith("#"):
        return not is_plain_label(line)
    return bool(re.search(r"\w", line))


def _counterpart(line: str, others: list[str]) -> str:
    """The line on the other side of the edit that is most like this one."""
    fact = _fact(line)
    return max(map(_fact, others[:_MOST_COMPARED]), key=lambda other: words.likeness(fact, other), default="")


def _fact(line: str) -> str:
    return without_stamp(without_marker(line))
