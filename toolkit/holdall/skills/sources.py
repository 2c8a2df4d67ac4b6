"""The places where skills are found, and what each holds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from holdall.errors import HoldallError, InvalidInput
from holdall.skills.links import LinkedSkills
from holdall.skills.skill import FILE_NAME, HEAD_BYTES, Problem, Skill, is_part, make_skill, read_document
from holdall.storage import Backend, Files, Info, Mount
from holdall.storage.layout import MountSpec
from holdall.storage.paths import BORROWED, SKILLS, is_legal, join, within
from holdall.storage.watch import Watch

_FETCHERS = 32


@dataclass(frozen=True)
class SkillSources:
    """Skills are found in the workspace's skills/, .agents/skills/ and .claude/skills/, then here. The first wins."""

    extra: Sequence[MountSpec] = ()
    """More folders or fsspec URLs, or a `Mount` for one that needs storage options."""
    home: bool = False
    """Also ~/.agents/skills/ and ~/.claude/skills/, last."""
    include: Sequence[str] = ()
    """If given, only skills whose names match one of these shell patterns."""
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        for setting in ("extra", "include", "exclude"):
            if isinstance(value := getattr(self, setting), str | os.PathLike):
                object.__setattr__(self, setting, (value,))

    def admits(self, name: str) -> bool:
        def matches(patterns: Sequence[str]) -> bool:
            return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

        return (not self.include or matches(self.include)) and not matches(self.exclude)


class _Loaded(NamedTuple):
    version: str
    skill: Skill | None
    problems: list[Problem]


class Source:
    """One folder, which the agent sees at `at`."""

    def __init__(self, at: str, mount: Mount, *, trusted: bool = True, optional: bool = False) -> None:
        self.at, self.mount, self.trusted = at, mount, trusted
        self.watch = Watch(mount.backend, "", is_part, flat=True, optional=optional)
        self.skills: list[Skill] = []
        self.problems: list[Problem] = []
        self._disk = mount.backend.local_path("")
        self._loaded: dict[str, _Loaded] = {}
        self._seen: object = ({}, {}, {})

    def update(self) -> bool:
        """Read what is new or changed, and say whether there was any."""
        watch = self.watch
        if not watch.changed() or self._seen == (seen := (watch.found, watch.linked, watch.faults)):
            return False
        known = self._loaded
        stale = [info for path, info in watch.found.items() if path not in known or known[path].version != info.version]
        fresh = dict(zip((info.path for info in stale), self._load_all(stale), strict=True))
        self._loaded = {path: fresh.get(path) or known[path] for path in watch.found}
        self._seen = seen
        if any(not loaded.version for loaded in fresh.values()):  # a read failed, and may work next time
            self._seen = None
            watch.retry()
        self._collect()
        return True

    def place(self, skill: Skill) -> str:
        """The same for two paths that lead to one file."""
        path = skill.path[len(self.at) + 1 :]
        return self.watch.linked.get(path) or join(self.mount.backend.url, path)

    def view(self, skills: Iterable[Skill]) -> Mount:
        """The mount through which the agent can read these skills."""
        if not self._disk or self.mount.writable:
            return self.mount
        places: dict[str, str] = {}
        trusted = self.trusted and os.path.realpath(self._disk) == self._disk  # it may have become a link since
        for path in (skill.path[len(self.at) + 1 :] for skill in skills):
            if path in self.watch.linked or not trusted:
                folder, real_folder, real = self._real(path)
                if not (trusted and within(real_folder, self._disk)):
                    places[folder] = real_folder
                if not within(real, real_folder):
                    places[path] = real
        if trusted and not places:
            return self.mount
        return replace(self.mount, location=LinkedSkills(self._disk, places, trusted=trusted))

    def _collect(self) -> None:
        self.skills = []
        self.problems = [Problem(join(self.at, path), 0, why, True) for path, why in self.watch.faults.items()]
        taken: dict[str, str] = {}
        # Upper case sorts first, so SKILL.md wins over skill.md beside it.
        for path in sorted(self._loaded, key=lambda path: (path.count("/"), path in self.watch.linked, path)):
            _, skill, problems = self._loaded[path]
            if (first := taken.setdefault(path.rpartition("/")[0], path)) != path:
                skill, problems = None, [Problem(join(self.at, path), 0, f"is passed over for {first}", True)]
            self.skills += [skill] if skill else []
            self.problems += problems

    def _load_all(self, infos: list[Info]) -> Iterable[_Loaded]:
        if not self.mount.backend.remote:
            return map(self._load, infos)
        with ThreadPoolExecutor(_FETCHERS) as pool:
            return pool.map(self._load, infos)

    def _load(self, info: Info) -> _Loaded:
        path = join(self.at, info.path)
        folder = join(self.mount.backend.url, info.path).rsplit("/", 2)[-2]
        try:
            if not is_legal(path) or self.mount.hides(info.path, follow=False):
                raise InvalidInput("its folder has a name that the agent cannot open")
            document = read_document(self._read(info))
            if info.path in self.watch.linked:
                self._check_link(info.path, "description" in document.fields)
            return _Loaded(info.version, *make_skill(document, path, folder))
        except InvalidInput as error:
            return _Loaded(info.version, None, [Problem(path, 1, f"is not loaded: {error}", True)])
        except (OSError, HoldallError) as error:
            old = self._loaded.get(info.path)
            return _Loaded("", old and old.skill, [Problem(path, 0, f"cannot be read: {error}", True)])

    def _read(self, info: Info) -> bytes:
        if not self._disk:
            return self.mount.backend.read(info.path, 0, HEAD_BYTES if info.size > HEAD_BYTES else None)
        with open(f"{self._disk}/{info.path}", "rb", buffering=0) as file:
            return file.read(min(info.size + 1, HEAD_BYTES))

    def _check_link(self, path: str, described: bool) -> None:
        _, real_folder, real = self._real(path)
        if real != join(real_folder, path.rpartition("/")[2]) and not (real.lower().endswith(".md") and described):
            raise InvalidInput(f"a linked {FILE_NAME} must lead to a Markdown file with a description")
        if self.mount.writable and not within(real, self._disk or ""):
            raise InvalidInput("it is a link that leads out of a writable folder")

    def _real(self, path: str) -> tuple[str, str, str]:
        folder, full = path.rpartition("/")[0], f"{self._disk}/{path}"
        return folder, os.path.realpath(os.path.dirname(full)), self.watch.linked.get(path, full)


def find_sources(root: Backend, files: Files, settings: SkillSources) -> Iterator[Source]:
    """In order of precedence."""
    for at in sorted(at for at in files.mounts if within(at, SKILLS)):
        yield Source(at, files.mounts[at])
    for name, path in BORROWED.items():
        folder = root.folder(path)
        # It came with the workspace, so as a link it could lead anywhere.
        trusted = folder.local_path("") in (None, f"{root.local_path('')}/{path}")
        yield Source(f"{SKILLS}/@{name}", Mount(folder), trusted=trusted, optional=True)
    for number, location in enumerate(settings.extra, 1):
        mount = replace(location, writable=False) if isinstance(location, Mount) else Mount(location)
        if (place := mount.backend.local_path("")) and not os.path.isdir(place):
            raise InvalidInput(f"The skill source {place} is not a folder.")
        yield Source(f"{SKILLS}/@{number}", mount)
    for name, path in BORROWED.items() if settings.home else ():
        yield Source(f"{SKILLS}/@home-{name}", Mount(f"~/{path}"))
