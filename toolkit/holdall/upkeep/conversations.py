"""Listing and deleting conversations."""

from collections.abc import Iterable, Sequence

from holdall.errors import Conflict, NotFound
from holdall.history import inventory
from holdall.history.inventory import Conversation
from holdall.history.names import find_folder
from holdall.history.pointers import find_pointers, memory_files
from holdall.workspace import Workspace


def conversations(ws: Workspace) -> list[Conversation]:
    """All conversations by name, with their files. Of each, only the start of the first part is read."""
    return inventory.find_conversations(ws.storage)


def delete(ws: Workspace, *names: str, force: bool = False) -> list[str]:
    """Remove conversations and their subagents', with results, media and index entries. Return their names.

    A file that Holdall did not write stays. Unless `force`, nothing is removed if memory or another conversation
    points into one of them.
    """
    stored = conversations(ws)
    by_folder = {conversation.folder: conversation for conversation in stored}
    heads = []
    for name in names:
        folder = find_folder(ws.storage, name)
        if folder not in by_folder:
            raise NotFound(f"There is no conversation named {name!r}.")
        heads.append(by_folder[folder])
    families = list(inventory.families(stored, heads))
    doomed = {member.folder: member for family in families for member in family}
    if not force:
        kept = [info for other in stored if other.folder not in doomed for info in other.files]
        for path, folder in find_pointers(ws.storage, kept + memory_files(ws.storage)):
            if folder in doomed:
                name = doomed[folder].name
                raise Conflict(f"{path} points into {name!r}. Nothing was deleted; --force overrides this.")
    inventory.require_idle(ws.storage, list(doomed.values()))
    remove_families(ws, families)
    return sorted(conversation.name for conversation in doomed.values())


def remove_families(ws: Workspace, families: Iterable[Sequence[Conversation]]) -> None:
    """Children go before their parents, so that deleting the parent again finishes an interrupted removal."""
    names = []
    try:
        for family in families:
            with inventory.holding(ws.storage, family):
                for member in reversed(family):
                    names.append(member.name)
                    inventory.remove(ws.storage, member)
    finally:
        if names:
            ws.search.forget(*names)
