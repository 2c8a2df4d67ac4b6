"""Markdown that arrives in pieces. Each finished block is rendered once, and only the end of the last one again."""

from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table

from holdall.cli.common import printable

PREVIEW_CHARACTERS = 2_000
"""So much of the end of an unfinished block is shown while it streams."""
_GROWTH_BETWEEN_PARSES = 1.125
"""A long block is parsed again only once it has grown by this factor, which keeps the cost linear."""

# Rich drops HTML, link definitions and images' addresses. With these rules off, they are shown as text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["reference", "image"])
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "inline"])


class _Code(CodeBlock):
    """No frame and no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(self.text.plain)
        code.rstrip()
        code.expand_tabs(4)
        if options.max_width < console.width:  # It is inside a list or quote, which would crop a long line.
            code.no_wrap = False
            code.overflow = "fold"
            yield code
        else:
            yield from code.render(console, end="\n")


class _Heading(Heading):
    """Every level starts at the left."""

    LEVEL_ALIGN: ClassVar = {}


class _Table(TableElement):
    """A cell that is too wide is folded, not cut."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }


def render(source: str, console: Console) -> list[list[Segment]]:
    """Lines for the terminal, with no blank ones at either end."""
    markdown = _Markdown("", hyperlinks=False)
    markdown.parsed = _PARSER.parse(printable(source))
    for block in markdown.parsed:
        if block.children:
            block.children = _as_written(block.children)

    # The text is cleaned once more, since Markdown decodes entities and the escapes in URLs.
    segments = (Segment(printable(segment.text), segment.style) for segment in console.render(markdown))
    lines = [_without_padding(line) for line in Segment.split_lines(segments)]
    filled = [number for number, line in enumerate(lines) if line]
    if not filled:
        return []
    return lines[filled[0] : filled[-1] + 1]


def _as_written(tokens: list[Token]) -> list[Token]:
    """A line break stays a line break, and a bare URL is not shown twice."""
    kept = []
    for token in tokens:
        if token.type == "softbreak":
            kept.append(token.copy(type="hardbreak"))
        elif token.markup != "autolink":
            kept.append(token)
    return kept


def _without_padding(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    if line:
        line[-1] = Segment(line[-1].text.rstrip(), line[-1].style)
    return line


class Stream:
    """Holds the last block of a text, which more pieces may still change."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._size_when_parsed = 0
        self._fence = ""  # The line that opens the block, if the block is code.

    def add(self, piece: str) -> str:
        """Return the blocks that this piece finishes."""
        self._pieces.append(piece)
        self._size += len(piece)
        if "\n" not in piece or self._was_just_parsed():
            return ""

        lines = self.rest().replace("\r\n", "\n").replace("\r", "\ufffd").split("\n")
        last_start = 0
        self._fence = ""
        for token in _BLOCKS.parse("\n".join(lines[:-1])):
            if token.level == 0 and token.map:
                last_start = token.map[0]
                self._fence = f"{lines[last_start]}\n" if token.type == "fence" else ""

        unfinished = "\n".join(lines[last_start:])
        self._pieces = [unfinished]
        self._size = len(unfinished)
        self._size_when_parsed = self._size
        return "\n".join(lines[:last_start])

    def preview(self) -> str:
        """The end of what is not finished."""
        if self._size <= PREVIEW_CHARACTERS:
            return self.rest()
        tail = "".join(piece[-PREVIEW_CHARACTERS:] for piece in self._pieces[-PREVIEW_CHARACTERS:])
        return self._fence + tail[-PREVIEW_CHARACTERS:]

    def rest(self) -> str:
        return "".join(self._pieces)

    def _was_just_parsed(self) -> bool:
        is_long = self._size_when_parsed > PREVIEW_CHARACTERS
        return is_long and self._size < self._size_when_parsed * _GROWTH_BETWEEN_PARSES
