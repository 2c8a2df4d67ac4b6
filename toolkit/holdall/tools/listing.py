"""Finding files: by path, by folder and by glob pattern."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from holdall import tokens
from holdall.errors import Forbidden, HoldallError, InvalidInput, NotFound
from holdall.messages import sendable
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, MEMORIES, normalise, within

MAX_PATTERN = 10_000

_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\[[^][/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def find(files: Files, path: str) -> Info:
    """The file or folder, or an error that names one spelled alike but for letter case."""
    path = normalise(path)
    try:
        if info := files.stat(path):
            return info
        error: HoldallError = NotFound(f"{path} does not exist.")
    except Forbidden as refusal:
        error = refusal
    near = ["/"]
    with suppress(HoldallError):
        for name in path.casefold().split("/")[1:]:
            near = [info.path for at in near for info in files.list(at) if info.path.casefold().endswith("/" + name)]
        if near and path not in near:
            error = NotFound(f"{path} does not exist. Did you mean {near[0]}? Letter case matters.")
    raise error


def ls(files: Files, path: str = "/") -> list[Info]:
    info = find(files, path)
    return files.list(info.path) if info.is_dir else [info]


def glob(files: Files, pattern: str | None, path: str = "/") -> Iterator[Info]:
    """The files under `path` that match, by name. A pattern without a slash matches names at any depth."""
    top = find(files, path)
    matches = _matcher(pattern, top.path) if pattern else None
    folder = top.path
    if pattern and "/" in pattern and top.is_dir:  # walk no more than the pattern can match
        fixed = normalise(re.split(r"[*?[{]", _absolute(pattern, folder))[0].rpartition("/")[0])
        folder = fixed if within(fixed, folder) else folder
    for info in files.walk(folder) if top.is_dir else [top]:
        internal = "/." in info.path[len(folder) : info.path.rfind("/")]
        if internal and info.path.startswith((HISTORY + "/", MEMORIES + "/")):
            continue
        if matches is None or matches(info.path):
            yield info


def compile_regex(pattern: str, **settings: bool) -> Any:
    """RE2 takes time in proportion to the text, whatever pattern a model writes."""
    import re2

    options = re2.Options()
    for name, value in {"log_errors": False, "never_capture": True, **settings}.items():
        setattr(options, name, value)
    try:
        return re2.compile(sendable(pattern).encode(), options)
    except re2.error as error:
        raise InvalidInput(error.args[0].decode(errors="replace")[:100]) from None


def check_length(pattern: str) -> None:
    if not 0 < len(pattern) <= MAX_PATTERN:
        raise InvalidInput(f"A pattern must have 1 to {MAX_PATTERN:,} characters.")


def show_entries(entries: Sequence[Info], budget: int) -> str:
    lines = [f"{info.path}/" if info.is_dir else f"{info.path} ({size(info.size)})" for info in entries[:budget]]
    shown = lines[: fitting(lines, budget - 30)]
    if left := len(entries) - len(shown):
        shown.append(f"[{left:,} more left out. Use glob with a narrower pattern.]")
    return sendable("\n".join(shown)) or "No files."


def fitting(lines: Sequence[str], budget: int) -> int:
    """How many of the first lines fit in `budget` tokens."""
    for number, line in enumerate(lines):
        budget -= tokens.count(line) + 2  # the line break, and rounding
        if budget < 0:
            return number
    return len(lines)


def size(count: int) -> str:
    return f"{count} B" if count < 1000 else f"{count // 1000} kB" if count < 10**6 else f"{count / 10**6:.4g} MB"


def _absolute(pattern: str, folder: str) -> str:
    return normalise(pattern if pattern.startswith("/") else f"{folder}/{pattern}")


def _matcher(pattern: str, folder: str) -> Callable[[str], bool]:
    check_length(pattern)
    regex = compile_regex(glob_regex(_absolute(pattern, folder) if "/" in pattern else "**/" + pattern))
    return lambda path: regex.fullmatch(sendable(path).encode()) is not None


def glob_regex(pattern: str) -> str:
    parts = []
    for token in _GLOB_TOKEN.findall(pattern):
        literal = re.escape(token)
        if token in _WILDCARDS or len(token) == 1:
            parts.append(_WILDCARDS.get(token, literal))
            continue
        if token[0] == "{":
            choices = "|".join(map(glob_regex, token[1:-1].split(",")))
        else:
            negated = token[1] in "!^" and len(token) > 3
            spans = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1])
            members = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in spans)
            choices = f"[{'^/' * negated}{members}]"
        parts.append(f"(?:{choices}|{literal})")  # note[1].md is also a name
    return "".join(parts)
