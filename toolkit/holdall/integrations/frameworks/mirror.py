"""Keeps a history in step with a framework's list of messages, however much of that list the framework sends."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

from holdall.context import Exchange
from holdall.formats.arguments import as_object
from holdall.history import Record
from holdall.history.notes import BranchNote, read_note
from holdall.integrations.frameworks.originals import EXTRA, Dialect, HostMessage
from holdall.messages import Message


class _Stored(NamedTuple):
    number: int
    path: str
    key: int
    """A digest of its content."""
    identity: int | None
    """A digest of the framework's id for it."""


class _Match(NamedTuple):
    """Some messages of the framework's list, and where in the line the first of them belongs."""

    start: int
    entries: list[HostMessage]


class Mirror:
    """`line` is the conversation as the framework last had it. Versions that it has left stay in the history."""

    def __init__(self, exchange: Exchange, dialect: Dialect) -> None:
        self.line: list[_Stored] = []
        self._exchange = exchange
        self._context = exchange.context
        self._dialect = dialect
        self._by_key: dict[int, list[_Stored]] = defaultdict(list)
        self._by_identity: dict[int | None, _Stored] = {}
        self._last_list: list[Any] = []
        self._last_end = 0  # Where in the line that list ended.
        self._last_step: str | None = None
        self._read_history()

    def take(self, messages: Sequence[Any], step: str | None) -> None:
        """Store what is new in the framework's list. System messages at its start are prompt, not history."""
        messages = list(messages)
        match = self._continuation(messages)
        if match is None:
            entries = list(dropwhile(is_system, self._dialect.read(messages)))
            match = _Match(self._start_of(entries, may_repeat=self._last_step in (None, step)), entries)
        keys = [self._key(entry.message) for entry in match.entries]
        known = _common_length(self.line[match.start :], keys)
        if match.start + known < len(self.line):
            self._branch(match.start + known, match.entries[known:], keys[known:])
        else:
            self.add(match.entries[known:])
        self._last_list = messages
        self._last_end = len(self.line)
        self._last_step = step

    def add(self, entries: Iterable[HostMessage]) -> None:
        for entry in entries:
            self._store(entry)
        self._context.flush()

    def _read_history(self) -> None:
        by_number: dict[int, _Stored] = {}
        for record in self._context.session.records():
            note = read_note(record.note)
            if record.message and EXTRA in record.message.extra:
                by_number[record.number] = self._append(record)
            elif isinstance(note, BranchNote):
                self.line[note.keep :] = [by_number[number] for number in note.then if number in by_number]

    def _continuation(self, messages: list[Any]) -> _Match | None:
        """The end of the list, if it is the last one and more. Then the rest need not be read."""
        known = len(self._last_list)
        if not known or messages[:known] != self._last_list:  # The same objects compare at once.
            return None
        new = list(self._dialect.read(messages[known:]))
        if not new or new[0].message.role != "assistant":
            return None
        if all(entry.message.role != "user" for entry in new):
            return _Match(self._last_end, new)

        # Between turns, messages may have been changed in place. Those that may be in view are read again.
        first_to_read = known - len(self._context.view.items) - 2
        if first_to_read <= 0:
            return None
        entries = list(self._dialect.read(messages[first_to_read:]))[1:]  # The first may be half of a reply.
        start = self._last_end + len(new) - len(entries)
        if 0 <= start < self._last_end and self.line[start].key == self._key(entries[0].message):
            return _Match(start, entries)
        return None

    def _start_of(self, entries: list[HostMessage], *, may_repeat: bool) -> int:
        """Where in the line a whole list begins."""
        line = self.line
        keys = [self._key(entry.message) for entry in entries]
        replies = [place for place, entry in enumerate(entries) if entry.message.role == "assistant"]

        first = self._by_identity.get(_identity(entries[0])) if entries and entries[0].identity else None
        # One and the same object may also be sent again as a new turn.
        if first and first in line and (replies or may_repeat or first.key != keys[0]):
            return line.index(first)

        # It may go on from the end of the line. If it has replies, the user's words alone do not prove that.
        shortest_overlap = replies[0] if replies else 0
        for start in range(max(len(line) - len(keys), 0), len(line) - shortest_overlap):
            if line[start].key == keys[0] and _common_length(line[start:], keys) == len(line) - start:
                return start

        if replies:  # It is another version of the conversation, and not only a new turn.
            first_place = {stored.key: place for place, stored in reversed(list(enumerate(line)))}
            for place in [*replies, *range(len(keys))]:
                if keys[place] in self._by_key:
                    return max(first_place.get(keys[place], 0) - place, 0)
        return len(line)

    def _branch(self, keep: int, entries: list[HostMessage], keys: list[int]) -> None:
        """Replace the end of the line. A message that is stored already is used again."""
        kept = self.line[:keep]
        dropped = self.line[keep:]
        used = set(kept)
        listed_identities = set(map(_identity, entries))
        then: list[_Stored] = []
        for entry, key in zip(entries, keys, strict=True):
            usable = [
                stored
                for stored in self._by_key.get(key, ())
                if stored not in used
                and (stored.identity == _identity(entry) or stored.identity not in listed_identities)
            ]
            then.append(usable[0] if usable else self._store(entry))
            used.add(then[-1])
        self.line = kept + then
        self._context.record(BranchNote(keep, tuple(stored.number for stored in then)), flush=False)
        self._context.revise(_paths(kept), _paths(dropped), _paths(then))

    def _store(self, entry: HostMessage) -> _Stored:
        message = self._dialect.to_store(entry, key=self._key(entry.message), identity=_identity(entry))
        return self._append(self._exchange.add(message, flush=False))

    def _append(self, record: Record) -> _Stored:
        assert record.message
        marks = record.message.extra[EXTRA]
        stored = _Stored(record.number, record.path, marks["key"], marks["identity"])
        self.line.append(stored)
        self._by_key[stored.key].append(stored)
        self._by_identity[stored.identity] = stored
        return stored

    def _key(self, message: Message) -> int:
        if redact := self._context.session.redact:  # A short secret could be guessed from its digest.
            message = message.map_text(redact)
        calls = [(call.id, call.name, as_object(call.arguments)) for call in message.calls]
        media = [part.url or hashlib.sha256(part.data).hexdigest() for part in message.media]
        return _digest(json.dumps([message.role, message.text, message.call_id, calls, media], sort_keys=True))


def is_system(entry: HostMessage) -> bool:
    return entry.message.role in ("system", "developer")


def _common_length(line: Iterable[_Stored], keys: Iterable[int]) -> int:
    length = 0
    for stored, key in zip(line, keys, strict=False):
        if stored.key != key:
            break
        length += 1
    return length


def _paths(line: Iterable[_Stored]) -> dict[int, str]:
    return {stored.number: stored.path for stored in line}


def _identity(entry: HostMessage) -> int | None:
    return _digest(entry.identity) if entry.identity else None


def _digest(text: str) -> int:
    """A number, since redaction could take a string of hex digits for a secret."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:7])
