"""Finding a text in each spelling that it can have in a stored file, and blanking it."""

import base64
import html.entities
import re
import unicodedata
from itertools import cycle, islice

from holdall.documents.encodings import LEGACY
from holdall.errors import InvalidInput
from holdall.history.extent import ERASED, ERASED_IN_BASE64
from holdall.storage.paths import HISTORY, RESULTS

MIN_BYTES = 4
"""A shorter text would match all over a workspace."""
MAX_CHARACTERS = 10_000

_MIN_BINARY_BYTES = 8  # A shorter run of bytes turns up by chance in an image.
_MIN_BASE64_CHARACTERS = 12
_MIN_FRAGMENT_CHARACTERS = 8
_MIN_LETTERS_INSIDE_WORDS = 8  # A shorter word is often part of another, as Anna is of Savannah.
_LONGEST_WORD = 30  # A longer run of letters is no word.
_ANCHORS = 4  # So many of the text's runs of letters and digits are looked for before the slow pattern is.

_MOST_BACKSLASHES = 16  # Each time that JSON is put in JSON, they double.
_BACKSLASHES = rf"\\{{1,{_MOST_BACKSLASHES}}}"
_LINE_START = r"(?<=\n)(?:\d{1,9}[:-]|>)"  # grep numbers the lines of a wrapped text, and a reply quotes them.
_SPACE = (
    rf"(?:[\s+_]|{_LINE_START}|{_BACKSLASHES}(?:[nrt]|u00a0)|%(?:20|0A|0D|09)|&nbsp;|&#x0*(?:A|D|9|20|A0);){{1,200}}"
)
_CHARACTER_OR_BACKSLASHES = re.compile(r"\\+|.")
_JSON_ESCAPES = {'"': '"', "/": "/", "'": "'", "\b": "b", "\f": "f"}
_LONG_NUMBER = re.compile(r"(?:\+(?P<country>\d{1,3})[ .-])?(?P<rest>\+?[\d ().-]+)", re.ASCII)
_IP_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_MIN_NUMBER_DIGITS = 9  # With fewer, a date or an amount could have the same digits.
_BETWEEN_DIGITS = r"(?:[ ()./\u00a0\u2010-\u2013-]|%20){0,3}"
_CUT = re.compile(r"(\s{0,4}\[\.\.\.(?: [^\]\n]{0,60}\.\.\.)?\]\s*|…)")
"""Where a preview, a handoff or a search hit leaves text out."""
_LETTERS_AT_END = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nrt]|%[0-9a-fA-F]{2})?(?P<letters>[^\W\d_]*)\Z")
_LETTERS = re.compile(r"[^\W\d_]*")
_POINTER = rf"(?:{HISTORY}|{RESULTS})/[\w%.~@+=/-]+"


