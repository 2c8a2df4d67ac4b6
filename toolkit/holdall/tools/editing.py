"""Writes that never destroy what the writer has not seen."""

import re
from collections.abc import Callable

from holdall.errors import Conflict, InvalidInput
from holdall.messages import sendable
from holdall.storage import Info
from holdall.storage.pages import Page
from holdall.storage.paths import MEMORIES, normalise, within
from holdall.tools.listing import find, size
from holdall.tools.reading import require_text
from holdall.workspace import Workspace

MAX_EDIT, MAX_REPLACEMENTS = 100_000_000, 1_000_000

_BREAK = re.compile(rb"\r?\n")


class Editor:
    """One writer, such as a conversation. It may replace a file only while it knows all that is in it."""

    def __init__(self, workspace: Workspace, session: str | None = None) -> None:
        self.workspace, self.session = workspace, session
        self._known: dict[str, str] = {}  # the version of each file that it wrote, or read to the end
        self._progress: dict[str, tuple[str, int]] = {}  # a version, and how many of its first bytes were read

    def saw(self, info: Info, page: Page) -> None:
        version, reached = self._progress.get(info.path, ("", 0))
        reached = reached if version == info.version else 0
        if page.exact and page.start <= reached:
            self._progress[info.path] = (info.version, max(reached, page.end))
            if page.next is None:
                self._known[info.path] = info.version

    def write(self, path: str, text: str) -> None:
        """Create a file, or replace one that is known and has not changed since."""
        path = normalise(path)
        known = self._known.get(path) if self._stat(path) else None
        try:
            self._store(path, self._encode(path, text), known)
        except Conflict:
            why = "has changed since you read it" if known else "exists, and you have not read all of it as UTF-8 text"
            raise Conflict(f"{path} {why}. Read it first, or use edit_file or append.") from None

    def delete(self, path: str) -> None:
        """Remove a file that is known and has not changed since."""
        if not (info := self._stat(path)) or self._known.get(info.path) != info.version:
            raise Conflict(f"{path} has changed, or you have not read all of it. Read it before you delete it.")
        if within(info.path, MEMORIES):
            self.workspace.memory.update(info.path, lambda _: None, self.session)
        else:
            self.workspace.files.delete(info.path)

    def append(self, path: str, text: str) -> None:
        """Add to the end of a file, with its line endings. A missing file is created."""
        path = normalise(path)
        addition = self._encode(path, text)
        self._change(path, addition, lambda data: data + _with_breaks(addition, data, len(data)))

    def edit(self, path: str, old: str, new: str, replace_all: bool = False) -> int:
        """Replace `old`, in which a line break matches LF or CRLF, and return how many times. Other bytes stay."""
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")  # a byte order mark is shown, and stays
        if not old or old == new:
            raise InvalidInput("old_string must not be empty, and new_string must differ from it.")
        path = find(self.workspace.files, path).path
        wanted, replacement, count = sendable(old).encode(), self._encode(path, new), 0
        pattern = re.compile(rb"\r?\n".join(map(re.escape, _BREAK.split(wanted))))
        # An edit of nothing but line endings means the new ones.
        as_given = _BREAK.split(wanted) == _BREAK.split(replacement)

        def replace(data: bytes) -> bytes:
            nonlocal count
            # Counting is linear, so hopeless edits are refused before the pattern runs.
            places = data.replace(b"\r", b"").count(wanted.replace(b"\r", b"") or b"\n")
            if not (first := places and pattern.search(data)):
                raise InvalidInput(f"old_string is not in {path}. {_advice(wanted, data)}")
            if places > MAX_REPLACEMENTS or len(data) + replace_all * places * len(replacement) > 2 * MAX_EDIT:
                raise InvalidInput(f"old_string is in {path} {places:,} times, too many to replace.")
            if not replace_all and pattern.search(data, first.start() + 1 + first[0].startswith(b"\r\n")):
                raise InvalidInput(f"old_string is in {path} more than once. Add text around it, or set replace_all.")
            data, count = pattern.subn(
                lambda found: replacement if as_given else _with_breaks(replacement, data, found.start()), data
            )
            return data

        self._change(path, replacement, replace)
        return count

    def _change(self, path: str, addition: bytes, change: Callable[[bytes], bytes]) -> None:
        """Apply `change` to the file as it is now, and again if another writer gets in between."""
        if (info := self._stat(path)) and info.size > MAX_EDIT:
            raise InvalidInput(f"{path} is over {size(MAX_EDIT)}, too large to change. Write a new file.")

        def checked(before: bytes | None) -> bytes:
            require_text(path, data := before or b"")
            if not addition.isascii() and data.decode(errors="replace").encode() != data:
                raise InvalidInput(f"{path} is not UTF-8, so only ASCII text can be put into it without damage.")
            return change(data)

        self.workspace.files.update(path, checked, self._store)

    def _stat(self, path: str) -> Info | None:
        """The file, or None if one can be made there."""
        files = self.workspace.files
        if info := files.stat(path):
            if info.is_dir:
                raise InvalidInput(f"{path} is a folder. Give the path of a file in it.")
            return info
        if "\\" in path:
            raise InvalidInput(f"{path} looks like a Windows path. Paths here use '/'.")
        while not info:  # an object store would take a key under a file, and some then leave it out of listings
            info = files.stat(path := path.rpartition("/")[0])
        if not info.is_dir:
            raise InvalidInput(f"{path} is a file, so nothing can be put under it.")
        return None

    def _encode(self, path: str, text: str) -> bytes:
        redact = None if within(path, MEMORIES) else self.workspace.redact  # memory does its own masking
        return sendable(redact(text) if redact else text).encode()

    def _store(self, path: str, data: bytes, expect: str | None) -> str:
        if within(path, MEMORIES):
            written = self.workspace.memory.write(path, data, expect, self.session)
        else:
            written = self.workspace.files.write(path, data, expect)
        if expect in (None, self._known.get(path)):
            self._known[path] = written
        return written


def _advice(wanted: bytes, data: bytes) -> str:
    if "\ufffd".encode() in wanted:
        return "Where \ufffd stands for bytes that are not UTF-8, it matches nothing. Choose text without it."
    if wanted.translate(None, b" \t\r\n") in data.translate(None, b" \t\r\n"):
        return "It is there with other spaces or line breaks. Read that part and copy it exactly."
    return "Read the file and copy the text exactly."


def _with_breaks(text: bytes, data: bytes, position: int) -> bytes:
    """`text` with the line ending that `data` has at `position`."""
    if b"\n" not in text:
        return text
    end = data.find(b"\n", position)
    end = data.rfind(b"\n") if end < 0 else end
    return text if end < 0 else _BREAK.sub(b"\r\n" if data[end - 1 : end] == b"\r" else b"\n", text)
