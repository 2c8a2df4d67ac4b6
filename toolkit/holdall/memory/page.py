"""A memory file as lines, from which the very same bytes can be made again."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_BYTES = 10_000_000

PLAIN_ITEM = re.compile(r"[-*+] (?!\d+[.)]|_)\w[^>|]*(?:-->\s*)?\Z")
"""A list item that starts no other block. It may end with a comment."""


class Page(NamedTuple):
    lines: list[str]
    """A final newline shows as an empty last line. With mixed line endings, lines keep their carriage returns."""
    newline: str = "\n"
    bom: bool = False

    @classmethod
    def of(cls, data: bytes | None) -> Self:
        data = data or b""
        text = data.decode("utf-8-sig", "surrogateescape")
        newline = _newline_of(text)
        return cls(text.split(newline), newline, data.startswith(BOM_UTF8))

    @property
    def data(self) -> bytes:
        encoding = "utf-8-sig" if self.bom else "utf-8"
        return self.newline.join(self.lines).encode(encoding, "surrogateescape")


class Part(NamedTuple):
    """A heading and its lines, up to the next heading of any level. The first part has no heading."""

    title: str
    start: int
    end: int
    tokens: "list[Token]"


def outline(lines: Sequence[str]) -> list[Part]:
    """The parts of a Markdown file. In their tokens, a run of plain list items counts as one item."""
    skipped = _front_matter_length(lines)
    body = [""] * skipped + _with_items_joined(lines)[skipped:]
    tokens = _parser().parse("\n".join(body).replace("\r", " "))
    parts = [Part("", 0, len(lines), [])]
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            start, _ = span(token)
            title = " ".join(tokens[index + 1].content.split())
            parts[-1] = parts[-1]._replace(end=start)
            parts.append(Part(title, start, len(lines), []))
        if token.map:
            parts[-1].tokens.append(token)
    return parts


def span(token: "Token") -> tuple[int, int]:
    """A token's first line, and the line after its last."""
    start, end = token.map or (0, 0)
    return start, end


def _newline_of(text: str) -> str:
    feeds = text.count("\n")
    if feeds and feeds == text.count("\r\n"):
        return "\r\n"
    if not feeds and "\r" in text:
        return "\r"
    return "\n"


def _front_matter_length(lines: Sequence[str]) -> int:
    if not lines or lines[0].rstrip() != "---":
        return 0
    from holdall import frontmatter

    document = frontmatter.parse("\n".join(lines))
    return min(document.body_line - 1, len(lines)) if document.fields else 0


def _with_items_joined(lines: Sequence[str]) -> list[str]:
    """Turn each run of plain list items into one long item, which the parser reads many times faster."""
    bullets = [line[0] if PLAIN_ITEM.match(line) else None for line in lines]
    joined = list(lines)
    for at in range(1, len(lines) - 1):
        follows_its_like = bullets[at] and bullets[at] == bullets[at - 1]
        is_continued = lines[at + 1] and not bullets[at + 1]
        # Inside a commented-out list, the first `-->` ends the comment, and the next item starts a list.
        ends_comment = "-->" in lines[at] and "-->" not in lines[at - 1]
        follows_comment = "-->" in lines[at - 1] and joined[at - 1] == lines[at - 1] and "-->" not in lines[at - 2]
        if follows_its_like and not (is_continued or ends_comment or follows_comment):
            joined[at] = "      x"
    return joined


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable("inline")
