"""A conversation in a workspace."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from holdall.errors import Conflict
from holdall.formats import openai
from holdall.history.attachments import Attachments
from holdall.history.log import Log
from holdall.history.names import folder_name as folder_name
from holdall.history.names import session_name as session_name
from holdall.history.parents import read_parent
from holdall.history.records import Entry, Note, Record
from holdall.messages import Json, Message, Opaque
from holdall.storage import Files
from holdall.storage.paths import HISTORY, RESULTS

INLINE_CHARACTERS = 256 * 1024
"""A longer result or user message always gets a file of its own, so that parts stay bounded."""

Redact = Callable[[str], str]


class Session:
    def __init__(
        self, files: Files, name: str | None = None, redact: Redact | None = None, parent: str | None = None
    ) -> None:
        if name is None:
            name = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex()
        self.name = name
        self.files = files
        self.redact = redact
        self.folder = f"{HISTORY}/{folder_name(name)}"
        self.results = f"{RESULTS}/{folder_name(name)}"
        self.attachments = Attachments(files, self.results, f"{self.folder}/media")
        self.log = Log(files, self.folder, name, self.attachments, parent)
        self._given_parent = parent

    @cached_property
    def parent(self) -> str | None:
        """The name of the conversation or plan run that started this one, if it is a subagent's or a step's."""
        return self._given_parent or read_parent(self.files, self.folder)

    def child(self, name: str) -> "Session":
        """The conversation `name`, recorded as this one's subagent or step. It is deleted with this one."""
        return Session(self.files, name, self.redact, parent=self.name)

    def exists(self) -> bool:
        return next(iter(self.log), None) is not None

    def extend(self, messages: Iterable[Json | Message]) -> None:
        """Add OpenAI-format messages. If one is invalid, none is added."""
        parsed = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
        with self.hold():
            with self.log.all_or_none():
                for message in parsed:
                    self.stage(message)
            try:
                self.log.flush()
            except BaseException:
                self.log.discard()  # The caller still has the messages, and may well send them again.
                raise

    def export(self) -> list[dict[str, Any]]:
        """Every message in OpenAI's format, whole, whatever was offloaded or cleared."""
        return [openai.dump(message) for message in self.messages()]

    def messages(self) -> Iterator[Message]:
        return (self.attachments.restore(record.message) for record in self.log if record.message)

    def records(self) -> Iterator[Record]:
        """Messages as stored, with previews for offloaded text, and the notes between them."""
        return iter(self.log)

    def stage(
        self, entry: Entry, call: Json | None = None, *, offload: tuple[str, int] | None = None, at: str | None = None
    ) -> Record:
        """Put an entry in line for `log.flush`. `offload` moves its text to a file: (label, tokens of preview)."""
        entry = self._redacted(entry)
        if isinstance(entry, Message):
            if not offload and entry.role in ("user", "tool") and len(entry.text) > INLINE_CHARACTERS:
                offload = (entry.name or entry.role, 600)
            if offload:
                entry = self.attachments.offload(entry, f"{self.log.next_number:04}-{offload[0]}", offload[1])
            entry = self.attachments.save_media(entry)
        return self.log.stage(entry, call, at)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Be this conversation's only writer, or raise `Conflict` at once."""
        with ExitStack() as held:
            try:
                held.enter_context(self.files.hold(self.folder))
            except Conflict:
                raise Conflict(
                    f"The conversation {self.name!r} is in use by another writer. Wait for it, or use another session."
                ) from None
            yield

    def _redacted(self, entry: Entry) -> Entry:
        if not (redact := self.redact):
            return entry
        if isinstance(entry, Note):
            return replace(entry, text=redact(entry.text))
        parts = (replace(p, data=_deep(redact, p.data)) if isinstance(p, Opaque) else p for p in entry.parts)
        return replace(entry, parts=tuple(parts), extra=_deep(redact, entry.extra)).map_text(redact)


def _deep(redact: Redact, value: Any) -> Any:
    """Reasoning repeats what the model read, so it is redacted too, even though that voids its signature."""
    if isinstance(value, Mapping):
        return {key: _deep(redact, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_deep(redact, inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
