"""Virtual paths: always POSIX, always absolute, never above the root."""

import os
import re
import unicodedata

from holdall.errors import Forbidden, InvalidInput

SKILLS = "/skills"
MEMORIES = "/memories"
FILES = "/files"
RESULTS = "/large_tool_results"
HISTORY = "/conversation_history"
STANDARD = (SKILLS, MEMORIES, FILES, RESULTS, HISTORY)
CHANGES = f"{MEMORIES}/.changes"
BORROWED = {"agents": ".agents/skills", "claude": ".claude/skills"}
"""Where other programs keep skills, in a project or a home folder."""
USERS = "user_workspaces"
"""The folder, beside the standard ones, that has a folder for each user."""
LEDGERS = f"{HISTORY}/.clients"
"""How far each coding agent's log has been archived."""
HANDOFF_FILE = "HANDOFF.md"

TEMPORARY = ".holdall-"
"""How the names of unfinished writes, locks and leases start. No listing shows them."""
HOLD = f"{TEMPORARY}hold-"

MAX_DEPTH = 500
"""How many folders deep a file can be written, and is looked for."""

_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_CONTROL = re.compile("[\x00-\x1f\ud800-\udfff]")


def normalise(path: str) -> str:
    if _DRIVE.match(path) or _has_backslash_step(path):
        raise InvalidInput(f"{path!r} looks like a Windows path. Paths here use '/', as in {FILES}/notes.md.")
    if _CONTROL.search(path):
        raise InvalidInput(f"{path!r} has a control character, which no path may have.")
    kept: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            if not kept:
                raise Forbidden(f"{path} leads out of the workspace.")
            kept.pop()
        elif segment not in ("", "."):
            kept.append(segment)
    return "/" + "/".join(kept)


def is_legal(path: str) -> bool:
    """Whether a path that storage holds can be asked for."""
    return not _has_backslash_step(path) and not _CONTROL.search(path)


def _has_backslash_step(path: str) -> bool:
    """A backslash can be part of a name, except on Windows, or where a server could take it for a step up."""
    if "\\" not in path:
        return False
    return os.sep == "\\" or "..\\" in path or "\\.." in path


def join(folder: str, name: str) -> str:
    if folder and name:
        return f"{folder.rstrip('/')}/{name}"
    return folder or name


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def relative(path: str, folder: str) -> str:
    """What is left of `path` after `folder`, which it must be within."""
    return path[len(folder) :].lstrip("/")


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def native_within(path: str, folder: str) -> bool:
    """`within` for paths of this machine, which on Windows have backslashes and ignore letter case."""
    return os.path.join(os.path.normcase(path), "").startswith(os.path.join(os.path.normcase(folder), ""))


def fold(path: str) -> str:
    """The same for all spellings that some disk takes for one name: in any letter case, with accents split or not."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())
