"""What a message names: files, identifiers, dates and entities. Patterns alone decide, with no index."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from holdall.search.dates import named_dates
from holdall.terms import HAN, HANGUL, KATAKANA, LETTER, THAI, essential_terms, normalise

_MAX_NAMES = 96
_END_CHARACTERS = 1_000
"""Of a long message only this much of each end is read: the middle is pasted material."""

_QUOTED = re.compile(r"[`\"“„«「『《]([^`\"“”«»「」『』《》\n]{2,60})[`\"”“»」』》]")
_TOKEN = re.compile(rf"{LETTER}+(?:[_.@-]+{LETTER}+)*")
_IDENTIFIER = re.compile(r"\w[_@]+\w|\w\w\.[A-Za-z]|[a-z][A-Z]|[A-Za-z]-?\d|\d{4}")
_HYPHENATED = re.compile(r"\w{3}.*-\w{3}")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])[^\w]*$")
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u064b-\u065f]")
_KATAKANA = re.compile(f"[{KATAKANA}]{{3,}}")
_UNSPACED = re.compile(f"[{HAN}]{{2,}}|[{HANGUL}]{{2,}}|[{THAI}]{{4,}}")
_KOREAN_PARTICLE = re.compile("(?<=..)(?:에서|에게|으로|[은는이가을를의에와과도로])$")
# Scripts with no capitals give no sign of a name, so there it is any word but the commonest of talk.
_SMALL_TALK = frozenset(
    normalise("""
    okay yes please thanks done todo what that there here where let who how today
    الآن التالي التالية الجزء انظر تابع استمر شكرا فضلك حسنا هذا هذه ذلك ماذا كيف الذي
    التي على إلى كان قال لطفا ادامه حالا بعدی ممنون بخش עכשיו הבא תודה בבקשה המשך החלק תסתכל कृपया धन्यवाद अगला अगले
    भाग हिस्सा देखो देखें देखिए जारी रखें ठीक क्या कहा बारे में लिए नहीं
    """).split()
)
_UNSPACED_SMALL_TALK = re.compile(
    "现在|現在|继续|繼續|部分|谢谢|謝謝|什么|什麼|怎么|之前|刚才|可以|关于|一下|下一|内容|问题|确认|確認|[的了是我你他她们們这這那吗嗎呢吧请請看说說在和把就也都个個好再]"
    "|(?<![가-힣])(?:이제|다음|부분|계속|감사|고마|좋아|그럼|지금|확인)[가-힣]*|[가-힣]*(?:요|니다|줘|자)(?![가-힣])"
    "|ตอนนี้|ต่อไป|ถัดไป|ขอบคุณ|ส่วน|ครับ|ค่ะ|หน่อย|อะไร|เกี่ยวกับ|ช่วย|กรุณา|ที่|ของ|ได้|และ|ว่า"
)


class Name(NamedTuple):
    text: str
    spellings: tuple[frozenset[str], ...]
    """A passage has the name if it has all the terms of one of these."""
    is_certain: bool
    """Its form shows that it is a name. Any other must also be rare in the conversation."""


def find_names(message: str) -> list[Name]:
    """The certain ones come first."""
    text = message
    if len(message) > 2 * _END_CHARACTERS:
        text = f"{message[:_END_CHARACTERS]}\n{message[-_END_CHARACTERS:]}"

    found = {}
    for named in named_dates(text):
        if any(character.isdigit() for character in named.spelling):
            said_that_day = frozenset(named.terms[:1])
            written_out = frozenset(essential_terms(named.spelling))
            found[named.spelling] = Name(named.spelling, (said_that_day, written_out), is_certain=True)
            text = text.replace(named.spelling, ", ")

    quoted = [(words, True) for words in _QUOTED.findall(text)]
    text = _VOWEL_POINTS.sub("", text)
    unspaced = [(piece, False) for piece in _unspaced_candidates(text)]
    for spelling, is_certain in [*quoted, *_spaced_candidates(text), *unspaced]:
        wanted = frozenset(essential_terms(spelling))
        if wanted:
            found.setdefault(spelling, Name(spelling, (wanted,), is_certain))
    return sorted(found.values(), key=lambda name: not name.is_certain)[:_MAX_NAMES]


def _spaced_candidates(text: str) -> Iterator[tuple[str, bool]]:
    """Each word that may be a name, and whether it certainly is."""
    for token in _TOKEN.finditer(text):
        word = token[0]
        if _IDENTIFIER.search(word):
            yield word, True
        elif len(word) < 3 or normalise(word).lower() in _SMALL_TALK:
            continue
        elif _HYPHENATED.match(word):
            yield word, False
        elif word[0].isupper():
            if _has_its_own_capital(text, token):
                yield word, True
        elif word[0].isalpha() and not word[0].islower():  # its script has no capitals
            yield word, False


def _has_its_own_capital(text: str, token: re.Match[str]) -> bool:
    """The first word of a sentence counts only if it is all capitals, or owns something: "Initech's terms"."""
    before = text[max(token.start() - 8, 0) : token.start()]
    if not _SENTENCE_START.search(before):
        return True
    return token[0].isupper() or text.startswith(("'s ", "’s "), token.end())


def _unspaced_candidates(text: str) -> Iterator[str]:
    """In scripts with no spaces, every piece that is about as long as a name."""
    yield from _KATAKANA.findall(text)
    for found in _UNSPACED.findall(_UNSPACED_SMALL_TALK.sub(" ", text)):
        run = _KOREAN_PARTICLE.sub("", found)
        is_thai = run < "\u3000"
        size = 6 if is_thai else 3
        for start in range(max(len(run) - size, 0) + 1):
            yield run[start : start + size]
        if not is_thai:  # many Chinese and Japanese names have two characters
            yield run[:2]
            yield run[-2:]
