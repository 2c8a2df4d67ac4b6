"""One skill, and what can be wrong with one."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from holdall import frontmatter
from holdall.errors import InvalidInput
from holdall.frontmatter import Document, Guess, one_line

FILE_NAME = "SKILL.md"
MAX_NAME = 64
MAX_DESCRIPTION = 1024
HEAD_BYTES = frontmatter.MAX_BYTES + 1024
"""This much of a SKILL.md is enough to list the skill."""
CLUTTER = frozenset({"node_modules", "__pycache__", "__MACOSX"})

_TOOL_FOLDERS = frozenset({".git", ".hg", ".svn", ".venv", ".tox", ".cache", ".mypy_cache", ".ruff_cache", ".Trash"})
_COLLECTIONS = (".curated", ".experimental", ".system")
_WAYS_TO_SAY_NO = ("", "false", "no", "off", "0", "null")
_NOT_PROSE = re.compile(
    r"""<!--.*?(?:-->|\Z)                    # a comment
    | ^```.*?(?:^```|\Z)                     # a code block
    | ^[^\n]+\n=+$                           # an underlined heading
    | ^(?:\#+[ ]|[-*_=]{3,}$)[^\n]*          # a heading or a rule
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill that has loaded."""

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
        """The folder of its SKILL.md, as the agent sees it."""
        return self.path.rpartition("/")[0]


class Problem(NamedTuple):
    """Something wrong with a skill's file."""

    path: str
    line: int
    """Counted from 1, or 0 for a problem of the whole file."""
    text: str
    skipped: bool = False
    """It keeps a skill from being offered."""

    def __str__(self) -> str:
        if self.line:
            return f"{self.path}:{self.line}: {self.text}"
        return f"{self.path}: {self.text}"


def comparable(name: str) -> str:
    """The same for names that differ only in letter case or Unicode form. macOS takes accents apart, for one."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_skill_file(path: str) -> bool:
    return path.rpartition("/")[2].lower() == FILE_NAME.lower()


def may_lead_to_a_skill(name: str, is_dir: bool) -> bool:
    """Whether a file is a SKILL.md, or a folder may hold one."""
    if is_dir:
        return name not in CLUTTER and name not in _TOOL_FOLDERS
    return is_skill_file(name)


def hiding_folder(path: str) -> str | None:
    """The dot folder that keeps the SKILL.md at `path` from being used, such as .archive or .drafts.

    Published repositories keep skills in two kinds of dot folder: in collections such as .curated, and in a coding
    agent's folder, as in .claude/skills.
    """
    for name, next_name in pairwise(path.split("/")):
        if name.startswith(".") and name not in _COLLECTIONS and next_name not in ("skills", "skill"):
            return name
    return None


def read_document(data: bytes) -> Document:
    """The fields and body of a SKILL.md. Raises `InvalidInput` if it is not text, or its front matter is too large."""
    if b"\0" in data[:200]:
        raise InvalidInput("it is not UTF-8 text; save it as UTF-8")
    text = data.decode("utf-8-sig", "replace")
    document = frontmatter.parse(text, expected=True)

    damage = text.find("\ufffd", 0, len(text) - len(document.body) or 1000)
    if damage >= 0:
        line = text.count("\n", 0, damage) + 1
        document.guesses.append(Guess(line, "some characters are not UTF-8; save the file as UTF-8"))
    return document


def make_skill(document: Document, path: str, folder_name: str) -> tuple[Skill, list[Problem]]:
    """The skill that a SKILL.md describes, and what had to be guessed."""
    problems = [Problem(path, guess.line, guess.text) for guess in document.guesses]

    description = one_line(document.fields.get("description", ""))
    if len(description) > MAX_DESCRIPTION:
        text = f"the description is over {MAX_DESCRIPTION:,} characters"
        problems.append(Problem(path, document.lines["description"], text))
    if not description:
        description = _first_paragraph(document.body)
        problems.append(Problem(path, 1, "there is no description, so the first paragraph is used"))
    if not description:
        raise InvalidInput("it has no description and no text")

    name = one_line(document.fields.get("name", ""))
    if name and unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder_name):
        text = f"the name {name[:MAX_NAME]!r} is not the folder's, {folder_name!r}"
        problems.append(Problem(path, document.lines["name"], text))

    # A value that is not understood keeps the restriction.
    manual = str(document.fields.get("disable-model-invocation", "")).lower() not in _WAYS_TO_SAY_NO
    return Skill(name or one_line(folder_name), description, path, manual, document.fields), problems


def _first_paragraph(body: str) -> str:
    """The first prose of a Markdown text, or failing that its heading."""
    prose = _NOT_PROSE.sub("", body[:8000]).strip()
    if not prose:
        prose = body[:200].strip().lstrip("#")
    paragraph = re.split(r"\n[ \t]*\n", prose, maxsplit=1)[0]
    return one_line(paragraph.lstrip(">"))
