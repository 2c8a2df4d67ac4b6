"""Keeps a history in step with a framework's message list, however much of that the framework sends."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from holdall.context import Context
from holdall.formats.arguments import as_object
from holdall.history import Note, Record
from holdall.integrations.frameworks.originals import EXTRA, Dialect, Listed
from holdall.messages import Message


class _Stored(NamedTuple):
    number: int
    path: str
    key: int
    """Stands for its content."""
    identity: int | None


class Mirror:
    """`line` is the conversation as the framework last had it. Versions that it has left stay in the history."""

    def __init__(self, context: Context, dialect: Dialect) -> None:
        self.context, self.dialect = context, dialect
        self.line: list[_Stored] = []
        self._by_key: dict[int, list[_Stored]] = defaultdict(list)
        self._by_identity: dict[int | None, _Stored] = {}
        self._last: list[Any] = []  # the framework's list at the last call
        self._end = 0  # where in `line` it ended
        self._step: str | None = None
        stored: dict[int, _Stored] = {}
        for record in context.session.records():
            if record.message and EXTRA in record.message.extra:
                stored[record.number] = self._append(record)
            elif record.note and record.note.kind == "branch":
                data = record.note.data
                self.line[data["keep"] :] = [stored[number] for number in data["then"] if number in stored]

    def take(self, messages: Sequence[Any], step: str | None) -> None:
        """Store what is new in the framework's list. System messages at its start are prompt, not history.

        `step` stays the same when the framework repeats a model call, if it has such an id.
        """
        messages = list(messages)
        if not (found := self._continued(messages)):
            listed = list(dropwhile(is_system, self.dialect.read(messages)))
            found = self._start(listed, may_repeat=self._step in (None, step)), listed
        start, listed = found
        keys = [self._key(entry.message) for entry in listed]
        same = _common(self.line[start:], keys)
        if start + same < len(self.line):
            self._branch(start + same, listed[same:], keys[same:])
        else:
            self.add(listed[same:])
        self._last, self._end, self._step = messages, len(self.line), step

    def add(self, listed: Iterable[Listed]) -> None:
        for entry in listed:
            self._store(entry)
        self.context.flush()

    def _continued(self, messages: list[Any]) -> tuple[int, list[Listed]] | None:
        """If the list is the last one and more, only its end is read: where that starts in `line`, and the end."""
        known = len(self._last)
        if not known or messages[:known] != self._last:  # the same objects compare at once
            return None
        new = list(self.dialect.read(messages[known:]))
        if not new or new[0].message.role != "assistant":
            return None
        if all(entry.message.role != "user" for entry in new):
            return self._end, new
        # Between turns, messages may have been changed in place. Those that may be in view are read again.
        if (back := known - len(self.context.view.items) - 2) > 0:
            _, *listed = self.dialect.read(messages[back:])  # the first may be half of a reply
            start = self._end + len(new) - len(listed)
            if 0 <= start < self._end and self.line[start].key == self._key(listed[0].message):
                return start, listed
        return None

    def _start(self, listed: list[Listed], *, may_repeat: bool) -> int:
        """Where in `line` the list begins."""
        line, keys = self.line, [self._key(entry.message) for entry in listed]
        first = listed and listed[0].identity and self._by_identity.get(_identity(listed[0]))
        replies = [place for place, entry in enumerate(listed) if entry.message.role == "assistant"]
        # One and the same object may also be sent again as a new turn.
        if first and (replies or may_repeat or first.key != keys[0]) and first in line:
            return line.index(first)
        # It goes on from the end of the line. Where it has replies, the user's words alone do not prove that.
        for start in range(max(len(line) - len(keys), 0), len(line) - (replies[0] if replies else 0)):
            if line[start].key == keys[0] and _common(line[start:], keys) == len(line) - start:
                return start
        if replies:  # another version of the conversation, and not only a new turn
            places = {stored.key: place for place, stored in reversed(list(enumerate(line)))}
            for place in [*replies, *range(len(keys))]:
                if keys[place] in self._by_key:
                    return max(places.get(keys[place], 0) - place, 0)
        return len(line)

    def _branch(self, keep: int, listed: list[Listed], keys: list[int]) -> None:
        """Replace the end of the line. A message that is stored already is used again."""
        kept, dropped = self.line[:keep], self.line[keep:]
        used, then, claimed = set(kept), list[_Stored](), set(map(_identity, listed))
        for entry, key in zip(listed, keys, strict=True):
            free = (stored for stored in self._by_key.get(key, ()) if stored not in used)
            again = next((s for s in free if s.identity == _identity(entry) or s.identity not in claimed), None)
            then.append(again or self._store(entry))
            used.add(then[-1])
        self.line = kept + then
        self.context.session.stage(Note("branch", {"keep": keep, "then": [stored.number for stored in then]}))
        self.context.revise(_paths(kept), _paths(dropped), _paths(then))

    def _store(self, entry: Listed) -> _Stored:
        message = self.dialect.to_store(entry, key=self._key(entry.message), identity=_identity(entry))
        return self._append(self.context.add(message, flush=False)[0])

    def _append(self, record: Record) -> _Stored:
        assert record.message
        marks = record.message.extra[EXTRA]
        self.line.append(stored := _Stored(record.number, record.path, marks["key"], marks["identity"]))
        self._by_key[stored.key].append(stored)
        self._by_identity[stored.identity] = stored
        return stored

    def _key(self, message: Message) -> int:
        if redact := self.context.session.redact:  # a short secret could be guessed from its digest
            message = message.map_text(redact)
        calls = [(call.id, call.name, as_object(call.arguments)) for call in message.calls]
        media = [part.url or hashlib.sha256(part.data).hexdigest() for part in message.media]
        return _digest(json.dumps([message.role, message.text, message.call_id, calls, media], sort_keys=True))


def is_system(entry: Listed) -> bool:
    return entry.message.role in ("system", "developer")


def _common(line: Iterable[_Stored], keys: Iterable[int]) -> int:
    return sum(takewhile(bool, (stored.key == key for stored, key in zip(line, keys, strict=False))))


def _paths(line: Iterable[_Stored]) -> dict[int, str]:
    return {stored.number: stored.path for stored in line}


def _identity(entry: Listed) -> int | None:
    return _digest(entry.identity) if entry.identity else None


def _digest(text: str) -> int:
    """A number, since redaction could take a string of hex digits for a secret."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:7])
