"""Finding old conversations that nothing points into, and removing them."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from holdall.errors import Conflict
from holdall.history import inventory
from holdall.history.inventory import Conversation
from holdall.history.pointers import find_pointers, memory_files
from holdall.storage import Files, Info
from holdall.storage.paths import STANDARD
from holdall.upkeep.conversations import conversations, remove_families
from holdall.workspace import Workspace

_LONGEST_WRITE_SECONDS = 24 * 3600
"""A younger temporary file may belong to a write that is still going on."""

Family = list[Conversation]
"""A conversation and its subagents'. They stay or go together."""


@dataclass(slots=True)
class Garbage:
    """The conversations whose files are all older than `cutoff`, and other files that nothing needs."""

    cutoff: float
    conversations: list[Conversation] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """Temporary files on this machine's disk that killed writers left."""
    spared: dict[str, str] = field(default_factory=dict)
    """Why each old conversation that stays does."""
    users: dict[str, "Garbage"] = field(default_factory=dict)
    """The same for each user's own workspace."""


def find_garbage(ws: Workspace, older_than: timedelta) -> Garbage:
    """What `collect` would remove."""
    cutoff = time.time() - older_than.total_seconds()
    garbage = _find(ws, cutoff)
    garbage.users = {user: _find(ws.user(user), cutoff) for user in ws.users()}
    return garbage


def collect(ws: Workspace, shown: Garbage) -> Garbage:
    """Remove as much of `shown` as is still garbage, and return that."""
    garbage = _find(ws, shown.cutoff, among={conversation.folder for conversation in shown.conversations})
    # Looking for pointers can take long, and a run may have come and gone meanwhile.
    files_now = {folder.folder: folder.files for folder in inventory.list_folders(ws.storage)}
    for conversation in garbage.conversations:
        if files_now.get(conversation.folder, conversation.files) != conversation.files:
            raise Conflict(f"{conversation.name!r} was written to just now, so nothing was removed. Run this again.")
    remove_families(ws, _families(garbage.conversations))
    for path in garbage.strays:
        with suppress(FileNotFoundError):
            os.unlink(path)
    garbage.spared = shown.spared | garbage.spared
    garbage.users = {user: collect(ws.user(user), theirs) for user, theirs in shown.users.items()}
    return garbage


def _find(ws: Workspace, cutoff: float, among: set[str] | None = None) -> Garbage:
    garbage = Garbage(cutoff, strays=list(_strays(ws.storage)))
    stored = conversations(ws)
    old: dict[str, Family] = {}  # By the folder of each member.
    for family in _families(stored):
        was_shown = among is None or among.issuperset(member.folder for member in family)
        if was_shown and all(member.updated and member.updated < cutoff for member in family):
            old |= {member.folder: family for member in family}

    def spare(folder: str, reason: str) -> list[Info]:
        """Keep the family that this folder belongs to, and return its files."""
        files = []
        for member in old.get(folder, []):
            del old[member.folder]
            garbage.spared[member.name] = reason
            files += member.files
        return files

    for busy in inventory.in_use(ws.storage, [each for each in stored if each.folder in old]):
        spare(busy.folder, "it is in use")
    unread = [info for kept in stored if kept.folder not in old for info in kept.files] + memory_files(ws.storage)
    while unread and old:  # What is spared may point further.
        pointers = find_pointers(ws.storage, unread)
        unread = [info for path, folder in pointers for info in spare(folder, f"{path} points into it")]
    garbage.conversations = [conversation for conversation in stored if conversation.folder in old]
    return garbage


def _families(stored: list[Conversation]) -> list[Family]:
    names = {conversation.name for conversation in stored}
    heads = [conversation for conversation in stored if conversation.parent not in names]
    return list(inventory.families(stored, heads))


def _strays(files: Files) -> Iterator[str]:
    cutoff = time.time() - _LONGEST_WRITE_SECONDS
    for at in STANDARD:
        for path in inventory.unfinished_writes(files, at):
            with suppress(FileNotFoundError):
                if os.lstat(path).st_mtime < cutoff:
                    yield path
