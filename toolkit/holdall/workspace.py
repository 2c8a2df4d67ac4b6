"""A folder, bucket or other fsspec location that holds everything an agent keeps."""

import os
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, TypeAlias
from weakref import WeakSet

from holdall.errors import InvalidInput, NotFound
from holdall.history import Session
from holdall.history.redactor import Redact, Redactor
from holdall.memory import Memory
from holdall.skills import Skills, SkillSources
from holdall.storage import Files, Location
from holdall.storage.files import Exclusion
from holdall.storage.forks import after_fork
from holdall.storage.layout import Layout, MountSpec, lay_out
from holdall.storage.paths import HISTORY, RESULTS, SKILLS, within
from holdall.storage.users import is_foreign, keep_long_id, stored_users, user_folder

if TYPE_CHECKING:
    from holdall.erasure import Erased
    from holdall.history.catalog import Overview
    from holdall.search import Search

OPEN_USERS = 256
"""How many users' workspaces stay open, with what they have read, between requests."""
_PARALLEL_HOLDS = 8


class Shared(Enum):
    SPACE = "the shared space"


SHARED: Final = Shared.SPACE
"""Pass it as the user to work outside all users' folders."""

User: TypeAlias = str | Shared
"""A user's id, which is any text that is not empty, or `SHARED`."""


@dataclass(frozen=True)
class _Settings:
    """All that it takes to open the same workspace again."""

    layout: Layout
    mounted: list[str]
    skills: SkillSources
    memory: Sequence[str]
    redact: Redact | None
    semantic: bool | None
    timezone: str | None
    user: User | None = None
    exclusion: Exclusion | None = None


