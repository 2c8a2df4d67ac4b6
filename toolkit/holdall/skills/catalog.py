"""A workspace's skills, as they are at this moment."""

import builtins
import threading
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from itertools import islice

from holdall.errors import NotFound
from holdall.request import Section
from holdall.skills.menu import render
from holdall.skills.skill import CLUTTER, Problem, Skill, read_document
from holdall.skills.sources import SkillSources, Source, find_sources
from holdall.storage import Backend, Files, Info
from holdall.storage.paths import normalise

MAX_LISTED = 50

_EMPTY = Section("", ())


class Skills:
    """Each call looks for changes first. Skills from other places are mounted read-only in `files`."""

    def __init__(self, root: Backend, files: Files, storage: Files, sources: SkillSources) -> None:
        self.files, self.storage = files, storage
        self._root, self._settings = root, sources
        self._lock = threading.Lock()
        self._by_name: dict[str, Skill] = {}
        self._problems: list[Problem] = []
        self._menu: Callable[[int], Section] = lambda budget: _EMPTY

    def refresh(self) -> None:
        """Look anew on next use, however lately a remote backend was asked."""
        with self._lock:
            for source in self._sources:
                source.watch.reset()

    def menu(self, budget: int) -> Section:
        """The skills for the prompt, in at most `budget` tokens. The same object for as long as nothing changes."""
        self._current()
        return self._menu(budget)

    def list(self, *, manual: bool = False) -> list[Skill]:
        """What the model may use, by source and then by name. With `manual`, also what only the user may start."""
        return [skill for skill in self._current().values() if manual or not skill.manual]

    def problems(self) -> builtins.list[Problem]:
        """What could not be loaded, and then what had to be guessed."""
        self._current()
        return [*self._problems]

    def get(self, name: str) -> Skill:
        """A skill by name, in any letter case, manual or not."""
        skills = self._current()
        if skill := skills.get(name.lower()):
            return skill
        near = "".join(f" Did you mean {skills[key].name!r}?" for key in get_close_matches(name.lower(), skills, 1))
        raise NotFound(f"There is no skill named {name!r}.{near}")

    def body(self, name: str) -> str:
        """A skill's instructions, without the front matter."""
        return read_document(self.files.read(self.get(name).path)).body

    def prompt(self, name: str, task: str = "") -> str:
        """The message with which a user starts a skill."""
        skill, body = self.get(name), self.body(name).strip().replace("$ARGUMENTS", task)
        request = f"Follow the skill {skill.name}, which is below and in {skill.path}. {task}".strip()
        return "\n\n".join(filter(None, [request, body, self.appendix(skill.path)]))

    def appendix(self, path: str) -> str:
        """What to show after the file at `path`: if it is a skill, a list of the skill's other files."""
        path = normalise(path)
        if not path.lower().endswith("/skill.md") or path not in {skill.path for skill in self.list(manual=True)}:
            return ""
        folder = path.rpartition("/")[0]
        others = (info.path[len(folder) + 1 :] for info in contents(self.files, folder) if info.path != path)
        lines = [*islice(others, MAX_LISTED), *("(more: use ls)" for _ in islice(others, 1))]
        heading = f"This skill's other files, in {folder}/, to read only when needed:"
        return "\n".join([heading, *lines]) if lines else ""

    @cached_property
    def _sources(self) -> builtins.list[Source]:
        return [*find_sources(self._root, self.files, self._settings)]

    def _current(self) -> dict[str, Skill]:
        with self._lock:
            if sum(source.update() for source in self._sources):
                self._choose()
            return self._by_name

    def _choose(self) -> None:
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
            self._by_name, self._problems = by_name, problems
            offered = [skill for skill in by_name.values() if not skill.manual]
            self._menu = lru_cache(8)(partial(render, offered, problems))  # agents may differ in their budgets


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
