"""Which folders make up a workspace, and who may write to them."""

import glob
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from holdall.errors import InvalidInput
from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect, store_kind
from holdall.storage.files import Files
from holdall.storage.mount import Mount
from holdall.storage.paths import (
    BORROWED,
    CHANGES,
    FILES,
    HISTORY,
    MEMORIES,
    RESULTS,
    SKILLS,
    STANDARD,
    normalise,
    within,
)

MountSpec: TypeAlias = "Location | Mount"

_RECORDS = (HISTORY, RESULTS)


class Layout(NamedTuple):
    root: Backend
    agent: Files
    owner: Files
    mounts: dict[str, Mount]
    """The user's own, connected."""


def lay_out(location: Location, options: Mapping[str, Any] | None, mounts: Mapping[str, MountSpec]) -> Layout:
    root = _folder(connect(location, options))
    specs = {normalise(at): spec if isinstance(spec, Mount) else Mount(spec) for at, spec in mounts.items()}
    # The workspace's options also serve mounts on the same kind of object store, and never reach another kind.
    kind = next(filter(None, map(store_kind, [location, *(mount.location for mount in specs.values())])), None)
    kind = kind if store_kind(location) or root.local_path("") else None
    users = {
        at: _connected(at, mount, options if kind and store_kind(mount.location) == kind else None)
        for at, mount in specs.items()
    }
    agent = {
        SKILLS: Mount(root.folder(SKILLS[1:])),
        MEMORIES: Mount(root.folder(MEMORIES[1:]), writable=True),
        FILES: Mount(root.folder(FILES[1:]), writable=True, hide=()),
    }
    owner = {at: Mount(mount.backend, writable=True, hide=()) for at, mount in agent.items()} | users
    agent |= users
    for at in _RECORDS:  # wherever they are, the program writes them and the agent does not
        backend = users[at].backend.folder("", private=True) if at in users else root.folder(at[1:], private=True)
        agent[at], owner[at] = Mount(backend, hide=()), Mount(backend, writable=True, hide=())
    reserved = {at: agent[at].backend.url for at in STANDARD if at != FILES}
    reserved |= {path: root.folder(path).url for path in BORROWED.values()}
    # A search must not bring back what was changed or forgotten, by any way.
    changes = agent[MEMORIES].backend.url + CHANGES.removeprefix(MEMORIES)
    for at, mount in agent.items():
        if within(changes, mount.backend.url):
            agent[at] = replace(mount, hide=(*mount.hide, glob.escape(changes.removeprefix(mount.backend.url))))
    return Layout(root, Files(agent, reserved), Files(owner), users)


def _connected(at: str, mount: Mount, options: Mapping[str, Any] | None) -> Mount:
    if any(at != folder and within(at, folder) for folder in _RECORDS):
        raise InvalidInput(f"Nothing can be mounted inside {' or '.join(_RECORDS)}, and {at} is.")
    backend = _folder(connect(mount.location, options if mount.storage_options is None else mount.storage_options))
    if (path := backend.local_path("")) and not (mount.writable or at in _RECORDS or os.path.exists(path)):
        raise InvalidInput(f"The folder to mount at {at} does not exist: {path}")
    return replace(mount, location=backend, storage_options=None)


def _folder(backend: Backend) -> Backend:
    if (path := backend.local_path("")) and os.path.isfile(path):
        raise InvalidInput(f"{path} is a file, and a folder is needed. A zip archive is named zip://::{path}")
    return backend
