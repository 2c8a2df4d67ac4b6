"""The one dialect of path patterns, for the glob and grep tools, `Mount(hide=...)` and a plan's excludes.

| Pattern    | Matches                                   |
|------------|-------------------------------------------|
| `*`, `?`   | Any characters, or one, within one name   |
| `**`       | Any number of folders                     |
| `[a-c]`    | One of these characters; `[!a-c]` another |
| `{csv,md}` | Any of these patterns, which may nest     |

Brackets and braces also match themselves, because `note[1].md` is a name too. An accent matches whether it is stored
as one character or as two.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import dropwhile

from holdall.errors import InvalidInput
from holdall.storage.paths import fold, normalise, within

MAX_PATTERN = 10_000
MAX_NESTING = 10

Matcher = Callable[[str], bool]
"""Says whether an absolute path matches."""

_TOKEN = re.compile(r"\*\*/|\*\*|\[[^][/]+\]|\[[][]\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SPECIAL = re.compile(r"[*?[{]")


def matching(pattern: str, folder: str = "/") -> Matcher:
    """For finding files. A pattern without a slash matches names at any depth, and another starts from `folder`."""
    check_pattern(pattern)
    whole = _absolute(pattern, escape(folder)) if "/" in pattern else f"**/{pattern}"
    matches = _compile(_translate(_composed(whole)))
    return lambda path: matches(_composed(path))


def covering(patterns: Iterable[str]) -> Matcher:
    """For keeping files away. It ignores letter case, and covers all that lies under a match.

    A pattern without a leading slash matches at any depth.
    """
    return _covering(tuple(patterns))


def fixed_folder(pattern: str, folder: str = "/") -> str:
    """The deepest folder, at or under `folder`, that holds all that `matching(pattern, folder)` can match."""
    if "/" not in pattern:
        return folder
    before_wildcards = _SPECIAL.split(pattern)[0]
    if not before_wildcards.isascii():  # The stored name may spell its accents the other way.
        return folder
    fixed = _absolute(before_wildcards[: before_wildcards.rfind("/") + 1], folder)
    return fixed if within(fixed, folder) else folder


def escape(path: str) -> str:
    """A pattern for exactly this path."""
    return _SPECIAL.sub(r"[\g<0>]", path)


def check_pattern(pattern: str) -> None:
    if not 0 < len(pattern) <= MAX_PATTERN:
        raise InvalidInput(f"A pattern must have 1 to {MAX_PATTERN:,} characters.")


@lru_cache(maxsize=256)
def _covering(patterns: tuple[str, ...]) -> Matcher:
    anchored = []
    floating = []
    for pattern in patterns:
        check_pattern(pattern)
        regex = _translate(fold(normalise(pattern)).rstrip("/"))
        if pattern.startswith("/"):
            anchored.append(regex)
        else:
            floating.append(regex)
    if floating:
        anchored.append(f".*(?:{'|'.join(floating)})")
    if not anchored:
        return lambda path: False
    matches = _compile(f"(?:{'|'.join(anchored)})(?:/.*)?")
    # A file that a walk has just listed is checked again when it is read.
    return lru_cache(maxsize=256)(lambda path: matches(fold(path)))


def _compile(regex: str) -> Matcher:
    """RE2 takes time in proportion to the path, whatever pattern a model writes."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.dot_nl = True
    try:
        compiled = re2.compile(regex.encode(errors="replace"), options)
    except re2.error:
        raise InvalidInput("The pattern is too complex. Use fewer wildcards and alternatives.") from None
    return lambda path: compiled.fullmatch(path.encode(errors="replace")) is not None


def _translate(pattern: str) -> str:
    return _sequence(_TOKEN.findall(pattern), depth=0)


def _sequence(tokens: list[str], depth: int) -> str:
    if depth > MAX_NESTING:
        raise InvalidInput(f"Braces in a pattern can be nested {MAX_NESTING} deep.")
    groups = _brace_groups(tokens)
    parts = []
    position = 0
    while position < len(tokens):
        if position not in groups:
            parts.append(_single(tokens[position]))
            position += 1
            continue
        ends = groups[position]
        choices = [re.escape("".join(tokens[position : ends[-1] + 1]))]
        for end in ends:
            typed = tokens[position + 1 : end]
            choice = list(dropwhile(lambda token: token == " ", typed))  # People type `{csv, md}` too.
            choices.append(" ?" * (len(typed) - len(choice)) + _sequence(choice, depth + 1))
            position = end
        parts.append(f"(?:{'|'.join(choices)})")
        position += 1
    return "".join(parts)


def _brace_groups(tokens: list[str]) -> dict[int, list[int]]:
    """For each `{` that opens alternatives, the positions of its commas and of its `}`."""
    groups = {}
    still_open: list[list[int]] = []
    for position, token in enumerate(tokens):
        if token == "{":
            still_open.append([position])
        elif token == "," and still_open:
            still_open[-1].append(position)
        elif token == "}" and still_open:
            start, *commas = still_open.pop()
            if commas:
                groups[start] = [*commas, position]
    return groups


def _single(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) == 1:
        return re.escape(token)
    listed = token[1:-1]
    members = ""
    if len(listed) > 1 and listed[0] in "!^":
        listed = listed[1:]
        members = "^/"
    for low, high in re.findall(r"(.)(?:-(.))?", listed):
        members += f"{re.escape(low)}-{re.escape(max(low, high))}"
    return f"(?:[{members}]|{re.escape(token)})"


def _absolute(pattern: str, folder: str) -> str:
    return normalise(pattern if pattern.startswith("/") else f"{folder}/{pattern}")


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
