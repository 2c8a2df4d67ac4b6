"""Printing text that came from anywhere, so that a terminal shows it and never acts on it."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

import click

# Control characters but tab and newline, the marks that override the direction of text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def brief(text: str, most: int) -> str:
    """`text` on one line of at most `most` characters."""
    start = text[: most * 4]  # enough to fill the line, without splitting megabytes
    line = " ".join(start.split())
    if len(line) <= most and start == text:
        return line
    return line[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def literal(text: str) -> str:
    """`text` on one line, with every invisible character spelled out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def printable(text: str) -> str:
    """`text` with nothing left that a terminal would act on."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    click.echo(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, with numbers to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    columns = [_padded(column) for column in zip(header, *cells, strict=True)]
    for row in zip(*columns, strict=True):
        say("  ".join(row).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return " ".join(str(value).split())


def _padded(column: Sequence[str]) -> list[str]:
    """The first cell is the column's heading."""
    width = max(map(len, column))
    if all(cell.replace(",", "").isdigit() for cell in column[1:]):
        return [cell.rjust(width) for cell in column]
    return [cell.ljust(width) for cell in column]
