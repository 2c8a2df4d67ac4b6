"""What a terminal would not show of a program's output. Lines that the model may copy into an edit stay exact.

Stored notes say only that a result was tidied, so these rules must not change. A new rule needs a new `Reduction`.
"""

import re
from itertools import pairwise

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[mKGhl]")
_REDRAWN_LINE = re.compile(r"^[^\n]*\r[^\n][^\n]*", re.MULTILINE)
_PERCENTAGE = re.compile(r"\d%")
_PADDED_NUMBER = re.compile(r"^(?=[ \d]{6}[\t→]) +(\d+)(?=[\t→])", re.MULTILINE)  # As `cat -n` writes it.
_SHORTEST_LISTING = 10


def without_noise(text: str) -> str:
    if "\x1b[" in text:
        text = _COLOUR.sub("", text)
    if "\r" in text:
        text = _REDRAWN_LINE.sub(_last_drawing, text)
    if _is_numbered_listing(text):
        text = _PADDED_NUMBER.sub(r"\1", text)
    return text


def has_control_codes(text: str) -> bool:
    """Whether tidying takes out characters that could also be a file's own."""
    return bool(_COLOUR.search(text)) or "progress updates] " in without_noise(text)


def _last_drawing(line: re.Match[str]) -> str:
    """A progress bar as it ended. A file whose lines end in a bare CR is no progress bar, and stays as it is."""
    *earlier, last = [drawing for drawing in line[0].split("\r") if drawing.strip()] or [""]
    if len(earlier) < 2 or not all(map(_PERCENTAGE.search, earlier)) or len(set(map(_start, earlier))) > 1:
        return line[0]
    ending = "\r" if line[0].endswith("\r") else ""
    return f"[{len(earlier)} progress updates] {last}{ending}"


def _start(drawing: str) -> str:
    """What stands before the percentage, which is the same each time a bar is drawn."""
    before = _PERCENTAGE.split(drawing, maxsplit=1)[0]
    return before.rstrip("0123456789.").strip("#=>-.█▏▎▍▌▋▊▉░ []|")


def _is_numbered_listing(text: str) -> bool:
    """Whether a tool has put right-aligned numbers before the lines. The space before those is not the file's."""
    if "\n " not in text:
        return False
    numbers = [int(number[:18]) for number in _PADDED_NUMBER.findall(text)]
    in_sequence = sum(later == earlier + 1 for earlier, later in pairwise(numbers))
    return len(numbers) >= _SHORTEST_LISTING and in_sequence >= len(numbers) * 0.8
