"""What stands in for a text or a file that is too large for the window: enough to make the first call on it."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from holdall import tokens
from holdall.errors import InvalidInput
from holdall.messages import Media, sendable

if TYPE_CHECKING:
    from holdall.documents.summaries import DataSummary

ALL = ("query", "grep", "read_file")
"""The tools that a preview may name."""
_FOR_TEXT = ("grep", "read_file")
_QUERY_ON_LINES = "To count or group its lines, query has them as the table data(line BIGINT, text VARCHAR)."

# How many characters are kept of a text that comes whole, and of a stream. The records in more are estimated.
_STUDIED_WHOLE = 32_000_000
_STUDIED_OF_STREAM = 8_000_000
_TAIL = 20_000
_SAMPLE = 20_000
_ERROR_CHARACTERS = 240
_MIN_LOG_LINES = 20

# Shares of the budget. What is left shows the two ends of the text.
_COLUMNS_SHARE = 0.45
_NOTES_SHARE = 0.2
_ERRORS_SHARE = 0.55
_MIN_ENDS = 80
_ENDS_OF_TABLE = 150


class PreviewBuilder:
    """Gathers enough of a text to preview it, piece by piece and in bounded memory."""

    def __init__(self) -> None:
        from holdall.documents.logs import ErrorFinder

        self.characters = 0
        self.tokens = 0
        self._start: list[str] = []
        self._tail = ""
        self._breaks = 0
        self._errors = ErrorFinder()

    def add(self, piece: str) -> "PreviewBuilder":
        sample = piece[:_SAMPLE]
        if self.characters < _STUDIED_OF_STREAM:
            self._start.append(piece[:_STUDIED_WHOLE])
            sample = piece
        self.tokens += tokens.count(sample) * len(piece) // max(len(sample), 1)
        self.characters += len(piece)
        self._tail = (self._tail + piece[-_TAIL:])[-_TAIL:]
        self._breaks += piece.count("\n")
        self._errors.add(piece)
        return self

    def preview(self, path: str, budget: int, tools: Collection[str] = ALL) -> str:
        """About `budget` tokens on the text that is stored at `path`. It names only those `tools` that are on offer."""
        lines = self._breaks + (not self._tail.endswith("\n"))
        size = f"{_counted(lines, 'line')}, about {self.tokens:,} tokens"
        return self._render(f"Too large to show. Stored whole at {path} ({size}).", path, budget, tools)

    def _render(self, opening: str, path: str, budget: int, tools: Collection[str]) -> str:
        from holdall.documents import is_html
        from holdall.documents.summaries import summarise

        start = "".join(self._start)
        if is_html(path, start[:_SAMPLE].encode(errors="replace")):
            text = _main_text(start)
            if text.strip():
                return _of_text(
                    _heading(opening, "It is a web page. Its main text follows.", tools, _FOR_TEXT), text, budget
                )
        data = summarise(path, start, is_whole=len(start) == self.characters)
        if data:
            shown = self._data(opening, data, len(start), budget, tools)
            if data.format == "JSON":  # Its start would only repeat the example.
                return sendable(shown)
            budget = min(budget, tokens.count(shown) + _ENDS_OF_TABLE)
        elif start.lstrip("\ufeff \r\n").startswith("# ") and "read_file" in tools:
            shown = _heading(opening, "Markdown: read_file with outline=true lists its headings.", tools, _FOR_TEXT)
        else:
            is_log = self._breaks >= _MIN_LOG_LINES
            about = _QUERY_ON_LINES if is_log and "query" in tools else ""
            shown = _heading(opening, about, tools, _FOR_TEXT)
            if is_log:
                shown += self._logged_errors(int(budget * _ERRORS_SHARE))
        return sendable(shown + _ends(start, self._tail, self.characters, budget - tokens.count(shown)))

    def _data(self, opening: str, data: "DataSummary", studied: int, budget: int, tools: Collection[str]) -> str:
        count = _counted(data.count, "record")
        if studied < self.characters:
            estimate = round(data.count * self.characters / studied)
            count = f"about {round(estimate, 2 - len(str(estimate))):,} records, judged by its start"
        room = budget - tokens.count(_heading(opening, count, tools, ALL))
        about = f"{data.format} with {count}."
        if data.notes:
            about += " " + tokens.cut(" ".join(data.notes), int(room * _NOTES_SHARE))
        about += f"\nColumns: {data.columns(int(room * _COLUMNS_SHARE))}\n"
        heading = _heading(opening, about, tools, ALL)
        return f"{heading}\n{data.example(budget - tokens.count(heading))}".rstrip()

    def _logged_errors(self, budget: int) -> str:
        errors = self._errors.finish()
        lines = {}
        for error in errors:
            line = f"{error.line}: {error.text[:_ERROR_CHARACTERS]}"
            if error.similar:
                line += f" [and {error.similar:,} similar]"
            budget -= tokens.count(line) + 1
            if budget < 0:
                break
            lines[error.line] = line
        if not lines:
            return ""
        which = "Lines"
        if len(lines) < len(errors) or not self._errors.is_complete:
            which = "Some of the lines"
        listed = "\n".join(lines[number] for number in sorted(lines))
        return f"\n[{which} that look like errors:]\n{listed}\n[Its start and end:]"


def preview_file(media: Media, path: str, budget: int, tools: Collection[str] = ALL) -> str:
    """What stands in for an attachment that the model is not sent as it is. `path` is where `media.data` is stored."""
    from holdall import documents

    name = " ".join((media.name or "").split())[:200]
    opening = (
        f"Attached file {name}".rstrip() + f" ({media.mime[:100]}, {len(media.data):,} bytes). Stored whole at {path}."
    )
    kind = documents.kind_of("", media.data)
    if kind == documents.PDF:
        return _of_pdf(opening, media.data, budget, tools)
    if kind in (documents.TEXT, documents.UTF16):
        text = documents.decode(media.data).text
        if tokens.count(text) <= budget:
            return sendable(f"[{opening} This is all of it:]\n{text}")
        return PreviewBuilder().add(text)._render(opening, path, budget, tools)
    if media.data.startswith(b"PAR1"):
        return sendable(_heading(opening, "It is a Parquet table.", tools, ["query"]))
    return sendable(f"[{opening} It is not text.]")


def _main_text(html: str) -> str:
    """A page's title, and its text from the first heading on, without addresses. What comes before is mostly menus."""
    from holdall.documents import html_text

    try:
        text = html_text(html)
    except InvalidInput:
        return ""
    heading = re.search(r"^# ", text, re.MULTILINE)
    if heading and heading.start() < len(text) // 2:
        title = re.match(r"Title: .*\n", text)
        text = (title[0] if title else "") + text[heading.start() :]
    return re.sub(r"\[([^][\n]{0,200})\]\([^()\n]{0,500}\)", r"\1", text)


