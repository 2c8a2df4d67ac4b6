"""What kind of file some bytes are, and the text of PDFs and web pages. Each library is imported when it is used."""

from holdall.documents.encodings import decode
from holdall.documents.kinds import BINARY, HTML, MEDIA_TYPES, PDF, TEXT, UTF16, is_html, kind_of
from holdall.documents.readers import html_text, pdf_pages, pdf_text
from holdall.documents.views import readable_text

__all__ = [
    "BINARY",
    "HTML",
    "MEDIA_TYPES",
    "PDF",
    "TEXT",
    "UTF16",
    "decode",
    "html_text",
    "is_html",
    "kind_of",
    "pdf_pages",
    "pdf_text",
    "readable_text",
]
