"""The comment at the end of a fact: when and where it was learnt, and how long it holds.

- Sister visits on 2027-01-08. <!-- 2027-01-02, in monday#12, until 2027-01-09 -->
"""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

COMMENT = re.compile(r"(?<![ \t])[ \t]*<!--((?:(?!<!--|-->).)*)-->")
_LAST_COMMENT = re.compile(COMMENT.pattern + r"\s*\Z")
_SHOWN = re.compile(r" \((?:noted [\d-]{10}(?:, until [\d-]{10})?|until [\d-]{10})\)\s*\Z")
_UNSAFE = re.compile(r"[%,<>#|\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Stamp(NamedTuple):
    noted: date | None = None
    conversation: str | None = None
    message: int | None = None
    """The number of the message that the fact rests on."""
    via: str | None = None
    """The tool whose result the fact rests on."""
    replaces: str | None = None
    """On an unconfirmed fact: the id of the fact that it takes the place of, once it is confirmed."""
    until: date | None = None
    """The last day on which the fact holds."""
    always: bool = False
    """The fact stays in the prompt when memory is over its budget."""

    @property
    def place(self) -> str:
        """The conversation and message, as in `monday#12`."""
        if self.conversation and self.message:
            return f"{self.conversation}#{self.message}"
        return self.conversation or ""

    def has_expired(self, today: date) -> bool:
        return self.until is not None and self.until < today

    def comment(self) -> str:
        """As the file holds it, with a space before it."""
        items = []
        if self.noted:
            items.append(str(self.noted))
        if self.conversation:
            items.append("in " + self._replace(conversation=_escaped(self.conversation)).place)
        if self.via:
            items.append(f"via {_escaped(self.via)}")
        if self.replaces:
            items.append(f"replaces {self.replaces}")
        if self.until:
            items.append(f"until {self.until}")
        if self.always:
            items.append("always")
        return f" <!-- {', '.join(items)} -->" if items else ""

    def shown(self) -> str:
        """As a model sees it, with a space before it."""
        items = []
        if self.noted:
            items.append(f"noted {self.noted}")
        if self.until:
            items.append(f"until {self.until}")
        return f" ({', '.join(items)})" if items else ""


NO_STAMP = Stamp()


def split_stamp(line: str) -> tuple[str, Stamp]:
    """A line without its stamp, and the stamp. Two stamps, such as a person's after Holdall's, count as one."""
    if "-->" not in line:
        return line, NO_STAMP
    last = _LAST_COMMENT.search(line)
    stamp = parse_stamp(last[1]) if last else None
    if not last or not stamp:
        return line, NO_STAMP
    text = line[: last.start()]
    earlier = _LAST_COMMENT.search(text) if "-->" in text else None
    first = parse_stamp(earlier[1]) if earlier else None
    if earlier and first:
        return text[: earlier.start()], first._replace(**{k: v for k, v in stamp._asdict().items() if v})
    return text, stamp


def without_stamp(text: str) -> str:
    """`text` with no stamp, as stored or as shown. A model copies either with the fact."""
    return _SHOWN.sub("", split_stamp(text)[0])


@lru_cache(maxsize=1024)
def parse_stamp(comment: str) -> Stamp | None:
    """None for any other comment. Only a stamp that starts with a date can name a source."""
    stamp = NO_STAMP
    try:
        for item in comment.split(","):
            word, _, value = item.strip().partition(" ")
            word = word.lower().removesuffix(":")
            if word == "always" and not value:
                stamp = stamp._replace(always=True)
            elif word in ("until", "expires"):
                stamp = stamp._replace(until=date.fromisoformat(value.strip()))
            elif word == "in" and stamp.noted:
                name, _, number = value.partition("#")
                stamp = stamp._replace(conversation=unquote(name), message=int(number) if number else None)
            elif word == "via" and stamp.noted:
                stamp = stamp._replace(via=unquote(value))
            elif word == "replaces" and stamp.noted:
                stamp = stamp._replace(replaces=value)
            else:
                stamp = stamp._replace(noted=date.fromisoformat(item.strip()))
    except ValueError:
        return None
    return stamp


def _escaped(text: str) -> str:
    """So that a name can end neither its item, nor the comment, nor the line."""
    return _UNSAFE.sub(lambda found: quote(found[0], safe=""), text)
