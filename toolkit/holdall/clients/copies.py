"""Text that a client copied to a new place, as it does when a conversation is forked, resumed or compacted.

If the user has deleted or erased the original since, the copy must not bring it back. No text is kept to compare with:
a copy is known by its id and its time, or because its log says that it is one.
"""

from dataclasses import replace
from functools import cached_property

from holdall.clients.ledger import NOT_STORED, Index, Ledger, digest
from holdall.clients.logs.base import Said
from holdall.history import Record, Session
from holdall.history.extent import ERASED
from holdall.messages import Message
from holdall.workspace import Workspace


class Originals:
    """Finds the conversations that a copy came from, and applies what was removed from them."""

    def __init__(self, workspace: Workspace, index: Index) -> None:
        self._workspace = workspace
        self._index = index
        self._found: dict[str, _Original] = {}

    def first_to_have(self, said: Said, name: str) -> str:
        """The conversation that first had a user's message of this time and length. If none had, it is `name`."""
        if said.message.role != "user" or not said.at:
            return name
        return self._index.prompts.setdefault(digest(f"{said.at} {len(said.message.text)}"), name)

    def with_their_own(self, names: list[str]) -> list[str]:
        """These conversations, and those that they were copied from."""
        return names + [older for name in names for older in self._original(name).ledger.copy_of]

    def applied(self, said: Said, names: list[str]) -> Said | None:
        """`said` as it now is in the conversations `names`, or None if it could bring back what is gone from them."""
        if not names:
            return said
        key = digest(said.id)
        originals = [self._original(name) for name in names]
        holders = [original for original in originals if key in original.ledger.numbers]
        for holder in holders:
            if key in holder.removals:
                message = holder.removals[key]
                return replace(said, message=message) if message else None
        if said.retells and not holders and any(original.removals for original in originals):
            return None
        return said

    def forget(self, name: str) -> None:
        """Call it when the conversation has changed."""
        self._found.pop(name, None)

    def _original(self, name: str) -> "_Original":
        if name not in self._found:
            self._found[name] = _Original(self._workspace.session(name))
        return self._found[name]


class _Original:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.ledger = Ledger.load(session.files, session.name)

    @cached_property
    def removals(self) -> dict[str, Message | None]:
        """By the digest of an id: the message as it is after an erasure, or None if it was deleted."""
        if not self.ledger.numbers:
            return {}
        intact = {NOT_STORED}
        erased: dict[int, Message] = {}
        for record in self._session.records():
            if message := self._after_erasure(record):
                erased[record.number] = message
            else:
                intact.add(record.number)
        # A reply has an id for each of its pieces. The first piece gets the whole message, and the others nothing.
        return {id: erased.pop(number, None) for id, number in self.ledger.numbers.items() if number not in intact}

    def _after_erasure(self, record: Record) -> Message | None:
        if not record.message:
            return None
        message = self._session.attachments.restore(record.message)
        return message if ERASED in repr(message) else None
