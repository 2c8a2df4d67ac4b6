"""What stands in for a text that is too large for the window: its size, shape, ends and path."""

import csv
from dataclasses import dataclass

from holdall import tokens
from holdall.messages import sendable

_HEAD, _TAIL = 2_500_000, 20_000


@dataclass(slots=True)
class Sketch:
    """Enough of a text to preview it, gathered piece by piece in bounded memory."""

    head: str = ""
    tail: str = ""
    characters: int = 0
    breaks: int = 0
    tokens: int = 0

    def add(self, piece: str) -> "Sketch":
        self.head += piece[: _HEAD - len(self.head)]
        self.tail = (self.tail + piece[-_TAIL:])[-_TAIL:]
        self.characters += len(piece)
        self.breaks += piece.count("\n")
        sample = piece if self.characters - len(piece) < _HEAD else piece[:_TAIL]  # enough, deep into a stream
        self.tokens += tokens.count(sample) * len(piece) // max(len(sample), 1)
        return self

    def preview(self, path: str, budget: int) -> str:
        lines = self.breaks + (not self.tail.endswith("\n"))
        first = self.head[: min(tokens.fit(self.head, budget * 2 // 3), self.characters * 2 // 3)]
        last = self.tail[-min(tokens.fit(self.tail[::-1], budget // 3), self.characters // 3) or -1 :]
        first = first[: cut + 1] if (cut := first.rfind("\n")) > len(first) // 2 else first
        last = last[cut + 1 :] if 0 <= (cut := last.find("\n")) < len(last) // 2 else last
        about = f"{lines:,} line{'s' * (lines != 1)}, about {self.tokens:,} tokens"
        return sendable(
            f"[Too large to show. Stored whole at {path} ({about}). {shape(self.head)[1]}"
            "Use grep or read_file on that path; do not ask for it again.]\n"
            f"{first.rstrip()}\n[... {self.characters - len(first) - len(last):,} characters left out ...]\n{last}"
        )


def shape(text: str) -> tuple[str, str]:
    """A file extension for a text, and a sentence on its structure."""
    rows = text[:_TAIL].lstrip("\ufeff \r\n").splitlines()[:5]
    if rows and rows[0].startswith(("{", "[")):
        from pydantic_core import from_json

        try:
            return "json", f"JSON: {_structure(from_json(sendable(text[:_HEAD]), allow_partial=True))}. "
        except ValueError:
            return "txt", ""
    if rows and rows[0].startswith("# "):
        return "md", "Markdown: read_file with outline=true lists its headings. "
    for delimiter in ",\t;" if len(rows) == 5 else "":
        header, *others = csv.reader(rows[:4], delimiter=delimiter)
        if others and len(header) > 1 and all(len(row) == len(header) for row in others) and ". " not in rows[0]:
            return "csv", f"CSV with {len(header)} columns: {_names(header)}. "
    return "txt", ""


def _structure(value: object, depth: int = 2) -> str:
    if isinstance(value, dict):
        inner = [
            f"{key} ({_structure(v, 1)})" if depth > 1 and v and isinstance(v, list) else key
            for key, v in value.items()
        ]
        return f"object with keys {_names(inner)}"
    if isinstance(value, list) and value:
        return f"array, each {_structure(value[0], depth - 1)}" if depth >= 0 else "array"
    return "a value"


def _names(names: list[str]) -> str:
    listed = " ".join(", ".join(names[:30]).split())
    return listed[:300] + ", ..." * (len(names) > 30 or len(listed) > 300)
