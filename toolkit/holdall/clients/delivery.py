"""Bringing a client's view of memory and skills up to date, as it starts."""

import os
import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from holdall.clients import local_copy
from holdall.clients.block import marked, with_block, without_block
from holdall.clients.connection import Connection, read_text, write_text
from holdall.clients.links import set_links
from holdall.errors import HoldallError
from holdall.skills import Skill
from holdall.storage.paths import MEMORIES, SKILLS
from holdall.workspace import Workspace

PATIENCE_SECONDS = 3.0
"""How long a client's start waits for remote storage, before it goes on with the last copy."""
MEMORY_TOKENS = 8_000
HOOK_CHARACTERS = 9_500
"""Claude Code and Codex take about 10,000 characters from a hook."""
_LISTING_CHARACTERS = 2_500
_DESCRIPTION_CHARACTERS = 300

_INTRO = (
    "The user keeps one memory for all their agents, in Holdall. Save a lasting preference, correction or decision "
    "with Holdall's `remember` tool, and look up earlier work with its `search`. Paths such as /memories are "
    "Holdall's own: open them with its `read_file`."
)


@dataclass
class Delivery:
    text: str = ""
    """What the client does not have yet, for a hook to hand over."""
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Content:
    memory: str
    links: dict[str, str]
    """The real folder of each skill, by the name of its link."""
    skills: dict[str, Skill] = field(default_factory=dict)
    repaired: list[str] = field(default_factory=list)
    """The skills that Holdall could read only leniently, so a client may pass over them."""
    warnings: list[str] = field(default_factory=list)


def deliver(workspace: Workspace, connection: Connection, patience: float | None = PATIENCE_SECONDS) -> Delivery:
    """Refresh the client's links to skills, and the memory in its instructions."""
    try:
        content = _read_in_time(workspace, connection, patience)
    except (HoldallError, OSError) as error:
        warning = f"Holdall cannot read {connection.workspace}, so its last copy is in use. {error}".strip()
        memory = local_copy.last_memory(connection)
        if memory is None:
            return Delivery(warnings=[warning])
        content = _Content(memory, connection.links, warnings=[warning])
    # A client may have looked for skills already. Until its next start, it learns of new ones from this text.
    new = set_links(connection, content.links)
    listed = [name for name in content.skills if name in connection.links and name in (*new, *content.repaired)]
    text = "\n\n".join(filter(None, [_INTRO, content.memory, _listing(content, listed)]))
    file = instruction_file(workspace, connection)
    if file is None or _write_block(connection, file, text):
        return Delivery(marked(text), content.warnings)
    return Delivery(warnings=content.warnings)


def instruction_file(workspace: Workspace, connection: Connection) -> str | None:
    """The client's file that gets the memory. None if a hook hands it over instead."""
    if not connection.instruction_files:
        return None
    *preferred, usual = connection.instruction_files
    file = next((file for file in preferred if without_block(read_text(file)).strip()), usual)
    if root := workspace.root.local_path(""):
        real = os.path.realpath(file)
        own = [os.path.join(root, name) for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md")]
        own.append(workspace.storage.local_path(workspace.memory.path) or root)
        if real in map(os.path.realpath, own):
            return None  # the user has linked it to the memory itself, which must not get a copy of itself
    return file


def offered_skills(workspace: Workspace, connection: Connection) -> dict[str, Skill]:
    """By the name of each one's link."""
    manual = connection.client == "claude"  # the others would let the model start a skill that is for the user alone
    return {re.sub(r"[^\w-]+", "-", skill.name)[:64]: skill for skill in workspace.skills.list(manual=manual)}


def _read_in_time(workspace: Workspace, connection: Connection, patience: float | None) -> _Content:
    outcome: Future[_Content] = Future()

    def work() -> None:
        try:
            outcome.set_result(_read(workspace, connection))
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, since a request to a server that is down must not keep the process alive either.
    threading.Thread(target=work, daemon=True).start()
    return outcome.result(patience)


def _read(workspace: Workspace, connection: Connection) -> _Content:
    _require_reachable(workspace)
    memory, warnings = _memory(workspace, connection)
    skills = offered_skills(workspace, connection)
    _require_reachable(workspace)  # Memory and skills pass over what they cannot read, and would seem empty.
    links: dict[str, str] = {}
    remote: dict[str, Skill] = {}
    for name, skill in skills.items():
        if folder := workspace.files.local_path(skill.folder):
            links[name] = folder
        else:
            remote[name] = skill
    if remote or any(mount.backend.remote for mount in workspace.files.mounts_for("/").values()):
        local_copy.save_memory(connection, memory)
        links |= local_copy.copy_skills(connection, workspace.files, remote)
    faulty = {problem.path for problem in workspace.skills.problems()}
    repaired = [name for name, skill in skills.items() if skill.path in faulty or not skill.path.endswith("/SKILL.md")]
    return _Content(memory, links, skills, repaired, warnings)


def _require_reachable(workspace: Workspace) -> None:
    workspace.storage.list(MEMORIES)
    workspace.storage.list(SKILLS)


def _memory(workspace: Workspace, connection: Connection) -> tuple[str, list[str]]:
    budget = MEMORY_TOKENS
    section = workspace.memory.prompt(budget)
    if connection.client == "claude":  # which gets it from a hook alone
        room = HOOK_CHARACTERS - len(marked(_INTRO))
        while len(section.text) > room:
            budget = budget * 9 // 10
            section = workspace.memory.prompt(budget)
    # The client's own instructions may be among the workspace's memory files.
    return without_block(section.text), list(section.warnings)


def _listing(content: _Content, names: list[str]) -> str:
    lines = ["More skills. When one fits the task, read its file and follow it."]
    room = min(_LISTING_CHARACTERS, max(HOOK_CHARACTERS - len(content.memory), _DESCRIPTION_CHARACTERS))
    for name in names:
        skill = content.skills[name]
        file = os.path.join(content.links[name], skill.path.rpartition("/")[2])
        line = f"- {skill.name}: {skill.description[:_DESCRIPTION_CHARACTERS]} ({file})"
        if not skill.manual and len(line) < room:
            lines.append(line)
            room -= len(line)
    return "\n".join(lines) if len(lines) > 1 else ""


def _write_block(connection: Connection, file: str, text: str) -> bool:
    """Put `text` in `file` and in no other. Return whether the client may have read something else there."""
    if connection.client == "gemini":
        text = re.sub(r"(?<!\S)@(?=[./A-Za-z])", r"\\@", text)  # Gemini would put the file of that name in its place
    changed = False
    for candidate in connection.instruction_files:
        before = read_text(candidate)
        after = with_block(before, text) if candidate == file else without_block(before)
        if after != before:
            write_text(candidate, after)
            changed = True
    return changed
