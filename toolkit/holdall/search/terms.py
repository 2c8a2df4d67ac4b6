"""Text in any script as index terms. No language is guessed: each word is treated by the script that it is in."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import Stemmer

VERSION = f"{Stemmer.version()} {unicodedata.unidata_version}"
"""The same text gives the same terms for as long as this stays the same."""

HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
KATAKANA = "\u30a1-\u30fa\u30fc"
HANGUL = "\uac00-\ud7a3"
THAI = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"  # with Lao, Burmese and Khmer
_UNSPACED = f"{HAN}\u3041-\u3096{KATAKANA}{HANGUL}{THAI}"
# `\w` leaves out vowel signs and other combining marks.
LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0971-\u0df3\u0f71-\u0fbc])"

_RUN = re.compile(rf"([{_UNSPACED}]+)|{LETTER}+(?:(?:[_.@-]+|(?<=\d)[,:](?=\d)){LETTER}+)*")
_WORD = re.compile(f"{LETTER}+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SYLLABLE = re.compile(f"[{HAN}{HANGUL}]")
_THAI = re.compile(f"[{THAI}]")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_ACCENT = re.compile("(?!(?<=и)\u0306)[\u0300-\u036f]")
# Vowel points, joiners and hyphenation marks, which writers add or leave out at will.
_OPTIONAL = re.compile("[\xad\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u093c\u200d-\u200f\u2060]")
_VARIANTS = str.maketrans("أإآٱىیئؤکۀہँşţŞŢ", "اااايييوكههंșțȘȚ")
_UNMARKED = str.maketrans("ıłøđ", "ilod")  # accents that Unicode does not take apart
# Arabic and Hebrew join articles and prepositions to the front of a word.
_ABJAD = re.compile("[وفו]?(?:[بك]?ال|لل|[بل]|ש?[בכלמ]?ה?)([\u05d0-\u05ea\u0621-\u06d3]{3,})")
_DIGIT = re.compile(r"(?![0-9])\d")
_STEMMERS = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}
_stemmer = lru_cache(maxsize=None)(Stemmer.Stemmer)
_stemming = threading.Lock()  # a stemmer has state

_START = 5
"""Words that share this many first letters match weakly, which covers inflection in languages with no stemmer here."""
_COMPOUND = 10
"""A word this long may be made of others, as in German, Dutch and Finnish. Its inner pieces are terms too."""
_LONGEST = 64


def terms(text: str) -> str:
    """The terms of `text`, with spaces between them. None holds ASCII punctuation."""
    if "\\" in text and '"' in text:
        text = _JSON_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    return " ".join([_remembered(chunk) if len(chunk) < 32 else _chunk_terms(chunk) for chunk in text.split()])


def sought(text: str) -> Iterator[str]:
    """The terms to look for. The start of a word also looks inside compounds, and their pieces look for starts."""
    for term in terms(text).split():
        if term[0] == "…":
            yield term[1:] + "…"
        else:
            yield from (term, "…" + term[:-1]) if term[-1] == "…" else [term]


def pairs(text: str) -> set[tuple[str, str]]:
    """Neighbouring words, by their first letters so that inflection does not matter."""
    return set(pairwise(map(_head, text.split())))


def essentials(text: str) -> set[str]:
    """The terms that a text has if it holds `text`, in whichever inflection."""
    found: set[str] = set()
    for run in _RUN.finditer(normalise(text)):
        words = _WORD.findall(run[0])
        found.update(_grams(run[1]) if run[1] else [_stem(_fold(run[0])) if len(words) == 1 else _joined(words)])
    return found


def normalise(text: str) -> str:
    """One spelling for what differs only in width, digits, vowel points or letter variants."""
    if text.isascii():
        return text
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text)).translate(_VARIANTS)
    return _DIGIT.sub(lambda found: str(int(found[0])), text)


def _chunk_terms(chunk: str) -> str:
    found: list[str] = []
    for run in _RUN.finditer(normalise(chunk)):
        if run[1]:
            found += _grams(run[1])
            continue
        words = _WORD.findall(run[0])
        if len(words) > 1:
            found.append(_joined(words))
        found += [_word_terms(word[:_LONGEST]) for word in words]
    return " ".join(found)


_remembered = lru_cache(maxsize=65_536)(_chunk_terms)


def _grams(run: str) -> Iterator[str]:
    """Text with no spaces, as overlapping pieces about as long as its words."""
    yield from _SYLLABLE.findall(run) if len(run) > 1 else run
    for size in (2, 3) if _THAI.match(run) else (2,):
        yield from (run[start : start + size] for start in range(len(run) - size + 1))


@lru_cache(maxsize=65_536)
def _word_terms(word: str) -> str:
    plain = _fold(word)
    found = [stem := _stem(plain)]
    if len(humps := _HUMP.split(word)) > 1:
        found += (_stem(_fold(hump)) for hump in humps)
    elif abjad := _ABJAD.fullmatch(plain):
        found.append(abjad[1][: _START - 1] + "…")
    elif len(plain) >= _START and not re.search(r"\d", plain):
        found.append(plain[:_START] + "…")
        if len(plain) >= _COMPOUND and plain.isascii():
            found += ("…" + plain[start : start + _START] for start in range(3, len(plain) - _START + 1))
    if not word.isascii() and (exact := word.casefold()) != stem:
        found.append(exact)
    return " ".join(found)


@lru_cache(maxsize=65_536)
def _head(chunk: str) -> str:
    return _fold(normalise(chunk.strip(".,;:!?¿()\"'“”„«»")[:_START]))[: _START - 1]


def _joined(words: list[str]) -> str:
    """`order_id`, `order-id` and `orderId` are one name; 1,250 and 1250 are one number."""
    return _stem(_fold("".join(words)))


def _fold(word: str) -> str:
    word = word[:_LONGEST].casefold()
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word))).translate(_UNMARKED)


def _stem(word: str) -> str:
    if not word or not (language := _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0])):
        return word
    with _stemming:
        return str(_stemmer(language).stemWord(word)) or word
