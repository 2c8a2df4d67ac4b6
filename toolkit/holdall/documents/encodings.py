"""Text that was not saved as UTF-8."""

import codecs
import re
from itertools import islice
from typing import NamedTuple

from holdall.messages import sendable

UTF8 = "UTF-8"

# What Excel and Notepad save in. Windows-1250 is left out: too much Western European text is mistaken for it.
LEGACY = ("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949")
_SAMPLE_LINES = 500
_WORD_OUTSIDE_ASCII = re.compile(rb"[\x80-\xff]{3}")
_LINE_THAT_IS_NOT_UTF8 = re.compile("^[^\n\udc80-\udcff]*+[\udc80-\udcff].*", re.MULTILINE)
# Such a line, with all that follow it up to the next one in real UTF-8. One call for each line would be far slower.
_RUN_THAT_IS_NOT_UTF8 = re.compile(
    f"{_LINE_THAT_IS_NOT_UTF8.pattern}(?:\n(?:[\x00-\t\x0b-\x7f]*+$|{_LINE_THAT_IS_NOT_UTF8.pattern}))*+", re.MULTILINE
)


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes) -> Decoded:
    """`data` as text, and the encoding that it was read in. A UTF-8 byte order mark stays in the text.

    Only lines that are not UTF-8 are read in another encoding, so one stray byte in a log spoils nothing else.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Decoded(data.decode("utf-16", "replace"), "UTF-16")
    if is_utf8(data):
        return Decoded(sendable(data.decode("utf-8", "surrogatepass")), UTF8)
    import chardet

    text = data.decode("utf-8", "surrogateescape")
    sample = "\n".join(line[0] for line in islice(_LINE_THAT_IS_NOT_UTF8.finditer(text), _SAMPLE_LINES))
    # A lone accent tells too little to guess from: "Mül" would be taken for Cyrillic.
    candidates = LEGACY if _WORD_OUTSIDE_ASCII.search(_as_stored(sample)) else LEGACY[:1]
    encoding = chardet.detect(_as_stored(sample), include_encodings=candidates)["encoding"] or LEGACY[0]
    text = _RUN_THAT_IS_NOT_UTF8.sub(lambda lines: _as_stored(lines[0]).decode(encoding, "replace"), text)
    return Decoded(text, encoding)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode("utf-8", "surrogatepass")  # A stored result may hold half of an emoji.
    except UnicodeDecodeError:
        return False
    return True


def _as_stored(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
