"""A tool's result that comes in pieces. It goes to a file as it comes, and whatever has come is kept."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from queue import Full, Queue

from holdall.concurrency import Cancelled, Scope
from holdall.errors import StorageError
from holdall.history import Session
from holdall.history.preview import PreviewBuilder
from holdall.history.session import INLINE_CHARACTERS
from holdall.messages import Message, Text, ToolCall, result

INTERRUPTED = "\n[The run was interrupted here, so this result is not complete.]"
_SECRET_CHARACTERS = 8_192
"""The longest secret that redaction is sure to see whole."""
_QUEUED_BLOCKS = 4


class StreamedResult:
    """The tool's thread adds pieces. Any thread may finish it, also while the tool is stuck."""

    def __init__(self, call: ToolCall, session: Session, preview: int) -> None:
        self._call = call
        self._session = session
        self._preview = preview
        self._lock = threading.Lock()
        self._pieces: list[str] = []
        self._characters = 0
        self._blocks: Queue[str | None] = Queue(_QUEUED_BLOCKS)
        self._writer: Future[tuple[str, PreviewBuilder]] | None = None
        self._result: Message | None = None

    def add(self, piece: str) -> None:
        with self._lock:
            if self._result:
                raise Cancelled
            self._pieces.append(piece)
            self._characters += len(piece)
            if self._characters > INLINE_CHARACTERS + 2 * _SECRET_CHARACTERS:
                text = "".join(self._pieces)
                end = self._safe_end(text)
                self._pieces = [text[end:]]
                self._characters = len(text) - end
                self._write(text[:end])

    @property
    def has_failed(self) -> bool:
        """Whether the file could not be written, so that more pieces are of no use."""
        return self._writer is not None and self._writer.done()

    def finish(self, failure: str = "") -> Message:
        """The result for the history. `failure` says why it ends early. A second call gives the same result."""
        with self._lock:
            if self._result is None:
                text, is_error = self._close("".join(self._pieces) + failure)
                message = result(self._call, text, is_error=is_error or bool(failure))
                self._result = replace(message, name=self._call.name)
            return self._result

    def _close(self, rest: str) -> tuple[Text, bool]:
        if self._writer is None:
            return Text(rest), False
        self._write(rest)
        self._put(None)
        try:
            path, builder = self._writer.result()
        except StorageError as error:
            return Text(f"The tool ran, but its output could not be stored: {error}"), True
        return Text(builder.preview(path, self._preview), path), False

    def _write(self, block: str) -> None:
        if self._writer is None:
            blocks: Iterator[str] = iter(self._blocks.get, None)
            # In a scope of its own, so that cancelling the run does not stop the file from being finished.
            self._writer = Scope().start(lambda: self._session.attachments.save_text(blocks, self._call.name))
        redact = self._session.redact or str
        self._put(redact(block))

    def _put(self, block: str | None) -> None:
        while not self.has_failed:
            try:
                self._blocks.put(block, timeout=0.1)
                return
            except Full:
                continue

    def _safe_end(self, text: str) -> int:
        """Where to end a block, so that no secret lies across its end."""
        latest = len(text) - _SECRET_CHARACTERS
        line_end = text.rfind("\n", latest // 2, latest) + 1
        redact = self._session.redact
        if redact is None:
            return line_end or latest
        for end in [line_end or latest, *range(latest, _SECRET_CHARACTERS, -_SECRET_CHARACTERS // 8 - 1)]:
            before = text[end - _SECRET_CHARACTERS : end]
            after = text[end : end + _SECRET_CHARACTERS]
            if redact(before) + redact(after) == redact(before + after):
                return end
        return latest
