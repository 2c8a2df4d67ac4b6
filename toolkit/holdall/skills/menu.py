"""The part of the prompt that lists skills."""

from collections.abc import Sequence

from holdall import tokens
from holdall.request import Section
from holdall.skills.skill import MAX_DESCRIPTION, MAX_NAME, Problem, Skill

MAX_WARNINGS = 10

_HEADER = "# Skills\nWhen a task fits a skill, read its file with read_file first, and follow it.\n"
_MORE = 'Not listed: {:,} more. Find them by what they do with the search tool, kind="skills".'


def render(skills: Sequence[Skill], problems: Sequence[Problem], budget: int) -> Section:
    """As many whole entries as fit, in the order given."""
    warnings = [str(problem) for problem in problems[:MAX_WARNINGS]]
    if len(problems) > MAX_WARNINGS:
        warnings.append(f"Skills have {len(problems) - MAX_WARNINGS:,} more problems. Run `holdall skills lint`.")
    entries = [
        f"- {_clip(skill.name, 2 * MAX_NAME)}: {_clip(skill.description, 2 * MAX_DESCRIPTION)} ({skill.path})\n"
        for skill in skills
    ]
    text = _HEADER + "".join(entries) if entries else ""
    if tokens.count(text) > budget:
        shown = text.count("\n", len(_HEADER), tokens.fit(text, budget))
        while True:
            text = _HEADER + "".join(entries[:shown]) + _MORE.format(len(entries) - shown)
            if not shown or tokens.count(text) <= budget:
                break
            shown -= 1
        warnings.append(
            f"The menu has room for {shown:,} of {len(entries):,} skills in {budget:,} tokens. The model can search "
            "for the rest. To choose which are listed, use SkillSources(include=..., exclude=...)."
        )
    return Section(text.rstrip("\n"), tuple(warnings))


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
