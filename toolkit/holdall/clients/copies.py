"""Messages that a client copied into a new log, as it does when a conversation is forked or resumed.

If the user has deleted or erased the original since, the copy must not bring it back.
"""

from dataclasses import replace

from holdall.clients.ledger import NOT_STORED, Index, Ledger, digest
from holdall.clients.logs.base import Event, Said
from holdall.history import Record, Session
from holdall.history.extent import ERASED
from holdall.messages import Message
from holdall.workspace import Workspace

MAX_ORIGINALS = 8
"""Of the conversations that start alike, this many are compared with a new one."""
_UNIQUE_ID_LENGTH = 24
"""A shorter id, such as a counter, may be the same in two logs by chance."""


def note_opening(first: Event, name: str, index: Index) -> list[str]:
    """Note how the conversation `name` starts, and return the others that start the same way."""
    if not isinstance(first, Said) or len(first.id) < _UNIQUE_ID_LENGTH:
        return []
    alike = index.openings.setdefault(digest(f"{first.id} {first.at} {len(first.message.text)}"), [])
    others = [other for other in alike if other != name]
    if name not in alike and len(alike) < MAX_ORIGINALS:
        alike.append(name)
    return others


class Removals:
    """What the user has deleted or erased in archived conversations. Each is looked at once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._found: dict[str, dict[str, Message | None]] = {}

    def applied(self, event: Event, originals: list[str]) -> Event | None:
        """`event` as it now is in the `originals`, or None if it is gone from them."""
        for name in originals:
            if name not in self._found:
                self._found[name] = _removals(self._workspace.session(name))
            removals = self._found[name]
            if removals and isinstance(event, Said) and digest(event.id) in removals:
                message = removals[digest(event.id)]
                return replace(event, message=message) if message else None
        return event


def _removals(session: Session) -> dict[str, Message | None]:
    """By the digest of an id: the message as it is after an erasure, or None if it was deleted."""
    intact = {NOT_STORED}
    erased: dict[int, Message] = {}
    for record in session.records():
        if message := _after_erasure(session, record):
            erased[record.number] = message
        else:
            intact.add(record.number)
    numbers = Ledger.load(session.files, session.name).numbers
    # A reply has an id for each of its pieces. The first piece gets the whole message, and the others nothing.
    return {id: erased.pop(number, None) for id, number in numbers.items() if number not in intact}


def _after_erasure(session: Session, record: Record) -> Message | None:
    if not record.message:
        return None
    message = session.attachments.restore(record.message)
    return message if ERASED in repr(message) else None
