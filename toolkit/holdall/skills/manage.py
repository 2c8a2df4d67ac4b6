"""Making, installing and removing skills in the workspace's own skills folder."""

import json
import os
import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdall.frontmatter import one_line
from holdall.skills.catalog import Skills, contents
from holdall.skills.lint import NAME_RULE, is_valid_name
from holdall.skills.skill import (
    CLUTTER,
    FILE_NAME,
    HEAD_BYTES,
    MAX_NAME,
    Problem,
    is_skill_file,
    make_skill,
    may_lead_to_a_skill,
    read_document,
)
from holdall.storage import Files, Mount
from holdall.storage.credentials import bare
from holdall.storage.fetch import check_size, fetch
from holdall.storage.paths import SKILLS, join, name_of, parent_of, relative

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


class _File(NamedTuple):
    data: bytes
    executable: bool


def new(skills: Skills, name: str, description: str) -> str:
    """Start a skill, and return the path of its SKILL.md."""
    if not is_valid_name(name):
        raise InvalidInput(f"A skill's name is {NAME_RULE}. {name!r} is not.")
    if not one_line(description):
        raise InvalidInput("A skill needs a description: what it does, and when to use it.")
    folder = join(SKILLS, name)
    if skills.storage.stat(folder):
        raise Conflict(f"{folder} already exists.")

    quoted = json.dumps(one_line(description), ensure_ascii=False)
    text = _TEMPLATE.format(name=name, description=quoted, title=name.replace("-", " ").capitalize())
    path = join(folder, FILE_NAME)
    skills.storage.write(path, text.encode(), None)
    skills.refresh()
    return path


def add(skills: Skills, source: str, names: Sequence[str] = (), *, force: bool = False) -> Added:
    """Copy the named skills, or all, from a folder, zip, git repository or fsspec URL.

    Everything is read and checked before anything is written. With `force`, a skill of the same name is replaced.
    """
    with fetch(source) as (tree, root_name):
        found, skipped = _find_skills(tree, root_name)
        missing = [name for name in names if _slug(name) not in found]
        if missing or not found:
            wanted = missing[0] if missing else "skill"
            summary = f"{bare(source)} has no {wanted}. Its skills: {', '.join(found) or 'none'}."
            raise NotFound("\n".join([summary, *map(str, skipped)]))

        origins = _origins_by_target(found, names)
        taken = [target for target in origins if _is_taken(skills.storage, target)]
        if taken and not force:
            raise Conflict(f"{', '.join(taken)} already exists, so nothing was added. Use --force to replace it.")
        loaded = _read_skills(tree, origins, bare(source))

    for target in taken:
        _require_no_other_skills(skills.storage, target, replaced=loaded[target])
        _require_a_skill(skills.storage, target)
    for target, content in loaded.items():
        if target in taken:
            _clear(skills.storage, target)
        _write(skills.storage, target, content)
    skills.refresh()
    return Added(list(loaded), skipped)


def remove(skills: Skills, name: str) -> str:
    """Delete a skill's folder, or only the link if it is one, and return its path."""
    folder = _removable_folder(skills, name)
    skills.storage.delete(folder)
    skills.refresh()
    return folder


def real_place(skills: Skills, name: str) -> str:
    """What `remove` would delete. If the skills folder is a link, that lies outside the workspace."""
    folder = _removable_folder(skills, name)
    parent = skills.storage.local_path(parent_of(folder))
    return os.path.join(parent, name_of(folder)) if parent else folder


def _removable_folder(skills: Skills, name: str) -> str:
    skill = skills.get(name)
    if not skill.folder.startswith(f"{SKILLS}/") or skill.folder.startswith(f"{SKILLS}/@"):
        raise Forbidden(f"{skill.name} has no folder of its own in {SKILLS}. Remove it at its source, or exclude it.")
    _require_no_other_skills(skills.storage, skill.folder)
    return skill.folder


