"""What `Workspace.search` is.

Every rewritten file is reported to `forget_removed`, so this module is light: what a search needs is imported by it.
"""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterable
from datetime import date
from itertools import islice
from typing import TYPE_CHECKING

from holdall.errors import HoldallError, InvalidInput
from holdall.history import Session
from holdall.search.cache import Cache
from holdall.search.filters import Filter, checked_date
from holdall.search.hit import Hit
from holdall.search.sources import KINDS, Sources
from holdall.skills import Skills
from holdall.storage import Backend, Files

if TYPE_CHECKING:
    from holdall.search.index import Index

_MAX_LIMIT = 1_000_000
_MAX_RECALLED_NAMES = 24

logger = logging.getLogger("holdall")


class Search:
    """Call it with a query. No hit comes from a path for which `excludes` is true. Days are those of `timezone`."""

    def __init__(
        self,
        root: Backend,
        files: Files,
        skills: Skills,
        *,
        semantic: bool | None = None,
        excludes: Callable[[str], bool] | None = None,
        timezone: str | None = None,
    ) -> None:
        if semantic is None:
            semantic = os.environ.get("HOLDALL_SEMANTIC", "").strip().lower() not in ("", "0", "false", "no", "off")
        self.semantic = semantic
        self._files = files
        self._sources = Sources(files, skills, excludes, timezone)
        self._cache = Cache(root.url)

    def __call__(
        self,
        query: str = "",
        limit: int = 10,
        *,
        session: str | None = None,
        kind: str | Iterable[str] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        asked_in: str | None = None,
    ) -> list[Hit]:
        """The best passages for `query`, best first, from the files as they are now.

        Args:
            query: Plain words. Nothing in it is an operator. With none, a filter returns the newest that it passes.
            limit: The most hits to return.
            session: Only this conversation and its offloaded results.
            kind: One or more of `KINDS`.
            since: The first day, month or year to include, in ISO form.
            until: The last one.
            asked_in: The conversation that asks. Its current message, which has no answer yet, is left out.
        """
        from holdall.search.lookup import look_up

        if limit < 0:
            raise InvalidInput(f"The limit must be 0 or more, and is {limit}.")
        limit = min(limit, _MAX_LIMIT)
        only = Filter(_checked_kinds(kind), self._folder(session), checked_date(since), checked_date(until))
        asker = self._folder(asked_in)

        def find(db: sqlite3.Connection) -> list[Hit]:
            return list(islice(look_up(db, self._sources, query, only, limit, asker, self.semantic), limit))

        return self._cache.use(find)

    def conversations(
        self, limit: int = 20, *, since: str | date | None = None, until: str | date | None = None
    ) -> list[str]:
        """The names of the conversations in which a person spoke in this period, the latest first."""
        from holdall.search import lookup, rows

        only = Filter(frozenset({"history"}), None, checked_date(since), checked_date(until))
        return self._cache.use(lambda db: rows.conversations(db, lookup.update(db, self._sources, only), limit))

    def recall(self, text: str, session: str, in_view: Callable[[str], bool], limit: int = 3) -> list[Hit]:
        """A few short hits from one conversation, for what `text` names and `in_view` does not find."""
        from holdall.search.names import find_names

        out_of_view = (name for name in find_names(text) if not in_view(name.text))
        names = list(islice(out_of_view, _MAX_RECALLED_NAMES))
        if not names:
            return []
        from holdall.search.recall import recall

        only = Filter(frozenset({"history", "results"}), self._folder(session))

        def find(db: sqlite3.Connection) -> list[Hit]:
            return recall(db, self._sources, only, text, names, in_view, limit)

        return self._cache.use(find)

    def forget(self, session: str, *more: str) -> None:
        """Erase conversations from the index. Any whose files still exist are indexed again by a later search."""
        self._erase(lambda index: index.remove_conversations({session, *more}))

    def forget_removed(self, path: str) -> None:
        """Erase a file or folder that was deleted or rewritten. A later search indexes what is left of it."""
        try:
            self._erase(lambda index: index.remove_outdated(self._files, path))
        except (HoldallError, OSError) as error:  # the change to the file itself has succeeded
            logger.warning("The old text of %s may still be in the search index: %s", path, error)

    def destroy(self) -> None:
        """Delete this machine's index and other copies of the workspace's text. The next search builds a new index."""
        self._cache.destroy()

    def _erase(self, change: Callable[["Index"], None]) -> None:
        if not self._cache.exists():
            return
        from holdall.search.index import Index

        def erase(db: sqlite3.Connection) -> None:
            with Index(db) as index:
                change(index)

        self._cache.use(erase)

    def _folder(self, session: str | None) -> str | None:
        if session is None:
            return None
        return Session(self._files, session).folder.rpartition("/")[2]


def _checked_kinds(kind: str | Iterable[str] | None) -> frozenset[str]:
    if not kind:
        return frozenset(KINDS)
    kinds = frozenset([kind] if isinstance(kind, str) else kind)
    unknown = sorted(kinds.difference(KINDS))
    if unknown:
        raise InvalidInput(f"{unknown[0]!r:.40} is not a kind. The kinds are {', '.join(KINDS)}.")
    return kinds
