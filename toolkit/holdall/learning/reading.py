"""Which messages have not been learnt from, and how they are put before the model."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from holdall.errors import InvalidInput, NotFound
from holdall.history import Session
from holdall.history.records import Record
from holdall.messages import Message
from holdall.search.passages import message_date
from holdall.storage.paths import CHANGES, HISTORY, join, parent_of
from holdall.tokens import count, cut
from holdall.workspace import Workspace

BOOKMARKS = join(CHANGES, "learnt.jsonl")

_USER_CHARACTERS = 4_000
_REPLY_CHARACTERS = 1_000
_CALL_CHARACTERS = 300
_ERROR_CHARACTERS = 200
_RESULT_CHARACTERS = 60
"""What people say matters most, and a tool's result least."""
_OPENING_CHARACTERS = 150
_RECORDS_BEFORE_OPENING = 10


class Bookmark(NamedTuple):
    """How far a conversation has been learnt from. It holds none of its text."""

    conversation: str
    number: int
    at: str
    """When that message was stored, which tells it from one of a later conversation with the same name."""
    size: int
    """The bytes of the conversation's files once all is read, so that an unchanged one need not be opened."""


class Said(NamedTuple):
    bookmark: Bookmark
    day: str
    speaker: str
    text: str
    """As the history has it, to check quotes against."""
    shown: str

    @property
    def place(self) -> str:
        return f"{self.bookmark.conversation}#{self.bookmark.number}"


class Reading:
    def __init__(self, workspace: Workspace, *, again: bool) -> None:
        self._workspace = workspace
        self._bookmarks = {} if again else _parse_bookmarks(self._stored_bookmarks())
        self._sizes: defaultdict[str, int] = defaultdict(int)
        self._changed: defaultdict[str, float] = defaultdict(float)
        for info in workspace.storage.walk(HISTORY):
            folder = parent_of(info.path)
            self._sizes[folder] += info.size
            self._changed[folder] = max(self._changed[folder], info.modified or 0)
        sessions = map(workspace.session, workspace.sessions())
        self._sessions = sorted(sessions, key=lambda session: self._changed[session.folder])

    def batches(self, tokens: int) -> Iterator[list[Said]]:
        """The new messages, oldest conversation first. A batch holds several, so that a model sees what recurs."""
        batch: list[Said] = []
        room = tokens
        for session in self._sessions:
            for said in self._new_in(session):
                said = said._replace(shown=cut(said.shown, tokens // 2))
                size = count(said.shown) + 1
                if size > room:
                    yield batch
                    batch = []
                    room = tokens
                batch.append(said)
                room -= size
        if batch:
            yield batch

    def mark(self, batch: list[Said]) -> None:
        """Note that a batch has been learnt from."""
        reached = {said.bookmark.conversation: said.bookmark for said in batch}

        def updated(before: bytes | None) -> bytes:
            bookmarks = _parse_bookmarks(before or b"") | reached
            return "".join(json.dumps(bookmark._asdict()) + "\n" for bookmark in bookmarks.values()).encode()

        self._workspace.memory.records.update(BOOKMARKS, updated)
        self._bookmarks |= reached

    def earlier_requests(self, most: int) -> list[str]:
        """How the latest conversations that were learnt from began."""
        learnt = [session for session in self._sessions if session.name in self._bookmarks]
        openings = []
        for session in learnt[-most:]:
            for record in islice(session.records(), _RECORDS_BEFORE_OPENING):
                if record.message and record.message.role == "user" and not record.message.synthetic:
                    openings.append(" ".join(record.message.text[:_OPENING_CHARACTERS].split()))
                    break
        return openings

    def _new_in(self, session: Session) -> list[Said]:
        size = self._sizes[session.folder]
        bookmark = self._bookmarks.get(session.name)
        if bookmark and bookmark.size == size:
            return []
        if session.parent:  # In a subagent's conversation, the user's part is written by a model.
            return []
        records = list(session.records())
        if bookmark and any((record.number, record.at) == (bookmark.number, bookmark.at) for record in records):
            records = [record for record in records if record.number > bookmark.number]
        found = [said for record in records if (said := self._said(session, record))]
        if found:
            found[-1] = found[-1]._replace(bookmark=found[-1].bookmark._replace(size=size))
        return found

    def _said(self, session: Session, record: Record) -> Said | None:
        message = record.message
        if message is None or message.synthetic or message.role in ("system", "developer"):
            return None
        day = message_date(record, message, self._workspace.timezone) or ""
        text = "\n".join([message.text, *(f"{call.name} {call.arguments}" for call in message.calls)])
        speaker = "a tool" if message.role == "tool" else f"the {message.role}"
        return Said(Bookmark(session.name, record.number, record.at, 0), day, speaker, text, _shown(message))

    def _stored_bookmarks(self) -> bytes:
        try:
            return self._workspace.memory.records.read(BOOKMARKS)
        except NotFound:
            return b""


def transcript(batch: list[Said]) -> str:
    lines = []
    heading = None
    for said in batch:
        if heading != (said.bookmark.conversation, said.day):
            heading = (said.bookmark.conversation, said.day)
            lines.append(f"\n## Conversation {json.dumps(said.bookmark.conversation)}, on {said.day}")
        lines.append(said.shown)
    return "\n".join(lines).strip()


def _shown(message: Message) -> str:
    """Lines after the first are indented, so that no text can pass for another speaker's."""
    if message.role == "user":
        entries = [f"USER: {_clipped(message.text, _USER_CHARACTERS)}"]
    elif message.role == "tool" and message.is_error:
        entries = [f"TOOL ERROR: {_clipped(message.text, _ERROR_CHARACTERS)}"]
    elif message.role == "tool":
        entries = [f"TOOL RESULT: {_clipped(message.text, _RESULT_CHARACTERS)}"]
    else:
        entries = [f"TOOL CALL: {call.name} {_clipped(call.arguments, _CALL_CHARACTERS)}" for call in message.calls]
        if message.text or not entries:
            entries.insert(0, f"ASSISTANT: {_clipped(message.text, _REPLY_CHARACTERS)}")
    return "\n".join("\n  ".join(entry.splitlines()) for entry in entries)


def _clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [...] {text[-most // 2 :]}"


def _parse_bookmarks(data: bytes) -> dict[str, Bookmark]:
    try:
        bookmarks = [Bookmark(**json.loads(line)) for line in data.splitlines() if line.strip()]
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{BOOKMARKS} cannot be read ({error}). Delete it to learn from the start.") from None
    return {bookmark.conversation: bookmark for bookmark in bookmarks}
