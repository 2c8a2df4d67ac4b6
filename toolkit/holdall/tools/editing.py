"""Writes that never destroy what the writer has not seen."""

import re
from collections.abc import Callable, Sequence

from holdall.documents.encodings import is_utf8
from holdall.errors import Conflict, InvalidInput
from holdall.messages import Message, sendable
from holdall.storage import Info
from holdall.storage.paths import MEMORIES, normalise, parent_of, within
from holdall.tools.listing import find, look_alike, size
from holdall.tools.reading import Reading, require_text
from holdall.tools.remember import write_memory
from holdall.workspace import Workspace

MAX_EDIT = 100_000_000
MAX_REPLACEMENTS = 1_000_000

_BREAK = re.compile(rb"\r?\n")


class Editor:
    """One writer, such as a conversation. It may replace a file only while it knows all that is in it."""

    def __init__(
        self, workspace: Workspace, session: str | None = None, unstored: Callable[[], Sequence[Message]] = list
    ) -> None:
        """`unstored` gives the conversation where a framework keeps it. Memory judges a new fact by that."""
        self.workspace = workspace
        self.session = session
        self._unstored = unstored
        self._known: dict[str, str] = {}  # the version of each file that it wrote, or read to the end
        self._progress: dict[str, tuple[str, int]] = {}  # a version, and how many of its first bytes were read
        self._notes: dict[str, str] = {}

    def saw(self, reading: Reading) -> None:
        """Note that the writer was shown this page. Once it has seen them all, it may replace the file."""
        info = reading.info
        page = reading.page
        if page is None or not page.exact or reading.is_converted:
            return
        version, reached = self._progress.get(info.path, ("", 0))
        if version != info.version:
            reached = 0
        if page.start <= reached:
            self._progress[info.path] = (info.version, max(reached, page.end))
            if page.next is None:
                self._known[info.path] = info.version

    def take_note(self, path: str) -> str:
        """What memory said about the last change to `path`, which the model must be told. Usually nothing."""
        return self._notes.pop(path, "")

    def write(self, path: str, text: str) -> str:
        """Create a file, or replace one that is known and has not changed since. Returns its path."""
        path, info = self._target(path)
        known = self._known.get(path) if info else None
        if known:
            self._refuse_if_masked(path)
        try:
            self._store(path, self._encode(path, text), known)
        except Conflict:
            if known:
                raise Conflict(f"{path} has changed since you read it. Read it again, or use edit_file.") from None
            raise Conflict(
                f"{path} exists, and you have not read all of it as UTF-8 text. "
                "Read it first (HTML with raw=true), or use edit_file or append."
            ) from None
        return path

    def delete(self, path: str) -> None:
        """Remove a file that is known and has not changed since."""
        path, info = self._target(path)
        if not info or self._known.get(path) != info.version:
            raise Conflict(f"{path} has changed, or you have not read all of it. Read it before you delete it.")
        if within(path, MEMORIES):
            self._write_memory(path, None, info.version)
        else:
            self.workspace.files.delete(path)

    def append(self, path: str, text: str) -> str:
        """Add to the end of a file, with its line endings. A missing file is created. Returns its path."""
        path, info = self._target(path)
        addition = self._encode(path, text)
        self._change(path, info, addition, lambda data: data + _with_breaks(addition, data, len(data)))
        return path

    def edit(self, path: str, old: str, new: str, replace_all: bool = False) -> tuple[str, int]:
        """Replace `old`, in which a line break matches LF or CRLF. Returns the file's path, and how many times."""
        # A byte order mark is shown to the model, and stays in the file.
        old = sendable(old).removeprefix("\ufeff")
        new = new.removeprefix("\ufeff")
        if not old or old == new:
            raise InvalidInput("old_string must not be empty, and new_string must differ from it.")
        path, info = self._target(find(self.workspace.files, path).path)
        if self._masked(old) != old and self._masked(new) != new:
            raise InvalidInput(f"This edit would replace data in {path} by its masked form. {_AROUND_MASKS}")
        replacement = _Replacement(path, old.encode(), self._encode(path, new), replace_all, self._masked)
        self._change(path, info, replacement.new, replacement.apply)
        return path, replacement.count

    def _change(self, path: str, info: Info | None, addition: bytes, change: Callable[[bytes], bytes]) -> None:
        """Apply `change` to the file as it is now, and again if another writer gets in between."""
        if info and info.size > MAX_EDIT:
            raise InvalidInput(f"{path} is over {size(MAX_EDIT)}, too large to change. Write a new file.")

        def checked(before: bytes | None) -> bytes:
            data = before or b""
            require_text(path, data)
            if not addition.isascii() and not is_utf8(data):
                raise InvalidInput(f"{path} is not UTF-8, so only ASCII text can be put into it without damage.")
            return change(data)

        self.workspace.files.update(path, checked, self._store)

    def _target(self, path: str) -> tuple[str, Info | None]:
        """The path to write to, and the file that is there. Raises if none can be made there."""
        files = self.workspace.files
        path = normalise(path)
        info = files.stat(path)
        if not info and (" " in path or not path.isascii()):
            info = look_alike(files, path)
        if info and info.is_dir:
            raise InvalidInput(f"{path} is a folder. Give the path of a file in it.")
        if info:
            return info.path, info
        if "\\" in path:
            raise InvalidInput(f"{path} looks like a Windows path. Paths here use '/'.")
        self._refuse_if_under_a_file(path)
        return path, None

    def _refuse_if_under_a_file(self, path: str) -> None:
        """An object store would take a key under a file, and some then leave it out of listings."""
        files = self.workspace.files
        parent = files.stat(parent_of(path))
        if parent and parent.is_dir:
            return
        above = ""
        for name in path.split("/")[1:-1]:
            above += f"/{name}"
            info = files.stat(above)
            if info is None:
                return
            if not info.is_dir:
                raise InvalidInput(f"{above} is a file, so nothing can be put under it.")

    def _refuse_if_masked(self, path: str) -> None:
        """The model saw masks where the hook found something, so it cannot write that back."""
        if not self.workspace.redact:
            return
        text = self.workspace.files.read(path).decode(errors="replace")
        if self._masked(text) != text:
            raise InvalidInput(
                f"{path} holds data that is masked for you, and replacing it would lose that. {_AROUND_MASKS}"
            )

    def _masked(self, text: str) -> str:
        redact = self.workspace.redact
        return redact(text) if redact else text

    def _encode(self, path: str, text: str) -> bytes:
        if not within(path, MEMORIES):  # Memory does its own masking.
            text = self._masked(text)
        return sendable(text).encode()

    def _write_memory(self, path: str, data: bytes | None, expect: str | None) -> str:
        version, note = write_memory(self.workspace, self.session, path, data, expect, self._unstored())
        self._notes[path] = note
        return version

    def _store(self, path: str, data: bytes, expect: str | None) -> str:
        if within(path, MEMORIES):
            written = self._write_memory(path, data, expect)
        else:
            written = self.workspace.files.write(path, data, expect)
        is_as_sent = not self._notes.get(path)
        if is_as_sent and expect in (None, self._known.get(path)):
            self._known[path] = written
        return written


