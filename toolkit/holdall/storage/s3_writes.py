"""How a write to S3 finds out whether it landed, when the answer was lost and others may have written since.

Each object's metadata has a trail: its own write and the writes before it, newest first. An entry says which version a
write replaced, and has that write's random mark.
"""

import os
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from holdall.storage.paths import within

TRAIL = "holdall-write"
TRAIL_LENGTH = 48
"""S3 allows 2 kB of metadata."""
_REMEMBERED = 1_000


class Seen(NamedTuple):
    version: str
    trail: str


_last_seen: OrderedDict[str, Seen] = OrderedDict()
"""By URL, the objects that this process has lately read or written."""


def remember(url: str, version: str, reply: Mapping[str, Any]) -> None:
    """Keep an object's trail, so that the next write can go on with it."""
    _last_seen[url] = Seen(version, metadata_of(reply).get(TRAIL, ""))
    with suppress(KeyError):  # Another thread may have removed it already.
        _last_seen.move_to_end(url)
        if len(_last_seen) > _REMEMBERED:
            _last_seen.popitem(last=False)


def last_seen(url: str, version: str | None) -> Seen | None:
    seen = _last_seen.get(url)
    return seen if seen and seen.version == version else None


def forget_file(url: str) -> None:
    _last_seen.pop(url, None)


def forget_folder(folder: str) -> None:
    for url in list(_last_seen):
        if within(url, folder):
            forget_file(url)


def trail_of(reply: Mapping[str, Any]) -> list[str]:
    return metadata_of(reply).get(TRAIL, "").split(".")


def metadata_of(reply: Mapping[str, Any]) -> dict[str, str]:
    """Some servers change the letter case of the names."""
    return {name.lower(): value for name, value in reply.get("Metadata", {}).items()}


class Write:
    """One write, however often it is sent."""

    def __init__(self, expect: str | None, earlier: Seen | None = None) -> None:
        self.expect = expect
        self.in_doubt = False
        """Whether it was sent once with no answer."""
        self._replaces = sha256(str(expect).encode()).hexdigest()[:8]
        self._entry = f"{self._replaces}-{os.urandom(6).hex()}"
        trail = [self._entry]
        if earlier and earlier.trail:
            trail += earlier.trail.split(".")[: TRAIL_LENGTH - 1]
        self.metadata = {TRAIL: ".".join(trail)}

    def is_newest_in(self, trail: list[str]) -> bool:
        return trail[0] == self._entry

    def is_in(self, trail: list[str]) -> bool:
        return self._entry in trail

    def has_rival_in(self, trail: list[str]) -> bool:
        """Whether another write replaced the version that this one expected."""
        return any(entry.startswith(f"{self._replaces}-") and entry != self._entry for entry in trail)
