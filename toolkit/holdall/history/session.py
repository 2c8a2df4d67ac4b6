"""A conversation in a workspace."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from holdall.errors import Conflict, HistoryError, NotFound
from holdall.formats import openai
from holdall.history.attachments import Attachments, stored_paths
from holdall.history.damage import Damage, Survey
from holdall.history.log import Log
from holdall.history.names import find_folder
from holdall.history.parents import read_parent
from holdall.history.parts import list_parts
from holdall.history.records import Entry, Record
from holdall.history.redacting import redacted
from holdall.history.redactor import Redact
from holdall.history.titles import read_title, write_title
from holdall.messages import Json, Message
from holdall.storage import Files
from holdall.storage.paths import HISTORY, RESULTS

INLINE_CHARACTERS = 256 * 1024
"""A longer result or user message always gets a file of its own, so that parts stay bounded."""
_PREVIEW_TOKENS = 600

Offload = tuple[str, int] | tuple[str, int, Collection[str]]
"""A label for the file, the tokens of its preview and, if not all are on offer, the tools that the preview may name."""

logger = logging.getLogger("holdall")


class Session:
    """A conversation, stored or new. Get one from `Workspace.session`."""

    name: str
    """Its name, as given or made."""
    folder: str
    """The folder of its history, as the agent sees it."""
    results: str
    """The folder of its offloaded results, as the agent sees it."""

    def __init__(
        self, files: Files, name: str | None = None, redact: Redact | None = None, parent: str | None = None
    ) -> None:
        self.files = files
        self.redact = redact
        self._given_parent = parent
        if name is None:
            name = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex()
        self._open(name)

    def __repr__(self) -> str:
        return f"Session({self.name!r})"

    @property
    def parent(self) -> str | None:
        """The name of the conversation or plan run that started this one, if it is a subagent's or a step's."""
        return self._given_parent or read_parent(self.files, self.folder)

    @property
    def title(self) -> str:
        """The title that you set, or else the start of the user's first message. Set it to "" to go back to that."""
        return read_title(self.files, self.folder)

    @title.setter
    def title(self, title: str) -> None:
        self._require_stored()
        write_title(self.files, self.folder, self.redact(title) if self.redact else title)

    def exists(self) -> bool:
        """Whether anything has been stored under this name."""
        return next(iter(self.log), None) is not None

    def child(self, name: str) -> "Session":
        """The conversation `name`, recorded as this one's subagent or step. It is deleted with this one."""
        return Session(self.files, name, self.redact, parent=self.name)

    def extend(self, messages: Iterable[Json | Message]) -> None:
        """Add OpenAI-format messages. If one is invalid, none is added."""
        parsed = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
        with self.hold():
            self.log.flush()
            with self.log.all_or_none():
                for message in parsed:
                    self.stage(message)
            try:
                self.log.flush()
            except BaseException:
                self.log.discard()  # The caller still has the messages, and may well send them again.
                raise

    def export(self, *, partial: bool = False) -> list[dict[str, Any]]:
        """Every message in OpenAI's format, whole, whatever was offloaded or cleared. See `messages`."""
        return [openai.dump(message) for message in self.messages(partial=partial)]

    def messages(self, *, partial: bool = False) -> Iterator[Message]:
        """Every message, whole.

        If a part is missing or holds a git conflict, this ends with a `HistoryError`, unless you accept a `partial`
        conversation. A single damaged record or file is logged as a warning.
        """
        survey = Survey(self.files, self.folder)
        paths = list_parts(self.files, self.folder)
        for path in paths:
            for record in survey.read(self.files.read(path), path):
                if record.message:
                    yield self.attachments.restore(record.message, extents=record.extents)
        for damage in survey.findings(paths):
            if damage.breaks_export and not partial:
                raise HistoryError(f"{damage.text} Pass partial=True to read what is left of {self.name!r}.")
            logger.warning("%s", damage.text)

    def transcript(self) -> list[Message]:
        """The messages to show a user, whole: without those that were taken back, or that the program added."""
        from holdall.history.turns import taken_back

        records = list(self.log)
        abandoned = taken_back(records)
        return [
            self.attachments.restore(record.message, extents=record.extents)
            for record in records
            if record.message and not record.message.synthetic and record.number not in abandoned
        ]

    def records(self) -> Iterator[Record]:
        """Messages as stored, with previews for offloaded text, and the notes between them."""
        return iter(self.log)

    def check(self) -> list[Damage]:
        """Read all of the conversation's files, and say what is missing or broken."""
        survey = Survey(self.files, self.folder)
        paths = list_parts(self.files, self.folder)
        with_files: list[Record] = []
        for path in paths:
            with_files += filter(stored_paths, survey.read(self.files.read(path), path))
        return survey.findings(paths) + self.attachments.check(with_files, read_all=True)

    def branch(self, name: str | None = None, turns: int | None = None) -> "Session":
        """A new conversation that starts as a copy of this one, or of its first `turns` user turns.

        It has the pins, state, handoff and times that this one had at that point, and files of its own.
        """
        from holdall.history import branching

        self._require_stored()
        target = Session(self.files, name, self.redact)
        branching.branch(self.files, self.folder, target.name, turns)
        return target

    def rename(self, name: str) -> "Session":
        """Give the conversation another name, and return it. What points into it is changed to match."""
        from holdall.history import branching

        self._require_stored()
        if name != self.name:
            branching.rename(self.files, self.folder, name)
            self._open(name)
        return self

    def stage(
        self, entry: Entry, call: Json | None = None, *, offload: Offload | None = None, at: str | None = None
    ) -> Record:
        """Put an entry in line for `log.flush`.

        Args:
            call: On a reply, what its request held.
            offload: Give it to move the text to a file of its own.
            at: The record's time in ISO format, if that is not now.
        """
        if self.redact:
            entry = redacted(entry, self.redact)
        if isinstance(entry, Message):
            entry = self._with_files(entry, offload)
        return self.log.stage(entry, call, at)

    @contextmanager
    def hold(self, on_stop: Callable[[], None] | None = None) -> Iterator[None]:
        """Be this conversation's only writer, or raise `Conflict` at once. `ask_to_stop` leads to `on_stop`."""
        with ExitStack() as held:
            try:
                held.enter_context(self.files.hold(self.folder, on_stop=on_stop))
            except Conflict:
                raise Conflict(
                    f"The conversation {self.name!r} is in use by another writer. Wait for it, or use another session."
                ) from None
            with self.log.held():
                yield

    def ask_to_stop(self) -> bool:
        """Ask the run that holds this conversation to stop, in whatever process it is. False if there is none."""
        return self.files.ask_to_stop(self.folder)

    def _open(self, name: str) -> None:
        folder = find_folder(self.files, name)
        self.name = name
        self.folder = f"{HISTORY}/{folder}"
        self.results = f"{RESULTS}/{folder}"
        self.attachments = Attachments(self.files, self.results, f"{self.folder}/media")
        self.log = Log(self.files, self.folder, name, self.attachments, self._given_parent)

    def _require_stored(self) -> None:
        if not list_parts(self.files, self.folder):
            raise NotFound(f"There is no conversation named {self.name!r}.")

    def _with_files(self, message: Message, offload: Offload | None) -> Message:
        if not offload and message.role in ("user", "tool") and len(message.text) > INLINE_CHARACTERS:
            offload = (message.name or message.role, _PREVIEW_TOKENS)
        if offload:
            label = f"{self.log.next_number:04}-{offload[0]}"
            message = self.attachments.offload(message, label, *offload[1:])
        return self.attachments.save_media(message)
