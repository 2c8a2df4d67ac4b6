"""A workspace's skills, as they are at this moment."""

import builtins
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from holdall.errors import NotFound
from holdall.request import Section
from holdall.skills.folder import SkillFolder
from holdall.skills.menu import render
from holdall.skills.places import SkillSources, find_folders
from holdall.skills.skill import CLUTTER, Problem, Skill, comparable, is_skill_file, read_document
from holdall.storage import Backend, Files, Info, Mount
from holdall.storage.paths import SKILLS, name_of, normalise, parent_of, relative

MAX_LISTED_FILES = 50

_MANY_SKILLS = 100
_MOUNTS_HOLD_SECONDS = 1.0
"""With many skills a look for changes can be slow, so the use of a file goes by a look up to this old."""
_HOLD_PER_LOOK = 10
"""On a slow disk, it goes by the last look for this many times as long as that took."""


@dataclass
class _Choice:
    """The skills that won over others of their names."""

    by_name: dict[str, Skill] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    menus: dict[tuple[int, bool], Section] = field(default_factory=dict, compare=False)


class Skills:
    """Each call looks for changes first. Skills from other places show read-only in `files`, under /skills."""

    def __init__(self, root: Backend, files: Files, storage: Files, sources: SkillSources) -> None:
        self.files = files
        self.storage = storage
        self._root = root
        self._sources = sources
        self._lock = threading.Lock()
        self._folders: builtins.list[SkillFolder] | None = None
        self._choice = _Choice()
        self._infos: dict[str, Info] = {}
        self._mounts: dict[str, Mount] = {}
        self._mounts_hold_until = 0.0
        files.provide(SKILLS, self._current_mounts)

    def refresh(self) -> None:
        """Look anew on next use, however lately a remote backend was asked."""
        with self._lock:
            self._mounts_hold_until = 0.0
            for folder in self._folders or ():
                folder.watch.reset()

    def menu(self, budget: int, *, can_search: bool = True) -> Section:
        """The skills for the prompt, in at most `budget` tokens. The same object for as long as nothing changes."""
        choice = self._current()
        key = (budget, can_search)
        if key not in choice.menus:
            offered = [skill for skill in choice.by_name.values() if not skill.manual]
            choice.menus[key] = render(offered, choice.problems, budget, can_search)
        return choice.menus[key]

    def list(self, *, manual: bool = False) -> list[Skill]:
        """What the model may use, by source and then by name. With `manual`, also what only the user may start."""
        return [skill for skill in self._current().by_name.values() if manual or not skill.manual]

    def problems(self) -> builtins.list[Problem]:
        """What could not be loaded, and then what had to be guessed."""
        return self._current().problems.copy()

    def get(self, name: str) -> Skill:
        """A skill by name, in any letter case and Unicode form, manual or not."""
        skills = self._current().by_name
        if comparable(name) in skills:
            return skills[comparable(name)]
        from difflib import get_close_matches

        message = f"There is no skill named {name!r}."
        for near in get_close_matches(comparable(name), skills, n=1):
            message += f" Did you mean {skills[near].name!r}?"
        raise NotFound(message)

    def infos(self) -> Mapping[str, Info]:
        """The size, time and version of each skill's SKILL.md, by its path."""
        self._current()
        return self._infos

    def body(self, name: str) -> str:
        """A skill's instructions, without the front matter."""
        return read_document(self.files.read(self.get(name).path)).body

    def prompt(self, name: str, task: str = "") -> str:
        """The message with which a user starts a skill."""
        skill = self.get(name)
        request = f"Follow the skill {skill.name}, which is below and in {skill.path}. {task}".strip()
        body = self.body(name).strip().replace("$ARGUMENTS", task)
        return "\n\n".join(part for part in (request, body, self.appendix(skill.path)) if part)

    def appendix(self, path: str) -> str:
        """What to show after the file at `path`: if it is a skill, a list of the skill's other files."""
        path = normalise(path)
        if not is_skill_file(path) or path not in self.infos():
            return ""
        folder = parent_of(path)
        others = (relative(info.path, folder) for info in contents(self.files, folder) if info.path != path)
        lines = [*islice(others, MAX_LISTED_FILES)]
        if not lines:
            return ""
        if next(others, None):
            lines.append("(more: use ls)")
        return "\n".join([f"This skill's other files, in {folder}/, to read only when needed:", *lines])

    def _current_mounts(self) -> Mapping[str, Mount]:
        """`files` asks for every path under /skills that is used, which a grep does thousands of times."""
        if len(self._infos) < _MANY_SKILLS or time.monotonic() > self._mounts_hold_until:
            self._current()
        return self._mounts

    def _current(self) -> _Choice:
        with self._lock:
            started = time.monotonic()
            is_first_look = self._folders is None
            if self._folders is None:
                self._folders = [*find_folders(self._root, self.files, self._sources)]
            changes = [folder.update() for folder in self._folders]
            if is_first_look or any(changes):
                self._choose(self._folders)
            took = time.monotonic() - started
            self._mounts_hold_until = started + max(_MOUNTS_HOLD_SECONDS, _HOLD_PER_LOOK * took)
            return self._choice

    def _choose(self, folders: Sequence[SkillFolder]) -> None:
        choice = _Choice()
        folder_of: dict[str, SkillFolder] = {}
        infos = {}
        mounts = {}
        for folder in folders:
            winners: dict[str, Skill] = {}
            for skill in self._usable(folder, choice.problems):
                name = comparable(skill.name)
                rival = choice.by_name.get(name) or winners.get(name)
                if rival is None:
                    winners[name] = skill
                    folder_of[name] = folder
                    infos[skill.path] = folder.info(skill)
                elif folder_of[name].real_url(rival) != folder.real_url(skill):
                    text = f"is shadowed by {rival.path}, of the same name"
                    choice.problems.append(Problem(skill.path, 0, text, skipped=True))

            choice.by_name.update(sorted(winners.items()))
            losers = {skill.path for skill in folder.skills} - infos.keys()
            choice.problems += [problem for problem in folder.problems if problem.path not in losers]
            if winners or folder.at in self.files.mounts:
                mounts[folder.at] = folder.view(winners.values())

        choice.problems.sort(key=lambda problem: not problem.skipped)
        self._infos = infos
        self._mounts = mounts
        # An edit of a skill's body changes nothing here, and so keeps the menus.
        if choice != self._choice or [*choice.by_name] != [*self._choice.by_name]:
            self._choice = choice

    def _usable(self, folder: SkillFolder, problems: builtins.list[Problem]) -> Iterator[Skill]:
        """The folder's skills that the settings admit and the agent can read."""
        mounted_inside = tuple(f"{at}/" for at in self.files.mounts if at.startswith(f"{folder.at}/"))
        for skill in folder.skills:
            if not self._sources.admits(skill.name) or self.files.excludes(skill.path):
                continue
            if skill.path.startswith(mounted_inside):
                problems.append(Problem(skill.path, 0, "is covered by a mount", skipped=True))
            else:
                yield skill


def contents(files: Files, folder: str) -> Iterator[Info]:
    """The files of a skill's folder, nearest first, without dot files and build products."""
    pending: deque[tuple[str, tuple[str, ...]]] = deque([(folder, ())])
    while pending:
        current, above = pending.popleft()
        place = files.local_path(current) or current
        if place in above:  # a link led back up
            continue
        for info in files.list(current):
            name = name_of(info.path)
            if name.startswith(".") or name in CLUTTER:
                continue
            if info.is_dir:
                pending.append((info.path, (*above, place)))
            else:
                yield info