_AROUND_MASKS = "Use append, or edit_file on text between the masked parts."


class _Replacement:
    """One edit. It may be applied more than once, if another writer gets in between."""

    def __init__(self, path: str, old: bytes, new: bytes, replace_all: bool, masked: Callable[[str], str]) -> None:
        self.new = new
        self.count = 0
        self._path = path
        self._old = old
        self._replace_all = replace_all
        self._masked = masked
        self._pattern = re.compile(rb"\r?\n".join(map(re.escape, _BREAK.split(old))))

    def apply(self, data: bytes) -> bytes:
        # Counting takes linear time, so hopeless edits are refused before the pattern runs.
        places = data.replace(b"\r", b"").count(self._old.replace(b"\r", b"") or b"\n")
        first = self._pattern.search(data) if places else None
        if not first:
            raise InvalidInput(f"old_string is not in {self._path}. {self._advice(data)}")
        growth = places * len(self.new) if self._replace_all else 0
        if places > MAX_REPLACEMENTS or len(data) + growth > 2 * MAX_EDIT:
            raise InvalidInput(f"old_string is in {self._path} {places:,} times, too many to replace.")
        first_character = 2 if first[0].startswith(b"\r\n") else 1
        if not self._replace_all and self._pattern.search(data, first.start() + first_character):
            raise InvalidInput(f"old_string is in {self._path} more than once. Add text around it, or set replace_all.")
        changes_only_line_ends = _BREAK.split(self._old) == _BREAK.split(self.new)

        def replacement(found: re.Match[bytes]) -> bytes:
            return self.new if changes_only_line_ends else _with_breaks(self.new, data, found.start())

        changed, self.count = self._pattern.subn(replacement, data)
        return changed

    def _advice(self, data: bytes) -> str:
        if not self._old.isascii() and not is_utf8(data):
            return "The file is not UTF-8, so only ASCII text can match. Choose a part without other characters."
        if _without_spaces(self._old) in _without_spaces(data):
            return "It is there with other spaces or line breaks. Read that part and copy it exactly."
        if _without_spaces(self._old) in _without_spaces(
            sendable(self._masked(data.decode(errors="replace"))).encode()
        ):
            return f"Part of it is masked for you. {_AROUND_MASKS}"
        if self._path.lower().endswith((".html", ".htm")):
            return "Read the file with raw=true, and copy the text exactly."
        return "Read the file and copy the text exactly."


def _without_spaces(text: bytes) -> bytes:
    return text.translate(None, b" \t\r\n")


def _with_breaks(text: bytes, data: bytes, position: int) -> bytes:
    """`text` with the line ending that `data` has at `position`."""
    if b"\n" not in text:
        return text
    line_end = data.find(b"\n", position)
    if line_end < 0:
        line_end = data.rfind(b"\n")
    if line_end < 0:
        return text
    is_crlf = data[line_end - 1 : line_end] == b"\r"
    return _BREAK.sub(b"\r\n" if is_crlf else b"\n", text)
