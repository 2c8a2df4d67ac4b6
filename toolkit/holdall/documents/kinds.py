"""Telling what a file is from its first bytes."""

import codecs
import re

from holdall.storage.paths import HISTORY, RESULTS

TEXT = "text"
UTF16 = "UTF-16"
BINARY = "binary"
PDF = "application/pdf"
HTML = "text/html"

HEAD = 8192
"""How many of a file's first bytes tell what it is."""

MEDIA_TYPES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a.{0,32}\x00", re.DOTALL),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-\d"),
}
"""The kinds of file that models take as they are, and how each starts."""

_STORED_TEXT = re.compile(rf"{RESULTS}/.+\.(txt|md|json|csv|html)|{HISTORY}/[^/]+/[^/]+\.md")
# An XML declaration and comments may come before the first tag.
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def kind_of(path: str, head: bytes) -> str:
    """`TEXT`, `UTF16`, `BINARY`, or one of `MEDIA_TYPES`. Web pages are text: `is_html` tells them apart."""
    if _STORED_TEXT.fullmatch(path):
        return TEXT  # It left the window as text, so it must come back as text, whatever it holds.
    for media_type, start in MEDIA_TYPES.items():
        if start.match(head):
            return media_type
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return UTF16
    if b"\0" in head[:HEAD]:
        return BINARY
    return TEXT


def is_html(path: str, head: bytes) -> bool:
    return path.lower().endswith((".html", ".htm", ".xhtml")) or bool(_HTML_START.match(head[:HEAD]))
