"""The conversations that a long-lived object has open, so that a new turn need not read its history again."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, Protocol, TypeVar

from holdall.context.engine import Context


class HasContext(Protocol):
    @property
    def context(self) -> Context: ...


Entry = TypeVar("Entry", bound=HasContext)


class OpenContexts(Generic[Entry]):
    """One entry for each conversation, since two would be two writers. Those used longest ago are closed first."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._start_empty()

    def _start_empty(self) -> None:
        self._process = os.getpid()
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable, open_anew: Callable[[], Entry]) -> Entry:
        if self._process != os.getpid():  # After a fork, these are the parent's runs, locks and unwritten records.
            self._start_empty()
        entry = self._entries.get(key) or open_anew()  # Opening may wait for storage, so it takes no lock.
        with self._lock:
            entry = self._entries.setdefault(key, entry)
            self._entries.move_to_end(key)
            self._close_oldest()
            return entry

    def close(self, key: Hashable) -> None:
        with self._lock:
            if key in self._entries and _can_close(self._entries[key]):
                del self._entries[key]

    def _close_oldest(self) -> None:
        excess = len(self._entries) - self._most
        if excess > 0:
            idle = [key for key, entry in list(self._entries.items())[:-1] if _can_close(entry)]
            for key in idle[:excess]:
                del self._entries[key]


def _can_close(entry: HasContext) -> bool:
    """Records that could not be written yet are only in memory, and must stay there until they are."""
    context = entry.context
    return not context.claim.is_in_use and not context.session.log.has_staged
