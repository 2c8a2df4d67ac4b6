"""One folder of skills: what it holds now, and how much of it the agent may see."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from holdall.errors import HoldallError, InvalidInput
from holdall.skills.links import LinkedSkills
from holdall.skills.skill import (
    FILE_NAME,
    HEAD_BYTES,
    Problem,
    Skill,
    hiding_folder,
    make_skill,
    may_lead_to_a_skill,
    read_document,
)
from holdall.storage import Info, Mount
from holdall.storage.paths import is_legal, join, name_of, native_within, parent_of, relative
from holdall.storage.watch import Watch

_PARALLEL_FETCHES = 32


class _Loaded(NamedTuple):
    version: str | None
    """None if the file could not be read, so that it is tried again."""
    skill: Skill | None
    problems: list[Problem]


class SkillFolder:
    """The agent sees it at `at`. A path that is called `inner` is relative to it."""

    def __init__(self, at: str, mount: Mount, *, optional: bool = False) -> None:
        self.at = at
        self.mount = mount
        self.watch = Watch(mount.backend, "", may_lead_to_a_skill, flat=True, optional=optional)
        self.skills: list[Skill] = []
        """The shallowest first."""
        self.problems: list[Problem] = []
        self._on_disk = mount.backend.local_path("") or ""
        self._loaded: dict[str, _Loaded] = {}
        self._last_look: object = ({}, {}, {})

        self._is_too_wide = mount.linked and native_within(os.path.realpath(os.path.expanduser("~")), self._on_disk)
        if self._is_too_wide:
            self.problems = [Problem(at, 0, "is a link to the home folder or above, and is not followed", skipped=True)]

    def update(self) -> bool:
        """Read what is new or changed, and say whether there was any."""
        watch = self.watch
        if self._is_too_wide or not watch.changed():
            return False
        look = (watch.found, watch.linked, watch.faults)
        if look == self._last_look:
            return False
        self._last_look = look

        stale = [info for info in watch.found.values() if self._is_stale(info)]
        for info, loaded in zip(stale, self._load_all(stale), strict=True):
            self._loaded[info.path] = loaded
            if loaded.version is None:
                self._last_look = None
                watch.retry()
        self._loaded = {inner: self._loaded[inner] for inner in watch.found}
        self._collect()
        return True

    def info(self, skill: Skill) -> Info:
        return self.watch.found[relative(skill.path, self.at)]._replace(path=skill.path)

    def real_url(self, skill: Skill) -> str:
        """The same for two paths that lead to one file."""
        inner = relative(skill.path, self.at)
        if inner in self.watch.linked:
            return self.watch.linked[inner].replace(os.sep, "/")
        return join(self.mount.backend.url, inner)

    def view(self, skills: Iterable[Skill]) -> Mount:
        """The mount through which the agent can read these skills, also those that lie behind links."""
        if not self._on_disk or self.mount.writable:
            return self.mount
        # A link that came with the workspace could lead anywhere, so nothing but skills shows through it.
        only_skills = self.mount.linked or os.path.realpath(self._on_disk) != self._on_disk

        places = {}
        for skill in skills:
            inner = relative(skill.path, self.at)
            if not only_skills and inner not in self.watch.linked:
                continue
            real_folder, real_file = self._real_places(inner)
            is_shown_anyway = not only_skills and native_within(real_folder, self._on_disk)
            is_at_the_top = not parent_of(inner)
            if not is_shown_anyway and not is_at_the_top:
                places[parent_of(inner)] = real_folder
            if is_at_the_top or not native_within(real_file, real_folder):
                places[inner] = real_file

        if not places and not only_skills:
            return self.mount
        return replace(self.mount, location=LinkedSkills(self._on_disk, places, only_skills=only_skills))

    def _is_passed_over(self, inner: str) -> bool:
        """With no warning. A leading dot switches a skill off, and a user's folder must not even be named."""
        return name_of(inner).startswith(".") or self.mount.seals(inner)

    def _is_stale(self, info: Info) -> bool:
        return info.path not in self._loaded or self._loaded[info.path].version != info.version

    def _collect(self) -> None:
        self.skills = []
        self.problems = [
            Problem(join(self.at, inner), 0, fault, skipped=True)
            for inner, fault in self.watch.faults.items()
            if not self._is_passed_over(inner)
        ]
        file_of_folder: dict[str, str] = {}
        for inner in sorted(self._loaded, key=self._precedence):
            loaded = self._loaded[inner]
            first = file_of_folder.setdefault(parent_of(inner), inner)
            if first != inner:
                self.problems.append(Problem(join(self.at, inner), 0, f"is passed over for {first}", skipped=True))
                continue
            if loaded.skill:
                self.skills.append(loaded.skill)
            self.problems += loaded.problems

    def _precedence(self, inner: str) -> tuple[int, bool, str]:
        """Upper case sorts first, so SKILL.md wins over a skill.md beside it."""
        return inner.count("/"), inner in self.watch.linked, inner

    def _load_all(self, infos: list[Info]) -> list[_Loaded]:
        if not self.mount.backend.remote:
            return [self._load(info) for info in infos]
        with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
            return list(pool.map(self._load, infos))

    def _load(self, info: Info) -> _Loaded:
        path = join(self.at, info.path)
        if self._is_passed_over(parent_of(info.path)):
            return _Loaded(info.version, None, [])
        try:
            self._check_path(info.path)
            document = read_document(self._read_head(info))
            if info.path in self.watch.linked:
                self._check_link(info.path, has_description="description" in document.fields)
            folder_name = name_of(parent_of(join(self.mount.backend.url, info.path)))
            skill, problems = make_skill(document, path, folder_name)
        except InvalidInput as error:
            return _Loaded(info.version, None, [Problem(path, 1, f"is not loaded: {error}", skipped=True)])
        except (OSError, HoldallError) as error:
            before = self._loaded.get(info.path)
            last_good = before.skill if before else None
            return _Loaded(None, last_good, [Problem(path, 0, f"cannot be read: {error}", skipped=True)])
        return _Loaded(info.version, skill, problems)

    def _read_head(self, info: Info) -> bytes:
        if self._on_disk:  # not through the backend, which refuses a link that leads out
            with open(os.path.join(self._on_disk, info.path), "rb", buffering=0) as file:
                return file.read(min(info.size + 1, HEAD_BYTES))
        if info.size > HEAD_BYTES:
            return self.mount.backend.read(info.path, 0, HEAD_BYTES)
        return self.mount.backend.read(info.path)

    def _check_path(self, inner: str) -> None:
        if not is_legal(inner) or self.mount.hides(inner, follow=False):
            raise InvalidInput("its folder has a name that the agent cannot open")
        hidden = hiding_folder(inner)
        if hidden:
            raise InvalidInput(f"it is in the hidden folder {hidden}; move it out, or rename that folder")

    def _check_link(self, inner: str, *, has_description: bool) -> None:
        real_folder, real_file = self._real_places(inner)
        is_a_link_itself = real_file != os.path.join(real_folder, name_of(inner))
        if is_a_link_itself and not (real_file.lower().endswith(".md") and has_description):
            raise InvalidInput(f"a linked {FILE_NAME} must lead to a Markdown file with a description")
        if self.mount.writable and not native_within(real_file, self._on_disk):
            raise InvalidInput("it is a link that leads out of a writable folder")

    def _real_places(self, inner: str) -> tuple[str, str]:
        """Where the folder of a SKILL.md really is, and where the file itself is."""
        place = os.path.join(self._on_disk, *inner.split("/"))
        return os.path.realpath(os.path.dirname(place)), self.watch.linked.get(inner, place)
