"""Links from a client's skills folder to the real folders of the workspace's skills."""

import os
from pathlib import Path

from holdall.clients.connection import Connection


def set_links(connection: Connection, wanted: dict[str, str]) -> list[str]:
    """Make Holdall's links exactly the `wanted` ones, by name. Return the names that were not linked before.

    A skill of the user's own is never touched, and wins over one of the same name.
    """
    folder = Path(connection.skill_folders[0])
    own = {name: target for name, target in connection.links.items() if _leads_to(folder / name, target)}
    for name, target in own.items():
        if wanted.get(name) != target:
            (folder / name).unlink(missing_ok=True)
    links = {name: target for name, target in wanted.items() if own.get(name) == target}
    new = [name for name in wanted if name not in links and not is_taken(connection, name, wanted[name])]
    links |= {name: wanted[name] for name in new}
    if links != connection.links:
        connection.links = links
        connection.save()
    for name in new:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(links[name], target_is_directory=True)
        except OSError:
            continue  # Windows may not allow links. The skill then stays new, and so is listed beside memory.
    return new


def is_taken(connection: Connection, name: str, target: str) -> bool:
    first, *others = (Path(folder, name) for folder in connection.skill_folders)
    if os.path.lexists(first):
        return True
    return any(other.exists() and os.path.realpath(other) != target for other in others)


def _leads_to(link: Path, target: str) -> bool:
    try:
        return os.readlink(link).removeprefix("\\\\?\\") == target
    except OSError:
        return False
