"""What a message names: files, identifiers, dates and entities. Patterns alone decide, with no index."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from holdall.search.dates import named_dates
from holdall.terms import HAN, HANGUL, KATAKANA, LETTER, THAI, essential_terms, normalise

_ENDS = 1_000
"""Of a long message only this much of each end is read: the middle is pasted material."""

_QUOTED = re.compile(r"[`\"“„«「『《]([^`\"“”«»「」『』《》\n]{2,60})[`\"”“»」』》]")
_TOKEN = re.compile(rf"{LETTER}+(?:[_.@-]+{LETTER}+)*")
_IDENTIFIER = re.compile(r"\w[_@]+\w|\w\w\.[A-Za-z]|[a-z][A-Z]|[A-Za-z]-?\d|\d{4}")
_MAYBE_NAME = re.compile(r"\w{3}.*-\w{3}")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])[^\w]*$")
_POINTS = re.compile("[\u0591-\u05bd\u064b-\u065f]")
_KATAKANA = re.compile(f"[{KATAKANA}]{{3,}}")
_UNSPACED = re.compile(f"[{HAN}]{{2,}}|[{HANGUL}]{{2,}}|[{THAI}]{{4,}}")
_PARTICLE = re.compile("(?<=..)(?:에서|에게|으로|[은는이가을를의에와과도로])$")
# Scripts with no capitals give no sign of a name, so there it is any word but the commonest of talk.
_CHAT = frozenset(
    normalise("""
    okay yes please thanks done todo what that there here where let who how today
    الآن التالي التالية الجزء انظر تابع استمر شكرا فضلك حسنا هذا هذه ذلك ماذا كيف الذي
    التي على إلى كان قال لطفا ادامه حالا بعدی ممنون بخش עכשיו הבא תודה בבקשה המשך החלק תסתכל कृपया धन्यवाद अगला अगले
    भाग हिस्सा देखो देखें देखिए जारी रखें ठीक क्या कहा बारे में लिए नहीं
    """).split()
)
_UNSPACED_CHAT = re.compile(
    "现在|現在|继续|繼續|部分|谢谢|謝謝|什么|什麼|怎么|之前|刚才|可以|关于|一下|下一|内容|问题|确认|確認|[的了是我你他她们們这這那吗嗎呢吧请請看说說在和把就也都个個好再]"
    "|(?<![가-힣])(?:이제|다음|부분|계속|감사|고마|좋아|그럼|지금|확인)[가-힣]*|[가-힣]*(?:요|니다|줘|자)(?![가-힣])"
    "|ตอนนี้|ต่อไป|ถัดไป|ขอบคุณ|ส่วน|ครับ|ค่ะ|หน่อย|อะไร|เกี่ยวกับ|ช่วย|กรุณา|ที่|ของ|ได้|และ|ว่า"
)


class Name(NamedTuple):
    text: str
    spellings: tuple[frozenset[str], ...]
    """A passage has the name if it has all the terms of one of these."""
    certain: bool
    """Its form shows that it is a name. Any other must also be rare in the conversation."""


def names(message: str) -> list[Name]:
    text = message if len(message) <= 2 * _ENDS else f"{message[:_ENDS]}\n{message[-_ENDS:]}"
    found = {}
    for spelled, exact in named_dates(text):
        if re.search(r"\d", spelled):
            found[spelled] = Name(spelled, (frozenset(exact[:1]), frozenset(essential_terms(spelled))), True)
            text = text.replace(spelled, ", ")
    for spelled, certain in _spelled(text):
        if spelled not in found and (wanted := essential_terms(spelled)):
            found[spelled] = Name(spelled, (frozenset(wanted),), certain)
    return sorted(found.values(), key=lambda name: not name.certain)


def _spelled(text: str) -> Iterator[tuple[str, bool]]:
    yield from ((quoted, True) for quoted in _QUOTED.findall(text))
    for found in _TOKEN.finditer(text := _POINTS.sub("", text)):
        word = found[0]
        if _IDENTIFIER.search(word):
            yield word, True
        elif len(word) < 3 or normalise(word).lower() in _CHAT:
            continue
        elif _MAYBE_NAME.match(word):
            yield word, False
        elif word[0].isupper():
            opens = _SENTENCE_START.search(text[max(found.start() - 8, 0) : found.start()])
            if not opens or word.isupper() or text.startswith(("'s ", "’s "), found.end()):
                yield word, True
        elif word[0].isalpha() and not word[0].islower():
            yield word, False
    yield from ((word, False) for word in _KATAKANA.findall(text))
    for run in _UNSPACED.findall(_UNSPACED_CHAT.sub(" ", text)):
        run, size = _PARTICLE.sub("", run), 6 if run < "\u3000" else 3
        yield from ((run[start : start + size], False) for start in range(max(len(run) - size, 0) + 1))
        if size == 3:  # many Chinese and Japanese names have two characters
            yield from ((run[:2], False), (run[-2:], False))
