"""The part of the prompt that lists skills."""

from collections.abc import Sequence

from holdall import tokens
from holdall.request import Section
from holdall.skills.skill import MAX_DESCRIPTION, MAX_NAME, Problem, Skill

MAX_WARNINGS = 10

_HEADER = "# Skills\nIf one fits, read its file first and follow it.\n"
_SEARCH_FOR_MORE = 'Not listed: {:,} more. Find them with search, kind="skills".'
_LOOK_FOR_MORE = "Not listed: {:,} more, under /skills."


def render(skills: Sequence[Skill], problems: Sequence[Problem], budget: int, can_search: bool) -> Section:
    """As many whole entries as fit, in the order given. With no skills there is no text."""
    warnings = [str(problem) for problem in problems[:MAX_WARNINGS]]
    if len(problems) > MAX_WARNINGS:
        warnings.append(f"Skills have {len(problems) - MAX_WARNINGS:,} more problems. Run `holdall skills lint`.")
    if not skills:
        return Section("", tuple(warnings))

    entries = [_entry(skill) for skill in skills]
    text = _HEADER + "".join(entries)
    if tokens.count(text) <= budget:
        return Section(text.rstrip("\n"), tuple(warnings))

    last_line = _SEARCH_FOR_MORE if can_search else _LOOK_FOR_MORE
    most = text.count("\n", len(_HEADER), tokens.fit(text, budget))
    for shown in range(most, -1, -1):  # the last line needs room too
        text = _HEADER + "".join(entries[:shown]) + last_line.format(len(entries) - shown)
        if tokens.count(text) <= budget:
            break
    warnings.append(
        f"The menu has room for {shown:,} of {len(entries):,} skills in {budget:,} tokens. The model can search "
        "for the rest. To choose which are listed, use SkillSources(include=..., exclude=...)."
    )
    return Section(text, tuple(warnings))


def _entry(skill: Skill) -> str:
    """Skills that break the specification's limits are common, so the menu allows twice as much."""
    return f"- {_clip(skill.name, 2 * MAX_NAME)}: {_clip(skill.description, 2 * MAX_DESCRIPTION)} ({skill.path})\n"


def _clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[:length] + "…"
