"""Finding old conversations that nothing points into, and removing them."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from holdall.errors import Conflict
from holdall.storage import Files, Info
from holdall.storage.local import TEMPORARY
from holdall.storage.paths import HISTORY, STANDARD
from holdall.upkeep.conversations import Conversation, conversations, notes, pointers, remove
from holdall.workspace import Workspace

_STRAY = re.compile(re.escape(TEMPORARY) + "[0-9a-f]{16}")
_WRITE_SECONDS = 24 * 3600
"""A younger temporary file may belong to a write that is still going on."""


@dataclass(slots=True)
class Garbage:
    cutoff: float
    conversations: list[Conversation] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """Temporary files on this machine's disk that killed writers left."""
    spared: dict[str, str] = field(default_factory=dict)
    """Why each old conversation that stays does."""


def find_garbage(ws: Workspace, older_than: timedelta) -> Garbage:
    """What `collect` would remove."""
    return _find(ws, time.time() - older_than.total_seconds())


def collect(ws: Workspace, shown: Garbage) -> Garbage:
    """Remove as much of `shown` as is still garbage, and return that."""
    garbage = _find(ws, shown.cutoff, {conversation.folder for conversation in shown.conversations})
    now = {conversation.folder: conversation for conversation in conversations(ws)}
    for conversation in garbage.conversations:  # on a remote backend, only its files show that it is in use
        if now.get(conversation.folder, conversation) != conversation:
            raise Conflict(f"{conversation.name!r} was written to just now, so nothing was removed. Run this again.")
    remove(ws, [[member.folder for member in family] for family in _families(garbage.conversations).values()])
    for path in garbage.strays:
        with suppress(FileNotFoundError):
            os.unlink(path)
    garbage.spared = shown.spared | garbage.spared
    return garbage


def _find(ws: Workspace, cutoff: float, only: set[str] | None = None) -> Garbage:
    garbage, stored = Garbage(cutoff, strays=_strays(ws.storage)), conversations(ws)
    old = {
        name: family
        for name, family in _families(stored).items()
        if all((member.updated or cutoff) < cutoff and (only is None or member.folder in only) for member in family)
    }

    def spare(name: str, reason: str) -> list[Info]:
        family = old.pop(name, [])
        garbage.spared |= {member.name: reason for member in family}
        return [info for member in family for info in member.files]

    for name in [name for name, family in old.items() if any(_in_use(ws.storage, member) for member in family)]:
        spare(name, "it is in use")
    kept = [info for member in stored if _family(member.folder) not in old for info in member.files] + notes(ws)
    while kept and old:  # what is spared may point further
        kept = [info for at, to in pointers(ws.storage, kept) for info in spare(_family(to), f"{at} points into it")]
    garbage.conversations = [member for family in old.values() for member in family]
    return garbage


def _families(stored: Iterable[Conversation]) -> dict[str, list[Conversation]]:
    """A conversation and its subagents' stay or go together."""
    families: dict[str, list[Conversation]] = {}
    for conversation in stored:
        families.setdefault(_family(conversation.folder), []).append(conversation)
    return families


def _family(folder: str) -> str:
    return folder.partition("~")[0] or folder


def _in_use(files: Files, conversation: Conversation) -> bool:
    if not conversation.has_history:
        return False
    with suppress(Conflict), files.hold(f"{HISTORY}/{conversation.folder}"):
        return False
    return True


def _strays(files: Files) -> list[str]:
    roots = [root for at in STANDARD if files.mounts[at].writable and (root := files.local_path(at))]
    found = []
    for folder, _, names in (entry for root in roots for entry in os.walk(root)):
        for path in (os.path.join(folder, name) for name in filter(_STRAY.fullmatch, names)):
            with suppress(FileNotFoundError):
                found += [path] if os.lstat(path).st_mtime < time.time() - _WRITE_SECONDS else []
    return found
