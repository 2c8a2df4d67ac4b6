"""Skills: folders with a SKILL.md, listed in the prompt and read on demand."""

from holdall.skills.catalog import Skills
from holdall.skills.skill import Problem, Skill
from holdall.skills.sources import SkillSources

__all__ = ["Problem", "Skill", "SkillSources", "Skills"]
