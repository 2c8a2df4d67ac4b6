"""A conversation's name, and the name of its folders.

Distinct names get distinct folders on every backend, also on a disk that ignores letter case or Unicode form.
"""

import hashlib
import re
from urllib.parse import quote, unquote

from holdall.errors import InvalidInput, NotFound, StorageError
from holdall.history.parts import HEADER_BYTES, part_path
from holdall.storage import Files
from holdall.storage.paths import HISTORY, fold, name_of

MAX_NAME_BYTES = 240

_TAG = "%-"
"""It stands before a name's checksum. An escaped name never holds it, since a digit follows each `%` there."""
_TAG_DIGITS = 10
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\..*)?", re.IGNORECASE)


def folder_name(session: str) -> str:
    """The folder for a new conversation, as one path segment. `session_name` undoes it."""
    if session == fold(session.upper()) and not session.endswith("."):
        return _without_device(_escaped(session))
    return _tagged(session)


def session_name(folder: str) -> str:
    escaped = name_of(folder).partition(_TAG)[0]
    return unquote(escaped, errors="surrogatepass")


def find_folder(files: Files, session: str) -> str:
    """The folder that holds a conversation, or will. Release 0.1 used the escaped name alone, and those still open."""
    folder = folder_name(session)
    old_folder = _escaped(session)
    if folder != old_folder:
        return old_folder if _is_old_conversation(files, old_folder) else folder
    if files.backend(HISTORY).remote:
        return folder
    tagged = _tagged(session)
    if _exists(files, tagged) or _belongs_to_another_spelling(files, folder):
        return tagged
    return folder


def _escaped(session: str) -> str:
    folder = "".join(_escaped_character(character) for character in session)
    if folder.startswith("."):
        folder = "%2E" + folder[1:]
    if not 0 < len(folder.encode()) <= MAX_NAME_BYTES:
        raise InvalidInput(f"A session's name takes 1 to {MAX_NAME_BYTES} bytes, and {session!r:.60} does not.")
    return folder


def _escaped_character(character: str) -> str:
    if character.isalnum():
        return character
    return quote(character, safe="@+=", errors="surrogatepass")


def _without_device(folder: str) -> str:
    if _WINDOWS_DEVICE.fullmatch(folder):
        return f"%{ord(folder[0]):02X}{folder[1:]}"
    return folder


def _tagged(session: str) -> str:
    checksum = hashlib.sha256(session.encode("utf-8", "surrogatepass")).hexdigest()
    return _without_device(_escaped(session)) + _TAG + checksum[:_TAG_DIGITS]


def _is_old_conversation(files: Files, folder: str) -> bool:
    if files.backend(HISTORY).remote:
        return bool(files.list(f"{HISTORY}/{folder}"))
    return _exists(files, folder) and _is_spelled_exactly(files, folder)


def _belongs_to_another_spelling(files: Files, folder: str) -> bool:
    """Whether the disk ignores case, and would answer for `plan` with the folder `Plan` that release 0.1 made."""
    if not _exists(files, folder.upper()):
        return False
    # Listing all conversations is slow, so first see whether the title of the first part settles it.
    try:
        if f"# {folder}, part 1".encode() in files.read(part_path(f"{HISTORY}/{folder}", 1), 0, HEADER_BYTES):
            return False
    except NotFound:
        pass
    return _exists(files, folder) and not _is_spelled_exactly(files, folder)


def _exists(files: Files, folder: str) -> bool:
    try:
        return files.stat(f"{HISTORY}/{folder}") is not None
    except (StorageError, InvalidInput):  # This disk cannot hold such a name, as Windows cannot hold NUL.
        return False


def _is_spelled_exactly(files: Files, folder: str) -> bool:
    """A listing gives each name as it is stored, while `stat` accepts any spelling that the disk takes for it."""
    return any(info.path == f"{HISTORY}/{folder}" for info in files.list(HISTORY))