class Eraser:
    """Blanks one text: in any letter case, however it is wrapped, and also where it is escaped or encoded."""

    def __init__(self, text: str) -> None:
        words = unicodedata.normalize("NFC", text).split()
        if len("".join(words).encode(errors="replace")) < MIN_BYTES:
            raise InvalidInput(f"{text!r} is too short to erase safely. Give at least {MIN_BYTES} characters.")
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"A text to erase takes up to {MAX_CHARACTERS:,} characters. Erase it in pieces.")
        self.count = 0
        """How many places have been blanked so far."""
        self.longer_words: set[str] = set()
        """The other words that it has been found inside, which stay."""
        self._text = " ".join(words)
        self._typed = text.strip()
        self._base64 = _base64_forms(self._typed.encode(errors="replace"))
        has_letter_case = self._text.lower() != self._text.upper()  # Scripts without it often have no spaces either.
        self._is_short_word = self._text.isalpha() and has_letter_case and len(self._text) < _MIN_LETTERS_INSIDE_WORDS
        self.legacy_encodings = [encoding for encoding in LEGACY if _has_own_bytes_in(self._text, encoding)]
        """The encodings in which an older program would have saved it as other bytes."""
        plain_runs = set(re.findall("[A-Za-z0-9]+", self._text))
        self._anchors = [run.lower() for run in sorted(plain_runs, key=len, reverse=True)[:_ANCHORS]]
        self._words = re.findall(rf"\w{{{MIN_BYTES},}}", self._text.lower())
        self._first_characters = re.compile(re.escape(self._text[:_MIN_FRAGMENT_CHARACTERS]), re.IGNORECASE)
        self._last_characters = re.compile(re.escape(self._text[-_MIN_FRAGMENT_CHARACTERS:]), re.IGNORECASE)
        spelled = _SPACE.join("".join(map(_spellings, _CHARACTER_OR_BACKSLASHES.findall(word))) for word in words)
        regrouped = _regrouped_number(self._text)
        if regrouped:
            spelled += f"|{regrouped}"
            self._anchors = []  # Any run of its digits may be split.
        self._anywhere = re.compile(rf"(?P<text>{spelled})|{re.escape(ERASED)}", re.IGNORECASE)
        self._outside_pointers = re.compile(f"{self._anywhere.pattern}|{_POINTER}", re.IGNORECASE)

    def may_be_in(self, text: str) -> bool:
        """A quick test. False means that `text` holds neither the whole nor a fragment."""
        return self._may_hold_whole(text) or self._may_hold_fragment(text)

    def occurrences(self, text: str) -> int:
        if not self._may_hold_whole(text):
            return 0
        found = sum(map(self._is_the_text, self._anywhere.finditer(text)))
        return found + sum(text.count(form) for form in self._base64)

    def blank(self, text: str, *, same_length: bool = False) -> str:
        """`text` without it. Lines keep their numbers, and paths into conversations go on working."""
        if not self._may_hold_whole(text):
            return text

        def replace(match: re.Match[str]) -> str:
            if not self._is_the_text(match):
                return match[0]
            self.count += 1
            if same_length:
                return _filler(len(match[0]))
            return ERASED + "".join(re.findall(r"\r?\n", match[0]))

        text = self._outside_pointers.sub(replace, text)
        for form in self._base64:
            self.count += text.count(form)
            text = text.replace(form, "".join(islice(cycle(ERASED_IN_BASE64), len(form))))  # It stays valid base64.
        return text

    def blank_with_fragments(self, text: str) -> str:
        """As `blank`, and also the start or the end of it that stands beside a cut."""
        text = self.blank(text)
        if not self._may_hold_fragment(text):
            return text
        pieces = _CUT.split(text)
        for cut in range(1, len(pieces), 2):
            pieces[cut - 1] = self._blank_start(pieces[cut - 1])
            pieces[cut + 1] = self._blank_end(pieces[cut + 1])
        return "".join(pieces)

    def blank_names(self, names: str) -> str:
        """In a list of names that were picked out of messages, blank each that has a word of the text."""

        def replace(name: re.Match[str]) -> str:
            lowered = name[0].lower()
            if name[0] == ERASED or not (lowered in self._text.lower() or any(word in lowered for word in self._words)):
                return name[0]
            self.count += 1
            return ERASED

        return re.sub(r'[^\s",]+', replace, names)

    def blank_binary(self, data: bytes) -> bytes:
        """No byte moves, so a file that counts on offsets still opens."""
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            spelled = self._typed.encode(encoding, "replace")
            if len(spelled) < _MIN_BINARY_BYTES:
                continue
            self.count += data.count(spelled)
            characters = len(spelled) // len(" ".encode(encoding))
            data = data.replace(spelled, _filler(characters).encode(encoding))
        return data

    def _is_the_text(self, match: re.Match[str]) -> bool:
        if match["text"] is None:
            return False
        if not self._is_short_word:
            return True
        word = _word_around(match)
        if word == match[0] or len(word) > _LONGEST_WORD:
            return True
        self.longer_words.add(word)
        return False

    def _may_hold_whole(self, text: str) -> bool:
        lowered = text.lower()
        return all(anchor in lowered for anchor in self._anchors) or any(form in text for form in self._base64)

    def _may_hold_fragment(self, text: str) -> bool:
        if "[..." not in text and "…" not in text:
            return False
        return bool(self._first_characters.search(text) or self._last_characters.search(text))

    def _blank_start(self, before_cut: str) -> str:
        for match in self._first_characters.finditer(before_cut, max(len(before_cut) - len(self._text), 0)):
            if self._text.lower().startswith(before_cut[match.start() :].lower()):
                self.count += 1
                return before_cut[: match.start()] + ERASED
        return before_cut

    def _blank_end(self, after_cut: str) -> str:
        for match in reversed(list(self._last_characters.finditer(after_cut, 0, len(self._text)))):
            if self._text.lower().endswith(after_cut[: match.end()].lower()):
                self.count += 1
                return ERASED + after_cut[match.end() :]
        return after_cut


