"""Keeps a history in step with a framework's list of messages, however much of that list the framework sends."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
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
    last_result_of: str | None
    """The id of its call, if this is a result that a run ended on. The framework's list may never get it."""


class _Listed(NamedTuple):
    key: int
    entry: HostMessage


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

    def take(self, messages: Sequence[Any], step: str | None, returned: Mapping[str, HostMessage]) -> None:
        """Store what is new in the framework's list. `returned` has the open calls' results as the tools gave them."""
        messages = list(messages)
        match = self._match(messages, step)
        results = results_at_end(match.entries)
        if missing := [entry for call_id, entry in returned.items() if call_id not in results]:
            self.add(missing, ends_run=True)
            match = self._match(messages, step)
            results = results_at_end(match.entries)

        listed: deque[_Listed] = deque()
        for entry in match.entries:
            call_id = entry.message.call_id or ""
            if call_id in returned and results.get(call_id) is entry:
                entry = made_whole(entry, returned[call_id])
            listed.append(_Listed(self._key(entry.message), entry))
        keep = self._skip_known(match.start, listed)
        if keep < len(self.line):
            self._branch(keep, listed)
        else:
            self.add(entry for _, entry in listed)
        self._last_list = messages
        self._last_end = len(self.line)
        self._last_step = step

    def add(self, entries: Iterable[HostMessage], *, ends_run: bool = False) -> None:
        for entry in entries:
            self._store(entry, ends_run=ends_run)
        self._context.flush()

    def _match(self, messages: list[Any], step: str | None) -> _Match:
        """System messages at the start of the list are prompt, not history."""
        if match := self._continuation(messages):
            return match
        entries = list(dropwhile(is_system, self._dialect.read(messages)))
        return _Match(self._start_of(entries, may_repeat=self._last_step in (None, step)), entries)

    def _skip_known(self, start: int, listed: deque[_Listed]) -> int:
        """Remove from `listed` what the line has from `start` on, and return where in the line the two part."""
        for place in range(start, len(self.line)):
            stored = self.line[place]
            if listed and listed[0].key == stored.key:
                listed.popleft()
                continue
            if not stored.last_result_of:
                return place
            # The tool did run, so its result stays unless the list has another real one.
            results = takewhile(lambda other: other.entry.message.role == "tool", listed)
            version = next((other for other in results if other.entry.message.call_id == stored.last_result_of), None)
            if version:
                if version.key != stored.key and not version.entry.is_stand_in:
                    return place
                listed.remove(version)
        return len(self.line)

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
            if line[start].key == keys[0] and _starts_with(keys, line[start:]):
                return start

        if replies:  # It is another version of the conversation, and not only a new turn.
            first_place = {stored.key: place for place, stored in reversed(list(enumerate(line)))}
            for place in [*replies, *range(len(keys))]:
                if keys[place] in self._by_key:
                    return max(first_place.get(keys[place], 0) - place, 0)
        return len(line)

    def _branch(self, keep: int, listed: Sequence[_Listed]) -> None:
        """Replace the end of the line. A message that is stored already is used again."""
        kept = self.line[:keep]
        dropped = self.line[keep:]
        used = set(kept)
        listed_identities = {_identity(entry) for _, entry in listed}
        then: list[_Stored] = []
        for key, entry in listed:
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

    def _store(self, entry: HostMessage, *, ends_run: bool = False) -> _Stored:
        marks = {"key": self._key(entry.message), "identity": _identity(entry)}
        if ends_run:
            marks["ends_run"] = True
        message = self._dialect.to_store(entry, self._context.session.redact, **marks)
        return self._append(self._exchange.add(message, flush=False))

    def _append(self, record: Record) -> _Stored:
        assert record.message
        marks = record.message.extra[EXTRA]
        last_result_of = record.message.call_id if "ends_run" in marks else None
        stored = _Stored(record.number, record.path, marks["key"], marks["identity"], last_result_of)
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


def results_at_end(entries: Sequence[HostMessage]) -> dict[str, HostMessage]:
    """The results that follow the last reply with calls, by call id."""
    after = list(takewhile(lambda entry: not entry.message.calls, reversed(entries)))
    return {entry.message.call_id: entry for entry in reversed(after) if entry.message.call_id}


def made_whole(listed: HostMessage, returned: HostMessage) -> HostMessage:
    """A listed result with what the framework left out of it. One that the program has rewritten stays as it is."""
    if listed.is_stand_in:
        return replace(listed, whole=returned.whole or returned.message)
    if listed.message.text == returned.message.text:
        return replace(listed, whole=returned.whole)
    return listed


def _starts_with(keys: Sequence[int], line: Sequence[_Stored]) -> bool:
    return len(line) <= len(keys) and all(stored.key == key for stored, key in zip(line, keys, strict=False))


def _paths(line: Iterable[_Stored]) -> dict[int, str]:
    return {stored.number: stored.path for stored in line}


def _identity(entry: HostMessage) -> int | None:
    return _digest(entry.identity) if entry.identity else None


def _digest(text: str) -> int:
    """A number, since redaction could take a string of hex digits for a secret."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:7])
