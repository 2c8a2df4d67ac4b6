"""When each skill was last used, as the histories tell it. Nothing is recorded for this."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from holdall.errors import HoldallError
from holdall.history import markdown
from holdall.messages import Message
from holdall.search.passages import message_date
from holdall.skills import Skill
from holdall.skills.skill import comparable
from holdall.storage import Files, Info
from holdall.storage.paths import HISTORY, name_of

MAX_READ_BYTES = 100 * 1024 * 1024
"""Only this much of the newest history is read."""

_PARALLEL_READS = 16
_HISTORY_PART = re.compile(rf"{HISTORY}/[^/.][^/]*/\d+\.md")
_STARTED_BY_THE_USER = re.compile(r"Follow the skill (.+?), which is below")
_SKILL_FILE = re.compile(r"""([^/\\"]+)[/\\]+SKILL\.md""", re.IGNORECASE)
_SKILL_TOOLS = ("skill", "activate_skill")
"""The tools with which coding agents load a skill by its name."""
_WRITING_TOOL = re.compile("write|edit|patch|replace", re.IGNORECASE)

logger = logging.getLogger("holdall")


def last_used(files: Files, skills: Sequence[Skill], timezone: str | None) -> dict[str, str]:
    """By name, the last date on which a model opened the skill or a user started it. An unused skill is left out."""
    by_alias = {comparable(name_of(skill.folder)): skill.name for skill in skills}
    by_alias |= {comparable(skill.name): skill.name for skill in skills}
    if not by_alias:
        return {}

    dates: dict[str, str] = {}
    with ThreadPoolExecutor(_PARALLEL_READS if files.backend(HISTORY).remote else 1) as pool:
        for uses in pool.map(lambda part: _uses_in(files, part.path, timezone), _newest_parts(files)):
            for alias, day in uses:
                name = by_alias.get(comparable(alias))
                if name:
                    dates[name] = max(day, dates.get(name, ""))
    return dates


def _newest_parts(files: Files) -> Iterator[Info]:
    parts = [info for info in files.walk(HISTORY) if _HISTORY_PART.fullmatch(info.path)]
    budget = MAX_READ_BYTES
    for part in sorted(parts, key=lambda part: part.modified or 0, reverse=True):
        if budget <= 0:
            return
        budget -= part.size
        yield part


def _uses_in(files: Files, path: str, timezone: str | None) -> list[tuple[str, str]]:
    """Each use in one part of a history: the name of the skill or of its folder, and the date."""
    uses = []
    with suppress(HoldallError):  # A part that is gone or unreadable tells nothing.
        data = files.read(path)
        if b"skill" not in data.lower():
            return []
        for record in markdown.parse(data, path, logger.debug):
            if record.message:
                day = message_date(record, record.message, timezone) or ""
                uses += [(alias, day) for alias in _skills_named(record.message)]
    return uses


def _skills_named(message: Message) -> Iterator[str]:
    if message.role == "user":
        started = _STARTED_BY_THE_USER.match(message.text)
        if started:
            yield started[1]

    for call in message.calls:
        if _WRITING_TOOL.search(call.name):
            continue
        for value in _text_arguments(call.arguments):
            if call.name.lower() in _SKILL_TOOLS:
                yield value
            elif "skill.md" in value.lower():
                yield from _SKILL_FILE.findall(value[:2000])


def _text_arguments(arguments: str) -> list[str]:
    try:
        values = json.loads(arguments).values()
    except (ValueError, AttributeError, RecursionError):
        return []
    return [str(value) for value in values]
