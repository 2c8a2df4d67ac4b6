"""Text in any script as the terms that it is found by.

No language is guessed: each word is treated by the script that it is in. A word gives its stem, and may give more
terms: its start ("steue…"), its inner pieces if it is long ("…steue"), and its exact spelling if it has accents.
"""

import re
import threading
import unicodedata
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
_COMBINING = "\u0300-\u036f\u0900-\u0963\u0971-\u0df3\u0f71-\u0fbc"  # accents and vowel signs, which `\w` leaves out
LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_COMBINING}])"

_START_LETTERS = 5
"""Words that share this many first letters match weakly, which covers inflection in languages with no stemmer here."""
_COMPOUND_LETTERS = 10
"""A word this long may be made of others, as in German, Dutch and Finnish."""
_MAX_LETTERS = 64
_CACHED_CHUNK = 32
"""The terms of text between two spaces are cached if it is shorter than this."""
_PART = "…"

# Either text in a script with no spaces, or words joined into one name or number: order_id, a.txt, 1,250.
_RUN = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|{LETTER}+(?:(?:[_.@-]+|(?<=\d)[,:](?=\d)){LETTER}+)*")
_WORD = re.compile(f"{LETTER}+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SYLLABLE = re.compile(f"[{HAN}{HANGUL}]")
_THAI = re.compile(f"[{THAI}]")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_ACCENT = re.compile("(?!(?<=и)\u0306)[\u0300-\u036f]")  # й is a letter of its own
# Vowel points, joiners and hyphenation marks, which writers add or leave out at will.
_OPTIONAL = re.compile("[\xad\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u093c\u200d-\u200f\u2060]")
_LETTER_VARIANTS = str.maketrans("أإآٱىیئؤکۀہँşţŞŢ", "اااايييوكههंșțȘȚ")
_BUILT_IN_ACCENTS = str.maketrans("ıłøđ", "ilod")  # which Unicode does not take apart
# Arabic and Hebrew join articles and prepositions to the front of a word.
_PREFIXED = re.compile("[وفו]?(?:[بك]?ال|لل|[بل]|ש?[בכלמ]?ה?)(?P<word>[\u05d0-\u05ea\u0621-\u06d3]{3,})")
_DIGIT = re.compile(r"\d")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")

# Questions are full of these words and statements are not, so their rarity would pass for importance.
_STOP_WORDS = """
    what when where which who whom whose why how many much any some ever there if so
    did does do is are am was were has have had be been would could can should will
    a an the of to in on at for with by from about as and or that this these those
    i me my we our us you your he his she her it its they them their
"""
_STOP_WORD = re.compile(
    rf"(?<![\w./-])(?:{'|'.join(_STOP_WORDS.split())}|(?<=['’])(?:s|ve|m|d|ll|re))(?![\w/-]|\.\w)", re.IGNORECASE
)

_LANGUAGE_OF_SCRIPT = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}


class _Stemmers(threading.local):
    """A stemmer has state, so each thread has its own."""

    def __init__(self) -> None:
        self.by_language: dict[str, Stemmer.Stemmer] = {}


_stemmers = _Stemmers()


def terms(text: str) -> str:
    """The terms of a text, with spaces between them. None holds ASCII punctuation."""
    if '"' in text:
        text = _JSON_ESCAPE.sub(_unescape, text)
        # JSON on one line has no spaces. Cut at its quotes, it falls into short chunks that repeat.
        text = text.replace('"', " ")
    found = []
    for chunk in text.split():
        if len(chunk) < _CACHED_CHUNK:
            found.append(_cached_chunk_terms(chunk))
        else:
            found.append(_chunk_terms(chunk))
    return " ".join(found)


def search_terms(query: str) -> list[str]:
    """The terms to look for, each once, without those of English stop words."""
    return all_search_terms(_STOP_WORD.sub(" ", query))


def all_search_terms(query: str) -> list[str]:
    """The terms to look for. The start of a word also looks inside compounds, and their pieces look for starts."""
    found = []
    for term in terms(query).split():
        if term.startswith(_PART):
            found.append(term.removeprefix(_PART) + _PART)
        elif term.endswith(_PART):
            found += [term, _PART + term.removesuffix(_PART)]
        else:
            found.append(term)
    return list(dict.fromkeys(found))


