"""Cutting a text into pieces that are small enough to rank and to show."""

from collections.abc import Iterable, Iterator

MAX_CHARACTERS = 1_200

# Where to cut, from the strongest break to the weakest.
_BREAKS = (
    ("\n#",),
    ("\n\n", "\n\r\n"),
    ("\n",),
    (". ", "。", "।", "? ", "! ", "},"),
    (" ", ",", "，", "、"),
)


def split(blocks: Iterable[str], first_line: int = 1) -> Iterator[tuple[int, str]]:
    """The pieces of a text that arrives in blocks, each with its line. No piece is blank."""
    line = first_line
    for piece in _pieces(blocks):
        text = piece.lstrip()
        if text:
            blank_lines = piece.count("\n", 0, len(piece) - len(text))
            yield line + blank_lines, text.rstrip().replace("\r\n", "\n")
        line += piece.count("\n")


def _pieces(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        text = rest + block
        start = 0
        while len(text) - start > MAX_CHARACTERS:
            end = _end_of_piece(text, start)
            yield text[start:end]
            start = end
        rest = text[start:]
    yield rest


def _end_of_piece(text: str, start: int) -> int:
    """Just past the strongest break that leaves the piece at least half full."""
    for marks in _BREAKS:
        last = max(text.rfind(mark, start + MAX_CHARACTERS // 2, start + MAX_CHARACTERS) for mark in marks)
        if last >= 0:
            return last + 1
    return start + MAX_CHARACTERS
