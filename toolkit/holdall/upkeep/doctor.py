"""Checking a workspace: its storage by trying it, and its files by reading them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

from holdall.errors import Conflict, HoldallError, NotFound, StorageError
from holdall.history import inventory
from holdall.history.inventory import Conversation
from holdall.history.names import find_folder
from holdall.history.parts import part_path
from holdall.history.pointers import memory_files
from holdall.storage import Files
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, within
from holdall.workspace import Workspace

Level = Literal["ok", "warning", "error"]
_Check = Iterator[tuple[Level, str]]

_NO_BUDGET = 10**9
_CONFLICT_OR_FENCE = re.compile(r"^(?:(?P<conflict><{7}|>{7})(?: |\r?$)|[ \t]*(?:```|~~~))", re.MULTILINE)
_STRAY_COPY = re.compile(r"[0-9]{4,}\W.*\.md|[0-9]{4,}\.md\W.*")


class Finding(NamedTuple):
    """One line of `holdall doctor`: how it went, what was checked, and what was found."""

    level: Level
    subject: str
    text: str


def examine(ws: Workspace) -> Iterator[Finding]:
    """Check a workspace. This changes nothing, but for a trial file in each writable folder, which it removes."""
    checks: dict[str, Callable[[], _Check]] = {at: partial(_check_access, ws.storage, at) for at in ws.storage.mounts}
    checks["skills"] = partial(_check_skills, ws)
    checks["memory"] = partial(_check_memory, ws)
    checks["history"] = partial(_check_history, ws)
    with suppress(StorageError):  # The checks of access report it.
        for user in ws.users():
            checks[f"user {user}"] = partial(_check_user, ws, user)
    for subject, check in checks.items():
        try:
            for level, text in check():
                yield Finding(level, subject, text)
        except HoldallError as error:
            yield Finding("error", subject, str(error))


def _check_access(files: Files, at: str) -> _Check:
    backend = files.mounts[at].backend
    files.list(at)
    if at not in (HISTORY, RESULTS, MEMORIES) or not files.mounts[at].writable:
        yield "ok", f"{backend.url} can be listed"
        return
    path = f"{at}/.doctor-{os.urandom(4).hex()}"
    first = files.write(path, b"first", None)
    try:
        second = files.write(path, b"second", first)
        is_listed = any(info.path == path for info in files.list(at))
        if not is_listed or files.load(path) != (b"second", second):
            yield "error", f"{backend.url} does not show what was just written"
        ignored = []
        for condition, expect in (("create-only", None), ("compare-and-swap", first)):
            with suppress(Conflict):
                files.write(path, b"stale", expect)
                ignored.append(condition)
    finally:
        files.delete(path)
    if ignored:
        yield "error", f"{backend.url} ignores {' and '.join(ignored)} conditions: two writers can lose data there"
    elif backend.arbitrates:
        yield "ok", f"{backend.url} can be written, and enforces conditional writes"
    else:
        yield "warning", f"{backend.url} can be written, but by one process at a time only"


def _check_user(ws: Workspace, user: str) -> _Check:
    theirs = ws.user(user)
    for level, text in chain(_check_memory(theirs), _check_history(theirs)):
        if level != "ok":  # With thousands of users, only the faults are worth a line.
            yield level, text


def _check_skills(ws: Workspace) -> _Check:
    yield "ok", f"{len(ws.skills.list(manual=True)):,} found"
    for problem in ws.skills.problems():
        yield "warning", str(problem)


def _check_memory(ws: Workspace) -> _Check:
    yield "ok", f"{len(ws.memory.read().splitlines()):,} lines in {ws.memory.path}"
    for warning in ws.memory.prompt(budget=_NO_BUDGET).warnings:
        yield "warning", warning
    pages = {}
    for info in memory_files(ws.storage):
        with suppress(NotFound):
            pages[info.path] = ws.storage.read(info.path)
    for info in ws.root.list(""):
        if info.path.lower() == "agents.md" and not info.is_dir:
            pages[info.path] = ws.root.read(info.path)
    for path, data in pages.items():
        line = _conflict_line(data.decode("utf-8-sig", "replace"))
        if line:
            yield (
                "error",
                f"{path}, line {line}: a git conflict is not resolved. Keep what is right, and delete the markers.",
            )
    ws.memory.log()  # It raises if a change record cannot be read.


def _conflict_line(text: str) -> int | None:
    """The first line that starts or ends a git conflict. One inside a code block is an example."""
    in_code = False
    for found in _CONFLICT_OR_FENCE.finditer(text):
        if not found["conflict"]:
            in_code = not in_code
        elif not in_code:
            return text.count("\n", 0, found.start()) + 1
    return None


def _check_history(ws: Workspace) -> _Check:
    stored = inventory.find_conversations(ws.storage)
    count = sum(conversation.has_history for conversation in stored)
    noun = "conversation" if count == 1 else "conversations"
    yield "ok", f"{count:,} {noun} found"
    for findings in inventory.map_files(ws.storage, lambda each: list(_check_conversation(ws, each)), stored):
        yield from findings


def _check_conversation(ws: Workspace, conversation: Conversation) -> _Check:
    if not conversation.has_history and not conversation.numbered:
        # Results outlast a history that a person removes. A stored prompt would have gone with it.
        if any(within(info.path, f"{conversation.history}/.prompts") for info in conversation.files):
            yield "error", f"{part_path(conversation.history, 1)} is missing. Restore it, or run `holdall gc`."
        else:
            yield "warning", f"{conversation.files[0].path} belongs to no conversation; `holdall gc` removes it"
        return
    try:
        proper = find_folder(ws.storage, conversation.name)
        if proper != conversation.folder:
            yield "error", f"{conversation.history} cannot be opened until it is renamed to {proper}"
            return
        for damage in ws.session(conversation.name).check():
            yield "error" if damage.is_error else "warning", damage.text
    except (HoldallError, UnicodeError) as error:
        yield "error", str(error)
    for info in conversation.files:
        if _STRAY_COPY.fullmatch(info.path.removeprefix(f"{conversation.history}/")):
            yield "warning", f"{info.path} is not read. If a sync program made it, it may hold messages of its own."
