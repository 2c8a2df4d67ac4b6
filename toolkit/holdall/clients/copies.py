"""Text that a client copied to a new place, as it does when a conversation is forked, resumed or compacted.

If the user has deleted or erased the original since, the copy must not bring it back. No text is kept to compare with:
a copy is known by its id and its time, or because its log says that it is one.
"""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from holdall.clients.ledger import NOT_STORED, Index, Ledger, digest, marks_of_erasure
from holdall.clients.logs.base import Said
from holdall.history import Record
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

    def all_of(self, client: str) -> list[str]:
        return sorted({name for name in self._index.prompts.values() if name.startswith(f"{client}-")})

    def present_name(self, name: str) -> str:
        return self._original(name).session.name

    def applied(self, said: Said, names: list[str]) -> Said | None:
        """`said` as it now is in the conversations `names`, or None if it could bring back what is gone from them."""
        if not names:
            return said
        keys = [digest(id) for id in (said.id, said.first_id) if id]
        originals = [self._original(name) for name in names]
        holders = [(original, key) for original in originals for key in keys if key in original.ledger.numbers]
        for holder, key in holders:
            if key in holder.removals:
                message = holder.removals[key]
                return replace(said, message=message, is_erased=True) if message else None
        if holders or not said.retells:
            return said
        if said.first_id and originals[0].ledger.numbers:
            return said  # the conversation that it was forked from was archived, but not as far as this message
        if any(original.may_have_had(said) and original.removals for original in originals):
            return None
        return said

    def forget(self, name: str) -> None:
        """Call it when the conversation has changed."""
        self._found.pop(name, None)

    def _original(self, name: str) -> "_Original":
        if name not in self._found:
            self._found[name] = _Original(self._workspace, name)
        return self._found[name]


class _Original:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.ledger = Ledger.load(workspace.storage, name)
        self.session = workspace.session(self.ledger.present_name(workspace.storage, name))

    def may_have_had(self, said: Said) -> bool:
        """The user cannot have removed what was first said after the last record that was archived."""
        if said.first_at is None:
            return True
        return bool(self.ledger.last_time and said.first_at <= datetime.fromisoformat(self.ledger.last_time))

    @cached_property
    def removals(self) -> dict[str, Message | None]:
        """By the digest of an id: the message as it is after an erasure, or None if it was deleted."""
        if not self.ledger.numbers:
            return {}
        intact = {NOT_STORED}
        erased: dict[int, Message] = {}
        for record in self.session.records():
            if message := self._after_erasure(record):
                erased[record.number] = message
            else:
                intact.add(record.number)
        # A reply has an id for each of its pieces. The first piece gets the whole message, and the others nothing.
        return {id: erased.pop(number, None) for id, number in self.ledger.numbers.items() if number not in intact}

    def _after_erasure(self, record: Record) -> Message | None:
        if not record.message:
            return None
        message = self.session.attachments.restore(record.message)
        if marks_of_erasure(message) > self.ledger.quoted_marks.get(str(record.number), 0):
            return message
        return None
