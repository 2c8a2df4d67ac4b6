"""A folder that is offered to the agent, and on what terms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from holdall.errors import InvalidInput
from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect
from holdall.storage.credentials import CREDENTIAL_FILES, bare, original_path
from holdall.storage.globs import Matcher, covering
from holdall.storage.paths import name_of, normalise

_FILE_ONLY = "file:"


@dataclass(frozen=True, repr=False)
class Mount:
    """A folder for `Workspace(mounts=...)`.

    Args:
        location: A path, an fsspec URL or an fsspec filesystem.
        writable: Let the agent write there.
        storage_options: Passed on to fsspec.
        hide: Glob patterns of files that cannot be listed, read or written, at any depth and in any letter case.
            Their backups and copies are hidden too, such as `NAME.bak` and `NAME (1)`.
            A pattern hides a whole folder that it matches, unless it starts with `file:`.
    """

    SECRETS: ClassVar[tuple[str, ...]] = CREDENTIAL_FILES
    """Patterns of the files that usually hold credentials. It is the default for `hide`."""

    location: Location
    writable: bool = False
    storage_options: Mapping[str, Any] | None = None
    hide: Sequence[str] = SECRETS
    _: KW_ONLY
    linked: bool = False
    """Set by the workspace for a `skills` folder that is a link, where nothing but skills may show."""
    sealed: tuple[str, ...] = ()
    """Set by the workspace: patterns for its own files in this mount, which stay hidden whatever `hide` says."""
    _backend: Backend | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        patterns = [self.hide] if isinstance(self.hide, str) else self.hide
        object.__setattr__(self, "hide", tuple(patterns))
        for pattern in self.hide:
            if pattern.count("{") != pattern.count("}"):
                raise InvalidInput(f"The pattern {pattern!r} has a brace with no partner, so it would hide nothing.")
            if pattern.startswith(_FILE_ONLY) and "/" in pattern:
                raise InvalidInput(f"The pattern {pattern!r} would hide nothing: give only a name after {_FILE_ONLY}")

    def __repr__(self) -> str:
        return f"Mount({bare(str(self.location))!r}, writable={self.writable})"

    @property
    def backend(self) -> Backend:
        if self._backend is not None:
            return self._backend
        backend = connect(self.location, self.storage_options)
        object.__setattr__(self, "_backend", backend)
        return backend

    def seals(self, path: str) -> bool:
        """Whether a path is someone else's or Holdall's own, so that not even its name may be shown."""
        return bool(self.sealed) and covering(self.sealed)(f"/{path}")

    def hides(self, path: str, *, follow: bool = True) -> bool:
        """Whether a path in this mount is hidden, or with `follow` leads to one that is."""
        if not path or not (self.hide or self.sealed):
            return False
        if self.seals(path) or self._matches(path):
            return True
        if not follow:
            return False
        target = self.backend.resolve(path)
        return target != path and self.hides(target, follow=False)

    def _matches(self, path: str) -> bool:
        patterns = _compiled(tuple(self.hide))
        for spelling in {path, original_path(path)}:
            if not patterns.either(f"/{spelling}"):  # One test is enough for nearly every file of a walk.
                continue
            if patterns.anything(f"/{spelling}"):
                return True
            if patterns.files(f"/{name_of(spelling)}") and not self._is_folder(path):
                return True
        return False

    def _is_folder(self, path: str) -> bool:
        info = self.backend.stat(path)
        return info is not None and info.is_dir


class _Patterns(NamedTuple):
    anything: Matcher
    files: Matcher
    either: Matcher


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> _Patterns:
    for_anything = [pattern for pattern in patterns if not pattern.startswith(_FILE_ONLY)]
    for_files = [pattern.removeprefix(_FILE_ONLY) for pattern in patterns if pattern.startswith(_FILE_ONLY)]
    return _Patterns(_at_any_depth(for_anything), _at_any_depth(for_files), _at_any_depth(for_anything + for_files))


def _at_any_depth(patterns: Sequence[str]) -> Matcher:
    """`payroll/*.csv` hides those files in any folder named payroll, and in its subfolders too."""
    floating = [normalise(pattern.replace("\\", "/")).lstrip("/") for pattern in patterns]
    return covering(re.sub(r"/(?=\*[^/]*$)", "/**/", pattern) for pattern in floating if pattern)
