"""This machine's copy of a remote workspace's memory and skills. A client can only read files on its own disk."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from holdall.clients.connection import Connection, read_text, write_text
from holdall.clients.outages import AnswerTimes
from holdall.skills import Skill
from holdall.skills.catalog import contents
from holdall.storage import Files, Info
from holdall.storage.local import LocalBackend

_PARALLEL_FETCHES = 16
_CONTENT_FILE = "content.json"


@dataclass
class Content:
    """What a client is given, as it was read from the workspace."""

    memory: str
    file: str | None
    """The client's file that gets the memory. None if a hook hands it over instead."""
    links: dict[str, str]
    """The real folder of each skill, by the name of its link."""
    listings: dict[str, str]
    """By the same names, a line that offers the skill to a model."""
    repaired: list[str]
    """The skills that Holdall could read only leniently, so a client may pass over them."""
    warnings: list[str]
    answer_times: AnswerTimes


def copy_folder(connection: Connection) -> Path:
    from holdall.search.cache import copies_folder  # late, since a local workspace's start does not need search

    return copies_folder(connection.workspace) / connection.client


def save(connection: Connection, content: Content) -> None:
    if content != load(connection):
        write_text(_private_folder(connection) / _CONTENT_FILE, json.dumps(vars(content), ensure_ascii=False))


def load(connection: Connection) -> Content | None:
    """What was last read of a remote workspace."""
    try:
        return Content(**json.loads(read_text(copy_folder(connection) / _CONTENT_FILE)))
    except (ValueError, TypeError):
        return None


def copy_skills(connection: Connection, files: Files, skills: dict[str, Skill]) -> dict[str, str]:
    """Bring the copies of these skills up to date, delete all others, and return the folder of each by name."""
    top = _private_folder(connection) / "skills"
    with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
        list(pool.map(lambda name: _copy_skill(files, skills[name], top / name), skills))
    for folder in top.glob("*"):
        if folder.name not in skills:
            shutil.rmtree(folder, ignore_errors=True)
    return {name: str(top / name) for name in skills}


def _copy_skill(files: Files, skill: Skill, folder: Path) -> None:
    """Fetch only the files whose version has changed."""
    copy = LocalBackend(str(folder))
    versions_file = folder / ".versions.json"
    known: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError):
        known = json.loads(versions_file.read_bytes())
    versions = {}
    for info in contents(files, skill.folder):
        inner = info.path.removeprefix(f"{skill.folder}/")
        versions[inner] = info.version
        if known.get(inner) != info.version or not copy.stat(inner):
            _fetch(files, info, copy, inner)
    for inner in known.keys() - versions.keys():
        copy.delete(inner)
    if versions != known:
        write_text(versions_file, json.dumps(versions))


def _fetch(files: Files, info: Info, copy: LocalBackend, inner: str) -> None:
    data = files.read(info.path)
    copy.write(inner, data)
    if data.startswith(b"#!"):  # an object store has no execute bit
        os.chmod(copy.local_path(inner), 0o755)


def _private_folder(connection: Connection) -> Path:
    folder = copy_folder(connection)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
