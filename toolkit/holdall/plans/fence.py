"""The workspace as one step may see it: what it excludes cannot be listed, read, searched, written or prompted."""

import glob
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from holdall.errors import Forbidden
from holdall.memory import Memory
from holdall.request import Section
from holdall.search import Hit, Search
from holdall.skills import Skills, SkillSources
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, RESULTS, join, normalise, within
from holdall.tools.listing import compile_regex, glob_regex
from holdall.workspace import Workspace

_EXCLUDES = "The plan excludes"
_BY_PATH = ("backend", "local_path", "stat", "list", "walk", "read", "load", "write", "append", "delete", "hold")


@dataclass(frozen=True)
class Fence:
    patterns: tuple[str, ...]
    conversations: tuple[str, ...] | None = None
    """The folder names of the only ones in reach. None leaves all in reach."""
    own: str = ""
    allowed: frozenset[str] = frozenset()
    """The step's inputs."""

    def hides(self, path: str) -> bool:
        if any(within(wanted, path) for wanted in self.allowed):
            return False
        if path.startswith((f"{HISTORY}/", f"{RESULTS}/")):
            conversation = "~".join(path.split("/")[2].split("~")[:2])  # a step's subagents count as the step
            if conversation == self.own:
                return False
            if self.conversations is not None and conversation not in self.conversations:
                return True
        return bool(self.patterns and self._regex.fullmatch(_folded(path).encode(errors="replace")))

    @cached_property
    def _regex(self) -> Any:
        """Without a leading slash a pattern matches at any depth. What lies under a match is hidden too."""
        whole = (normalise(p if p.startswith("/") else f"**/{p}").rstrip("/") for p in self.patterns)
        return compile_regex(f"(?:{'|'.join(glob_regex(_folded(pattern)) for pattern in whole)})(?:/.*)?")


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path.casefold())  # some disks ignore letter case, or split accents


class FencedWorkspace(Workspace):
    def __init__(self, whole: Workspace, fence: Fence) -> None:
        vars(self).update(vars(whole))
        self._whole, self._fence = whole, fence
        hidden = [glob.escape(skill.name) for skill in whole.skills.list(manual=True) if fence.hides(skill.path)]
        self.files = _Files(whole.files, fence)
        self.memory = _Memory(self.root, self.files, self._settings["memory"], self.redact)
        sources = self._settings["skills"] or SkillSources()
        self.skills = Skills(self.root, self.files, self.storage, replace(sources, exclude=[*sources.exclude, *hidden]))
        self.search = _Search(whole.search, self.files)

    def __reduce__(self) -> Any:
        return type(self), (self._whole, replace(self._fence))


class _Files(Files):
    def __init__(self, whole: Files, fence: Fence) -> None:
        super().__init__(whole.mounts)
        self.reserved, self.fence = whole.reserved, fence
        for name in _BY_PATH:
            setattr(self, name, partial(self._guarded, getattr(self, name)))

    def hides(self, path: str) -> bool:
        """Whether the path is excluded, or is another way to one that is: a link, or a mount of a folder above it."""
        if path in self.mounts or not (at := self.mount_point(path)):
            return False
        backend = self.mounts[at].backend
        inner = backend.resolve(path[len(at) :].lstrip("/"))
        ways, url = {path, join(at, inner)}, join(backend.url, inner)
        for other, mount in self.mounts.items():
            if within(url, home := mount.backend.url) and within(home, backend.url) and url != home:
                ways.add(other + url.removeprefix(home))
        return any(map(self.fence.hides, ways))

    def list(self, path: str) -> list[Info]:
        return [info for info in super().list(path) if not self.hides(info.path)]

    def walk(self, path: str) -> Iterator[Info]:
        return (info for info in super().walk(path) if not self.hides(info.path))

    def _guarded(self, method: Callable[..., Any], path: str, *more: Any, **options: Any) -> Any:
        if self.hides(normalise(path)):
            raise Forbidden(f"{_EXCLUDES} {normalise(path)} from this step.")
        return method(path, *more, **options)


class _Memory(Memory):
    def prompt(self, budget: int, working_in: tuple[str, ...] = ()) -> Section:
        """That an excluded file cannot be read is no cause for a warning."""
        text, warnings = super().prompt(budget, working_in)
        return Section(text, tuple(warning for warning in warnings if _EXCLUDES not in warning))


class _Search(Search):
    """Filters the whole workspace's hits, so that all steps share one index."""

    def __init__(self, whole: Search, files: _Files) -> None:
        vars(self).update(vars(whole))
        self._hides = files.hides

    def __call__(self, query: str, limit: int = 10, **filters: Any) -> list[Hit]:
        asked = 4 * limit
        while True:
            hits = super().__call__(query, asked, **filters)
            shown = [hit for hit in hits if not self._hides(hit.path)]
            if len(shown) >= limit or len(hits) < asked:
                return shown[:limit]
            asked *= 8
