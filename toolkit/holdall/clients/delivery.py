"""Bringing a client's view of memory and skills up to date, as it starts."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from holdall.clients import local_copy, outages
from holdall.clients.block import block_lines, marked, with_block, without_block
from holdall.clients.connection import Connection, read_text, readers_of, write_text
from holdall.clients.links import set_links
from holdall.clients.local_copy import Content
from holdall.errors import HoldallError
from holdall.skills import Skill
from holdall.storage.paths import MEMORIES, SKILLS
from holdall.workspace import Workspace

MEMORY_TOKENS = 8_000
HOOK_CHARACTERS = 9_500
"""Claude Code and Codex take about 10,000 characters from a hook."""
_MOST_LISTED = 20
_DESCRIPTION_CHARACTERS = 300
_SKILL_LINE = "When it fits the task, read and follow this skill. "
_READ_AGAIN = "\n[More has changed. Read that file again.]"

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


def refresh(workspace: Workspace, connection: Connection) -> list[str]:
    """Bring a client up to date at another moment than its start, and return the warnings."""
    try:
        return deliver(connection, read(workspace, connection), starting=False).warnings
    except (HoldallError, OSError) as error:
        return [f"{connection.title} keeps the memory that it has. {error}"]


def read(workspace: Workspace, connection: Connection) -> Content:
    """Read the workspace, and bring the local copy of a remote one up to date. The client's files are not changed."""
    # Memory and skills pass over what they cannot read, so in an outage they would seem empty.
    # Listing their folders, during the reading and after it, raises the error instead.
    with ThreadPoolExecutor() as pool:
        reading_memory = pool.submit(workspace.memory.prompt, MEMORY_TOKENS)
        reading_skills = pool.submit(offered_skills, workspace, connection)
        workspace.storage.list(MEMORIES)
        answer_times = outages.measure(workspace.storage)
        section = reading_memory.result()
        skills = reading_skills.result()
        list(pool.map(workspace.storage.list, (MEMORIES, SKILLS)))
    links = _real_folders(workspace, connection, skills)
    content = Content(
        memory=without_block(section.text),  # the client's own instructions may be among the memory files
        file=instruction_file(workspace, connection),
        links=links,
        listings={name: _listing(skill, links[name]) for name, skill in skills.items() if not skill.manual},
        repaired=_repaired(workspace, skills),
        warnings=list(section.warnings),
        answer_times=answer_times,
    )
    if connection.remote:
        local_copy.save(connection, content)
    return content


def deliver(connection: Connection, content: Content, starting: bool = True) -> Delivery:
    """Refresh the client's links to skills, and the memory in its instructions.

    Args:
        starting: The client is starting now, and may have looked for skills already.
    """
    new = set_links(connection, content.links)
    unseen = content.repaired + new if starting else content.repaired
    listed = [line for name, line in content.listings.items() if name in connection.links and name in unseen]
    text = "\n\n".join(filter(None, [_INTRO, content.memory, "\n".join(listed[:_MOST_LISTED])]))
    file = content.file
    # Claude Code reads its instructions before anything can refresh them, so they get only what a hook cannot carry.
    if file and len(marked(text)) <= HOOK_CHARACTERS and readers_of(file) == {"claude"}:
        file = None
    try:
        old_lines, new_lines = _write_block(connection, file, text)
    except OSError as error:
        return Delivery(marked(text), [*content.warnings, f"Memory cannot be put in {file}: {error.strerror}."])
    if file is None:
        return Delivery(marked(text), content.warnings)
    return Delivery(_correction(old_lines, new_lines, file), content.warnings)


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


def _real_folders(workspace: Workspace, connection: Connection, skills: dict[str, Skill]) -> dict[str, str]:
    """Each skill's folder on this machine. For a remote skill, that is its local copy."""
    folders: dict[str, str] = {}
    remote: dict[str, Skill] = {}
    for name, skill in skills.items():
        if folder := workspace.files.local_path(skill.folder):
            folders[name] = folder
        else:
            remote[name] = skill
    if remote or connection.remote:
        folders |= local_copy.copy_skills(connection, workspace.files, remote)
    return folders


def _repaired(workspace: Workspace, skills: dict[str, Skill]) -> list[str]:
    faulty = {problem.path for problem in workspace.skills.problems()}
    return [name for name, skill in skills.items() if skill.path in faulty or not skill.path.endswith("/SKILL.md")]


def _listing(skill: Skill, folder: str) -> str:
    """For a skill that the client may not have found by itself."""
    file = os.path.join(folder, skill.path.rpartition("/")[2])
    return f"{_SKILL_LINE}{skill.name} is in {file}: {skill.description[:_DESCRIPTION_CHARACTERS]}"


def _write_block(connection: Connection, file: str | None, text: str) -> tuple[list[str], list[str]]:
    """Put `text` in `file`, and in none of the client's other files. Return that file's lines before and after."""
    if file and readers_of(file) & {"gemini", "claude"}:
        text = re.sub(r"(?<!\S)@(?=[./~A-Za-z])", r"\\@", text)  # they would put the file of that name in its place
    lines: tuple[list[str], list[str]] = ([], [])
    for candidate in connection.instruction_files:
        before = read_text(candidate)
        after = without_block(before)
        if candidate == file:
            after = with_block(before, text)
            lines = (block_lines(before), block_lines(after))
        if after != before:
            write_text(candidate, after)
    return lines


def _correction(old_lines: list[str], new_lines: list[str], file: str) -> str:
    """What to tell a client that has read `file` just before it was refreshed."""
    old = set(old_lines)
    new = set(new_lines)
    added = [line for line in new_lines if line.strip() and line not in old]
    removed = [line for line in old_lines if line.strip() and line not in new and not line.startswith(_SKILL_LINE)]
    if not added and not removed:
        return ""
    text = f"The memory in {file} has changed since it was read."
    if added:
        text += "\n\nNew:\n" + "\n".join(added)
    if removed:
        text += "\n\nNo longer true:\n" + "\n".join(removed)
    if len(marked(text)) > HOOK_CHARACTERS:
        room = HOOK_CHARACTERS - len(marked(_READ_AGAIN))
        text = text[:room].rpartition("\n")[0] + _READ_AGAIN
    return marked(text)
