"""A model's regular expression, compiled so that no pattern can take long."""

import re
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

from holdall.errors import InvalidInput
from holdall.messages import sendable
from holdall.storage.globs import check_pattern

LONGEST_MATCH = 1 << 16
MAX_INSTRUCTIONS = 50_000

# At worst RE2 runs each of a pattern's instructions on each byte, and it cannot be interrupted. So it is given only
# as many bytes at a time as it can finish in about a second.
_STEPS_AT_A_TIME = 40_000_000
_MIN_WINDOW = 1024

_SYNTAX = re.compile(r"[\\.^$*+?{}[\]|()]")
# Quoted text, an escape or a class, none of which is rewritten; or else a line end or a character outside ASCII.
_TOKEN = re.compile(r"(\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*+\])|\$|[^\0-\x7f]")


class OutOfTime(Exception):
    """The search has reached its time limit."""


class Pattern:
    """Matches within one line. A letter with an accent matches whether it is stored as one character or as two."""

    def __init__(self, text: str, *, literal: bool = False, ignore_case: bool = False) -> None:
        check_pattern(text)
        text = unicodedata.normalize("NFC", sendable(text))
        self.warnings: list[str] = []
        """Why the pattern may not do what was meant."""
        if "\n" in text or (r"\n" in text.replace("\\\\", "") and not literal):
            self.warnings.append("A match never spans lines.")
        if not literal and (fault := _fault_in(text)):
            self.warnings.append(f"Not a valid RE2 regex ({fault}), so it was taken as plain text.")
            literal = True
        is_plain = literal or not _SYNTAX.search(text)
        self.is_ascii_text = is_plain and text.isascii()
        """It finds the same in a legacy encoding as in UTF-8."""
        if self.is_ascii_text and not ignore_case and "\n" not in text:
            self._regex: Any = re.compile(re.escape(text.encode()))  # Ten times faster than RE2 for each match.
            self._window = _STEPS_AT_A_TIME
            return
        if is_plain:
            text = _SYNTAX.sub(r"\\\g<0>", text)
        self._regex = _compile("(?m)" + _TOKEN.sub(_widened, text), ignore_case)
        if self._regex.programsize > MAX_INSTRUCTIONS:
            raise InvalidInput(
                "The pattern is too complex to search in time. Use smaller or fewer repeats like {1,999}."
            )
        self._window = max(_STEPS_AT_A_TIME // self._regex.programsize, _MIN_WINDOW)

    def spans(self, data: bytes, start: int, end: int, deadline: float) -> Iterator[tuple[int, int]]:
        """The matches that start from `start` and before `end`. Raises `OutOfTime` once `deadline` has passed."""
        position = start
        while position < end:
            stop = min(position + self._window, end)
            reach = min(stop + min(self._window, LONGEST_MATCH), len(data))
            resume = stop
            if time.monotonic() >= deadline:
                raise OutOfTime
            for match in self._regex.finditer(data, position, reach):
                span = match.span()
                if span[0] >= stop:
                    break
                yield span
                resume = max(stop, span[1])
                if time.monotonic() >= deadline:
                    raise OutOfTime
            position = resume


def _widened(token: re.Match[str]) -> str:
    if token[1]:
        return token[1]
    if token[0] == "$":
        return r"(?:\r?$)"
    decomposed = unicodedata.normalize("NFD", token[0])
    if decomposed == token[0]:
        return token[0]
    return f"(?:{token[0]}|{decomposed})"


def _fault_in(text: str) -> str | None:
    if not _SYNTAX.search(text):
        return None
    try:
        _compile(text, ignore_case=False)
    except InvalidInput as error:
        if "too large" in str(error):
            raise InvalidInput("The pattern is too complex to search in time. Use smaller or fewer repeats.") from None
        return str(error)
    return None


def _compile(text: str, ignore_case: bool) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.never_nl = True
    options.case_sensitive = not ignore_case
    try:
        return re2.compile(text.encode(), options)
    except re2.error as error:
        raise InvalidInput(error.args[0].decode(errors="replace")[:100]) from None
