"""Searching files of any size and number."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Literal

from holdall import documents
from holdall.concurrency import check_cancelled
from holdall.documents.encodings import UTF8
from holdall.documents.views import view_of
from holdall.errors import HoldallError, InvalidInput
from holdall.history.reading import is_part, pages_read_back
from holdall.history.redactor import Redact
from holdall.storage import Files, Info
from holdall.storage.pages import PagedFile
from holdall.storage.paths import HISTORY, RESULTS, within
from holdall.tools import listing
from holdall.tools.ignoring import IgnoredFolders
from holdall.tools.patterns import Pattern
from holdall.tools.reading import require_text
from holdall.tools.scanning import BLOCK, MARGIN, Hit, Scan, Search
from holdall.tools.views import TRANSCRIPT, View, open_view

MAX_HITS = 200
MAX_CONTEXT = 50

Mode = Literal["content", "count", "files_with_matches", "matches"]

_BATCH = 32
_REMOTE_READERS = 16
_COUNTING_SECONDS = 5.0  # How long a search that shows lines goes on only to count the rest.


@dataclass(slots=True)
class Found:
    """What `grep` found. `hits` has the matching lines of each file."""

    hits: dict[str, list[Hit]] = field(default_factory=dict)
    more: dict[str, int] = field(default_factory=dict)
    """For a file with further matches, the offset of the first of them."""
    counts: dict[str, int] = field(default_factory=dict)
    """All the matches in each file that has any."""
    lines: int = 0
    """The lines that those matches are on."""
    texts: Counter[bytes] = field(default_factory=Counter)
    """What matched, and how often. Only the mode `matches` fills it."""
    is_complete: bool = True
    """False if the search was stopped, so that there may be more than was counted."""
    warnings: list[str] = field(default_factory=list)
    """What is wrong with the pattern."""
    notes: list[str] = field(default_factory=list)
    """What was not searched, or not as it is stored."""


def grep(
    files: Files,
    pattern: str,
    path: str = "/",
    glob: str | None = None,
    *,
    ignore_case: bool = False,
    literal: bool = False,
    offset: int = 0,
    output_mode: Mode = "content",
    context: int = 0,
    skip_ignored: bool = True,
    redact: Redact | None = None,
    most: int = MAX_HITS,
    seconds: float = 60.0,
) -> Found:
    """Match line by line. Each file that matches gives at least one hit, and enough for its share of `most`."""
    if not 0 <= context <= MAX_CONTEXT:
        raise InvalidInput(f"context is a number of lines, from 0 to {MAX_CONTEXT}.")
    started = time.monotonic()
    compiled = Pattern(pattern, literal=literal, ignore_case=ignore_case)
    counting = _COUNTING_SECONDS if output_mode == "content" else seconds
    search = Search(compiled, started + seconds, started + counting, context, output_mode == "matches", redact)
    if offset and listing.find(files, path).is_dir:
        raise InvalidInput("offset needs the path of one file.")
    ignored = IgnoredFolders(files)
    candidates = listing.glob(files, glob, path, ignored if skip_ignored else None)
    searcher = _Searcher(files, search, offset, most)
    with ThreadPoolExecutor(_REMOTE_READERS) as pool:
        while time.monotonic() < search.deadline and (batch := list(islice(candidates, _BATCH))):
            check_cancelled()
            searcher.search(batch, pool)
    found = searcher.found
    found.warnings = compiled.warnings
    if time.monotonic() >= search.deadline:
        found.is_complete = False
        found.notes.append(f"Stopped after {seconds:g} s, so not all was searched. Narrow the path or the pattern.")
    found.notes += ignored.notes() + searcher.notes()
    return found


class _Searcher:
    def __init__(self, files: Files, search: Search, offset: int, most: int) -> None:
        self.found = Found()
        self._files = files
        self._search = search
        self._offset = offset
        self._most = most
        self._room = most
        self._failures: list[str] = []
        self._encodings: dict[str, str] = {}
        self._has_html_source = False
        self._has_pdf_pages = False
        self._in_copies = 0

    def search(self, batch: list[Info], pool: ThreadPoolExecutor) -> None:
        share = max(self._room, self._most // (len(self.found.hits) + 1), 1)
        scan = partial(self._scan_or_note, most=share + 1)  # One more shows where to go on.
        is_remote = any(self._files.backend(info.path).remote for info in (batch[0], batch[-1]))
        scans = pool.map(scan, batch) if is_remote else map(scan, batch)
        for info, result in zip(batch, scans, strict=True):
            self._take(info.path, result, share)

    def notes(self) -> list[str]:
        notes = []
        if self._in_copies:
            notes.append(
                f"Left out: {self._in_copies:,} match(es) in pages that read_file only copied "
                f"from {HISTORY} or {RESULTS}, where the originals are."
            )
        if self._has_pdf_pages:
            notes.append("PDF pages are counted from the start of the file. The numbers printed on them may differ.")
        if self._has_html_source:
            notes.append("Lines in HTML are of its source: open them with raw=true.")
        if self._encodings:
            path, encoding = next(iter(self._encodings.items()))
            notes.append(f"{len(self._encodings):,} file(s) are not UTF-8. First: {path}, searched as {encoding}.")
        if self._failures:
            notes.append(f"{len(self._failures):,} file(s) not searched. First: {min(self._failures)[:200]}")
        return notes

    def _take(self, path: str, scan: Scan, share: int) -> None:
        found = self.found
        found.is_complete &= scan.is_complete
        self._in_copies += scan.in_copies
        if scan.encoding != UTF8:
            self._encodings[path] = scan.encoding
        if not scan.matches:
            return
        found.hits[path] = scan.hits[:share]
        if len(scan.hits) > share:
            found.more[path] = scan.hits[share].offset
        found.counts[path] = scan.matches
        found.lines += scan.lines
        found.texts.update(scan.texts)
        self._room -= len(scan.hits)

    def _scan_or_note(self, info: Info, most: int) -> Scan:
        if not info.size or time.monotonic() >= self._search.deadline:
            return Scan()
        try:
            return self._scan(info, most)
        except HoldallError as error:
            self._failures.append(str(error))
            return Scan()

    def _scan(self, info: Info, most: int) -> Scan:
        files = self._files
        first_block = files.read(info.path, 0, min(BLOCK + MARGIN, info.size))

        def read(start: int, end: int) -> bytes:
            return first_block[start:end] if end <= len(first_block) else files.read(info.path, start, end)

        # Most parts of a history have no match, and need not be parsed to show that.
        if is_part(info.path) and not (scan := self._search.scan(read, info.size, most=1)).matches:
            return scan
        kind = view_of(info.path, first_block)
        is_html = kind == documents.HTML
        view = None
        if kind or is_part(info.path):
            # A project's HTML is code. A page that a tool fetched is text, unless only its source matches.
            view = open_view(files, info, first_block, raw=is_html and not within(info.path, RESULTS))
        if view:
            copies: set[int] = set()
            if view.kind == TRANSCRIPT:
                copies.update(*pages_read_back(files, info.path, read(0, info.size)))
            scan = self._scan_view(info, view, most, copies)
            if scan.matches or not is_html:
                return scan
        require_text(info.path, first_block)
        start = PagedFile(files, info).locate(self._offset) if self._offset else (0, 0)
        scan = self._search.scan(read, info.size, most, start)
        self._has_html_source |= is_html and scan.matches > 0
        return scan

    def _scan_view(self, info: Info, view: View, most: int, copies: set[int]) -> Scan:
        position = view.paged(self._files, info).locate(self._offset) if self._offset else (0, 0)
        scan = self._search.scan(lambda start, end: view.content[start:end], len(view.content), most, position, copies)
        scan.hits = [_with_origins(hit, view) for hit in scan.hits]
        self._has_pdf_pages |= view.kind == documents.PDF and scan.matches > 0
        return scan


def _with_origins(hit: Hit, view: View) -> Hit:
    around = tuple(line._replace(origin=view.origin(line.number)) for line in hit.around)
    return hit._replace(origin=view.origin(hit.line), around=around)
