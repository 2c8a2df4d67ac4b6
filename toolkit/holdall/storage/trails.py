"""How a write to an object store finds out whether it landed, when the answer was lost and others may have followed.

Each object's metadata has a trail: its own write and the writes before it, newest first. An entry says which version a
write replaced, and has that write's random mark.
"""

import os
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from holdall.storage.paths import within

TRAIL = "holdallwrites"
"""The key in the metadata. Azure allows no hyphen there, and some proxies drop a header with an underscore."""
TRAIL_LENGTH = 48
"""S3 allows 2 kB of metadata."""
SUPERSEDED = '"superseded"'
"""The version of a write that landed and has been replaced since. No later condition can match it."""
_REMEMBERED = 1_000


class Seen(NamedTuple):
    """An object as it was read or written."""

    version: str
    metadata: Mapping[str, str]
    """With its keys in lower case."""

    @property
    def trail(self) -> list[str]:
        return [entry for entry in self.metadata.get(TRAIL, "").split(".") if entry]


_last_seen: OrderedDict[str, Seen] = OrderedDict()
"""By URL, the objects that this process has lately read or written."""


def remember(url: str, version: str, metadata: Mapping[str, str]) -> Seen:
    """Keep an object's trail, so that the next write can go on with it."""
    seen = Seen(version, {key.lower(): value for key, value in metadata.items()})
    _last_seen[url] = seen
    with suppress(KeyError):  # Another thread may have removed it already.
        _last_seen.move_to_end(url)
        if len(_last_seen) > _REMEMBERED:
            _last_seen.popitem(last=False)
    return seen


def last_seen(url: str, version: str | None) -> Seen | None:
    seen = _last_seen.get(url)
    return seen if seen and seen.version == version else None


def forget_file(url: str) -> None:
    _last_seen.pop(url, None)


def forget_folder(folder: str) -> None:
    for url in list(_last_seen):
        if within(url, folder):
            forget_file(url)


def was_replaced(version: str | None, now: Seen) -> bool:
    """Whether the trail has a write that replaced this version."""
    return any(entry.startswith(_digest(version)) for entry in now.trail)


class Write:
    """One write, however often it is sent."""

    def __init__(self, url: str, expect: str | None) -> None:
        self.expect = expect
        self.in_doubt = False
        """Whether it was sent once with no answer."""
        self._entry = f"{_digest(expect)}-{os.urandom(6).hex()}"
        replaced = last_seen(url, expect)
        earlier = replaced.trail if replaced else []
        self.metadata = {TRAIL: ".".join([self._entry, *earlier][:TRAIL_LENGTH])}

    def landed_as(self, now: Seen | None) -> str | None:
        """This write's version, if the object's trail shows that it landed."""
        if now is None or self._entry not in now.trail:
            return None
        return now.version if now.trail[0] == self._entry else SUPERSEDED


def _digest(version: str | None) -> str:
    return sha256(str(version).encode()).hexdigest()[:8]
