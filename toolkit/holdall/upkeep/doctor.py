"""Checking a workspace: its storage by trying it, and its files by reading them."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from holdall.errors import Conflict, HoldallError
from holdall.history import markdown
from holdall.history.session import folder_name
from holdall.messages import Media, Text
from holdall.storage import Files
from holdall.storage.paths import HISTORY, MEMORIES, RESULTS, STANDARD, within
from holdall.upkeep.conversations import Conversation, conversations
from holdall.workspace import Workspace

Level = Literal["ok", "warning", "error"]
_Check = Iterator[tuple[Level, str]]


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


def examine(ws: Workspace) -> Iterator[Finding]:
    """It changes nothing, but for a trial file in each writable standard folder, which it removes."""
    checks: dict[str, Callable[[], _Check]] = {at: partial(_access, ws.storage, at) for at in ws.storage.mounts}
    checks |= {"skills": partial(_skills, ws), "memory": partial(_memory, ws), "history": partial(_history, ws)}
    for subject, check in checks.items():
        try:
            for level, text in check():
                yield Finding(level, subject, text)
        except HoldallError as error:
            yield Finding("error", subject, str(error))


def _access(files: Files, at: str) -> _Check:
    backend = files.mounts[at].backend
    files.list(at)
    if at not in (HISTORY, RESULTS, MEMORIES) or not files.mounts[at].writable:
        yield "ok", f"{backend.url} can be listed"
        return
    path = f"{at}/.doctor-{os.urandom(4).hex()}"
    first = files.write(path, b"first", None)
    try:
        second = files.write(path, b"second", first)
        if files.load(path) != (b"second", second) or path not in [info.path for info in files.list(at)]:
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


def _skills(ws: Workspace) -> _Check:
    yield "ok", f"{len(ws.skills.list(manual=True)):,} found"
    for problem in ws.skills.problems():
        yield "warning", str(problem)


def _memory(ws: Workspace) -> _Check:
    yield "ok", f"{len(ws.memory.read().splitlines()):,} lines in {ws.memory.path}"
    for warning in ws.memory.prompt(budget=10**9).warnings:
        yield "warning", warning


def _history(ws: Workspace) -> _Check:
    stored = conversations(ws)
    paths = {info.path for conversation in stored for info in conversation.files}
    yield "ok", f"{sum(conversation.has_history for conversation in stored):,} conversations found"
    with ThreadPoolExecutor(8 if ws.storage.backend(HISTORY).remote else 1) as pool:
        for findings in pool.map(lambda conversation: [*_conversation(ws, conversation, paths)], stored):
            yield from findings


def _conversation(ws: Workspace, conversation: Conversation, paths: set[str]) -> _Check:
    folder = f"{HISTORY}/{conversation.folder}"
    if not conversation.has_history:
        yield "warning", f"{RESULTS}/{conversation.folder} belongs to no conversation; `holdall gc` removes it"
        return
    damage: list[str] = []
    try:
        if (proper := folder_name(conversation.name)) != conversation.folder:
            yield "error", f"{folder} cannot be opened until it is renamed to {proper}"
            return
        number = 0
        for path in ws.session(conversation.name).log.look():
            for record in markdown.parse(ws.storage.read(path), path, damage.append):
                if record.number != number + 1:
                    yield "warning", f"{path}, line {record.line}: record {record.number} follows record {number}"
                number = record.number
                parts = record.message.parts if record.message else ()
                for named in {part.path for part in parts if isinstance(part, Text | Media) and part.path} - paths:
                    if not any(within(named, at) for at in STANDARD) or not ws.storage.stat(named):
                        yield "error", f"{path}, line {record.line}: {named} is missing"
    except (HoldallError, UnicodeError) as error:
        yield "error", str(error)
    for text in damage:
        yield "warning", text
