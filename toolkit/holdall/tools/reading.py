"""A file as a model should see it: a page of text, an outline, or an image or PDF."""

import codecs
import re
from typing import NamedTuple

from holdall import tokens
from holdall.errors import InvalidInput
from holdall.memory.page import outline as parts
from holdall.messages import Media, sendable
from holdall.storage import Files, Info
from holdall.storage.pages import CURSOR, HEAD, Page, PagedFile
from holdall.storage.paths import HISTORY, RESULTS
from holdall.tools.listing import find, fitting, size
from holdall.workspace import Workspace

MAX_OUTLINE = 2_000_000
MAX_IMAGE, MAX_PDF = 3_750_000, 15_000_000  # as base64, the 5 MB and 20 MB that the strictest providers take

_FOOTER_TOKENS = 60
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,32}\x00",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % start for start in _SIGNATURES.values()), re.DOTALL)


class Reading(NamedTuple):
    content: str | Media
    """What to show a model: for text, the page and its footer."""
    info: Info
    page: Page | None = None


def read(workspace: Workspace, path: str, offset: int = 0, limit: int | None = None, *, budget: int) -> Reading:
    if limit is not None and limit < 1:
        raise InvalidInput("limit is a number of lines, at least 1. Leave it out to get as many as fit.")
    info = _find_file(workspace.files, path)
    file = PagedFile(workspace.files, info)
    kind = kind_of(info.path, file.head)
    if kind in _SIGNATURES:
        if info.size > (most := MAX_PDF if kind == "application/pdf" else MAX_IMAGE):
            raise InvalidInput(f"{info.path} ({kind}, {size(info.size)}) is over the {size(most)} that models take.")
        return Reading(Media(kind, workspace.files.read(info.path), name=info.path.rpartition("/")[2]), info)
    require_text(info.path, file.head)
    appendix = workspace.skills.appendix(info.path) if info.path.lower().endswith("/skill.md") else ""
    appendix = tokens.cut(appendix, budget // 3)
    page = file.page(offset, limit, budget - _FOOTER_TOKENS - tokens.count(appendix))
    ending = "\n".join(filter(None, [appendix if page.next is None else "", _footer(page, info)]))
    return Reading(f"{page.text}\n{ending}" if ending and page.text else page.text or ending, info, page)


def outline(files: Files, path: str, offset: int = 0, *, budget: int) -> str:
    """The Markdown headings after `offset` lines, each with the offset that opens it."""
    info = _find_file(files, path)
    if info.size > MAX_OUTLINE:
        raise InvalidInput(f"{info.path} is over {size(MAX_OUTLINE)}, too large to outline. Use grep for '^#+ '.")
    data = files.read(info.path)
    require_text(info.path, data)
    sections = parts(data.decode("utf-8-sig", "replace").split("\n"))[1:]
    headings = [(s.start, f"{'#' * int(s.tokens[0].tag[1])} {s.title[:120]}") for s in sections if s.start >= offset]
    lines = [f"{title} (offset={line})" for line, title in headings]
    shown = lines[: fitting(lines, budget - _FOOTER_TOKENS)]
    if left := headings[len(shown) :]:
        shown.append(f"[{len(left):,} more headings. Go on with outline=true, offset={left[0][0]}]")
    return sendable("\n".join(shown)) or "No Markdown headings."


def kind_of(path: str, head: bytes) -> str:
    """By a file's first bytes: "text", "UTF-16", "binary", or the type of an image or PDF."""
    if path.startswith((RESULTS + "/", HISTORY + "/")) and path.endswith((".txt", ".md", ".json", ".csv")):
        return "text"  # it left the window as text, so it must come back whatever it holds
    if found := _SIGNATURE.match(head):
        return [*_SIGNATURES][(found.lastindex or 1) - 1]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    return "binary" if head.find(b"\0", 0, HEAD) >= 0 else "text"


def require_text(path: str, head: bytes) -> None:
    if (kind := kind_of(path, head)) != "text":
        raise InvalidInput(f"{path} is not UTF-8 text ({kind}). It must be converted before it can be used as text.")


def _find_file(files: Files, path: str) -> Info:
    if (info := find(files, path)).is_dir:
        raise InvalidInput(f"{info.path} is a folder. List it with ls.")
    return info


def _footer(page: Page, info: Info) -> str:
    notes = [] if page.exact else ["\ufffd stands for bytes that are not UTF-8."]
    if page.next is not None:
        first, last = page.line + 1, page.line + 1 + page.text.count("\n", 0, -1)
        where = f"Lines {first}-{last} of {page.total or 'a file of ' + size(info.size)}"
        within = f", up to byte {page.end} of {info.size}" if page.next >= CURSOR else ""
        notes.append(f"{where}{within}. Go on with offset={page.next}")
    elif not page.text:
        notes.append("The file is empty.")
    return f"[{' '.join(notes)}]" if notes else ""
