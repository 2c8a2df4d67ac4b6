"""A memory file as lines, from which the very same bytes can be made again."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_BYTES = 1_000_000
PLAIN_ITEM = re.compile(r"[-*+] [^\W\d][^>|]*\Z")
"""A list item that starts no other block, and ends no comment."""


class Page(NamedTuple):
    lines: list[str]
    """A final newline shows as an empty last line. With mixed line endings, lines keep their carriage returns."""
    newline: str = "\n"
    bom: bool = False

    @classmethod
    def of(cls, data: bytes | None) -> Self:
        text = (data or b"").decode("utf-8-sig", "surrogateescape")
        feeds = text.count("\n")
        newline = "\r\n" if 0 < feeds == text.count("\r\n") else "\r" if "\r" in text and not feeds else "\n"
        return cls(text.split(newline), newline, (data or b"").startswith(BOM_UTF8))

    @property
    def data(self) -> bytes:
        return BOM_UTF8 * self.bom + self.newline.join(self.lines).encode("utf-8", "surrogateescape")


class Part(NamedTuple):
    """A heading and its lines, up to the next heading of any level. The first part has no heading."""

    title: str
    start: int
    end: int
    tokens: "list[Token]"


def front_matter(lines: Sequence[str]) -> int:
    """How many lines at the top are YAML front matter."""
    if len(lines) < 3 or lines[0].rstrip() != "---" or not lines[1].partition(":")[0].replace("-", "_").isidentifier():
        return 0
    return next((number + 1 for number, line in enumerate(lines) if number and line.rstrip() == "---"), 0)


def outline(lines: Sequence[str]) -> list[Part]:
    """A run of plain list items counts as one, with one paragraph: the parser is much faster on that."""
    skipped = front_matter(lines)
    joined, marks = [*lines], [line[0] if PLAIN_ITEM.match(line) else "" for line in lines]
    for at in range(1, len(lines) - 1):
        if marks[at] and marks[at] == marks[at - 1] and (marks[at + 1] or not lines[at + 1]):
            joined[at] = "      x"
    tokens = _parser().parse("\n" * skipped + "\n".join(joined[skipped:]).replace("\r", " "))
    parts = [Part("", 0, len(lines), [])]
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            start = span(token)[0]
            parts[-1] = parts[-1]._replace(end=start)
            parts.append(Part(" ".join(tokens[index + 1].content.split()), start, len(lines), []))
        if token.map:
            parts[-1].tokens.append(token)
    return parts


def span(token: "Token") -> tuple[int, int]:
    start, end = token.map or (0, 0)
    return start, end


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable("inline")
