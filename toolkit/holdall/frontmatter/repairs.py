"""What it takes to read front matter as people and their editors really save it.

Fences go missing, get escaped or end up below a title, and values hold colons that YAML does not allow.
"""

import re
import textwrap
from typing import NamedTuple

_SEARCHED_FOR_A_FENCE = 4000
"""An opening fence that is not at the top is looked for in this many characters."""

_KNOWN_KEY = r"(?:name|description|allowed[-_]tools|disable[-_]model[-_]invocation)[ \t]*[:：]"
_KNOWN_KEY_NEXT = re.compile(rf"\s*{_KNOWN_KEY}", re.IGNORECASE)
_KNOWN_KEY_LINE = re.compile(rf"^[ \t]*{_KNOWN_KEY}", re.MULTILINE | re.IGNORECASE)

# A fence may be too long, indented, or escaped by a Markdown editor. YAML also lets "..." close a document.
_OPENING_FENCE = re.compile(r"^[ \t]{0,3}\\?-{3,}[ \t]*\n", re.MULTILINE)
_CLOSING_FENCE = re.compile(r"\n(?:\\?-{3,}|\.\.\.| {1,3}---(?=\n\n#))[ \t]*(?:\n|\Z)")

# A blank line, and then something that is no field, list item, indented value or comment above a field.
_PROSE = re.compile(r"\n\n(?![\s-]|(?:#.*\n+){0,20}(?:[\w-]+:\s|\Z))")

# Rich-text editors take the closing fence for the underline of a heading, and may join the lines.
_FIELDS_AS_HEADING = re.compile(r"\A(\s*-{3,}\n+)## (name:.*?)(?: (?=description:)|\n)")

# Any key needs a space after its colon. A known key may lack that, or have a full-width colon.
_KEY = re.compile(rf"""\n(?=[^\s:]+[ \t]*:(?:\s|\Z)|{_KNOWN_KEY})(["']?)(?P<key>\w[\w.-]*)\1[ \t]*[:：]""", re.I)

_BLOCK_MARK_OR_COMMENT_LINE = re.compile(r"\A[|>][-+]?(?=\s)|\n#.*")
_TRAILING_COMMENT = re.compile(r"[ \t]#.*")
_YAML_MARKS = tuple("\"'[{|>&*!#")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Guess(NamedTuple):
    """Something in the file that was not as it should be, and how it was read."""

    line: int
    text: str


class Block(NamedTuple):
    """Where one front matter lies in a text."""

    start: int
    end: int
    after: int
    """Where the text goes on, past the closing fence."""


class Entry(NamedTuple):
    """One field as it was typed."""

    key: str
    line: int
    source: str
    value: str

    def as_text(self) -> str:
        """The value on one line, read without YAML's rules. Only a description can have a # in it."""
        value = self.value
        if self.key != "description":
            value = _TRAILING_COMMENT.sub("", value)
        text = one_line(_BLOCK_MARK_OR_COMMENT_LINE.sub("", value))
        if len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”"):
            return text[1:-1]
        return text

    def is_misread(self, value: object) -> bool:
        """Whether valid YAML made something else of a name or description than its writer meant."""
        if self.key not in ("name", "description"):
            return False
        if not isinstance(value, str):  # such as "[beta]", or an indented "Use for: tea"
            return True
        # YAML ends "Post to #ops" at the #.
        ends_early = "#" in self.value and not self.value.startswith(_YAML_MARKS)
        return self.key == "description" and (ends_early or not value)


def undo_heading(text: str) -> str:
    return _FIELDS_AS_HEADING.sub(r"\1\2\n", text, count=1)


def fenced_block(text: str) -> Block | None:
    """The front matter of a file that need not have one: at the very top, closed, and starting with a field."""
    opening = _OPENING_FENCE.match(text)
    if not opening or not _KEY.match(text, opening.end() - 1):
        return None
    closing = _CLOSING_FENCE.search(text, opening.end())
    if not closing:
        return None
    return Block(opening.end(), closing.start(), closing.end())


def expected_blocks(text: str, guesses: list[Guess]) -> list[Block]:
    """The front matter of a file that should have one. Sync tools put a second one on top of the file's own."""
    start = _find_start(text)
    if start is None:
        return []
    if text[:start].rstrip() != "---":
        guesses.append(Guess(1, "the file does not start with ---"))
    first = _block_from(text, start, guesses)

    position = first.after
    if text.startswith("\n", position):
        position += 1
    opening = _OPENING_FENCE.match(text, position)
    if not opening or not _KNOWN_KEY_NEXT.match(text, opening.end()):
        return [first]
    guesses.append(Guess(line_at(text, position), "a second front matter was merged into the first"))
    return [first, _block_from(text, opening.end(), guesses)]


def split_entries(source: str, first_line: int) -> list[Entry]:
    """The fields of a front matter, each with all the lines up to the next key."""
    if source.lstrip("\n").startswith((" ", "\t")):
        source = textwrap.dedent(source)
    source = "\n" + source
    keys = list(_KEY.finditer(source))
    ends = [key.start() for key in keys[1:]] + [len(source)]

    entries = []
    line = first_line
    counted = 0
    for key, end in zip(keys, ends, strict=False):
        line += source.count("\n", counted, key.start())
        counted = key.start()
        entries.append(Entry(canonical(key["key"]), line, source[key.start() : end], source[key.end() : end].strip()))
    return entries


def canonical(key: str) -> str:
    return key.lower().replace("_", "-")


def one_line(text: str) -> str:
    """`text` with single spaces in place of line breaks, runs of spaces and control characters."""
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _find_start(text: str) -> int | None:
    if text.startswith("---\n"):
        return len("---\n")
    if _KNOWN_KEY_NEXT.match(text):
        return 0
    fence = _OPENING_FENCE.search(text, 0, _SEARCHED_FOR_A_FENCE)
    if not fence:
        return None

    above = text[: fence.start()].strip()
    is_a_rule = not _KNOWN_KEY_NEXT.match(text, fence.end())
    is_an_example = "```" in above.lstrip("`")
    if above and (is_a_rule or is_an_example):
        return None
    return fence.end()


def _block_from(text: str, start: int, guesses: list[Guess]) -> Block:
    fence = _CLOSING_FENCE.search(text, max(start - 1, 0))
    if fence and not _is_a_rule(text, start, fence.start()):
        return Block(start, fence.start(), fence.end())

    guesses.append(Guess(line_at(text, start), "the front matter has no closing ---"))
    prose = _PROSE.search(text, start)
    end = prose.start() if prose else len(text)
    return Block(start, end, end)


def _is_a_rule(text: str, start: int, dashes: int) -> bool:
    """After prose and a blank line, dashes are a rule in the body, unless more fields followed the prose."""
    if text[dashes - 1] != "\n":
        return False
    prose = _PROSE.search(text, start, dashes + 1)
    return prose is not None and not _KNOWN_KEY_LINE.search(text, prose.end(), dashes + 1)
