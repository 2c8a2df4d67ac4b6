"""Applying a workspace's `redact` hook to an edit, without masking what the file had before."""

import re
import string
from collections.abc import Callable

from holdall.errors import InvalidInput

MAX_WORDS = 2_000
"""Comparing a text with its masked form takes time that grows faster than its length."""

_WORD = re.compile(r"\S+\s*|\s+")


def redact_new(text: str, known: str, redact: Callable[[str], str]) -> str:
    """`text` after the hook. A piece that also occurs in `known` stays: a person put it there."""
    masked = redact(text)
    if masked == text or redact(known) == known:
        return masked
    from difflib import SequenceMatcher

    plain_words = _WORD.findall(text)
    if len(plain_words) > MAX_WORDS:
        raise InvalidInput(f"This changes over {MAX_WORDS:,} words around text that is masked. Make smaller edits.")
    masked_words = _WORD.findall(masked)
    pieces = []
    for _, start, end, masked_start, masked_end in SequenceMatcher(None, plain_words, masked_words).get_opcodes():
        plain = "".join(plain_words[start:end])
        bare = plain.strip(string.punctuation + string.whitespace)
        is_known = bool(bare) and re.search(rf"(?<!\w){re.escape(bare)}(?!\w)", known)
        pieces.append(plain if is_known else "".join(masked_words[masked_start:masked_end]))
    return "".join(pieces)
