"""Which mount serves a virtual path."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from holdall.errors import HoldallError
from holdall.storage.backend import Backend
from holdall.storage.mount import Mount
from holdall.storage.paths import fold, join, parent_of, relative, within

Mounts = Mapping[str, Mount]


class Place(NamedTuple):
    """Where a virtual path leads."""

    at: str
    """The virtual path of the mount."""
    mount: Mount
    inner: str
    """The path within the mount."""

    @property
    def backend(self) -> Backend:
        return self.mount.backend


def find_place(path: str, mounts: Mounts) -> Place | None:
    """The innermost mount wins."""
    at = path
    while at and at not in mounts:
        at = parent_of(at)
    at = at or "/"
    if at not in mounts:
        return None
    return Place(at, mounts[at], relative(path, at))


def mounted_below(path: str, mounts: Mounts) -> Sequence[str]:
    return [at for at in mounts if at != path and within(at, path)]


def all_names(path: str, mounts: Mounts) -> set[str]:
    """The path itself, the target of the links in it, and that target's path in any mount that lies inside its own."""
    names = {path}
    place = find_place(path, mounts)
    if place is None:
        return names
    try:
        target = place.backend.resolve(place.inner)
    except HoldallError:  # It leads nowhere that this mount can open.
        return names
    names.add(join(place.at, target))
    outer = fold(place.backend.url)
    url = fold(join(place.backend.url, target))
    for at, mount in mounts.items():
        home = fold(mount.backend.url)
        if at != place.at and url != home and within(url, home) and within(home, outer):
            depth = relative(url, home).count("/") + 1
            names.add(join(at, "/".join(target.split("/")[-depth:])))
    return names
