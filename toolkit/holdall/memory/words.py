"""The words that carry a fact's meaning, and where they occur in other text.

Words are matched by their first letters. That needs no index, so a long tool result is searched in one pass.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from holdall.terms import HAN, HANGUL, KATAKANA, LETTER, THAI

_COMMON_WORDS = {
    "english": """a an the and or but of to in on at by for from with as is are was were be been being am it its this
        that these those i me my we our us you your he him his she her they them their there here do does did has have
        had will would can could should shall may might must so than then too very just also about into up out if when
        what which who how all any some such own more most other instead rather please s t m d ll re ve""",
    "german": """der die das den dem des ein eine einen einem einer und oder ist sind war ich du er sie es wir mein
        meine dein zu zum zur im auf aus mit von für bei dass auch wird werden hat habe bitte dir mir sich""",
    "spanish": """el la los las un una unos y o de del al en es son fue que por para con se su sus mi mis yo lo como
        está favor""",
    "french": """le la les un une des du de et ou est sont que qui pour avec dans sur au aux ce cette je tu il elle
        nous vous mon ma mes son sa ses l j c qu""",
    "italian": "il lo la gli le un una di del della e è che per con su sono io mio mia nel alla",
    "portuguese": "o os as um uma de do da dos das e é que para com em na nos eu meu minha são ao",
    "dutch": "de het een en van is zijn dat ik je we mijn op met voor naar ook wordt",
    "russian": "и в во на с со к по из от до за у о а что это как я мы ты вы он она они мой моя для же бы был была",
    "hindi": "का की के में है हैं को से और पर ने यह वह था थी मैं एक",
    "arabic": "في من على إلى عن أن هذا هذه التي الذي هو هي مع كان",
}
_FRAMING_WORDS = """user users prefers prefer preferred preference wants want likes like said says note notes
    nutzer benutzer usuario usuaria utilisateur utente gebruiker пользователь"""
"""A model puts these round what it was told."""
_LIGHT_WORDS = """use uses used using live work name call base own need go goes going make take get keep find feel love
    enjoy believe value appreciate mention plan share always every each current recent during through after before"""
"""These carry some meaning, but any rewording may bring them in."""
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve"

_UNSPACED = f"{HAN}{KATAKANA}{HANGUL}{THAI}"
_IDENTIFIER = r"[a-z\d][a-z\d_+-]*(?:(?:[@/]|\.(?=[a-z]{2}))[a-z\d_+-]+)+|\d*[a-z]+\d[a-z\d]*"
_NUMBER = r"\d{2,4}(?: \d{2,4}\b){2,}|\d+(?:[.,:-]\d+)*"
_WORD = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|(?P<exact>{_IDENTIFIER}|{_NUMBER})|{LETTER}+")
_THOUSANDS_COMMA = re.compile(r",(?=\d{3})")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ies|ied|ed|es|ly|[sey]|[аеиоуыя]+)$")
_INVISIBLE = re.compile("[\u0300-\u036f\xad\u064b-\u065f\u200b-\u200f\u2060\ufeff]")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_NAME = re.compile(r"(?<=[^\s.!?:#*-] )[^\W\d_]{3,}")
_GAP = r"(?:[ ,.:/@_()+-]{0,2}| ?[\[(](?:at|dot)[\])] ?)"
_LONG_NUMBER = 10
_FIRST_LETTERS = 5
_SAME_FACT = 0.7
_SHORT_FACT = 4
_DENIALS = frozenset({"no", "not", "never"})
_SAMPLE = 2_000
_FEWEST_COMMON_WORDS = 2
_LEAST_SHARE_OF_SCRIPT = 0.3


def fold(text: str) -> str:
    """One spelling for what differs only in case, accents, width or escapes."""
    if "\\" in text:
        text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", unicodedata.normalize("NFKD", text)))
    return text.casefold().replace("’", "'").replace("n't", " not")


_COMMON = {language: frozenset(fold(words).split()) for language, words in _COMMON_WORDS.items()}
_IGNORED = frozenset(fold(_FRAMING_WORDS).split()).union(*_COMMON.values())
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split(), 2)}
_SPELLED = {digits: word for word, digits in _DIGITS.items()}


@lru_cache(maxsize=32_768)
def keywords(text: str) -> frozenset[str]:
    """The starts of its uncommon words, its whole numbers and identifiers, and pairs of unspaced characters."""
    return frozenset(keywords_in_order(text))


def keywords_in_order(text: str) -> list[str]:
    found: list[str] = []
    for word in _WORD.finditer(fold(text)):
        if word["unspaced"]:
            run = word["unspaced"]
            found.extend(run[start : start + 2] for start in range(max(len(run) - 1, 1)))
        elif word["exact"]:
            found.append(_THOUSANDS_COMMA.sub("", word["exact"]))
        elif word[0] in _DIGITS:
            found.append(_DIGITS[word[0]])
        elif word[0] not in _IGNORED:
            found.append(_ENDING.sub("", word[0])[:_FIRST_LETTERS])
    return found


LIGHT = keywords(_LIGHT_WORDS)


def names(text: str) -> frozenset[str]:
    """The keywords of the words that have a capital in the middle of a sentence."""
    return keywords(" ".join(word for word in _NAME.findall(text) if word[0].isupper()))


def is_identifier(keyword: str) -> bool:
    """Whether it is an address, a path, a code or a long number: something that nobody hits on by chance."""
    if re.fullmatch(r"\d\d?|(?:19|20)\d\d(?:-\d\d){0,2}", keyword):
        return False
    return bool(re.search(r"[\d@/.]", keyword))


def places(keyword: str, folded: str) -> list[int]:
    """Where a keyword occurs in folded text."""
    return [found.start() for found in _pattern(keyword).finditer(folded)]


def likeness(one: str, other: str) -> float:
    """From 0, for texts with no keyword in common, to 1 for texts with the same keywords."""
    ours = keywords(one)
    theirs = keywords(other)
    return 2 * len(ours & theirs) / max(len(ours) + len(theirs), 1)


def says_the_same(one: str, other: str) -> bool:
    """Whether two facts differ only in wording: in few keywords, and in no name, number or denial."""
    if likeness(one, other) < _SAME_FACT:
        return False
    ours = keywords(one) - keywords(other)
    theirs = keywords(other) - keywords(one)
    telling = names(one) | names(other) | _DENIALS
    if ours and theirs and len(keywords(one)) <= _SHORT_FACT:  # as "drinks green tea" and "drinks black tea"
        return False
    return not any(keyword in telling or not keyword.isalpha() for keyword in ours | theirs)


def closest(text: str, candidates: Iterable[str], most: int) -> list[str]:
    """The candidates that seem to be about the same thing: at least half of the shorter text is in the other."""
    ours = keywords(text)
    close = []
    for candidate in candidates:
        theirs = keywords(candidate)
        shared = len(ours & theirs)
        if shared and 2 * shared >= min(len(ours), len(theirs)):
            close.append(candidate)
    return sorted(close, key=lambda candidate: likeness(text, candidate), reverse=True)[:most]


def is_in_other_language(text: str, fact: str) -> bool:
    theirs = _language(text)
    ours = _language(fact)
    if ours is None and re.search("[a-zA-Z]", fact):
        ours = "english"
    return theirs is not None and theirs != ours


def _language(text: str) -> str | None:
    """A rough guess: the script, or for Latin letters the language with the most common words. None if unsure."""
    sample = fold(text[:_SAMPLE])
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in sample if letter.isalpha())
    letters = scripts.total()
    del scripts["LATIN"]
    if scripts.total() > _LEAST_SHARE_OF_SCRIPT * letters:
        script = scripts.most_common(1)[0][0]
        return "CJK" if script in ("HIRAGANA", "KATAKANA") else script
    words = re.findall(r"\w{2,}", sample)
    counts = Counter(name for name, common in _COMMON.items() for word in words if word in common)
    if counts and max(counts.values()) >= _FEWEST_COMMON_WORDS:
        return counts.most_common(1)[0][0]
    return None


@lru_cache(maxsize=4_096)
def _pattern(keyword: str) -> re.Pattern[str]:
    """The keyword comes first and its boundary is checked after it, which lets `re` skip ahead quickly."""
    literal = re.escape(keyword)
    if re.match(f"[{_UNSPACED}]", keyword):
        return re.compile(literal)
    if is_identifier(keyword):
        return _identifier_pattern(keyword)
    if keyword in _SPELLED:
        return re.compile(rf"(?<!\d){keyword}(?!\d)|\b{_SPELLED[keyword]}\b")
    if keyword[0].isdigit():
        return re.compile(rf"{literal}(?<!\d{literal})(?!\d)")
    start = rf"{literal}(?<![a-z\d]{literal})"
    if len(keyword) < 3:
        return re.compile(start + r"(?![a-z\d])")
    return re.compile(start)


def _identifier_pattern(keyword: str) -> re.Pattern[str]:
    """Its letters and digits, however they are grouped: a model may rewrite a phone number or an address."""
    first, *rest = re.findall(r"[^\W_]", keyword)
    tail = "".join(_GAP + character for character in rest)
    if keyword[0].isdigit() and len(rest) >= _LONG_NUMBER:  # It may be the end of a longer code, as in an IBAN.
        return re.compile(first + tail)
    neighbour = r"\d" if first.isdigit() else r"[a-z\d]"
    return re.compile(rf"{first}(?<!{neighbour}{first}){tail}(?!{neighbour})")
