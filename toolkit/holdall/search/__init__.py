"""Search."""

from collections.abc import Callable
from dataclasses import dataclass

from holdall.skills import Skills
from holdall.storage import Backend, Files


@dataclass(frozen=True)
class Hit:
    path: str
    line: int
    text: str
    date: str | None = None
    speaker: str | None = None


class Search:
    def __init__(self, root: Backend, files: Files, skills: Skills, *, semantic: bool | None = None) -> None:
        pass

    def __call__(self, query: str, limit: int = 10) -> list[Hit]:
        return []

    def recall(self, text: str, session: str, in_view: Callable[[str], bool], limit: int = 3) -> list[Hit]:
        return []

    def forget(self, session: str) -> None:
        pass