def _word_around(match: re.Match[str]) -> str:
    """The match with the letters that it runs into. An escape ends a word, and so does a capital, as in AnnaSmith."""
    text = match.string
    found = _LETTERS_AT_END.search(text, max(match.start() - _LONGEST_WORD, 0), match.start())
    before = found["letters"] if found else ""
    found = _LETTERS.match(text, match.end(), match.end() + _LONGEST_WORD)
    after = found[0] if found else ""
    if not _runs_on(before, match[0]):
        before = ""
    if not _runs_on(match[0], after):
        after = ""
    return before + match[0] + after


def _runs_on(left: str, right: str) -> bool:
    """Whether two runs of letters are one word. A letter with no case, as in Chinese, belongs to another."""
    last = left[-1:]
    first = right[:1]
    if last.islower():
        return first.islower()
    return last.isupper() and (first.islower() or first.isupper())


def _has_own_bytes_in(text: str, encoding: str) -> bool:
    """Whether an encoding can hold all of `text`, and spells it otherwise than UTF-8 does."""
    return not text.isascii() and text.encode(encoding, "ignore").decode(encoding) == text


def _filler(length: int) -> str:
    if length < len(ERASED):
        return "*" * length
    return ERASED.ljust(length)


def _regrouped_number(text: str) -> str | None:
    """For a phone or card number, a pattern for its digits however they are grouped, with or without a country code."""
    number = _LONG_NUMBER.fullmatch(text)
    if not number or _IP_ADDRESS.fullmatch(text):
        return None
    digits = re.findall(r"\d", number["rest"])
    if len(digits) < _MIN_NUMBER_DIGITS:
        return None
    country = number["country"] or r"(?<=\+)\d{1,3}"
    prefix = rf"\+?(?:(?:00)?{country}{_BETWEEN_DIGITS})?(?:0\)?)?"
    bracket = r"(?:\((?=\d+\) ?\d))?"
    return rf"(?<!\d){bracket}{prefix}{_BETWEEN_DIGITS.join(digits)}(?!\d)"


def _spellings(character: str) -> str:
    """A pattern for one character, or for a run of backslashes. No encoder escapes an ASCII letter or digit."""
    if character.startswith("\\"):  # A run is one pattern, or a search would try every way to divide it.
        return rf"(?:\\|%5c|&#92;){{{len(character)},{len(character) * _MOST_BACKSLASHES}}}"
    if character.isascii() and character.isalnum():
        return character
    cases = {case for case in (character, character.lower(), character.upper()) if len(case) == 1}
    patterns = {pattern for case in cases for pattern in _escapes(case)}
    decomposed = unicodedata.normalize("NFD", character)
    if decomposed != character:
        patterns.add("".join(f"(?:{'|'.join(_escapes(piece))})" for piece in decomposed))
    return f"(?:{'|'.join(sorted(patterns, key=lambda pattern: (-len(pattern), pattern)))})"


def _escapes(character: str) -> list[str]:
    """Patterns for a character as it stands in JSON at any depth, in a URL, in HTML or Markdown, and as itself."""
    code = ord(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    patterns = [
        "".join(f"{_BACKSLASHES}u{unit}" for unit in units),
        "".join(f"%{byte:02x}" for byte in character.encode("utf-8", "surrogatepass")),
        f"&#x0*{code:x};",
        f"&#0*{code};",
    ]
    if code in html.entities.codepoint2name:
        patterns.append(f"&{html.entities.codepoint2name[code]};")
    if character in _JSON_ESCAPES:
        patterns.append(_BACKSLASHES + re.escape(_JSON_ESCAPES[character]))
    return [*patterns, re.escape(character)]


def _base64_forms(data: bytes) -> list[str]:
    """The characters that stand for `data` alone inside a longer base64 text, for each way that it can line up."""
    forms = set()
    for skipped in range(3):
        whole_groups = data[skipped : skipped + (len(data) - skipped) // 3 * 3]
        forms.add(base64.b64encode(whole_groups).decode())
        forms.add(base64.urlsafe_b64encode(whole_groups).decode())
    return sorted(form for form in forms if len(form) >= _MIN_BASE64_CHARACTERS)
