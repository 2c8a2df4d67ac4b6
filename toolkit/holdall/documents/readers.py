"""The text of PDFs and web pages."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing

from holdall.errors import InvalidInput
from holdall.messages import sendable
from holdall.storage.forks import no_fork

PAGE_MARK = "[Page {}]"
NO_TEXT = "[No text on this page. It may be blank, a picture or a scan.]"

_TITLE = re.compile(r"<title>([^<]{1,300})</title>", re.IGNORECASE)
_pdfium_lock = threading.Lock()  # PDFium must never run in two threads at once.


def pdf_pages(data: bytes) -> Iterator[str]:
    """The text of each page, which is empty for a scan. Raises `InvalidInput` for a damaged or locked PDF."""
    import pypdfium2

    try:
        with no_fork(), _pdfium_lock:
            document = pypdfium2.PdfDocument(data)
            count = len(document)
        try:
            for number in range(count):
                with no_fork(), _pdfium_lock, closing(document[number]) as page:
                    characters = page.get_textpage()  # It is closed with its page.
                    text = characters.get_text_range()
                yield _tidy(text)
        finally:
            with no_fork(), _pdfium_lock:
                document.close()
    except pypdfium2.PdfiumError as error:
        raise InvalidInput(f"The PDF cannot be read: {error}") from None


def pdf_text(data: bytes) -> str:
    """All of a PDF's text. Each page starts with a line such as `[Page 3]`."""
    return "".join(marked_page(number, text) for number, text in enumerate(pdf_pages(data), 1))


def marked_page(number: int, text: str) -> str:
    return f"{PAGE_MARK.format(number)}\n{text or NO_TEXT}\n"


def html_text(source: str) -> str:
    """A web page as Markdown: its text, links and tables, without scripts, styles or embedded pictures."""
    from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        compact_tables=True,
        extract_metadata=False,
        preprocessing=PreprocessingOptions(enabled=False),  # It would drop forms and menus, which may be all there is.
    )
    try:
        converted = convert(sendable(source).removeprefix("\ufeff"), options)
    except ConversionError as error:
        raise InvalidInput(f"The HTML cannot be read: {error}") from None
    warnings = "".join(f"[Some of the page may be missing: {warning.message}]\n" for warning in converted.warnings[:1])
    return _title_line(source) + (converted.content or "") + warnings


def _title_line(source: str) -> str:
    from html import unescape

    title = _TITLE.search(source.partition("<body")[0])
    return f"Title: {' '.join(unescape(sendable(title[1])).split())}\n\n" if title else ""


def _tidy(text: str) -> str:
    # PDFium joins a word that was split over two lines, and leaves U+FFFE where the hyphen was.
    return sendable(text.replace("\r\n", "\n").replace("\ufffe", "")).strip()