class Workspace:
    """One trust boundary: its agent can read all in it. `user` gives each person a workspace of their own.

    Args:
        location: A path, an fsspec URL or an fsspec filesystem. By default `HOLDALL_WORKSPACE`, or the current folder.
        storage_options: Passed on to fsspec.
        mounts: More folders for the agent, or other places for the standard ones, by virtual path. They are read-only
            unless a `Mount` says otherwise.
        skills: More places to find skills, and which to include or exclude.
        memory: More files to keep in the prompt, beside AGENTS.md.
        redact: Applied to every text before it is written.
        semantic: Let search also use local embeddings.
        timezone: The IANA name of the zone in which facts are dated. By default this machine's.
        users: Where users' folders are kept. By default in `user_workspaces` under `location`.
    """

    files: Files
    """What the agent can reach, with the agent's rights."""
    storage: Files
    """The same tree with the program's rights: it can also write history, results and skills."""
    skills: Skills
    """The skills on offer."""
    memory: Memory
    """AGENTS.md and the other notes, with their record of changes."""
    shareable: bool
    """Whether another process, given a pickle of this workspace, sees the same files."""
    _search: "Search | None"

    def __init__(
        self,
        location: "Location | None" = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
        mounts: Mapping[str, MountSpec] | None = None,
        skills: SkillSources | None = None,
        memory: Sequence[str] = (),
        redact: Redact | None = None,
        semantic: bool | None = None,
        timezone: str | None = None,
        users: "Location | None" = None,
    ) -> None:
        if location is None:
            location = os.environ.get("HOLDALL_WORKSPACE") or "."
        layout = lay_out(location, storage_options, mounts or {}, users)
        mounted = sorted(mounts or ())
        self._open(_Settings(layout, mounted, skills or SkillSources(), memory, redact, semantic, timezone))

    def __repr__(self) -> str:
        return f"Workspace({self.root.url!r})"

    @property
    def redact(self) -> Redact | None:
        """Applied to every text before it is written. It also sees a text in JSON without its escapes."""
        return self._redact

    @redact.setter
    def redact(self, hook: Redact | None) -> None:
        self._redact = hook if hook is None or isinstance(hook, Redactor) else Redactor(hook)

    def __getstate__(self) -> _Settings:
        """A pickle opens the same places anew. It holds `storage_options`, so keep it as you would the keys."""
        return replace(self._settings, redact=self.redact)

    def __setstate__(self, settings: _Settings) -> None:
        self._open(settings)

    def session(self, name: str | None = None, *, parent: str | None = None) -> Session:
        """A conversation, stored or new. With no name it gets a new one."""
        return Session(self.storage, name, self.redact, parent=parent)

    def sessions(self) -> list[str]:
        """The names of all stored conversations and plan runs, subagents' and steps' too."""
        from holdall.history import catalog

        return catalog.names(self.storage)

    def conversations(self, limit: int | None = None, offset: int = 0, *, children: bool = False) -> "list[Overview]":
        """One page of conversations with title, dates and outcome, the latest first.

        `children` adds those of subagents and of plans' steps.
        """
        from holdall.history import catalog

        return catalog.recent(self.storage, limit, offset, children=children)

    @property
    def search(self) -> "Search":
        """Call it with a query. Its index is built on first use, off the path of an ordinary step."""
        if self._search is None:
            from holdall.search import Search

            whole = self
            excludes = None
            if self._settings.exclusion:  # All steps of a plan share one index, and only the hits are filtered.
                whole = self._variant(exclusion=None)
                excludes = self.files.excludes
            self._search = Search(
                self.root,
                whole.files,
                whole.skills,
                semantic=self._settings.semantic,
                excludes=excludes,
                timezone=self.timezone,
            )
        return self._search

    def erase(self, text: str, *, dry_run: bool = False) -> "Erased":
        """Take a text out of memory, histories and this machine's index. `dry_run` only says where it is."""
        from holdall.erasure import erase

        return erase(self, text, dry_run=dry_run)

    def refresh(self) -> None:
        """Look at skills and memory anew on next use, however lately a remote backend was asked."""
        self.skills.refresh()
        self.memory.refresh()

    def excluding(self, exclusion: Exclusion) -> "Workspace":
        """This workspace as one step of a plan may see it."""
        return self._variant(exclusion=exclusion)

    @property
    def user_name(self) -> str | None:
        """Whose workspace this is. None for the shared space."""
        user = self._settings.user
        return user if isinstance(user, str) else None

    def user(self, name: str) -> "Workspace":
        """One user's own memory, files, conversations and index, with the shared skills and instructions."""
        folder = user_folder(name)
        if name == self.user_name:
            return self
        self._require_shared_space()
        keep_long_id(self._settings.layout.users, name)
        with self._lock:
            if name not in self._open_users:
                layout = self._settings.layout.for_user(folder)
                self._open_users[name] = self._variant(self._skills_for_users(layout), layout=layout, user=name)
            self._open_users.move_to_end(name)
            if len(self._open_users) > OPEN_USERS:
                self._open_users.popitem(last=False)
            return self._open_users[name]

    def users(self) -> list[str]:
        """The ids of all who have stored something. It is empty once a user or `SHARED` has been chosen."""
        if self._settings.user is not None:
            return []
        return stored_users(self._settings.layout.users)

    def for_user(self, user: User | None) -> "Workspace":
        """Where a run for `user` works. Naming nobody is refused once there are users, so that no two are pooled."""
        if user is None:
            if self._settings.user is not None:
                return self
            if self.users():
                raise InvalidInput(
                    f"The workspace {self.root.url} has users, and this run names none. Name one with user=ID or "
                    "--user, or ask for the space outside their folders with user=holdall.SHARED or --shared."
                )
            # On a remote backend, subagents and later calls should not have to ask again.
            return self._shared_space() if self._settings.layout.users.remote else self
        if user is SHARED:
            self._require_shared_space()
            return self._shared_space()
        return self.user(user)

    def delete_user(self, name: str) -> None:
        """Remove all that a user has stored, and this machine's index of it. Raise `Conflict` if they have a run."""
        self._require_shared_space()
        users = self._settings.layout.users
        folder = user_folder(name)
        was_stored = users.stat(folder) is not None
        if is_foreign(users, folder):
            raise NotFound(f"{users.url}/{folder} is not a user's workspace, so it is not deleted.")
        doomed = self._variant(layout=self._settings.layout.for_user(folder), user=name)
        doomed._require_idle()
        users.delete(folder)
        doomed.search.destroy()
        with self._lock:
            self._open_users.pop(name, None)
        if not was_stored:
            raise NotFound(f"{self.root.url} has no user {name!r:.80}.")

    def _open(self, settings: _Settings, skills: Skills | None = None) -> None:
        layout = settings.layout
        self._settings = settings
        self.root = layout.root
        self.mounted = settings.mounted
        self.redact = settings.redact
        self.timezone = settings.timezone
        self.shareable = all(mount.backend.shareable for mount in layout.owner.values())
        self.files = layout.agent_files(self._forget, settings.exclusion)
        self.storage = layout.owner_files(self._forget)
        self._start_parts(skills)
        _open_workspaces.add(self)

    def _start_parts(self, skills: Skills | None = None) -> None:
        """Make the parts that hold locks and caches. A forked child does this again."""
        settings = self._settings
        shared_root = settings.layout.shared_root
        if skills:
            self.files.provide(SKILLS, skills.files.mounts_for)
        self.skills = skills or self._new_skills(settings.layout, self.files, self.storage)
        self.memory = Memory(
            shared_root, self.files, settings.memory, self.redact, storage=self.storage, timezone=self.timezone
        )
        self._search = None
        self._lock = threading.Lock()
        self._open_users: OrderedDict[str, Workspace] = OrderedDict()
        self._users_skills: Skills | None = None
        self._chosen_shared: Workspace | None = None

    def _variant(self, skills: Skills | None = None, /, **changes: Any) -> "Workspace":
        variant = object.__new__(type(self))
        variant._open(replace(self.__getstate__(), **changes), skills)
        return variant

    def _shared_space(self) -> "Workspace":
        """The same places, with the choice of the shared space made."""
        if self._settings.user is SHARED:
            return self
        if self._chosen_shared is None:
            chosen = object.__new__(type(self))
            vars(chosen).update(vars(self), _settings=replace(self._settings, user=SHARED))
            _open_workspaces.add(chosen)
            self._chosen_shared = chosen
        return self._chosen_shared

    def _skills_for_users(self, layout: Layout) -> Skills | None:
        """One read-only catalogue serves all users, so that a new one reads no skill again."""
        if self._settings.exclusion:
            return None
        if self._users_skills is None:
            files = Files({at: mount for at, mount in layout.agent.items() if within(at, SKILLS)})
            self._users_skills = self._new_skills(layout, files, files)
        return self._users_skills

    def _new_skills(self, layout: Layout, files: Files, storage: Files) -> Skills:
        sources = self._settings.skills
        extra = [layout.confined(source) for source in sources.extra]
        return Skills(layout.shared_root, files, storage, replace(sources, extra=extra))

    def _require_shared_space(self) -> None:
        if self.user_name is not None:
            raise InvalidInput(f"This is the workspace of {self.user_name!r:.80}, and it leads to nobody else's.")

    def _require_idle(self) -> None:
        def try_hold(folder: str) -> None:
            with self.storage.hold(folder):
                pass

        folders = [info.path for info in self.storage.list(HISTORY) if info.is_dir]
        with ThreadPoolExecutor(_PARALLEL_HOLDS) as pool:
            list(pool.map(try_hold, folders))

    def _forget(self, path: str) -> None:
        """Keep replaced or deleted text out of the search index. Conversations are forgotten where they are deleted."""
        if not path.startswith((HISTORY, RESULTS)) and "/." not in path:
            self.search.forget_removed(path)


_open_workspaces: WeakSet[Workspace] = WeakSet()


def _restart_after_fork() -> None:
    """Another thread may have held a lock in one of the parts, or have left its cache half made."""
    for workspace in list(_open_workspaces):
        workspace._start_parts()


after_fork(_restart_after_fork)


def as_workspace(place: "Workspace | Location | None") -> Workspace:
    return place if isinstance(place, Workspace) else Workspace(place)
