"""Skills."""

from dataclasses import dataclass

from holdall.request import Section
from holdall.storage import Backend, Files


@dataclass(frozen=True)
class SkillSources:
    pass


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str


class Skills:
    def __init__(self, root: Backend, files: Files, storage: Files, sources: SkillSources) -> None:
        pass

    def refresh(self) -> None:
        pass

    def menu(self, budget: int) -> Section:
        return Section("")

    def appendix(self, path: str) -> str:
        return ""

    def list(self) -> list[Skill]:
        return []
