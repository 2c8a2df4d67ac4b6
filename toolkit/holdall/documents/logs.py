"""Finding the errors in a log, piece by piece and in bounded memory."""

import re
from dataclasses import dataclass

_MAX_KINDS = 500
_MAX_LINE = 1000
_MAX_CANDIDATES = 200_000

# Looking for plain words first is a hundred times faster than the patterns below.
_WORDS = (b"err", b"fail", b"fatal", b"panic", b"exception", b"critical", b"severe", b"fault", b"undefined")
_CERTAIN = re.compile(
    r"(?<![\w=-])(?:ERROR|ERR!?|FATAL|FAIL(?:ED|URE)?|CRITICAL|SEVERE|PANIC)(?![\w=])"
    r"|(?<![\w./-])(?i:error|fatal|panic)(?: ?\[\w+\]| [A-Z]+\d+)?: "
    r"|\w(?:Error|Exception)(?::|$)|^Exception\b|\] Error \d"
    r"""|(?i:(?:level|severity)\W{1,4}|[\[<])(?i:error|fatal|critical)\b"""
    r"|panicked at|Segmentation fault|undefined reference"
)
_LIKELY = re.compile(r"(?<!\b0 )(?<![\w./=-])(?:failed|failure|error)\b(?![\w./=-]|: 0)", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_VARYING = re.compile(r"\b[0-9a-f]{6,}\b|\d+")
_MAX_LIKELY_LINE = 200  # A longer line that merely says "failed" is prose.
_REPEATS_LISTED = 3


@dataclass(slots=True)
class LoggedError:
    line: int
    text: str
    is_certain: bool
    similar: int = 0
    """How many later lines differ from it only in their numbers, and are not listed."""


class ErrorFinder:
    def __init__(self) -> None:
        self._by_shape: dict[str, list[LoggedError]] = {}
        self._open_line = b""
        self._lines_before = 0
        self._candidates = 0

    def add(self, piece: str) -> None:
        data = self._open_line + piece.encode("utf-8", "replace")
        end = data.rfind(b"\n") + 1
        self._open_line = data[end : end + _MAX_LINE]
        self._scan(data[:end])

    def finish(self) -> list[LoggedError]:
        """The errors, the most telling first: one of each kind before a second, and certain ones before likely ones."""
        self.add("\n")
        ranked = []
        for errors in self._by_shape.values():
            ranked += [(not error.is_certain, repeat, error.line, error) for repeat, error in enumerate(errors)]
        return [entry[-1] for entry in sorted(ranked, key=lambda entry: entry[:-1])]

    @property
    def is_complete(self) -> bool:
        return self._candidates < _MAX_CANDIDATES

    def _scan(self, data: bytes) -> None:
        line = self._lines_before + 1
        counted = 0
        for start in sorted(self._candidate_lines(data.lower())):
            line += data.count(b"\n", counted, start)
            counted = start
            end = min(data.find(b"\n", start), start + _MAX_LINE)
            self._judge(line, _COLOUR.sub("", data[start:end].decode(errors="ignore")).strip())
        self._lines_before += data.count(b"\n")

    def _candidate_lines(self, lowered: bytes) -> set[int]:
        starts: set[int] = set()
        for word in _WORDS:
            position = lowered.find(word)
            while position >= 0 and self.is_complete:
                self._candidates += 1
                starts.add(lowered.rfind(b"\n", 0, position) + 1)
                position = lowered.find(word, lowered.find(b"\n", position))
        return starts

    def _judge(self, line: int, text: str) -> None:
        is_certain = bool(_CERTAIN.search(text))
        if not is_certain and not (len(text) <= _MAX_LIKELY_LINE and _LIKELY.search(text)):
            return
        shape = _VARYING.sub("0", text)
        room = _MAX_KINDS if is_certain else _MAX_KINDS // 2
        if shape not in self._by_shape and len(self._by_shape) >= room:
            return
        errors = self._by_shape.setdefault(shape, [])
        if len(errors) < _REPEATS_LISTED:
            errors.append(LoggedError(line, text, is_certain))
        else:
            errors[-1].similar += 1
