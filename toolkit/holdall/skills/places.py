"""Where skills are looked for."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from holdall.errors import InvalidInput
from holdall.skills.folder import SkillFolder
from holdall.storage import Backend, Files, Mount
from holdall.storage.globs import covering
from holdall.storage.layout import MountSpec
from holdall.storage.paths import BORROWED, SKILLS, join, within


@dataclass(frozen=True)
class SkillSources:
    """Skills are found in the workspace's skills/, .agents/skills/ and .claude/skills/, then here. The first wins."""

    extra: Sequence[MountSpec] = ()
    """More folders or fsspec URLs, or a `Mount` for one that needs storage options."""
    home: bool = False
    """Also ~/.agents/skills/ and ~/.claude/skills/, last."""
    include: Sequence[str] = ()
    """If given, only skills whose names match one of these glob patterns."""
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        for setting in ("extra", "include", "exclude"):
            value = getattr(self, setting)
            if isinstance(value, str | os.PathLike):
                object.__setattr__(self, setting, (value,))

    def admits(self, name: str) -> bool:
        if self.include and not covering(self.include)(f"/{name}"):
            return False
        return not (self.exclude and covering(self.exclude)(f"/{name}"))


def find_folders(root: Backend, files: Files, sources: SkillSources) -> Iterator[SkillFolder]:
    """In order of precedence."""
    for at in sorted(files.mounts):
        if within(at, SKILLS):
            yield SkillFolder(at, files.mounts[at])

    for name, path in BORROWED.items():
        folder = root.folder(path)
        is_link = folder.url != join(root.url, path)
        yield SkillFolder(f"{SKILLS}/@{name}", Mount(folder, linked=is_link), optional=True)

    for number, location in enumerate(sources.extra, 1):
        mount = location if isinstance(location, Mount) else Mount(location)
        mount = replace(mount, writable=False)
        on_disk = mount.backend.local_path("")
        if on_disk and not os.path.isdir(on_disk):
            raise InvalidInput(f"The skill source {on_disk} is not a folder.")
        yield SkillFolder(f"{SKILLS}/@{number}", mount)

    if sources.home:
        for name, path in BORROWED.items():
            yield SkillFolder(f"{SKILLS}/@home-{name}", Mount(f"~/{path}"))