def word_pairs(text: str) -> set[tuple[str, str]]:
    """Neighbouring words, by their first letters so that inflection does not matter."""
    return set(pairwise(map(_first_letters, text.split())))


def search_pairs(query: str) -> set[tuple[str, str]]:
    """The `word_pairs` to look for: those with no stop word."""
    return word_pairs(_STOP_WORD.sub(" · ", query))


def essential_terms(text: str) -> set[str]:
    """The terms that a passage has if it holds `text`, in whichever inflection."""
    found = set()
    for run in _RUN.finditer(normalise(text)):
        if run["unspaced"]:
            found.update(_overlapping_pieces(run[0]))
        else:
            found.add(_joined_term(_WORD.findall(run[0])))
    return found


def normalise(text: str) -> str:
    """One spelling for what differs only in width, digits, vowel points or letter variants."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    text = _OPTIONAL.sub("", text).translate(_LETTER_VARIANTS)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def _unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return " "


def _chunk_terms(chunk: str) -> str:
    found = []
    for run in _RUN.finditer(normalise(chunk)):
        if run["unspaced"]:
            found += _overlapping_pieces(run[0])
            continue
        words = _WORD.findall(run[0])
        if len(words) > 1:
            found.append(_joined_term(words))
        for word in words:
            found.append(_word_terms(word[:_MAX_LETTERS]))
    return " ".join(found)


_cached_chunk_terms = lru_cache(maxsize=65_536)(_chunk_terms)


def _overlapping_pieces(run: str) -> list[str]:
    """Text with no spaces, as overlapping pieces about as long as its words."""
    if len(run) == 1:
        return [run]
    pieces: list[str] = _SYLLABLE.findall(run)
    pieces += [run[start : start + 2] for start in range(len(run) - 1)]
    if _THAI.match(run):
        pieces += [run[start : start + 3] for start in range(len(run) - 2)]
    return pieces


@lru_cache(maxsize=65_536)
def _word_terms(word: str) -> str:
    if word.isascii() and word.isdigit():
        return word
    plain = _fold(word)
    stem = _stem(plain)
    found = [stem]

    humps = _CAMEL_HUMP.split(word)
    prefixed = _PREFIXED.fullmatch(plain)
    if len(humps) > 1:
        found += [_stem(_fold(hump)) for hump in humps]
    elif prefixed:
        found.append(prefixed["word"][: _START_LETTERS - 1] + _PART)  # these scripts write no vowels
    elif len(plain) >= _START_LETTERS and not _DIGIT.search(plain):
        found.append(plain[:_START_LETTERS] + _PART)
        if len(plain) >= _COMPOUND_LETTERS and plain.isascii():
            starts = range(3, len(plain) - _START_LETTERS + 1)
            found += [_PART + plain[start : start + _START_LETTERS] for start in starts]

    exact = word.casefold()
    if not word.isascii() and exact != stem:
        found.append(exact)
    return " ".join(found)


@lru_cache(maxsize=65_536)
def _first_letters(chunk: str) -> str:
    word = chunk.strip(".,;:!?¿()\"'“”„«»")
    return _fold(normalise(word[:_START_LETTERS]))[: _START_LETTERS - 1]


def _joined_term(words: list[str]) -> str:
    """`order_id`, `order-id` and `orderId` are one name; 1,250 and 1250 are one number."""
    return _stem(_fold("".join(words)))


def _fold(word: str) -> str:
    """A word in lower case and without accents."""
    word = word[:_MAX_LETTERS].casefold()
    if word.isascii():
        return word
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_BUILT_IN_ACCENTS)


def _stem(word: str) -> str:
    if not word:
        return word
    script = unicodedata.name(word[0], "").partition(" ")[0]
    language = _LANGUAGE_OF_SCRIPT.get(script)
    if not language:
        return word
    if language not in _stemmers.by_language:
        _stemmers.by_language[language] = Stemmer.Stemmer(language, 0)  # whole words are cached above
    return str(_stemmers.by_language[language].stemWord(word)) or word
