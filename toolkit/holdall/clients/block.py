"""The marked stretch of text in which memory reaches a coding agent."""

import re

BEGIN = "<!-- BEGIN HOLDALL. This part is rewritten at each start: edit the workspace instead. -->"
END = "<!-- END HOLDALL -->"

_MARKER = re.compile(r"<(?=!-- (BEGIN|END) HOLDALL)")
_BLOCK = re.compile(rf"(?:\r?\n)?<!-- BEGIN HOLDALL[^\n]*\n(?:(?!<!-- BEGIN HOLDALL).)*?{END}(?:\r?\n)?", re.DOTALL)


def marked(text: str) -> str:
    """`text` between the markers. Nothing in it can end the block early."""
    return f"{BEGIN}\n{_MARKER.sub('&lt;', text)}\n{END}\n"


def block_lines(document: str) -> list[str]:
    """The lines between the markers, if it has a block."""
    found = _BLOCK.search(document)
    return found[0].strip().splitlines()[1:-1] if found else []


def with_block(document: str, text: str) -> str:
    """`document` with `text` as its block: in place of the one it has, or else at its end."""
    newline = "\r\n" if "\r" in document else "\n"
    block = marked(text).replace("\n", newline)
    found = _BLOCK.search(document)
    before = document[: found.start()] if found else document
    after = document[found.end() :] if found else ""
    if before:
        before += newline
    return before + block + after


def without_block(document: str) -> str:
    """`document` as it was before `with_block`, with all that was written in it since."""
    while END in document and (found := _BLOCK.search(document)):
        before = document[: found.start()]
        after = document[found.end() :]
        if before and after and not before.endswith("\n"):
            before += "\n"
        document = before + after
    return document
