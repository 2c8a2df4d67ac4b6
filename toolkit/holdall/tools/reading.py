"""A file as a model should see it: a page of text, an outline, or an image."""

from bisect import bisect_right
from typing import NamedTuple

from holdall import documents, tokens
from holdall.documents import kind_of as kind_of
from holdall.documents.encodings import UTF8
from holdall.documents.readers import NO_TEXT
from holdall.documents.views import JSON_LINE
from holdall.errors import InvalidInput
from holdall.history.reading import next_part
from holdall.history.redactor import Redact
from holdall.memory.page import outline as markdown_sections
from holdall.messages import Media, sendable
from holdall.storage import Files, Info
from holdall.storage.pages import CURSOR, Page, PagedFile
from holdall.tools.listing import find_file, fitting, size
from holdall.tools.masking import safe_cut
from holdall.tools.views import TRANSCRIPT, View, open_view, page_starts
from holdall.workspace import Workspace

MAX_OUTLINE = 2_000_000
# As base64, these are the 5 MB and 20 MB that the strictest providers take.
MAX_IMAGE = 3_750_000
MAX_PDF = 15_000_000

BYTE_OFFSETS = f"An offset over {CURSOR:,} is that plus a position in bytes, for a line too long to show whole."

_FOOTER_TOKENS = 100
_MAX_HEADING = 120
_READ_AHEAD = 4096


class Reading(NamedTuple):
    """What `read` gives: one page of a file, or the whole of an image."""

    content: str | Media
    """What to show a model: for text, the page and its footer."""
    info: Info
    page: Page | None = None
    is_converted: bool = False
    """The page is of text that was made from the file, and not of the file's own bytes."""


