"""Finding files: by path, by folder and by glob pattern."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence

from holdall import tokens
from holdall.errors import Forbidden, HoldallError, InvalidInput, NotFound
from holdall.messages import sendable
from holdall.storage import Files, Info, globs
from holdall.storage.paths import HISTORY, MEMORIES, normalise, within
from holdall.tools.ignoring import IgnoredFolders

_FOOTER_TOKENS = 30
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—", "''\"\"----", "\u200b\u200e\u200f\u2060\ufeff")


def find(files: Files, path: str) -> Info:
    """The file or folder, or the only one whose name looks the same. An error suggests another letter case."""
    path = normalise(path)
    error: HoldallError = NotFound(f"{path} does not exist.")
    try:
        if info := files.stat(path):
            return info
    except Forbidden as refusal:
        error = refusal
    if twin := look_alike(files, path):
        return twin
    near = _same_by(files, path, lambda name: _as_it_looks(name).casefold())
    if near and near[0].path != path:
        raise NotFound(f"{path} does not exist. Did you mean {near[0].path}? Letter case matters.")
    raise error


def find_file(files: Files, path: str) -> Info:
    info = find(files, path)
    if info.is_dir:
        raise InvalidInput(f"{info.path} is a folder. List it with ls.")
    return info


def look_alike(files: Files, path: str) -> Info | None:
    """The one file that a person would take for `path`. A macOS screenshot has a narrow space before "AM"."""
    alike = _same_by(files, path, _as_it_looks)
    if len(alike) == 1 and alike[0].path != path:
        return alike[0]
    return None


def _as_it_looks(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_PLAIN_PUNCTUATION)


def _same_by(files: Files, path: str, key: Callable[[str], str]) -> list[Info]:
    found = [Info("/", is_dir=True)]
    try:
        for name in path.split("/")[1:]:
            inside = [info for folder in found if folder.is_dir for info in files.list(folder.path)]
            found = [info for info in inside if key(info.path.rpartition("/")[2]) == key(name)]
    except HoldallError:
        return []
    return found


def ls(files: Files, path: str = "/") -> list[Info]:
    """What is directly in a folder. For a file, that is the file itself."""
    info = find(files, path)
    return files.list(info.path) if info.is_dir else [info]


def glob(files: Files, pattern: str | None, path: str = "/", ignored: IgnoredFolders | None = None) -> Iterator[Info]:
    """The files under `path` that match, by name. A pattern without a slash matches names at any depth.

    With `ignored`, the folders that git ignores are passed over, and noted there.
    """
    top = find(files, path)
    matches = globs.matching(pattern, top.path) if pattern else None
    candidates: Iterator[Info] = iter([top])
    if top.is_dir:
        candidates = _walk(files, globs.fixed_folder(pattern or "", top.path), pattern or "", ignored)
    return (info for info in candidates if matches is None or matches(info.path))


def _walk(files: Files, top: str, pattern: str, ignored: IgnoredFolders | None) -> Iterator[Info]:
    def enters(folder: Info) -> bool:
        name = folder.path.rpartition("/")[2]
        if within(folder.path, HISTORY) or within(folder.path, MEMORIES):
            return not name.startswith(".")  # These hold the program's own records.
        return ignored is None or name in pattern.split("/") or not ignored.skips(folder.path, top)

    return files.walk(top, enters)


def show_entries(entries: Sequence[Info], budget: int, notes: Sequence[str] = ()) -> str:
    footer = [f"[{note}]" for note in notes]
    lines = [_entry(info) for info in entries[:budget]]
    shown = lines[: fitting(lines, budget - _FOOTER_TOKENS - tokens.count("\n".join(footer)))]
    if not entries:
        shown.append("No files.")
    elif len(shown) < len(entries):
        shown.append(f"[{len(entries) - len(shown):,} more left out. Use glob with a narrower pattern.]")
    return sendable("\n".join(shown + footer))


def _entry(info: Info) -> str:
    if info.is_dir:
        return f"{info.path}/"
    return f"{info.path} ({size(info.size)})"


def fitting(lines: Sequence[str], budget: int) -> int:
    """How many of the first lines fit in `budget` tokens."""
    for number, line in enumerate(lines):
        budget -= tokens.count(line) + 2  # the line break, and rounding
        if budget < 0:
            return number
    return len(lines)


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    if count < 10**6:
        return f"{count // 1000} kB"
    return f"{count / 10**6:.4g} MB"