def _find_skills(tree: Files, root_name: str) -> tuple[dict[str, str], list[Problem]]:
    """The folder of each skill, by a name that is safe for a folder. Of two with one name, the nearer wins."""
    found: dict[str, str] = {}
    skipped = []
    for path in sorted(_skill_files(tree, "/"), key=lambda path: path.count("/")):
        folder = parent_of(path) or "/"
        try:
            document = read_document(tree.read(path, 0, HEAD_BYTES))
            skill, _ = make_skill(document, path, name_of(folder) or root_name)
        except InvalidInput as error:
            skipped.append(Problem(path, 1, f"is not added: {error}", skipped=True))
            continue
        first = found.setdefault(_slug(skill.name), folder)
        if first != folder:
            skipped.append(Problem(path, 0, f"is not added: {first} has the same name", skipped=True))
    return found, skipped


def _skill_files(files: Files, folder: str) -> list[str]:
    infos = files.walk(folder, lambda inner: may_lead_to_a_skill(name_of(inner.path), is_dir=True))
    return [info.path for info in infos if is_skill_file(info.path)]


def _origins_by_target(found: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """For each folder to make in the workspace, the folder to copy."""
    if names:
        return {join(SKILLS, _slug(name)): found[_slug(name)] for name in names}
    folders = set(found.values())
    return {join(SKILLS, name): folder for name, folder in found.items() if not _comes_along(folder, folders)}


def _comes_along(folder: str, others: Container[str]) -> bool:
    """A skill within another is copied with it, unless a dot folder lies between them."""
    path = PurePosixPath(folder)
    for parent in path.parents:
        if str(parent) in others:
            return not any(name.startswith(".") for name in path.relative_to(parent).parts)
    return False


def _read_skills(tree: Files, origins: Mapping[str, str], source: str) -> dict[str, dict[str, _File]]:
    listings = {target: list(contents(tree, origin)) for target, origin in origins.items()}
    sizes = [info.size for listing in listings.values() for info in listing]
    check_size(len(sizes), sum(sizes), source)
    return {
        target: {relative(info.path, origins[target]): _read_file(tree, info.path) for info in listing}
        for target, listing in listings.items()
    }


def _read_file(tree: Files, path: str) -> _File:
    """A script that starts with #! is meant to run, even if an archive or a bucket has lost its mode."""
    data = tree.read(path)
    info = tree.stat(path)
    return _File(data, executable=data.startswith(b"#!") or bool(info and info.executable))


def _write(files: Files, folder: str, content: Mapping[str, _File]) -> None:
    """SKILL.md goes last, so that a skill is not offered before its files are there."""
    for name in sorted(content, key=is_skill_file):
        file = content[name]
        files.write(join(folder, name), file.data, executable=file.executable)


def _is_taken(files: Files, folder: str) -> bool:
    try:
        return files.stat(folder) is not None
    except Forbidden:  # It is a link that leads out.
        return True


def _is_link(files: Files, folder: str) -> bool:
    on_disk = files.local_path(parent_of(folder))
    return on_disk is not None and os.path.islink(os.path.join(on_disk, name_of(folder)))


def _require_no_other_skills(files: Files, folder: str, replaced: Container[str] = ()) -> None:
    """Deleting a folder must not take other skills with it, even ones that are not offered."""
    if _is_link(files, folder):  # then only the link goes
        return
    names = [relative(path, folder) for path in _skill_files(files, folder)]
    others = [name for name in names if "/" in name and name not in replaced]
    if others:
        raise Conflict(f"{folder} also holds other skills. Remove or move them first: {', '.join(others)}.")


def _require_a_skill(files: Files, folder: str) -> None:
    """The source chooses the folder's name, so `force` must not cost the user something else of that name."""
    if not _is_link(files, folder) and not any(is_skill_file(info.path) for info in files.list(folder)):
        raise Conflict(f"{folder} is not a skill, so it is not replaced. Move it away first.")


def _clear(files: Files, folder: str) -> None:
    """Delete what an earlier `add` may have written. It writes no dot files or keys, so those are the user's."""
    if _is_link(files, folder):
        files.delete(folder)
        return
    guard = Mount(files.mounts[SKILLS].backend)
    for info in files.list(folder):
        name = name_of(info.path)
        if name.startswith(".") or name in CLUTTER or guard.hides(relative(info.path, SKILLS), follow=False):
            continue
        if info.is_dir:
            _clear(files, info.path)
        if not info.is_dir or not files.list(info.path):
            files.delete(info.path)


def _slug(name: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    return "-".join(words)[:MAX_NAME].rstrip("-") or "skill"
