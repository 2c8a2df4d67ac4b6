"""How text stands in a history file, so that it reads as Markdown, stays text, and comes back exactly."""

import re

# What an editor or a terminal would change or act on.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

_IMITATION = re.compile(r"<(?=!-- holdall:)|&(?=#x[0-9A-F]{4};)")
_REFERENCE = re.compile(r"&#x([0-9A-F]{4});")
_FENCED = re.compile(r"(`{3,})\w*[ \t]*\n(?:(.*)\n)?\1[ \t]*", re.DOTALL)
_NOT_PROSE = re.compile(
    r"""
      < | !\[ | &\#                      # HTML, an image or a character reference
    | ^[ \t>*+\-\d.)]*(?:\#|```|~~~)     # a heading or a fence, also inside a quote or a list
    | ^[ \t>]*[-=]+[ \t]*$               # a line that makes the one above it a heading
    """,
    re.MULTILINE | re.VERBOSE,
)
_LABEL_CHARACTERS = 80


def fenced(text: str) -> str:
    """`text` in a block that it cannot close, so that it cannot pass for what stands around it."""
    longest = max((len(run) for run in re.findall("```+", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}\n{text}\n{fence}"


def is_fenced(block: str) -> bool:
    return _FENCED.fullmatch(block) is not None


def is_verbatim(text: str) -> bool:
    """Whether the file holds `text` character for character."""
    return _escape(text) == text


def to_block(text: str, *, prose: bool) -> str:
    """Prose that Markdown shows as it is stands bare. All else goes in a fence."""
    escaped = _escape(text)
    if prose and text and text == text.strip() and not _NOT_PROSE.search(escaped):
        return f"{escaped}\n"
    return f"{fenced(escaped)}\n"


def from_block(block: str) -> str | None:
    """The text that `to_block` was given. None if there is no block, which differs from a fence around no text."""
    if not block:
        return None
    fence = _FENCED.fullmatch(block)
    if fence:
        block = fence[2] or ""
    return _REFERENCE.sub(lambda found: chr(int(found[1], 16)), block)


def label(text: str) -> str:
    """`text` as it may stand in a heading. Nothing is read back from there."""
    return re.sub(r"[^\w .,:/@+-]", "_", text[:_LABEL_CHARACTERS])


def _escape(text: str) -> str:
    if "<!-- holdall:" in text or "&#x" in text:  # These are rare, and this test is quicker than the pattern.
        text = _IMITATION.sub(_as_reference, text)
    return CONTROL.sub(_as_reference, text)


def _as_reference(found: re.Match[str]) -> str:
    return f"&#x{ord(found[0]):04X};"
