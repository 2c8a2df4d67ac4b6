"""Holding skills to the letter of the Agent Skills specification, which loading does not."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from holdall.errors import HoldallError
from holdall.frontmatter import Document
from holdall.skills.catalog import Skills, contents
from holdall.skills.skill import FILE_NAME, MAX_NAME, Problem, Skill, read_document
from holdall.storage import Files

NAME_RULE = f"up to {MAX_NAME} lower-case letters and digits, with single hyphens between them"
MAX_COMPATIBILITY = 500

_TEXT_FIELDS = ("license", "compatibility", "allowed-tools")
_FIELDS = ("name", "description", "metadata", "disable-model-invocation", *_TEXT_FIELDS)
_ELSEWHERE = re.compile(r"[A-Za-z][\w+.-]*:|/|$")
_BUNDLED = re.compile(r"(?:\./)?(?:scripts|references|assets)/[\w./-]+\.\w+")


def is_valid_name(name: str) -> bool:
    return len(name) <= MAX_NAME and name == name.lower() and all(part.isalnum() for part in name.split("-"))


def lint(skills: Skills, names: tuple[str, ...] = ()) -> list[Problem]:
    """Every problem of the named skills, or of all."""
    chosen = [skills.get(name) for name in names] or skills.list(manual=True)
    paths = {skill.path for skill in chosen}
    problems = [problem for problem in skills.problems() if not names or problem.path in paths]
    for skill in chosen:
        data = skills.files.read(skill.path)
        document = read_document(data)
        found = [*_check_file(skill, data, document), *_check_links(skills.files, skill, document)]
        problems += [Problem(skill.path, *problem) for problem in found]
    return sorted(problems)


def _check_file(skill: Skill, data: bytes, document: Document) -> Iterator[tuple[int, str]]:
    if not skill.path.endswith(f"/{FILE_NAME}"):
        yield 1, f"the file must be named {FILE_NAME}, in that letter case"
    if data.startswith(b"\xef\xbb\xbf"):
        yield 1, "the file starts with a byte order mark, which hides the front matter from other programs"
    if not document.fields.get("name"):
        yield 1, "there is no name"
    lines = defaultdict(str, enumerate((line.decode(errors="replace").strip() for line in data.splitlines()), 1))
    for key, value in document.fields.items():
        if key in _FIELDS and key not in lines[number := document.lines[key]].partition(":")[0]:
            yield number, f"the key must be written {key}"
        if fault := _check_field(key, value):
            yield document.lines[key], fault
    if re.match(r"""[^:]*:\s*[^\s"'|>].*\s#""", lines[(number := document.lines.get("description", 1))]):
        yield number, "other programs end the description at the #; put it in quotes"


def _check_field(key: str, value: Any) -> str | None:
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


def _check_links(files: Files, skill: Skill, document: Document) -> Iterator[tuple[int, str]]:
    for line, target in dict.fromkeys(_links(document.body)):
        path = posixpath.normpath(f"{skill.folder}/{target}")
        try:
            exists = files.stat(path)
        except HoldallError:
            exists = None
        if not exists:
            near = [info.path for info in contents(files, skill.folder) if info.path.lower() == path.lower()]
            hint = f"; the file is {near[0][len(skill.folder) + 1 :]}" if near else ""
            yield document.body_line + line, f"the link to {target} leads nowhere{hint}"


def _links(body: str) -> Iterator[tuple[int, str]]:
    """Relative links and images, and code spans that name a bundled file, each with its line from 0."""
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(body):
        line = block.map[0] if block.map else 0
        for token in block.children or ():
            line += token.type in ("softbreak", "hardbreak")
            target = re.split("[#?]", str(token.attrs.get("href") or token.attrs.get("src") or ""))[0]
            if not _ELSEWHERE.match(target):
                yield line, unquote(target)
            elif token.type == "code_inline" and _BUNDLED.fullmatch(token.content):
                yield line, token.content