def read(
    workspace: Workspace, path: str, offset: int = 0, limit: int | None = None, *, budget: int, raw: bool = False
) -> Reading:
    """With `raw`, a web page gives its source, and a PDF the file itself."""
    if limit is not None and limit < 1:
        raise InvalidInput("limit is a number of lines, at least 1. Leave it out to get as many as fit.")
    files = workspace.files
    info = find_file(files, path)
    file = PagedFile(files, info)
    kind = kind_of(info.path, file.head)
    only_as_text = kind == documents.PDF and files.pdf_as_text
    view = open_view(files, info, file.head, raw=raw and not only_as_text)
    if kind in documents.MEDIA_TYPES and not only_as_text and (view is None or _is_scan(view, info)):
        return Reading(_media(files, info, kind), info)
    if view is None:
        require_text(info.path, file.head)
    else:
        file = view.paged(files, info)

    appendix = ""
    if info.path.lower().endswith("/skill.md"):
        appendix = tokens.cut(workspace.skills.appendix(info.path), budget // 3)
    room = budget - _FOOTER_TOKENS - tokens.count(appendix)
    page = file.page(offset, limit, room)
    if workspace.redact and page.next and not page.text.endswith("\n"):
        end = page.end + _READ_AHEAD
        data = view.content[page.start : end] if view else files.read(info.path, page.start, min(end, info.size))
        page = _ended_outside_secrets(page, data, workspace.redact)
    notes = []
    if not page.exact and view is None:
        page, encoding = _decoded(files, info, page)
        notes.append(_encoding_note(encoding))
    if view:
        notes += _view_notes(files, info, view, page)
    notes += _position_notes(info, page)

    pieces = [page.text]
    if page.next is None:
        pieces.append(appendix)
    if notes:
        pieces.append(f"[{' '.join(notes)}]")
    return Reading("\n".join(piece for piece in pieces if piece), info, page, is_converted=view is not None)


def outline(files: Files, path: str, offset: int = 0, *, budget: int) -> str:
    """The headings after `offset` lines, or a PDF's pages, each with the offset that opens it."""
    info = find_file(files, path)
    head = PagedFile(files, info).head
    view = open_view(files, info, head)
    if view and view.kind == documents.PDF:
        headings = [(line, f"Page {number}") for number, line in enumerate(page_starts(view.content), 1)]
    else:
        if (len(view.content) if view else info.size) > MAX_OUTLINE:
            raise InvalidInput(f"{info.path} is over {size(MAX_OUTLINE)}, too large to outline. Use grep for '^#+ '.")
        if view is None:
            require_text(info.path, head)
        headings = _markdown_headings(view.content if view else files.read(info.path))
    headings = [(line, title) for line, title in headings if line >= offset]
    lines = [f"{title} (offset={line})" for line, title in headings]
    shown = lines[: fitting(lines, budget - _FOOTER_TOKENS)]
    if left := headings[len(shown) :]:
        shown.append(f"[{len(left):,} more headings. Go on with outline=true, offset={left[0][0]}]")
    return sendable("\n".join(shown)) or "No Markdown headings."


def require_text(path: str, head: bytes) -> None:
    kind = kind_of(path, head)
    if kind == documents.BINARY and head.startswith(b"PAR1"):
        raise InvalidInput(f"{path} is a Parquet table, not text. Read it with query.")
    if kind != documents.TEXT:
        raise InvalidInput(f"{path} is not UTF-8 text ({kind}). It must be converted before it can be used as text.")


def _markdown_headings(data: bytes) -> list[tuple[int, str]]:
    lines = documents.decode(data).text.removeprefix("\ufeff").split("\n")
    headings = []
    for section in markdown_sections(lines)[1:]:
        level = int(section.tokens[0].tag.removeprefix("h"))
        headings.append((section.start, f"{'#' * level} {section.title[:_MAX_HEADING]}"))
    return headings


def _is_scan(view: View, info: Info) -> bool:
    """A PDF with no text is of use only as the file itself."""
    pages_without_text = view.content.count(NO_TEXT.encode())
    return pages_without_text > 0 and pages_without_text == len(page_starts(view.content)) and info.size <= MAX_PDF


def _media(files: Files, info: Info, kind: str) -> Media:
    most = MAX_PDF if kind == documents.PDF else MAX_IMAGE
    if info.size > most:
        raise InvalidInput(f"{info.path} ({kind}, {size(info.size)}) is over the {size(most)} that models take.")
    return Media(kind, files.read(info.path), name=info.path.rpartition("/")[2])


def _ended_outside_secrets(page: Page, data: bytes, redact: Redact) -> Page:
    """`data` is the page's bytes, and some that follow."""
    length = safe_cut(data, page.end - page.start, redact, forward=False)
    if length == 0:
        return page
    end = page.start + length
    return page._replace(text=data[:length].decode(errors="replace"), end=end, next=CURSOR + end)


def _decoded(files: Files, info: Info, page: Page) -> tuple[Page, str]:
    text, encoding = documents.decode(files.read(info.path, page.start, page.end))
    return page._replace(text=text), encoding


def _encoding_note(encoding: str) -> str:
    if encoding == UTF8:
        return "\ufffd stands for bytes that are not UTF-8."
    return f"The file is not UTF-8. It is shown as {encoding}."


def _view_notes(files: Files, info: Info, view: View, page: Page) -> list[str]:
    if view.kind == documents.HTML and page.start == 0:
        return ["This is the page's text. raw=true gives its HTML, which edits need."]
    if view.kind == JSON_LINE and page.start == 0 and page.next is not None:
        return ["The file is one line. It is shown with a line for each record."]
    if view.kind == documents.PDF:
        return [_pdf_note(view.content, page, can_be_sent=not files.pdf_as_text and info.size <= MAX_PDF)]
    if view.kind == TRANSCRIPT and page.next is None and (following := next_part(files, info.path)):
        return [f"The conversation goes on in {following}"]
    return []


def _pdf_note(content: bytes, page: Page, *, can_be_sent: bool) -> str:
    starts = page_starts(content)
    first = bisect_right(starts, page.line)
    last = bisect_right(starts, page.line + page.text.count("\n", 0, -1))
    note = f"The text of pages {first}-{last} of {len(starts)}."
    if page.start > 0:
        return note
    if page.next is not None:
        note += " outline=true gives each page's offset."
    if can_be_sent:
        note += " raw=true sends the PDF itself, with its pictures."
    return note


def _position_notes(info: Info, page: Page) -> list[str]:
    if page.next is None:
        return [] if page.text else ["The file is empty."]
    first = page.line + 1
    last = first + page.text.count("\n", 0, -1)
    whole = page.total or f"a file of {size(info.size)}"
    notes = [f"Lines {first}-{last} of {whole}."]
    if page.next >= CURSOR:
        notes.append(BYTE_OFFSETS)
    return [*notes, f"Go on with offset={page.next}"]
