"""The text that the file tools show in place of a file's own bytes: for a PDF, a web page or a part of the history."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from holdall import documents
from holdall.documents.readers import PAGE_MARK
from holdall.documents.views import JSON_LINE, view_of
from holdall.errors import InvalidInput
from holdall.history.reading import PartOutline, is_part
from holdall.storage import Files, Info
from holdall.storage.backend import Backend
from holdall.storage.forks import ProcessLocks
from holdall.storage.pages import PagedFile
from holdall.tools.listing import size

TRANSCRIPT = "transcript"

MAX_CONVERTED = {
    documents.PDF: 300_000_000,
    documents.HTML: 30_000_000,
    documents.UTF16: 200_000_000,
    JSON_LINE: 50_000_000,
}
"""The largest file of each kind that is converted. All of it is in memory meanwhile."""

_CACHED_BYTES = 64_000_000
_cache: OrderedDict[tuple[str, Info], bytes] = OrderedDict()
_cache_lock = ProcessLocks()


class View(NamedTuple):
    kind: str
    content: bytes
    """UTF-8."""
    origin: Callable[[int], str] = lambda line: ""
    """Names the speaker or the page of a line."""

    def paged(self, files: Files, info: Info) -> PagedFile:
        as_text = info._replace(size=len(self.content), version=f"{info.version} as text")
        return PagedFile(_Converted(files, self.content), as_text)


class _Converted(Files):
    """Gives a view's text in place of the file's bytes."""

    def __init__(self, files: Files, content: bytes) -> None:
        self._files = files
        self._content = content

    def backend(self, path: str) -> Backend:
        return self._files.backend(path)

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        return self._content[start:end]


def open_view(files: Files, info: Info, head: bytes, *, raw: bool = False) -> View | None:
    """None for a file that is shown as it is. `raw` asks for that wherever a model can read the file's own bytes."""
    kind = view_of(info.path, head)
    if raw and kind != documents.UTF16:
        return None
    if is_part(info.path):
        return _transcript(info.path, head if len(head) == info.size else files.read(info.path))
    if kind is None:
        return None
    if info.size <= MAX_CONVERTED[kind]:
        content = _converted(files, info)
        if kind == documents.PDF:
            return View(kind, content, _page_of_line(content))
        return View(kind, content)
    if kind in (documents.HTML, JSON_LINE):
        return None
    raise InvalidInput(f"{info.path} ({kind}) is over {size(MAX_CONVERTED[kind])}, too large to read as text.")


def _transcript(path: str, data: bytes) -> View:
    """The program's comments become empty lines, so that pointers and search hits keep their line numbers."""
    text = data.decode(errors="replace")
    outline = PartOutline(text, path)
    lines = ["" if number in outline.bookkeeping else line for number, line in enumerate(text.split("\n"), 1)]
    return View(TRANSCRIPT, "\n".join(lines).encode(), outline.speaker)


def page_starts(content: bytes) -> list[int]:
    """For each page in a PDF's text, the number of lines before it."""
    starts: list[int] = []
    for number, line in enumerate(content.split(b"\n")):
        if line.startswith(b"[") and line.decode() == PAGE_MARK.format(len(starts) + 1):
            starts.append(number)
    return starts


def _page_of_line(content: bytes) -> Callable[[int], str]:
    starts = page_starts(content)
    return lambda line: f"PDF page {bisect_left(starts, line)}"


def _converted(files: Files, info: Info) -> bytes:
    """The newest conversions are kept, so that turning a page does not convert the file again."""
    key = (files.backend(info.path).url, info)
    with _cache_lock.locked():
        if key in _cache:
            _cache.move_to_end(key)
            return _cache[key]
    try:
        content = (documents.readable_text(info.path, files.read(info.path)) or "").encode()
    except InvalidInput as error:
        raise InvalidInput(f"{info.path}: {error}") from None
    with _cache_lock.locked():
        _cache[key] = content
        while sum(map(len, _cache.values())) > _CACHED_BYTES:
            _cache.popitem(last=False)
    return content
