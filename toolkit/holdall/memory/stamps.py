"""The comment at the end of a fact: when and where it was learnt, and how long it holds.

- Sister visits on 2027-01-08. <!-- 2027-01-02, in monday#12, until 2027-01-09 -->
"""

import re
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

_SHOWN = re.compile(r" \((?:noted [\d-]{10}(?:, until [\d-]{10})?|until [\d-]{10})\)\s*\Z")
_UNSAFE = re.compile(r"[%,<>#|\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Stamp(NamedTuple):
    """When a fact was saved, where it came from, and how long it holds."""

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
    return _split_stamps(line)


@lru_cache(maxsize=32_768)
def _split_stamps(line: str) -> tuple[str, Stamp]:
    """Cached, because each edit of a large file would otherwise read all its stamps again."""
    text, last = _split_last_stamp(line)
    if last is None:
        return line, NO_STAMP
    text, earlier = _split_last_stamp(text)
    if earlier is None:
        return text, last
    return text, earlier._replace(**{name: value for name, value in last._asdict().items() if value})


def _split_last_stamp(line: str) -> tuple[str, Stamp | None]:
    text, opening, comment = line.rstrip().rpartition("<!--")
    if opening and comment.endswith("-->"):
        stamp = parse_stamp(comment.removesuffix("-->"))
        if stamp:
            return text.rstrip(" \t"), stamp
    return line, None


def without_stamp(text: str) -> str:
    """`text` with no stamp, as stored or as shown. A model copies either with the fact."""
    text = split_stamp(text)[0]
    return _SHOWN.sub("", text) if ")" in text else text


def parse_stamp(comment: str) -> Stamp | None:
    """None for any other comment. Only a stamp that starts with a date can name a source."""
    fields: dict[str, Any] = {}
    try:
        for item in comment.split(","):
            word, _, value = item.strip().partition(" ")
            word = word.lower().removesuffix(":")
            if word == "always" and not value:
                fields["always"] = True
            elif word in ("until", "expires"):
                fields["until"] = date.fromisoformat(value.strip())
            elif word == "in" and "noted" in fields:
                name, _, number = value.partition("#")
                fields["conversation"] = unquote(name)
                fields["message"] = int(number) if number else None
            elif word in ("via", "replaces") and "noted" in fields:
                fields[word] = unquote(value)
            else:
                fields["noted"] = date.fromisoformat(item.strip())
    except ValueError:
        return None
    return Stamp(**fields)


def _escaped(text: str) -> str:
    """So that a name can end neither its item, nor the comment, nor the line."""
    return _UNSAFE.sub(lambda found: quote(found[0], safe=""), text)
