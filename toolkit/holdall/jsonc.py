"""JSON with comments and trailing commas, as settings files have it. An edit leaves all other characters alone."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Key = str | int
"""A member's name, or an item's index."""

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_COMMENTS = re.compile(rf"({_STRING})|{_COMMENT}|^\ufeff", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"({_STRING})|,(?=\s*[]}}])")
_TOKENS = re.compile(rf"{_STRING}|[][{{}},:]|[^][{{}},:\s]+")
_FIRST_INDENT = re.compile(r"^([ \t]+)\"", re.MULTILINE)


@dataclass
class _Node:
    start: int
    """Where the value starts, or for a member of an object, its name."""
    opening: int
    """Where the value itself starts."""
    end: int = 0
    comma: int | None = None
    """Where the comma after it is."""
    name: str | None = None
    children: list["_Node"] = field(default_factory=list)


def loads(text: str) -> Any:
    """The value. An error has the line and column of the original text."""
    return json.loads(_TRAILING_COMMAS.sub(_blanked, _COMMENTS.sub(_blanked, text)))


def insert(text: str, path: Sequence[Key], value: Any, name: str | None = None) -> str:
    """Add `value` to the array at `path`, or with a `name` to the object there. `text` must be valid."""
    container = _find(text, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    found = _FIRST_INDENT.search(text)
    step = found[1] if found else "  "
    entry = json.dumps(value, indent=step, ensure_ascii=False)
    if name is not None:
        entry = f"{json.dumps(name)}: {entry}"
    entry = f"\n{entry}".replace("\n", newline + step * (len(path) + 1))
    if not container.children:
        at = container.opening + 1
        entry += newline + step * len(path)
    elif name is None:  # an item goes last, since some programs know the others by their index
        at = container.children[-1].end
        entry = f",{entry}"
    else:  # a member goes first, where it cannot come between a value and its comment
        at = container.opening + 1
        entry += ","
    return text[:at] + entry + text[at:]


def remove(text: str, path: Sequence[Key]) -> str:
    """Take out the member or item at `path`. Straight after `insert`, this gives back the text as it was."""
    siblings = _find(text, path[:-1]).children
    node = _child(siblings, path[-1])
    before = text[: node.start]
    after = text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(siblings) > 1:
        comma = siblings[-2].comma or 0
        before = before[:comma] + before[comma + 1 :]
    if _ends_in_comment(before) and not after.startswith(("\r", "\n")):
        return before + after
    if len(siblings) == 1 and not _ends_in_comment(before):
        # `insert` gave the closing bracket a line of its own, one step less deep than the entry.
        indent = before.rpartition("\n")[2]
        step = len(indent) // len(path)
        after = re.sub(rf"\A\r?\n[ \t]{{0,{len(indent) - step}}}", "", after)
    return before.rstrip() + after


def _ends_in_comment(text: str) -> bool:
    """Whether the last thing in `text` is a comment, which would swallow what is joined to its line."""
    return len(_COMMENTS.sub(_blanked, text).rstrip()) < len(text.rstrip())


def _find(text: str, path: Sequence[Key]) -> _Node:
    node = _parse(text)
    for key in path:
        node = _child(node.children, key)
    return node


def _child(children: list[_Node], key: Key) -> _Node:
    if isinstance(key, int):
        return children[key]
    return next(child for child in reversed(children) if child.name == key)  # of two equal names, the last counts


def _parse(text: str) -> _Node:
    top = _Node(0, 0)
    open_nodes = [top]
    name: _Node | None = None
    for token in _TOKENS.finditer(_COMMENTS.sub(_blanked, text)):
        siblings = open_nodes[-1].children
        if token[0] == ",":
            siblings[-1].comma = token.start()
        elif token[0] == ":":  # so the string before it was a name, and not a value
            name = siblings.pop()
        elif token[0] in ("]", "}"):
            open_nodes.pop().end = token.end()
        else:
            node = _Node(token.start(), token.start(), token.end())
            if name:
                node.start = name.start
                node.name = json.loads(text[name.start : name.end])
                name = None
            siblings.append(node)
            if token[0] in ("[", "{"):
                open_nodes.append(node)
    return top.children[0]


def _blanked(found: re.Match[str]) -> str:
    """A string stays. Anything else becomes spaces, so that nothing moves."""
    return found[1] or re.sub(r"[^\r\n]", " ", found[0])
