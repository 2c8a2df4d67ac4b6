"""Token estimates that need no tokenizer.

A text's estimate is a sum of weights: one for each character, and one for each short sequence of character classes.
`benchmarks/tokens.py --fit` fits them to the o200k vocabulary and writes tokens.bin.
"""

import os
import re
import zlib
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

CAUTION: Mapping[str, float] = {
    "latin": 1.05, "dense": 1.05, "accented": 1.2, "vietnamese": 1.6, "cyrillic": 1.7, "greek": 2.3, "hebrew": 2.4,
    "arabic": 2.2, "indic": 3.2, "thai": 2.1, "cjk": 1.4, "emoji": 1.4, "rare": 3.5,
}  # fmt: skip
"""Per kind, roughly how many times more tokens an older vocabulary (cl100k) needs."""

_SAMPLE = 262_144  # Characters that are read of a longer text.
_WINDOW = 512  # Characters in each piece of that sample.
_CODE_POINTS = 0x20000  # A character past these takes four tokens, one for each byte.
_RUN = 64  # This many of one character are priced as a block.
_REPEATED = re.compile(r"(\D)\1\1")
# The three kinds of byte in UTF-8.
_ASCII = bytes(range(128))
_CONTINUATION = bytes(range(0x80, 0xC0))
_LEAD = bytes(range(0xC0, 0x100))
_UPPER = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def _view(length: int, *classes: bytes) -> tuple[bytes, int]:
    """A table from byte to class (0 for the rest), and the multiplier that packs `length` classes into a byte."""
    members = b"".join(classes)
    numbers = b"".join(bytes([number]) * len(group) for number, group in enumerate(classes, 1))
    table = bytes.maketrans(bytes(range(256)) + members, bytes(256) + numbers)
    return table, sum(((len(classes) + 1) << 8) ** place for place in range(length))


_VIEWS = (
    _view(2, _UPPER.lower(), _UPPER, _LEAD, b" ", b"\r\n", b"\t", *b"""01 "' ,:; . _ -=*# / ([{< )]}>""".split()),
    _view(2, *b"aA eE iI oO uU tT hH sS nN rlRL kjKJ ywYW cpfCPF zxqvZXQV bdgmBDGM".split()),
    _view(4, b"aeiouy" + _LEAD, b"bcdfghjklmnpqrstvwxz", _UPPER),
)
# Scripts by the code point where they end. `_KINDS` maps a code point to its script's place in `CAUTION`.
_SCRIPTS = {
    0xC0: "latin", 0x370: "accented", 0x400: "greek", 0x530: "cyrillic", 0x590: "rare", 0x600: "hebrew",
    0x700: "arabic", 0x900: "rare", 0xE00: "indic", 0xE80: "thai", 0x1E00: "rare", 0x1F00: "vietnamese",
    0x2000: "greek", 0x2600: "latin", 0x2800: "emoji", 0x2E80: "latin", 0xD800: "cjk", 0xFF00: "latin",
    0xFFF0: "cjk", 0x1F000: "dense", 0x20000: "emoji",
}  # fmt: skip
_KINDS = "".join(chr([*CAUTION].index(_SCRIPTS[end])) * (end - start) for start, end in pairwise([0, *_SCRIPTS]))

with open(os.path.join(os.path.dirname(__file__), "tokens.bin"), "rb") as _file:
    _data = zlib.decompress(_file.read())
_CODE_WEIGHTS = [_data[start : start + 256] for start in range(0, 1024, 256)]  # 128 * (tokens + 1)
_CHARACTER_WEIGHTS = _data[1024:-_CODE_POINTS].decode("latin-1")  # 60 * tokens
_RUN_WEIGHTS = _data[-_CODE_POINTS:]  # 16 * sqrt(tokens in a block)


class Estimate(NamedTuple):
    tokens: int
    kind: str


def estimate(text: str) -> Estimate:
    """The likely o200k count of `text`, and the key of `CAUTION` for what most of its tokens are."""
    sample = _sample(text)
    tokens = _weigh(sample)
    return Estimate(_scale(tokens, sample, text), _kind(sample, tokens))


