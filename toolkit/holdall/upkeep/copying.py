"""Copying a workspace to another place. Running it again does only what is left."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

from holdall.errors import Conflict, Forbidden, InvalidInput
from holdall.history.pointers import blocks
from holdall.storage import Files, Info, Mount
from holdall.storage.local import TEMPORARY
from holdall.storage.paths import BORROWED, CHANGES, FILES, HANDOFF_FILE, HISTORY, RESULTS, STANDARD, join, within
from holdall.workspace import Workspace

_FOLDERS = (*STANDARD, *(f"/{path}" for path in BORROWED.values()))
_OWN_IGNORES = [f"{folder}/.gitignore" for folder in (HISTORY, RESULTS, CHANGES)]
_PART = re.compile(rf"{HISTORY}/[^/]+/\d+\.md")
_DERIVED = re.compile(rf"{HISTORY}/[^/]+/{re.escape(HANDOFF_FILE)}")
"""It is rewritten as its conversation goes on, so it follows the longer side."""


@dataclass(slots=True)
class Copied:
    files: int = 0
    size: int = 0
    present: int = 0
    """Files that the target had already."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each file that was not copied was not."""


def copy(
    source: Workspace,
    target: Workspace,
    *,
    overwrite: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Copied:
    """Nothing in `target` is deleted, and without `overwrite` nothing is lost there. Progress is in bytes."""
    here, there = _tree(source), _tree(target)
    listed, present = _listing(here), _listing(there)
    keys = dict(_secrets(here, listed))
    wanted = {path: info for path, info in listed.items() if path not in keys}
    if not wanted:
        raise InvalidInput(f"There is no workspace to copy at {source.root.url}.")
    groups: dict[str, list[Info]] = {}
    for info in wanted.values():
        groups.setdefault(_group(info.path), []).append(info)
    further = {_group(path) for path in present if path not in wanted and _PART.fullmatch(path)}

    def copy_group(group: list[Info]) -> Copied:
        """A conversation is copied in order, or left whole: its parts must not mix with another's of its name."""
        differing = [i.path for i in group if i.path in present and not _agree(here, i, there, present[i.path])]
        clashes = [path for path in differing if not _DERIVED.fullmatch(path)]
        grown = any(i.size > present.get(i.path, Info("")).size for i in group if _PART.fullmatch(i.path))
        replaced = differing if clashes or grown else []
        if clashes and not overwrite:
            return Copied(left=dict.fromkeys(clashes, "the target has another version"))
        if clashes and _group(clashes[0]) in further:
            return Copied(left=dict.fromkeys(clashes, "the target's conversation is longer: delete it there first"))
        done = Copied()
        for info in sorted(group, key=_referents_first):
            old = present.get(info.path)
            if old and info.path not in replaced and (old.size >= info.size or info.path in differing):
                done.present += 1
                continue
            try:
                there.write(info.path, _steady(here, info), old.version if old else None)
            except Conflict:
                done.left[info.path] = "it changed during the copy"
                break
            if (original := here.local_path(info.path)) and (made := there.local_path(info.path)):
                shutil.copymode(original, made)
            done.files, done.size = done.files + 1, done.size + info.size
        return done

    result = Copied(left=dict.fromkeys(_unlisted(here, listed), "it is a link that leads out, or not a plain file"))
    result.left |= dict.fromkeys(keys.values(), "it may hold secrets")
    handled, total = 0, sum(info.size for info in wanted.values())
    pool = ThreadPoolExecutor(8)
    try:
        for group, done in zip(groups.values(), pool.map(copy_group, groups.values()), strict=True):
            result.files, result.size = result.files + done.files, result.size + done.size
            result.present += done.present
            result.left |= done.left
            on_progress(handled := handled + sum(info.size for info in group), total)
    finally:
        pool.shutdown(cancel_futures=True)
    return result


def _group(path: str) -> str:
    top, *inner = path[1:].split("/")
    return inner[0] if f"/{top}" in (HISTORY, RESULTS) else path


def _tree(ws: Workspace) -> Files:
    mounts = {"/": Mount(ws.root, writable=True, hide=())} | ws.memory.records.mounts
    return Files(mounts | {at: ws.storage.mounts[at] for at in STANDARD})


def _listing(files: Files) -> dict[str, Info]:
    """What makes up a workspace. Its root may hold much else, such as a project."""
    found = [info for info in files.list("/") if info.path.lower() == "/agents.md" and not info.is_dir]
    for at in _FOLDERS:
        with suppress(Forbidden):
            found += files.walk(at)
    return {info.path: info for info in found if info.path not in _OWN_IGNORES}


def _secrets(files: Files, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path that is hidden from the agent, with the file or folder that hides it. A copy must not publish it."""
    guarded = {at: Mount(mount.backend) for at, mount in files.mounts.items() if at not in (FILES, HISTORY, RESULTS)}
    for path in paths:
        at = files.mount_point(path) or "/"
        if at in guarded and guarded[at].hides(inner := path[len(at) :].lstrip("/")):
            yield path, join(at, next(filter(guarded[at].hides, accumulate(inner.split("/"), join))))


def _unlisted(files: Files, listed: dict[str, Info]) -> Iterator[str]:
    """What a local folder holds, and listings pass over."""
    for at in ("/AGENTS.md", *_FOLDERS):
        try:
            root = files.local_path(at)
        except Forbidden:
            yield at
            continue
        for folder, folders, names in os.walk(root) if root else ():
            inner = join(at, folder.removeprefix(root or "").replace(os.sep, "/").lstrip("/"))
            for name in names + [name for name in folders if os.path.islink(os.path.join(folder, name))]:
                path = f"{inner}/{name}"
                if not (path in listed or path in _OWN_IGNORES or name.startswith(TEMPORARY)):
                    yield from [] if any(within(other, path) for other in listed) else [path]


def _agree(here: Files, ours: Info, there: Files, theirs: Info) -> bool:
    """Whether two files are the same or, in a history, one goes on from the other."""
    if ours.size != theirs.size and not _PART.fullmatch(ours.path):
        return False
    shorter = min(ours, theirs, key=lambda info: info.size)
    return all(a == b for a, b in zip(blocks(here, shorter), blocks(there, shorter), strict=True))


def _referents_first(info: Info) -> tuple[bool, bool, int, str]:
    """Results, media, and then the parts in order: an interrupted copy points to nothing that is missing."""
    return within(info.path, HISTORY), bool(_PART.fullmatch(info.path)), len(info.path), info.path


def _steady(files: Files, info: Info) -> Iterator[bytes]:
    yield from blocks(files, info)
    if not (now := files.stat(info.path)) or now.version != info.version:
        raise Conflict(info.path)
