"""Writes docs/api.md from the docstrings: python -m tests.manual.api"""

from functools import cache
from pathlib import Path

import griffe

from tests.manual.public import INTERNAL, MADE_BY_HOLDALL, SUBJECTS, WITHOUT_MEMBERS

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/api.md"
_TOP = """# Python reference

This page lists every public name, under the path that you import it from. A name that is not here may change in any
release. The [glossary](concepts.md#glossary) explains the terms.

It is generated from the docstrings: `python -m tests.manual.api`.
"""
_LINE_WIDTH = 110
_STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


@cache
def package():
    """Griffe reads the source, so no extra has to be installed, and it finds the docstrings of attributes."""
    return griffe.load("holdall", search_paths=[ROOT / "toolkit"], allow_inspection=False, docstring_parser="google")


def find(path):
    """What `path` names, wherever it is defined."""
    found = package()[path.removeprefix("holdall.")]
    if found.is_module:  # A function may have the name of its module.
        found = found.members.get(found.name, found)
    return found.final_target if found.is_alias else found


def exists(path):
    """Whether `path` names a class, a function or a value. It may also be a module, or an attribute of a span."""
    try:
        return not find(path).is_module
    except KeyError:
        return False


def public_paths():
    return [path for subject in SUBJECTS for path in subject.paths]


@cache
def _listed():
    """The public path of each name, by the path at which it is defined."""
    return {find(path).path: path for path in public_paths()}


def members(owner):
    """A class's public members by name, with those that it inherits from a class that has no entry of its own."""
    if not owner.is_class or owner.name in WITHOUT_MEMBERS:
        return {}
    classes = [base for base in reversed(owner.mro()) if base.path not in _listed()] + [owner]
    everything = {name: member for each in classes for name, member in each.members.items()}
    return {name: member for name, member in everything.items() if _is_public(name, owner.name)}


def is_field(member):
    """Whether this is a plain value of an object, which its name and its type can explain."""
    return member.is_attribute and "property" not in member.labels and not member.name.isupper()


def page():
    contents = ["| Subject | Names |", "|---|---|"]
    sections = []
    for subject in SUBJECTS:
        links = [f"[`{path.rpartition('.')[2]}`](#{_anchor(path)})" for path in subject.paths]
        contents.append(f"| [{subject.title}](#{_anchor(subject.title)}) | {', '.join(links)} |")
        sections += [f"## {subject.title}", f"For a guide, see {subject.guides}."]
        for path in subject.paths:
            sections += _entry(path)
    return "\n\n".join([_TOP.strip(), "\n".join(contents), *sections]) + "\n"


def _is_public(name, owner):
    """Whether to show this member or parameter of the class `owner`."""
    if name in ("self", "model_config", *INTERNAL.get(owner, "").split()):
        return False
    return name == "__call__" or not name.startswith("_")


def _anchor(heading):
    return heading.lower().replace(".", "").replace(",", "").replace(" ", "-")


def _entry(path):
    """The paragraphs about one name."""
    thing = find(path)
    paragraphs = [f"### {path}"]
    if declaration := _declaration(thing):
        paragraphs.append(f"```text\n{declaration}\n```")
    paragraphs += _text(thing)
    if thing.name not in MADE_BY_HOLDALL:
        paragraphs += _arguments(thing)
    if thing.is_class:
        paragraphs += _about_class(thing)
    return paragraphs


def _declaration(thing):
    if thing.is_function:
        return _signature(thing.name, thing, _LINE_WIDTH)
    if thing.is_class and (constructor := _constructor(thing)):
        return _signature(thing.name, constructor, _LINE_WIDTH)
    if thing.is_attribute and not thing.name.isupper():
        return f"{thing.name} = {_type(thing.value)}"
    return None


def _about_class(thing):
    paragraphs = []
    for base in thing.mro():
        if base.path in _listed():
            paragraphs.append(f"It is a kind of [`{base.name}`](#{_anchor(_listed()[base.path])}).")
            break
        paragraphs += _arguments(base)
    if items := [_item(thing, member) for member in members(thing).values()]:
        paragraphs.append("\n".join(items))
    return paragraphs


def _constructor(thing):
    if thing.name in MADE_BY_HOLDALL:
        return None
    for each in [thing, *thing.mro()]:
        if "__init__" in each.members:
            return each.members["__init__"]
    return None


def _item(owner, member):
    """One member, as an item of a list."""
    name = owner.name if member.name == "__call__" else f"{owner.name}.{member.name}"
    if member.is_function:
        heading = _signature(name, member)
    elif annotation := _type(member.annotation):
        heading = f"{name}: {annotation}"
    else:
        heading = name
    lines = f"- `{heading}`  \n" + "\n\n".join(_text(member) + _arguments(member))
    return "\n".join(f"  {line}" if line and number else line for number, line in enumerate(lines.rstrip().split("\n")))


def _signature(name, function, width=None):
    """Its parameters stand on one line, unless that is wider than `width`."""
    parameters = []
    for parameter in function.parameters:
        if not _is_public(parameter.name, name):
            continue
        is_starred = any(text.startswith("*") for text in parameters)
        if parameter.kind is griffe.ParameterKind.keyword_only and not is_starred:
            parameters.append("*")
        parameters.append(_parameter(parameter))
    start = f"async {name}" if "async" in function.labels else name
    end = f" -> {_type(function.returns)}" if function.returns and function.name != "__init__" else ""
    one_line = f"{start}({', '.join(parameters)}){end}"
    if width is None or len(one_line) <= width:
        return one_line
    return "\n".join([f"{start}(", *(f"    {text}," for text in parameters), f"){end}"])


def _parameter(parameter):
    stars = _STARS.get(parameter.kind, "")
    text = stars + parameter.name
    if annotation := _type(parameter.annotation):
        text += f": {annotation}"
    if parameter.default is None or stars:
        return text
    default = str(parameter.default)
    if default.startswith("_") or "lambda" in default:
        default = "..."
    return f"{text} = {default}"


def _type(annotation):
    """A type as a user would write it: with no validators, and not at all if its name is private."""
    if annotation is None or str(annotation).startswith("_"):
        return ""
    text = str(annotation).replace("builtins.", "")
    for part in [annotation, getattr(annotation, "left", None)]:
        if isinstance(part, griffe.ExprSubscript) and str(part.left) == "Annotated":
            text = text.replace(str(part), str(part.slice.elements[0]))
    return text


def _sections(thing, kind):
    sections = thing.docstring.parse(warnings=False) if thing.docstring else []
    return [section.value for section in sections if section.kind is kind]


def _text(thing):
    return _sections(thing, griffe.DocstringSectionKind.text)


def _arguments(thing):
    """The docstring's `Args:` as a table, if it has any."""
    tables = []
    for arguments in _sections(thing, griffe.DocstringSectionKind.parameters):
        rows = [f"| `{argument.name}` | {' '.join(argument.description.split())} |" for argument in arguments]
        tables.append("\n".join(["| Argument | Meaning |", "|---|---|", *rows]))
    return tables


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
