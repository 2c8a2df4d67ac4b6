"""Markdown that arrives in pieces. Each finished block is rendered once, and only the end of the last one again."""

from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table

from holdall.cli.common import printable

_PREVIEW = 2_000  # characters

# Rich drops HTML, link definitions and images' addresses. With these rules off, they are shown as text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["reference", "image"])
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "inline"])


class _Code(CodeBlock):
    """No frame and no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(self.text.plain)
        code.rstrip()
        code.expand_tabs(4)
        if options.max_width < console.width:  # inside a list or quote, which would crop a long line
            code.no_wrap, code.overflow = False, "fold"
            yield code
        else:
            yield from code.render(console, end="\n")


class _Heading(Heading):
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
    """Lines for the terminal. They are cleaned last, since Markdown decodes entities and the escapes in URLs."""
    markdown = _Markdown("", hyperlinks=False)
    markdown.parsed = _PARSER.parse(printable(source))
    for block in (block for block in markdown.parsed if block.children):
        # A line break stays one, and a bare URL is not given twice.
        inner = [token for token in block.children or () if token.markup != "autolink"]
        block.children = [token.copy(type="hardbreak") if token.type == "softbreak" else token for token in inner]
    lines = [*Segment.split_lines(Segment(printable(s.text), s.style) for s in console.render(markdown))]
    for line in lines:
        while line and not line[-1].text.strip():
            line.pop()
        line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
    filled = [number for number, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


class Stream:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = self._parsed = 0
        self._opening = ""

    def add(self, piece: str) -> str:
        """The blocks that this piece finishes. A long block is parsed ever less often, which keeps the cost linear."""
        self._pieces.append(piece)
        self._size += len(piece)
        if "\n" not in piece or (self._parsed > _PREVIEW and self._size < self._parsed * 9 // 8):
            return ""
        lines = "".join(self._pieces).replace("\r\n", "\n").replace("\r", "\ufffd").split("\n")
        blocks = [token for token in _BLOCKS.parse("\n".join(lines[:-1])) if token.level == 0 and token.map]
        start = blocks[-1].map[0] if blocks and blocks[-1].map else 0
        self._opening = lines[start] + "\n" if blocks and blocks[-1].type == "fence" else ""
        self._pieces = ["\n".join(lines[start:])]
        self._size = self._parsed = len(self._pieces[0])
        return "\n".join(lines[:start])

    def preview(self) -> str:
        """The end of what is not finished."""
        tail = "".join(piece[-_PREVIEW:] for piece in self._pieces[-_PREVIEW:])
        return tail if self._size <= _PREVIEW else self._opening + tail[-_PREVIEW:]

    def rest(self) -> str:
        return "".join(self._pieces)
