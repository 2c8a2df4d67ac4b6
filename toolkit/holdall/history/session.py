"""A conversation in a workspace."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from holdall.errors import Conflict, InvalidInput
from holdall.formats import openai
from holdall.history.attachments import Attachments
from holdall.history.log import Log
from holdall.history.records import Entry, Note, Record
from holdall.messages import Json, Message, Opaque
from holdall.storage import Files
from holdall.storage.paths import HISTORY, RESULTS

INLINE_CHARACTERS = 256 * 1024
"""A longer result or user message always gets a file of its own, so that parts stay bounded."""

Redact = Callable[[str], str]


class Session:
    def __init__(self, files: Files, name: str | None = None, redact: Redact | None = None) -> None:
        self.name = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex() if name is None else name
        self.folder = f"{HISTORY}/{folder_name(self.name)}"
        self.results = f"{RESULTS}/{folder_name(self.name)}"
        self.files, self.redact = files, redact
        self.log = Log(files, self.folder, self.name)
        self.attachments = Attachments(files, self.results, f"{self.folder}/media")

    def exists(self) -> bool:
        return next(iter(self.log), None) is not None

    def extend(self, messages: Iterable[Json | Message]) -> None:
        """Add OpenAI-format messages. If one is invalid, none is added."""
        parsed = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
        with self.hold():
            with self.log.all_or_none():
                for message in parsed:
                    self.stage(message)
            self.log.flush()

    def export(self) -> list[dict[str, Any]]:
        """Every message in OpenAI's format, whole, whatever was offloaded or cleared."""
        return [openai.dump(message) for message in self.messages()]

    def messages(self) -> Iterator[Message]:
        return (self.attachments.restore(record.message) for record in self.log if record.message)

    def records(self) -> Iterator[Record]:
        """Messages as stored, with previews for offloaded text, and the notes between them."""
        return iter(self.log)

    def stage(self, entry: Entry, call: Json | None = None, *, offload: tuple[str, int] | None = None) -> Record:
        """Put an entry in line for `log.flush`. `offload` moves its text to a file: (label, tokens of preview)."""
        entry = self._redacted(entry)
        if isinstance(entry, Message):
            if not offload and entry.role in ("user", "tool") and len(entry.text) > INLINE_CHARACTERS:
                offload = (entry.name or entry.role, 600)
            if offload:
                entry = self.attachments.offload(entry, f"{self.log.next_number:04}-{offload[0]}", offload[1])
            entry = self.attachments.save_media(entry)
        return self.log.stage(entry, call)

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


def folder_name(session: str) -> str:
    """A session's name as one safe path segment. `session_name` undoes it."""
    kept = (c if c.isalnum() else quote(c, safe="@+=", errors="surrogatepass") for c in session)
    folder = "".join(kept)
    folder = "%2E" + folder[1:] if folder.startswith(".") else folder
    if not 0 < len(folder.encode()) <= 240:
        raise InvalidInput(f"A session's name takes 1 to 240 bytes, and {session!r:.60} does not.")
    return folder


def session_name(folder: str) -> str:
    return unquote(folder.rpartition("/")[2], errors="surrogatepass")
