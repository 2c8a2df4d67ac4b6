"""A workspace's skills, as they are at this moment."""

import builtins
import threading
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

from holdall.errors import NotFound
from holdall.request import Section
from holdall.skills.menu import render
from holdall.skills.parse import parse
from holdall.skills.skill import CLUTTER, Problem, Skill
from holdall.skills.sources import SkillSources, Source, find_sources
from holdall.storage import Backend, Files, Info
from holdall.storage.paths import normalise

MAX_LISTED = 50

_BUDGETS = 8  # agents with different windows may share a workspace


class Skills:
    """Each call looks for changes first. Skills from other places are mounted read-only in `files`."""

    def __init__(self, root: Backend, files: Files, storage: Files, sources: SkillSources) -> None:
        self.files, self.storage = files, storage
        self._root, self._settings = root, sources
        self._lock = threading.Lock()
        self._by_name: dict[str, Skill] = {}
        self._problems: list[Problem] = []
        self._menus: dict[int, Section] = {}

    def refresh(self) -> None:
        """Look anew on next use, however lately a remote backend was asked."""
        with self._lock:
            for source in self._sources:
                source.watch.reset()

    def menu(self, budget: int) -> Section:
        """The skills for the prompt, in at most `budget` tokens. The same object for as long as nothing changes."""
        with self._lock:
            self._update()
            if budget not in self._menus:
                offered = [skill for skill in self._by_name.values() if not skill.manual]
                self._menus = dict([*self._menus.items()][-_BUDGETS:]) | {
                    budget: render(offered, self._problems, budget)
                }
            return self._menus[budget]

    def list(self, *, manual: bool = False) -> list[Skill]:
        """What the model may use, by source and then by name. With `manual`, also what only the user may start."""
        with self._lock:
            self._update()
            return [skill for skill in self._by_name.values() if manual or not skill.manual]

    def problems(self) -> builtins.list[Problem]:
        """What could not be loaded, and then what had to be guessed."""
        with self._lock:
            self._update()
            return [*self._problems]

    def get(self, name: str) -> Skill:
        """A skill by name, in any letter case, manual or not."""
        with self._lock:
            self._update()
            skills = self._by_name
        if skill := skills.get(name.lower()):
            return skill
        near = "".join(f" Did you mean {skills[key].name!r}?" for key in get_close_matches(name.lower(), skills, 1))
        raise NotFound(f"There is no skill named {name!r}.{near}")

    def body(self, name: str) -> str:
        """A skill's instructions, without the front matter."""
        return parse(self.files.read(self.get(name).path)).body

    def appendix(self, path: str) -> str:
        """What to show after the file at `path`: if it is a skill, a list of the skill's other files."""
        path = normalise(path)
        if not path.lower().endswith("/skill.md") or path not in {skill.path for skill in self.list(manual=True)}:
            return ""
        folder = path.rpartition("/")[0]
        others = [*islice((info.path for info in contents(self.files, folder) if info.path != path), MAX_LISTED + 1)]
        if not others:
            return ""
        lines = [other[len(folder) + 1 :] for other in others[:MAX_LISTED]] + ["(more: use ls)"] * len(
            others[MAX_LISTED:]
        )
        return "\n".join([f"This skill's other files, in {folder}/, to read only when needed:", *lines])

    @cached_property
    def _sources(self) -> builtins.list[Source]:
        return [*find_sources(self._root, self.files, self._settings)]

    def _update(self) -> None:
        if not sum(source.update() for source in self._sources):
            return
        chosen: dict[str, tuple[Source, Skill]] = {}
        by_name: dict[str, Skill] = {}
        problems: list[Problem] = []
        for source in self._sources:
            won: dict[str, Skill] = {}
            inner = tuple(f"{at}/" for at in self.files.mounts if at.startswith(f"{source.at}/"))
            for skill in source.skills:
                if not self._settings.admits(skill.name):
                    continue
                if skill.path.startswith(inner):
                    problems.append(Problem(skill.path, 0, "is covered by a mount", True))
                    continue
                first_source, first = chosen.setdefault(skill.name.lower(), (source, skill))
                if first is skill:
                    won[skill.name.lower()] = skill
                elif first_source.place(first) != source.place(skill):
                    problems.append(Problem(skill.path, 0, f"is shadowed by {first.path}, of the same name", True))
            by_name |= sorted(won.items())
            unused = {skill.path for skill in source.skills} - {skill.path for skill in won.values()}
            problems += [problem for problem in source.problems if problem.path not in unused]
            if won or source.at in self.files.mounts:
                self.files.mount(source.at, source.view(won.values()))
        problems.sort(key=lambda problem: not problem.skipped)
        if ([*by_name.values()], problems) != ([*self._by_name.values()], self._problems):
            self._by_name, self._problems, self._menus = by_name, problems, {}


def contents(files: Files, folder: str) -> Iterator[Info]:
    """The files of a skill's folder, nearest first, without hidden files and build products."""
    pending: list[tuple[str, tuple[str, ...]]] = [(folder, ())]
    for inner, above in pending:  # grows as folders are read
        if (place := files.local_path(inner) or inner) in above:  # a link led back up
            continue
        for info in files.list(inner):
            name = info.path.rpartition("/")[2]
            if name.startswith(".") or name in CLUTTER:
                continue
            if info.is_dir:
                pending.append((info.path, (*above, place)))
            else:
                yield info