def _of_pdf(opening: str, data: bytes, budget: int, tools: Collection[str]) -> str:
    from holdall.documents.readers import marked_page, pdf_pages

    try:
        pages = list(pdf_pages(data))
    except InvalidInput as error:
        return sendable(f"[{opening} {error}]")
    about = f"A PDF of {_counted(len(pages), 'page')}"
    if not any(pages):
        return sendable(f"[{opening} {about}, with no text. It may be a scan.]")
    text = "".join(marked_page(number, page) for number, page in enumerate(pages, 1))
    return _of_text(_heading(opening, f"{about}, about {tokens.count(text):,} tokens.", tools, _FOR_TEXT), text, budget)


def _of_text(heading: str, text: str, budget: int) -> str:
    room = budget - tokens.count(heading)
    if tokens.count(text) <= room:
        return sendable(f"{heading}\n{text}")
    return sendable(heading + _ends(text, text[-_TAIL:], len(text), room))


def _heading(opening: str, about: str, offered: Collection[str], useful: Collection[str]) -> str:
    names = [name for name in useful if name in offered]
    advice = "Do not ask for it again."
    if names == ["query"]:
        advice = "Use query on that path: its table is data."
    elif "query" in names:
        advice = f"To count, sum or filter, use query on that path: its table is data. Or use {' or '.join(names[1:])}."
    elif names:
        advice = f"Use {' or '.join(names)} on that path; do not ask for it again."
    text = " ".join(part for part in (opening, about, advice) if part)
    return "[" + text.replace("\n ", "\n") + "]"


def _ends(start: str, tail: str, characters: int, budget: int) -> str:
    """The first two thirds and the last third of `budget`, cut between lines where those are short."""
    budget = max(budget, _MIN_ENDS)
    first = start[: min(tokens.fit(start, budget * 2 // 3), characters * 2 // 3)]
    last_length = min(tokens.fit(tail[::-1], budget // 3), characters // 3)
    last = tail[len(tail) - last_length :]
    if first.rfind("\n") > len(first) // 2:
        first = first[: first.rfind("\n") + 1]
    if 0 <= last.find("\n") < len(last) // 2:
        last = last[last.find("\n") + 1 :]
    return f"\n{first.rstrip()}\n[... {characters - len(first) - len(last):,} characters left out ...]\n{last}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def extension_for(text: str) -> str:
    """The file extension that suits a text, judged from its start."""
    from holdall.documents import delimited, is_html, records

    start = text[: 10 * _SAMPLE]
    if records.json_start(start) is not None:
        return "json"
    if is_html("", start[:_SAMPLE].encode(errors="replace")):
        return "html"
    if start.lstrip("\ufeff \r\n").startswith("# "):
        return "md"
    if delimited.find_layout("", start):
        return "csv"
    return "txt"
