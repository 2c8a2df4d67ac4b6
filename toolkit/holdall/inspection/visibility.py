"""What a recorded agent took from earlier tool results, and whether a request still shows it.

This judges the policy, so it shares no code with the policy's own idea of what is in use.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from holdall.messages import Message
from holdall.request import Request

_WORD = re.compile(r"\w+(?:[.-]\w+)*", re.ASCII)
_ORDINARY_WORD = re.compile(r"[A-Za-z][a-z]*(?:-[A-Za-z][a-z]*)*|[A-Z]+")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_GUTTER = re.compile(r"(?:[^\s:]{1,200}[:-])?\d{1,9}[\t:→|-]|[+-]")
"""What cat -n, grep and diff put before a line."""
_SHORTEST_TERM = 4
_SHORTEST_LINE = 20


class Need(NamedTuple):
    """Something in a reply that first came in a tool result."""

    text: str
    is_line: bool
    """A whole line. Otherwise it is a term: an identifier, a file name or a number."""


@dataclass(slots=True)
class Visibility:
    """How many needs there were, and how many of them their request did not show."""

    used: int = 0
    missed: int = 0
    lines_used: int = 0
    lines_missed: int = 0

    @property
    def in_view(self) -> float | None:
        """The share of all needs that were in view. None if there were none."""
        return 1 - self.missed / self.used if self.used else None

    @property
    def lines_in_view(self) -> float | None:
        """The same for whole lines alone, which a list of names cannot supply."""
        return 1 - self.lines_missed / self.lines_used if self.lines_used else None

    def __add__(self, other: "Visibility") -> "Visibility":
        return Visibility(
            self.used + other.used,
            self.missed + other.missed,
            self.lines_used + other.lines_used,
            self.lines_missed + other.lines_missed,
        )


def find_needs(messages: Sequence[Message]) -> list[list[Need]]:
    """The needs of each reply. What the user or the agent wrote before any tool did is no need."""
    terms = _Origins()
    lines = _Origins()
    needs = []
    for message in messages:
        text = _readable(message)
        own_terms = _terms(text)
        own_lines = _lines(text)
        if message.role == "assistant":
            copied = [Need(term, is_line=False) for term in own_terms & terms.from_results]
            copied += [Need(line, is_line=True) for line in own_lines & lines.from_results]
            needs.append(sorted(copied))
        terms.add(own_terms, is_result=message.role == "tool")
        lines.add(own_lines, is_result=message.role == "tool")
    return needs


class Viewer:
    """Looks for needs in the requests of one conversation, and keeps the score."""

    def __init__(self) -> None:
        self.score = Visibility()
        self._texts: dict[int, tuple[Message, str]] = {}  # By identity, since most messages stay for many requests.

    def missing(self, needs: Sequence[Need], request: Request) -> list[Need]:
        if not needs:
            return []
        self._texts = {id(one): self._texts.get(id(one)) or (one, _readable(one)) for one in request.messages}
        shown = "\n".join([*request.system, *(text for _, text in self._texts.values())])
        missing = [need for need in needs if not _shows(shown, need)]
        self.score += Visibility(
            used=len(needs),
            missed=len(missing),
            lines_used=sum(need.is_line for need in needs),
            lines_missed=sum(need.is_line for need in missing),
        )
        return missing


@dataclass(slots=True)
class _Origins:
    from_results: set[str] = field(default_factory=set)
    seen: set[str] = field(default_factory=set)

    def add(self, texts: set[str], *, is_result: bool) -> None:
        if is_result:
            self.from_results |= texts - self.seen
        self.seen |= texts


def _shows(text: str, need: Need) -> bool:
    if need.is_line:
        return need.text in text
    # A term does not count inside a longer word: 1234 is not in view because 51234 is.
    start = text.rfind(need.text)
    while start >= 0:
        end = start + len(need.text)
        neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
        if not _WORD.search(neighbours):
            return True
        start = text.rfind(need.text, 0, end - 1)
    return False


def _terms(text: str) -> set[str]:
    """An ordinary word can be written from memory, so it is no term."""
    words = set(_WORD.findall(text))
    words |= {part for word in words if "." in word for part in word.split(".")}
    return {word for word in words if len(word) >= _SHORTEST_TERM and not _ORDINARY_WORD.fullmatch(word)}


def _lines(text: str) -> set[str]:
    lines = set()
    for raw in text.split("\n"):
        line = raw.strip()
        if gutter := _GUTTER.match(line):
            line = line[gutter.end() :].lstrip()
        if len(line) >= _SHORTEST_LINE and any(map(str.isalnum, line)) and not _WORD.fullmatch(line):
            lines.add(line)
    return lines


def _readable(message: Message) -> str:
    """Its text and its calls' arguments as a model reads them: without JSON's escapes, and without colours."""
    texts = [_unescaped(text) for text in (message.text, *(call.arguments for call in message.calls))]
    return _COLOUR.sub("", "\n".join(texts))


def _unescaped(text: str) -> str:
    if not text.startswith(("{", "[")):
        return text
    try:
        return "\n".join(_strings_in(json.loads(text)))
    except (ValueError, RecursionError):
        return text


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield key
            yield from _strings_in(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner)
    else:
        yield str(value)
