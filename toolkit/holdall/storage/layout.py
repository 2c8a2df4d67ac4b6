"""Which folders make up a workspace, and who may write to them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect
from holdall.storage.files import Files, Mount
from holdall.storage.paths import FILES, HISTORY, MEMORIES, RESULTS, SKILLS

MountSpec: TypeAlias = "Location | Mount"


class Layout(NamedTuple):
    root: Backend
    agent: Files
    owner: Files


def lay_out(location: Location, options: Mapping[str, Any] | None, mounts: Mapping[str, MountSpec]) -> Layout:
    root = connect(location, options)
    own = {
        path: root.folder(path[1:], private=path in (HISTORY, RESULTS))
        for path in (SKILLS, MEMORIES, FILES, RESULTS, HISTORY)
    }
    users = {path: spec if isinstance(spec, Mount) else Mount(connect(spec)) for path, spec in mounts.items()}
    agent = {path: Mount(backend, writable=path in (MEMORIES, FILES)) for path, backend in own.items()}
    owner = {path: Mount(backend, writable=True) for path, backend in own.items()}
    return Layout(root, Files(agent | users), Files(owner | users))
