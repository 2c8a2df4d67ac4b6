"""Skills: folders with a SKILL.md, listed in the prompt and read on demand."""

from holdall.skills.catalog import Skills
from holdall.skills.places import SkillSources
from holdall.skills.skill import Problem, Skill

__all__ = ["Problem", "Skill", "SkillSources", "Skills"]
