"""The names and lines in a message, which tell what later messages take from it. This knows no tool or language."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse

from holdall.context import policy

# Scripts that put no spaces between words are left out, or each of their sentences would be one name.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7ff]"
_WORD = re.compile(rf"/?{_LETTER}+(?:[./@-]{{1,2}}{_LETTER}+)*")
# What viewers, grep and diffs put before a line: `12\t`, `L12: `, `src/a.py:12:`, `+`.
_LINE_PREFIX = re.compile(r"^(?:[ \t]*(?:[^\s:]{1,200}:)?L?\d+ ?[\t→:|-])?[ \t]*[+-]?", re.MULTILINE)
_SHORTEST_NAME = 4
_LONGEST_NAME = 120
_SUBJECT_CHARACTERS = 400


class Mentions:
    """`arguments` are the values in a reply's own calls, or in the call that a result answers."""

    def __init__(self, text: str, arguments: Sequence[str], *, is_reply: bool) -> None:
        self._text = _unwrapped(text)
        self._arguments = arguments
        self._written = "\n".join(arguments) if is_reply else ""
        self._names: Counter[str] | None = None
        self._lines: frozenset[str] | None = None
        self._subjects: frozenset[str] | None = None

    @property
    def names(self) -> Counter[str]:
        """The identifiers, paths and numbers in the message, with how often each occurs."""
        if self._names is None:
            self._names = find_names(f"{self._written}\n{self._text}")
        return self._names

    @property
    def lines(self) -> frozenset[str]:
        """A result's lines, or those in a reply's calls, without indentation, line numbers or the marks of a diff."""
        if self._lines is None:
            text = _LINE_PREFIX.sub("", self._written or self._text)
            stripped = map(str.strip, text.splitlines())
            self._lines = frozenset(line for line in stripped if len(line) >= policy.SHORTEST_QUOTE)
        return self._lines

    @property
    def subjects(self) -> frozenset[str]:
        """What the call is about: the files, addresses and ids that its arguments name."""
        if self._subjects is None:
            short = [value for value in self._arguments if len(value) <= _SUBJECT_CHARACTERS]
            # A whole argument counts too, since a file may be called Makefile.
            whole = [value for value in short if len(value.split()) == 1]
            # A script or a patch says in its first lines which file it is for.
            starts = [_first_lines(value) for value in self._arguments if len(value) > _SUBJECT_CHARACTERS]
            paths = [name for name in find_names("\n".join(starts)) if "/" in name]
            subjects = [*find_names("\n".join(short)), *whole, *paths]
            self._subjects = frozenset(subject for subject in subjects if not _is_small_number(subject))
        return self._subjects


def find_names(text: str) -> Counter[str]:
    # Most words are plainly no names. Dropping them first, with string methods alone, saves most of the time.
    words = text.replace(", ", " ").replace(". ", " ").split()
    with_marks = filterfalse(str.isalpha, words)
    with_inner_capitals = filterfalse(str.istitle, filterfalse(str.islower, filter(str.isalpha, words)))
    candidates = _WORD.findall(" ".join([*with_marks, *with_inner_capitals]))
    return Counter(filter(_is_name, candidates))


def _unwrapped(text: str) -> str:
    """Some tools return their output as a string inside JSON, where its line breaks and quotes are escaped."""
    if not text.startswith(("{", "[")) or "\\n" not in text:
        return text
    return text.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')


def _first_lines(text: str) -> str:
    return "\n".join(text[:_SUBJECT_CHARACTERS].splitlines()[:3])


def _is_name(word: str) -> bool:
    """An ordinary word can be written from memory. One with a digit, a mark or an inner capital must be copied."""
    if not _SHORTEST_NAME <= len(word) <= _LONGEST_NAME:
        return False
    if word.isalpha():
        return word[1:] != word[1:].lower()
    return True


def _is_small_number(word: str) -> bool:
    """Offsets, limits and timeouts are the same in calls that have nothing to do with each other."""
    return word.isdigit() and len(word) <= _SHORTEST_NAME
