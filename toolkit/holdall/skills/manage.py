"""Making, installing and removing skills in the workspace's own skills folder."""

import json
import os
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdall.frontmatter import one_line
from holdall.skills.catalog import Skills, contents
from holdall.skills.lint import NAME_RULE, is_valid_name
from holdall.skills.skill import FILE_NAME, HEAD_BYTES, MAX_NAME, Problem, is_part, make_skill, read_document
from holdall.storage import Files, Info
from holdall.storage.credentials import bare
from holdall.storage.fetch import check_size, fetch
from holdall.storage.paths import SKILLS, join

_TEMPLATE = """---
name: "{name}"
description: {description}
---

# {title}

Write the steps here, in the order that the agent should take them.
Keep long material in references/ and programs in scripts/, and say here when to use each.
"""


class Added(NamedTuple):
    folders: list[str]
    skipped: list[Problem]


def new(skills: Skills, name: str, description: str) -> str:
    """Start a skill, and return the path of its SKILL.md."""
    if not is_valid_name(name):
        raise InvalidInput(f"A skill's name is {NAME_RULE}. {name!r} is not.")
    if not one_line(description):
        raise InvalidInput("A skill needs a description: what it does, and when to use it.")
    if skills.storage.stat(folder := join(SKILLS, name)):
        raise Conflict(f"{folder} already exists.")
    about = json.dumps(one_line(description), ensure_ascii=False)
    text = _TEMPLATE.format(name=name, description=about, title=name.replace("-", " ").capitalize())
    skills.storage.write(path := join(folder, FILE_NAME), text.encode(), None)
    skills.refresh()
    return path


def add(skills: Skills, source: str, names: Sequence[str] = (), *, force: bool = False) -> Added:
    """Copy the named skills, or all, from a folder, zip, git repository or fsspec URL.

    Everything is read and checked before anything is written. With `force`, a skill's old folder is replaced.
    """
    with fetch(source) as (tree, root_name):
        found, skipped = _find(tree, root_name)
        if missing := [name for name in names if _slug(name) not in found] or ([] if found else ["skill"]):
            summary = f"{bare(source)} has no {missing[0]}. Its skills: {', '.join(found) or 'none'}."
            raise NotFound("\n".join([summary, *map(str, skipped)]))
        chosen = {join(SKILLS, name): found[name] for name in map(_slug, names or found)}
        if not names:  # a skill within another comes along with it
            homes = {*chosen.values()}
            chosen = {
                to: home for to, home in chosen.items() if homes.isdisjoint(map(str, PurePosixPath(home).parents))
            }
        if not force and (taken := [folder for folder in chosen if skills.storage.stat(folder)]):
            raise Conflict(f"{', '.join(taken)} already exists, so nothing was added. Use --force to replace it.")
        listed = {to: [*contents(tree, home)] for to, home in chosen.items()}
        infos = [info for part in listed.values() for info in part]
        check_size(len(infos), sum(info.size for info in infos), bare(source))
        loaded = {to: _read(tree, chosen[to], listed[to]) for to in chosen}
    for folder, content in loaded.items() if force else ():
        _check_alone(skills.storage, folder, content)
    for folder, content in loaded.items():
        if force:
            skills.storage.delete(folder)
        _write(skills.storage, folder, content)
    skills.refresh()
    return Added([*loaded], skipped)


def remove(skills: Skills, name: str) -> str:
    """Delete a skill's folder, or only the link if it is one, and return its path."""
    skill = skills.get(name)
    if skill.folder.startswith(f"{SKILLS}/@"):
        raise Forbidden(f"{skill.name} is not in {SKILLS} itself. Remove it at its source, or exclude it.")
    _check_alone(skills.storage, skill.folder)
    skills.storage.delete(skill.folder)
    skills.refresh()
    return skill.folder


def _check_alone(files: Files, folder: str, replaced: Container[str] = ()) -> None:
    """Deleting a folder must not take other skills with it, even those that are not offered."""
    with suppress(Forbidden):  # a link that leads out, of which only the link goes
        names = (info.path[len(folder) + 1 :] for info in contents(files, folder))
        if inner := [name for name in names if name.lower().endswith("/skill.md") and name not in replaced]:
            raise Conflict(f"{folder} also holds other skills. Remove or move them first: {', '.join(inner)}.")


def _write(files: Files, folder: str, content: Mapping[str, bytes]) -> None:
    """SKILL.md goes last, so that a skill is not offered before its files are there."""
    for name in sorted(content, key=lambda name: is_part(name.rpartition("/")[2], False)):
        files.write(path := join(folder, name), content[name])
        if content[name].startswith(b"#!") and (place := files.local_path(path)):
            os.chmod(place, os.stat(place).st_mode | 0o100)


def _read(tree: Files, folder: str, infos: Sequence[Info]) -> dict[str, bytes]:
    return {info.path[len(folder) :].lstrip("/"): tree.read(info.path) for info in infos}


def _find(tree: Files, root_name: str) -> tuple[dict[str, str], list[Problem]]:
    """The folder of each skill, by a name that is safe for a folder. Of two with one name, the nearer wins."""
    found: dict[str, str] = {}
    skipped = []
    paths = [info.path for info in tree.walk("/") if is_part(info.path.rpartition("/")[2], False)]
    for path in sorted(paths, key=lambda path: path.count("/")):
        *folders, _ = path.split("/")
        if all(is_part(folder.lstrip("."), True) for folder in folders):  # repositories keep skills in .claude/
            try:
                skill, _ = make_skill(read_document(tree.read(path, 0, HEAD_BYTES)), path, folders[-1] or root_name)
            except InvalidInput as error:
                skipped.append(Problem(path, 1, f"is not added: {error}", True))
                continue
            if (first := found.setdefault(_slug(skill.name), skill.folder or "/")) != (skill.folder or "/"):
                skipped.append(Problem(path, 0, f"is not added: {first} has the same name", True))
    return found, skipped


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:MAX_NAME].rstrip("-") or "skill"
