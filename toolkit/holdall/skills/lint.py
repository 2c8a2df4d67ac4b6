"""Holding skills to the letter of the Agent Skills specification, which loading does not."""

import posixpath
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from holdall.errors import HoldallError
from holdall.frontmatter import Document
from holdall.skills.catalog import Skills, contents
from holdall.skills.skill import FILE_NAME, MAX_NAME, Problem, Skill, read_document
from holdall.storage import Files
from holdall.storage.paths import name_of, relative

NAME_RULE = f"up to {MAX_NAME} lower-case letters and digits, with single hyphens between them"
MAX_COMPATIBILITY = 500

_TEXT_FIELDS = ("license", "compatibility", "allowed-tools")
_FIELDS = ("name", "description", "metadata", "disable-model-invocation", *_TEXT_FIELDS)
_NOT_RELATIVE = re.compile(r"[A-Za-z][\w+.-]*:|/|$")
_UNQUOTED_WITH_HASH = re.compile(r"""[^:]*:\s*[^\s"'|>].*\s#""")
_BUNDLED_FILE = re.compile(r"(?:\./)?(?:scripts|references|assets)/[\w./-]+\.\w+")


def is_valid_name(name: str) -> bool:
    name = unicodedata.normalize("NFKC", name)
    return len(name) <= MAX_NAME and name == name.lower() and all(part.isalnum() for part in name.split("-"))


def lint(skills: Skills, names: Sequence[str] = ()) -> list[Problem]:
    """Every problem of the named skills, or of all."""
    chosen = skills.list(manual=True)
    problems = skills.problems()
    if names:
        chosen = [skills.get(name) for name in names]
        paths = {skill.path for skill in chosen}
        problems = [problem for problem in problems if problem.path in paths]

    for skill in chosen:
        data = skills.files.read(skill.path)
        document = read_document(data)
        problems += _check_file(skill.path, data, document)
        problems += _check_fields(skill.path, data, document)
        problems += _check_links(skills.files, skill, document)
    return sorted(problems)


def _check_file(path: str, data: bytes, document: Document) -> Iterator[Problem]:
    if name_of(path) != FILE_NAME:
        yield Problem(path, 1, f"the file must be named {FILE_NAME}, in that letter case")
    if data.startswith(BOM_UTF8):
        yield Problem(
            path, 1, "the file starts with a byte order mark, which hides the front matter from other programs"
        )
    if not document.fields.get("name"):
        yield Problem(path, 1, "there is no name")


def _check_fields(path: str, data: bytes, document: Document) -> Iterator[Problem]:
    lines = dict(enumerate(data.splitlines(), 1))
    for key, value in document.fields.items():
        number = document.lines[key]
        typed = lines.get(number, b"").decode(errors="replace").strip()
        if key in _FIELDS and key not in typed.partition(":")[0]:
            yield Problem(path, number, f"the key must be written {key}")
        if key == "description" and _UNQUOTED_WITH_HASH.match(typed):
            yield Problem(path, number, "other programs end the description at the #; put it in quotes")
        fault = _fault_of_value(key, value)
        if fault:
            yield Problem(path, number, fault)


def _fault_of_value(key: str, value: Any) -> str | None:
    if key not in _FIELDS:
        return f"{key} is not a field of the specification; put it under metadata"
    if key == "name" and value and not is_valid_name(value):
        return f"the name must be {NAME_RULE}"
    if key in _TEXT_FIELDS and not isinstance(value, str):
        return f"{key} must be text"
    if key == "compatibility" and not 0 < len(value) <= MAX_COMPATIBILITY:
        return f"compatibility must have 1 to {MAX_COMPATIBILITY} characters"
    if key == "metadata" and not (isinstance(value, dict) and all(isinstance(item, str) for item in value.values())):
        return "metadata must map keys to text"
    return None


def _check_links(files: Files, skill: Skill, document: Document) -> Iterator[Problem]:
    own_files = [info.path for info in contents(files, skill.folder)]
    for line, target in dict.fromkeys(_links(document.body)):
        path = posixpath.normpath(f"{skill.folder}/{target}")
        # A disk that ignores letter case opens a misspelt link, but the skill then fails on any other.
        in_other_case = [own for own in own_files if own.lower() == path.lower() and path not in own_files]
        text = f"the link to {target} leads nowhere"
        if in_other_case:
            text += f"; the file is {relative(in_other_case[0], skill.folder)}"
        if in_other_case or not _exists(files, path):
            yield Problem(skill.path, document.body_line + line, text)


def _exists(files: Files, path: str) -> bool:
    try:
        return files.stat(path) is not None
    except HoldallError:  # the agent may not open it
        return False


def _links(body: str) -> Iterator[tuple[int, str]]:
    """Relative links and images, and code spans that name a bundled file, each with its line counted from 0."""
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(body):
        line = block.map[0] if block.map else 0
        for token in block.children or ():
            address = str(token.attrs.get("href") or token.attrs.get("src") or "")
            target = re.split("[#?]", address)[0]
            if token.type in ("softbreak", "hardbreak"):
                line += 1
            elif not _NOT_RELATIVE.match(target):
                yield line, unquote(target)
            elif token.type == "code_inline" and _BUNDLED_FILE.fullmatch(token.content):
                yield line, token.content
