"""Adding the events of a client's log to one conversation, each exactly once."""

import time
from collections import defaultdict, deque
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

from holdall.clients.block import without_block
from holdall.clients.ledger import DELETED, NOT_STORED, Ledger, digest, marks_of_erasure
from holdall.clients.logs.base import ABANDONED_AFTER_SECONDS, Event, Log, Origin, Rewind, Said
from holdall.history import Note, Session
from holdall.history.records import Entry
from holdall.messages import Message

FLUSH_AFTER_CHARACTERS = 2_000_000
FLUSH_AFTER_RECORDS = 2_000


class Archive:
    """Takes a log's events in order. `finish` stores the last of them, and `save` the ledger."""

    def __init__(self, name: str, session: Session, ledger: Ledger, log: Log, origin: Origin, holds: ExitStack) -> None:
        self.name = name
        """The name that the conversation first had, which is its ledger's."""
        self.session = session
        self.ledger = ledger
        self.added = 0
        """How many messages were new."""
        self._client = log.client
        self._origin = origin
        self._modified = log.modified
        self._holds = holds
        self._is_open = False
        self._reply: list[Said] = []
        self._results: list[Said] = []
        self._stored_already: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._staged_characters = 0
        self._staged_records = 0

    def is_new(self, event: Event) -> bool:
        return digest(event.id) not in self.ledger.numbers

    def leave_out(self, event: Event) -> None:
        self.ledger.numbers[digest(event.id)] = DELETED

    def take(self, event: Event) -> None:
        self.ledger.numbers[digest(event.id)] = NOT_STORED
        if isinstance(event, Rewind):
            self._end_round()
            self._rewind(event)
        elif event.message.role == "tool" and self._reply:
            self._results.append(event)
        elif event.message.role == "assistant":
            if self._reply and (event.reply is None or event.reply != self._reply[0].reply):
                self._end_round()
            self._reply.append(event)
        else:
            self._end_round()
            self._add(event.message, [event])

    def finish(self) -> bool:
        """Store what is left. Return False if some of it has to wait, and so must be read again next time."""
        waits = self._must_wait()
        if waits:
            self._forget(self._reply + self._results)
        else:
            self._end_round()
        if self._is_open:
            self.session.log.flush()
            self.ledger.last_number = self.session.log.next_number - 1
        return not waits

    def save(self) -> None:
        self.ledger.folder = self.session.folder
        self.ledger.save(self.session.files, self.name)

    def _must_wait(self) -> bool:
        """The rest of a reply must not come between its earlier calls and their results, while those may yet come."""
        answered = {result.message.call_id for result in self._results}
        is_live = time.time() - self._modified < ABANDONED_AFTER_SECONDS
        return is_live and self._goes_on() and not answered.issuperset(self.ledger.unanswered)

    def _goes_on(self) -> bool:
        """Whether the reply at hand is the rest of one that an earlier sync stored."""
        return bool(self._reply and self._reply[0].reply and self._reply[0].reply == self.ledger.last_reply)

    def _end_round(self) -> None:
        """Store a reply as one message and then its results, though the log has them piece by piece and mixed."""
        if not self._reply:
            return
        reply = self._joined_reply()
        names = {call.id: call.name for call in reply.calls}
        for result in self._results:
            if result.message.call_id not in names:  # it answers a call that an earlier sync stored
                self._add(result.message, [result])
        if reply.parts:
            self.ledger.has_usage = bool(reply.usage) or (self._goes_on() and self.ledger.has_usage)
            self.ledger.last_reply = self._reply[0].reply
            self.ledger.unanswered = list(names)
            self._add(reply, self._reply)
        else:
            self._forget(self._reply)  # so that its usage is taken again, if its content comes later
        for result in self._results:
            if result.message.call_id in names:
                self._add(replace(result.message, name=names[result.message.call_id]), [result])
        self._reply = []
        self._results = []

    def _joined_reply(self) -> Message:
        pieces = [said.message for said in self._reply]
        usage = next((piece.usage for piece in reversed(pieces) if piece.usage), None)
        if self._goes_on() and self.ledger.has_usage:
            usage = None
        parts = tuple(part for piece in pieces for part in piece.parts)
        return replace(pieces[0], parts=parts, usage=usage, truncated=any(piece.truncated for piece in pieces))

    def _forget(self, pieces: list[Said]) -> None:
        for piece in pieces:
            self.ledger.numbers.pop(digest(piece.id), None)

    def _add(self, message: Message, pieces: list[Said]) -> None:
        at = self._time(pieces[0].at)
        if message.synthetic:
            # The client was given the memory of that day. A fact that is forgotten since must not come back this way.
            message = message.map_text(without_block)
            if not message.media and not message.text.strip():
                return
        if message.role == "developer":
            # As a message, the client's own system prompt would be sent to any model that takes the conversation on.
            self._store(Note("client_prompt", text=message.text), at)
            return
        number = self._store(replace(message, timestamp=at), at)
        self.ledger.in_view.append(number)
        marks = marks_of_erasure(message)
        if marks and not any(piece.is_erased for piece in pieces):
            self.ledger.quoted_marks[str(number)] = marks
        if message.call_id in self.ledger.unanswered:
            self.ledger.unanswered.remove(message.call_id)
        for piece in pieces:
            self.ledger.numbers[digest(piece.id)] = number

    def _rewind(self, rewind: Rewind) -> None:
        first_dropped = self.ledger.numbers.get(digest(rewind.first_dropped))
        if first_dropped is None or first_dropped not in self.ledger.in_view:
            return
        at = self._time(rewind.at)
        self._open(at)
        self.ledger.in_view = [number for number in self.ledger.in_view if number < first_dropped]
        parts = [path.rpartition("/")[2] for path in self.session.log.look()]
        self._store(Note("revision", {"before": list(self.ledger.in_view), "parts": parts}), at)

    def _store(self, entry: Entry, at: str) -> int:
        self._open(at)
        if numbers := self._stored_already.get((at, _kind(entry))):
            return numbers.popleft()
        number = self.session.stage(entry, at=at).number
        if isinstance(entry, Message):
            self.added += 1
            self._staged_characters += sum(len(media.data) for media in entry.media)
        self._staged_characters += len(entry.text)
        self._staged_records += 1
        if self._staged_characters > FLUSH_AFTER_CHARACTERS or self._staged_records > FLUSH_AFTER_RECORDS:
            self.session.log.flush()
            self._staged_characters = 0
            self._staged_records = 0
        return number

    def _open(self, at: str) -> None:
        """Hold the conversation. That waits for its first new record, since holding makes a deleted one's folder."""
        if self._is_open:
            return
        self._holds.enter_context(self.session.hold())
        self._is_open = True
        last_number = self.session.log.next_number - 1
        if last_number < self.ledger.last_number:  # it was deleted, and only what comes now is archived
            self.ledger.numbers = dict.fromkeys(self.ledger.numbers, DELETED)
            self.ledger.quoted_marks = {}
            self.ledger.in_view = []
            self.ledger.last_number = 0
        if last_number > self.ledger.last_number:  # a sync may have been stopped before it wrote its ledger
            for record in self.session.log.after(self.ledger.last_number):
                self._stored_already[record.at, _kind(record.entry)].append(record.number)
        if last_number == 0:
            self.session.stage(self._origin_note(), at=at)

    def _origin_note(self) -> Note:
        """The project's folder is the note's text, so that `redact` sees it."""
        return Note("origin", {"client": self._client, "id": self._origin.id}, self._origin.project)

    def _time(self, given: str | None) -> str:
        """A time in UTC. A record that has none gets that of the one before it."""
        try:
            moment = datetime.fromisoformat(given or "").astimezone(UTC)
        except (ValueError, TypeError, OverflowError):
            if self.ledger.last_time:
                return self.ledger.last_time
            moment = datetime.fromtimestamp(self._modified, UTC)
        self.ledger.last_time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return self.ledger.last_time


def _kind(entry: Entry) -> str:
    return entry.kind if isinstance(entry, Note) else entry.role
