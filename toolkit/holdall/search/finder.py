"""What `Workspace.search` is."""

import os
import sqlite3
from collections.abc import Callable, Iterable
from datetime import date
from itertools import islice, zip_longest

from holdall.errors import InvalidInput
from holdall.history.session import folder_name
from holdall.messages import sendable
from holdall.search import index
from holdall.search.cache import Cache
from holdall.search.dates import bound
from holdall.search.names import Name, names
from holdall.search.query import MAX_CHARACTERS, Filter, favour_phrases, holding, match, query_terms
from holdall.search.rank import Hit, rank
from holdall.search.sources import KINDS, Sources
from holdall.skills import Skills
from holdall.storage import Backend, Files

_RANKED = 500
_CONVERSATION = ("history", "results")
_RECALL_NAMES = 24
_RECALL_CHARACTERS = 300
_RARE = 12
"""A word that only may be a name is taken for one if at most this many passages have it."""


class Search:
    def __init__(
        self,
        root: Backend,
        files: Files,
        skills: Skills,
        *,
        semantic: bool | None = None,
        excludes: Callable[[str], bool] | None = None,
    ) -> None:
        self._excludes = excludes or (lambda path: False)
        setting = os.environ.get("HOLDALL_SEMANTIC", "").strip().lower()
        self.semantic = setting not in ("", "0", "false", "no", "off") if semantic is None else semantic
        self._files, self._sources, self._cache = files, Sources(files, skills), Cache(root.url)

    def __call__(
        self,
        query: str,
        limit: int = 10,
        *,
        session: str | None = None,
        kind: str | Iterable[str] | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> list[Hit]:
        """The best passages for `query`, best first, from the files as they are now.

        Args:
            query: Plain words. Nothing in it is an operator.
            limit: The most hits to return.
            session: Only this conversation and its offloaded results.
            kind: One or more of `KINDS`.
            since: The first day, month or year to include, in ISO form.
            until: The last one.
        """
        kinds = {kind} if isinstance(kind, str) and kind else set(kind or KINDS)
        if unknown := kinds.difference(KINDS):
            raise InvalidInput(f"{unknown.pop()!r:.40} is not a kind. The kinds are {', '.join(KINDS)}.")
        if limit < 0:
            raise InvalidInput(f"The limit must be 0 or more, and is {limit}.")
        only = Filter(sorted(kinds), None if session is None else folder_name(session), bound(since), bound(until))
        if not (wanted := query_terms(query)):
            return []
        limit = min(limit, 2**31)
        filtered, depth = only != Filter(sorted(KINDS)), max(_RANKED, 5 * limit)

        def find(db: sqlite3.Connection) -> list[Hit]:
            self._update(db, only)
            scores = match(db, wanted, only if filtered else None, depth)
            favour_phrases(db, scores, query)
            if self.semantic:
                from holdall.search.semantic import fuse

                scores = fuse(db, sendable(query[:MAX_CHARACTERS]), only, scores, depth)
            return list(islice((hit for hit in rank(db, scores, wanted) if not self._excludes(hit.path)), limit))

        return self._cache.use(find)

    def recall(self, text: str, session: str, in_view: Callable[[str], bool], limit: int = 3) -> list[Hit]:
        """A few short hits from one conversation, for what `text` names and `in_view` does not find."""
        missing = [name for name in names(text)[: 4 * _RECALL_NAMES] if not in_view(name.text)][:_RECALL_NAMES]
        if not missing:
            return []
        only, context = Filter(_CONVERSATION, folder_name(session)), query_terms(text)

        def seen(passage: str) -> bool:
            return passage in text or in_view(passage)

        def find(db: sqlite3.Connection) -> list[list[Hit]]:
            self._update(db, only)
            return [_mentions(db, name, only, context, seen) for name in missing]

        found = self._cache.use(find)
        hits = {(hit.path, hit.line): hit for turn in zip_longest(*found) for hit in turn if hit}
        return [hit for hit in hits.values() if not self._excludes(hit.path)][:limit]

    def forget(self, session: str, *more: str) -> None:
        """Erase conversations from the index file. Any whose files still exist are indexed again by a later search."""
        if self._cache.exists():
            self._cache.use(lambda db: index.forget(db, map(folder_name, (session, *more))))

    def destroy(self) -> None:
        """Delete this machine's index of the workspace. The next search builds a new one."""
        self._cache.destroy()

    def forget_removed(self, path: str) -> None:
        """Erase from the index what the file or folder at `path` no longer holds."""
        if self._cache.exists():
            self._cache.use(lambda db: index.forget_path(db, path))

    def _update(self, db: sqlite3.Connection, only: Filter) -> None:
        kinds = {*only.kinds, "history"} if "results" in only.kinds else only.kinds  # small results stay in history
        index.update(db, self._files, self._sources.find(kinds, only.conversation), kinds, only.conversation)


def _mentions(
    db: sqlite3.Connection, name: Name, only: Filter, context: list[str], seen: Callable[[str], bool]
) -> list[Hit]:
    """The passages that have `name`, those first that share most with the rest of the message."""
    having = holding(db, name.spellings, only, _RANKED)
    if not having or (len(having) > _RARE and not name.certain):
        return []
    own = frozenset().union(*name.spellings)
    scores = dict.fromkeys(having, 0.0) | match(db, [*own, *context[:_RECALL_NAMES]], having, _RANKED)
    hits = islice(rank(db, scores, context), _RARE)
    return [hit.excerpt(own, _RECALL_CHARACTERS) for hit in hits if not seen(hit.text)]