def count(text: str) -> int:
    """The likely o200k count of `text`."""
    sample = _sample(text)
    return _scale(_weigh(sample), sample, text)


def fit(text: str, tokens: int) -> int:
    """The length, to within 1%, of the longest prefix that counts at most `tokens`; at least one character."""
    fits = min(1, len(text))
    too_long = min(len(text), max(1, tokens) * 5)
    while fits < too_long and count(text[:too_long]) <= tokens:
        fits = too_long
        too_long = min(len(text), too_long * 2)
    while too_long - fits > 1 + fits // 128:
        middle = (fits + too_long) // 2
        if count(text[:middle]) <= tokens:
            fits = middle
        else:
            too_long = middle
    return fits


def cut(text: str, tokens: int) -> str:
    """The start of `text` that fits in `tokens`."""
    return text[: fit(text, tokens)]


def _sample(text: str) -> str:
    if len(text) <= _SAMPLE:
        return text
    stride = len(text) / (_SAMPLE // _WINDOW)
    # Golden-ratio offsets keep the windows out of step with records of a fixed size.
    starts = (int(n * stride + n * 0.618034 % 1 * (stride - _WINDOW)) for n in range(_SAMPLE // _WINDOW))
    return "".join([text[start : start + _WINDOW] for start in starts])


def _scale(tokens: float, sample: str, text: str) -> int:
    return max(1, round(tokens * len(text) / len(sample))) if text else 0


def _features(text: str) -> tuple[float, list[bytes], str]:
    """The tokens in long runs, the codes of the rest in each view, and the characters outside ASCII."""
    runs = 0.0
    for char in sorted(set(_REPEATED.findall(text[:: _RUN // 2])))[:32]:  # each costs a pass over the text
        runs += text.count(char * _RUN) * _RUN_WEIGHTS[min(ord(char), _CODE_POINTS - 1)] ** 2 / 256
        text = text.replace(char * _RUN, "")
    data = text.encode("utf-8", "replace")
    wide = data.translate(None, _ASCII).decode()
    data = data.translate(_ZEROS, _CONTINUATION)
    data = data.replace(b"000", b"1").replace(b"00", b"1")  # up to three digits make a token
    packed = (int.from_bytes(data.translate(table), "little") * multiplier for table, multiplier in _VIEWS)
    return runs, [data, *(number.to_bytes(len(data) + 3, "little")[: len(data)] for number in packed)], wide


def _weigh(text: str) -> float:
    runs, codes, wide = _features(text)
    weights = b"".join(map(bytes.translate, codes, _CODE_WEIGHTS))
    tokens = _total(weights) / 128 - len(weights)
    if wide:
        known = wide.translate(_CHARACTER_WEIGHTS).encode("latin-1", "ignore")
        tokens += _total(known) / 60 + 4 * (len(wide) - len(known))
    return runs + max(tokens, len(codes[0]) / 64, len(wide) / 6)


def _total(data: bytes) -> int:
    """`sum(data)`, but faster: the low half of an Adler checksum is the exact sum of up to 256 bytes."""
    return sum([zlib.adler32(data[start : start + 256], 0) & 0xFFFF for start in range(0, len(data), 256)])


def _kind(text: str, tokens: float) -> str:
    if not text.isascii():
        kinds = text[:: len(text) // 256 | 1].translate(_KINDS).encode("latin-1", "ignore")
        seen = {kind: kinds.count(number) for number, kind in enumerate(CAUTION)}
        plain, _, accented, vietnamese = map(seen.pop, ("latin", "dense", "accented", "vietnamese"))
        seen["cjk"] *= 2  # these take more tokens per character
        seen["emoji"] *= 4
        script = max(seen, key=seen.__getitem__)
        if seen[script] > plain / 3:
            return script
        if vietnamese > plain / 30:
            return "vietnamese"
        if accented > plain / 200:
            return "accented"
    return "dense" if tokens > len(text) * 0.38 else "latin"
