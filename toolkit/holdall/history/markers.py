"""The comments that give a history file its structure. No text is ever written so that it looks like one."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from holdall.errors import InvalidInput
from holdall.history.escaping import CONTROL
from holdall.history.shapes import check
from holdall.messages import Json

PREFIX = "<!-- holdall:"
HEADING = "## "
CALL_LABEL = "Calls **"

_MARKER = re.compile(r"\n<!-- holdall:([a-z_]+)(?: (.*))? -->[ \t]*(?=\n|\Z)")


class _Encoder(json.JSONEncoder):
    def default(self, o: object) -> object:
        if isinstance(o, Mapping):
            return dict(o)
        return super().default(o)


_ENCODER = _Encoder(ensure_ascii=False, separators=(",", ":"))


class Section(NamedTuple):
    """A marker, and all that follows it up to the next."""

    kind: str
    """Empty for what stands before a file's first marker."""
    json: str | None
    body: str
    """It starts with the line break that ends the marker."""
    line: int
    """The marker's line, counted from 1."""

    def values(self) -> dict[str, Any]:
        """What the marker holds. Raise `ValueError` or `TypeError` if it is damaged."""
        values: dict[str, Any] = json.loads(self.json or "")
        check(self.kind, values)
        return values

    def block(self) -> str:
        """The body without its heading or label."""
        block = self.body.strip("\n")
        label = CALL_LABEL if self.kind == "call" else HEADING
        if self.kind != "text" and block.startswith(label):
            return block.partition("\n")[2].lstrip("\n")
        return block


def marker(kind: str, values: Json) -> str:
    """One line. Values that are None are left out."""
    stated = {key: value for key, value in values.items() if value is not None}
    try:
        check(kind, stated)
        return f"{PREFIX}{kind} {to_json(stated)} -->\n"
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"Only JSON values can be stored in a history: {error}") from None


def to_json(values: object) -> str:
    """JSON that cannot end a comment or break a line."""
    text = CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", _ENCODER.encode(values))
    return text.replace("<", "\\u003c").replace(">", "\\u003e")


def decode(data: bytes) -> str:
    """A part's text, however an editor saved it."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def sections(text: str) -> Iterator[Section]:
    preamble, *pieces = _MARKER.split("\n" + text)
    yield Section("", None, preamble, 0)
    line = preamble.count("\n")
    for kind, values, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        line += 1
        yield Section(kind, values, body, line)
        line += body.count("\n")
