"""One skill, and what can be wrong with one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from holdall.errors import InvalidInput
from holdall.skills.parse import Document, first_paragraph, one_line

FILE_NAME = "SKILL.md"
MAX_NAME = 64
MAX_DESCRIPTION = 1024
CLUTTER = frozenset({"node_modules", "__pycache__", "__MACOSX"})


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    path: str
    """Its SKILL.md, as the agent sees it."""
    manual: bool = False
    """It has `disable-model-invocation`: only the user may start it."""
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """The whole front matter, by key in lower case."""

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]


class Problem(NamedTuple):
    path: str
    line: int
    text: str
    skipped: bool = False
    """It keeps a skill from being offered."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}" if self.line else f"{self.path}: {self.text}"


def is_part(name: str, is_dir: bool) -> bool:
    """Whether a file is a SKILL.md, or a folder may hold one."""
    return not name.startswith(".") and name not in CLUTTER if is_dir else name.lower() == "skill.md"


def make_skill(document: Document, path: str, folder: str) -> tuple[Skill, list[Problem]]:
    """`folder` is the name to fall back on."""
    fields, notes = document.fields, [*document.notes]
    name, description = one_line(fields.get("name", "")), one_line(fields.get("description", ""))
    if not description:
        if not (description := first_paragraph(document.body)):
            raise InvalidInput("it has no description and no text")
        notes.append((1, "there is no description, so the first paragraph is used"))
    elif len(description) > MAX_DESCRIPTION:
        notes.append((document.lines.get("description", 1), f"the description is over {MAX_DESCRIPTION:,} characters"))
    if name and name != folder:
        notes.append((document.lines.get("name", 1), f"the name {name[:MAX_NAME]!r} is not the folder's, {folder!r}"))
    # A value that is not understood keeps the restriction.
    manual = str(fields.get("disable-model-invocation", "")).lower() not in ("", "false", "no", "off", "0", "null")
    skill = Skill(name or one_line(folder), description, path, manual, fields)
    return skill, [Problem(path, *note) for note in notes]
