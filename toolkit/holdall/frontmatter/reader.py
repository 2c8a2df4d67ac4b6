"""Splitting a Markdown text into its fields and its body."""

from typing import Any, NamedTuple

from holdall.errors import InvalidInput
from holdall.frontmatter import repairs
from holdall.frontmatter.repairs import Block, Entry, Guess, canonical, line_at

MAX_BYTES = 64 * 1024


class Document(NamedTuple):
    fields: dict[str, Any]
    """By key, in lower case and with hyphens. A value is text, or lists and mappings of text."""
    lines: dict[str, int]
    """The line of each field, counted from 1."""
    body: str
    body_line: int
    """The line on which the body starts. Blank lines before it belong to neither part."""
    guesses: list[Guess]


def parse(text: str, *, expected: bool = False) -> Document:
    """Read a Markdown text. Raises `InvalidInput` only for a front matter of `MAX_BYTES` or more.

    Args:
        text: With any line endings, and with or without a byte order mark.
        expected: The file should have front matter, so look for it even where a fence is missing or misplaced.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    guesses: list[Guess] = []
    blocks: list[Block] = []
    if expected:
        text = repairs.undo_heading(text)
        blocks = repairs.expected_blocks(text, guesses)
    elif fenced := repairs.fenced_block(text):
        blocks = [fenced]

    fields: dict[str, Any] = {}
    lines: dict[str, int] = {}
    body = text
    for block in blocks:
        if len(text[: block.end].encode(errors="replace")) >= MAX_BYTES:
            raise InvalidInput(f"its front matter is larger than {MAX_BYTES // 1024} KB")
        for key, line, value in _read_block(text[block.start : block.end], line_at(text, block.start), guesses):
            fields.setdefault(key, value)
            lines.setdefault(key, line)
        body = text[block.after :]

    body = body.lstrip("\n")
    return Document(fields, lines, body, line_at(text, len(text) - len(body)), guesses)


def _read_block(source: str, first_line: int, guesses: list[Guess]) -> list[tuple[str, int, Any]]:
    """The key, line and value of each field."""
    typed = repairs.split_entries(source, first_line)
    entries = {entry.key: entry for entry in typed}
    values = _read_yaml(source)
    if values is None:  # then each field is read alone, so that a fault in one costs no other
        values = {key: _read_alone(entry, guesses) for key, entry in entries.items()}

    for entry in typed:
        last = entries[entry.key]
        if entry is not last and entry.key in values:
            guesses.append(Guess(last.line, f"{entry.key} is given twice; the last one counts"))

    fields = []
    for key, value in values.items():
        # A field of a front matter in JSON has no line of its own.
        entry = entries.get(key) or Entry(key, first_line, "", str(value))
        if entry.is_misread(value):
            value = entry.as_text()
        fields.append((key, entry.line, value))
    return fields


def _read_alone(entry: Entry, guesses: list[Guess]) -> Any:
    values = _read_yaml(entry.source) or {}
    if entry.key in values:
        return values[entry.key]
    guesses.append(Guess(entry.line, f"{entry.key} is not valid YAML and was read as plain text; put it in quotes"))
    return entry.as_text()


def _read_yaml(source: str) -> dict[str, Any] | None:
    from holdall.frontmatter.handler import read_fields  # here, so that a file with no front matter loads no library

    values = read_fields(source)
    if values is None:
        return None
    return {canonical(key): value for key, value in values.items()}
