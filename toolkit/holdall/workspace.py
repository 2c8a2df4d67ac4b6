"""A folder, bucket or other fsspec location that holds everything an agent keeps."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from holdall.history import Session
from holdall.history.session import Redact, session_name
from holdall.memory import Memory
from holdall.skills import Skills, SkillSources
from holdall.storage import Files, Location
from holdall.storage.layout import MountSpec, lay_out
from holdall.storage.paths import HISTORY

if TYPE_CHECKING:
    from holdall.search import Search


class Workspace:
    """One trust boundary: use one for each user or team.

    Args:
        location: A path, an fsspec URL or an fsspec filesystem. By default `HOLDALL_WORKSPACE`, or the current folder.
        storage_options: Passed on to fsspec.
        mounts: More folders for the agent, or other places for the standard ones, by virtual path. They are read-only
            unless a `Mount` says otherwise.
        skills: More places to find skills, and which to include or exclude.
        memory: More files to keep in the prompt, beside AGENTS.md.
        redact: Applied to every text before it is written.
        semantic: Let search also use local embeddings.
    """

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
    ) -> None:
        location = os.environ.get("HOLDALL_WORKSPACE") or "." if location is None else location
        layout = lay_out(location, storage_options, mounts or {})
        self.root = layout.root
        self._settings: dict[str, Any] = {"mounts": layout.mounts, "skills": skills, "memory": memory}
        self.mounted = sorted(mounts or ())
        self.shareable = all(mount.backend.shareable for mount in layout.owner.mounts.values())
        """Whether another process, given a pickle of this workspace, sees the same files."""
        self.files: Files = layout.agent
        """What the agent can reach, with the agent's rights."""
        self.storage: Files = layout.owner
        """The same tree with the program's rights: it can also write history, results and skills."""
        self.redact, self._semantic = redact, semantic
        self.skills = Skills(self.root, self.files, self.storage, skills or SkillSources())
        self.memory = Memory(self.root, self.files, memory, redact)

    def __repr__(self) -> str:
        return f"Workspace({self.root.url!r})"

    def __reduce__(self) -> tuple[Callable[[], "Workspace"], tuple[()]]:
        """A pickle opens the same places anew. It holds `storage_options`, so keep it as you would the keys."""
        return partial(type(self), self.root, redact=self.redact, semantic=self._semantic, **self._settings), ()

    def session(self, name: str | None = None) -> Session:
        """A conversation, stored or new. With no name it gets a new one."""
        return Session(self.storage, name, self.redact)

    def sessions(self) -> list[str]:
        """The names of the stored conversations, from one listing."""
        return [session_name(info.path) for info in self.storage.list(HISTORY) if info.is_dir]

    @cached_property
    def search(self) -> "Search":
        """Call it with a query. Its index is built on first use, off the path of an ordinary step."""
        from holdall.search import Search

        return Search(self.root, self.files, self.skills, semantic=self._semantic)

    def refresh(self) -> None:
        """Look at skills and memory anew on next use, however lately a remote backend was asked."""
        self.skills.refresh()
        self.memory.refresh()


def as_workspace(place: "Workspace | Location | None") -> Workspace:
    return place if isinstance(place, Workspace) else Workspace(place)
