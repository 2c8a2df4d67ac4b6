"""Paths into conversations, as they stand in handoffs, previews, memory and other text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from holdall.errors import NotFound
from holdall.history.inventory import map_files
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS

BLOCK_BYTES = 8 * 1024 * 1024
_LONGEST_POINTER = 512

_FOLDER = r"(?P<folder>[\w%.~@+=-]+)"
_POINTER = re.compile(rf"(?P<top>{HISTORY[1:]}|{RESULTS[1:]})/{_FOLDER}")
_POINTERS_BY_TOP = [re.compile(f"{top[1:]}/{_FOLDER}") for top in (HISTORY, RESULTS)]  # A fixed start is found faster.
_LINES_OF_PART = re.compile(r"(?<=[0-9]{4}\.md) (?:lines \d+-\d+|offset=\d+ limit=\d+)")


def memory_files(files: Files) -> list[Info]:
    return [info for info in files.walk(MEMORIES) if "/." not in info.path]


def find_pointers(files: Files, infos: Sequence[Info]) -> list[tuple[str, str]]:
    """The path of each of these files that names a conversation's folder, with that folder."""
    texts = [info for info in infos if not _is_media(info.path)]
    named = map_files(files, lambda info: _folders_in_file(files, info), texts)
    return [(info.path, folder) for info, folders in zip(texts, named, strict=True) for folder in sorted(folders)]


def folders_in(data: bytes) -> set[str]:
    folders = set()
    text = data.decode("utf-8", "replace")
    for pointer in _POINTERS_BY_TOP:
        for folder in pointer.findall(text):
            folders.add(folder)
            folders.add(folder.rstrip("."))  # The dot may end a sentence.
    return folders


def repointed(data: bytes, folders: Mapping[str, str]) -> bytes:
    """`data` with each path into one of these folders changed to the folder that it maps to. No line moves."""

    def replace(found: re.Match[str]) -> str:
        named = found["folder"]
        for old in (named, named.rstrip(".")):
            if old in folders:
                return f"{found['top']}/{folders[old]}{named.removeprefix(old)}"
        return found[0]

    lines = []
    for line in data.decode("utf-8", "surrogateescape").split("\n"):
        is_signed_reasoning = line.startswith("<!-- holdall:opaque ")  # A provider refuses it once it is changed.
        lines.append(line if is_signed_reasoning else _POINTER.sub(replace, line))
    return "\n".join(lines).encode("utf-8", "surrogateescape")


def without_lines(text: str) -> str:
    """`text` with each pointer to lines of a part cut down to the part's path, which no edit by hand can outdate."""
    return _LINES_OF_PART.sub("", text)


def blocks(files: Files, info: Info, overlap: int = 0) -> Iterator[bytes]:
    """A file as it was listed, in bounded memory."""
    for start in range(0, info.size, BLOCK_BYTES):
        yield files.read(info.path, start, min(start + BLOCK_BYTES + overlap, info.size))


def _is_media(path: str) -> bool:
    return path.split("/")[3:-1] == ["media"]


def _folders_in_file(files: Files, info: Info) -> set[str]:
    folders: set[str] = set()
    with suppress(NotFound):
        for block in blocks(files, info, overlap=_LONGEST_POINTER):
            folders |= folders_in(block)
    return folders
