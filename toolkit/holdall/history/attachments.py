"""What a conversation keeps in files of its own: large texts, images and other attachments."""

import hashlib
import logging
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from holdall.errors import Forbidden, InvalidInput, NotFound, StorageError
from holdall.history.preview import Sketch, shape
from holdall.messages import Media, Message, Part, Text
from holdall.storage import Files

_LABEL_CHARACTERS = 40

logger = logging.getLogger("holdall")


class Attachments:
    def __init__(self, files: Files, texts: str, media: str) -> None:
        self.files = files
        self.texts = texts
        """The folder for offloaded texts."""
        self.media = media
        """The folder for images and other attachments."""
        self._unwritten: dict[str, bytes] = {}

    def save_text(self, text: str | Iterable[str], label: str) -> tuple[str, Sketch]:
        """Store a text, whole or in pieces. Return its path, and what a preview of it needs."""
        if not isinstance(text, str):
            return self._save_pieces(iter(text), label)
        path, data = self._text_file(text, label)
        self.files.write(path, data)
        return path, Sketch().add(text)

    def offload(self, message: Message, label: str, preview_tokens: int) -> Message:
        """`message` with its text in a file, and a preview in its place."""
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        whole = "\n".join(texts)
        path, data = self._text_file(whole, label)
        self._write_or_keep(path, data)
        preview = Sketch().add(whole).preview(path, preview_tokens)
        spans = iter(_spans(texts))
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, Text):
                part = replace(part, text=preview, path=path, span=next(spans))
                preview = ""  # The first text part shows the preview for all of them.
            parts.append(part)
        return replace(message, parts=tuple(parts))

    def save_media(self, message: Message) -> Message:
        """`message` with each attachment in a file, and no bytes."""
        if not any(media.data for media in message.media):
            return message
        return replace(message, parts=tuple(self._without_bytes(part) for part in message.parts))

    def restore(self, message: Message, *, texts: bool = True) -> Message:
        """`message` with what its files hold. One that was deleted or misnamed by hand leaves a notice in its place."""
        parts: list[Part] = []
        loaded: dict[str, str] = {}
        for part in message.parts:
            try:
                if isinstance(part, Media) and part.path:
                    part = replace(part, data=self._read(part.path))
                elif isinstance(part, Text) and part.path and texts:
                    if part.path not in loaded:
                        loaded[part.path] = _decode(self._read(part.path))
                    start, end = part.span or (0, None)
                    part = Text(loaded[part.path][start:end], extra=part.extra)
            except (NotFound, Forbidden, InvalidInput) as error:
                logger.warning("%s The conversation goes on without it.", error)
                preview = part.text if isinstance(part, Text) else ""
                part = Text(f"[{error}]\n{preview}".rstrip())
            parts.append(part)
        return replace(message, parts=tuple(parts))

    def flush(self) -> None:
        """Write the files that could not be written before."""
        for path, data in list(self._unwritten.items()):
            self.files.write(path, data)
            del self._unwritten[path]

    def discard(self) -> None:
        self._unwritten.clear()

    def _write_or_keep(self, path: str, data: bytes) -> None:
        self._unwritten[path] = data
        with suppress(StorageError):  # The log flushes this before its records, and reports the failure if it lasts.
            self.files.write(path, data)
            del self._unwritten[path]

    def _read(self, path: str) -> bytes:
        if path in self._unwritten:
            return self._unwritten[path]
        return self.files.read(path)

    def _save_pieces(self, pieces: Iterator[str], label: str) -> tuple[str, Sketch]:
        first = next(pieces, "")
        path = self._text_path(label, os.urandom(4).hex(), first)
        sketch = Sketch()

        def encoded() -> Iterator[bytes]:
            for piece in chain([first], pieces):
                sketch.add(piece)
                yield _encode(piece)

        self.files.write(path, encoded())
        return path, sketch

    def _text_file(self, text: str, label: str) -> tuple[str, bytes]:
        data = _encode(text)
        return self._text_path(label, _digest(data)[:8], text), data

    def _text_path(self, label: str, tag: str, start: str) -> str:
        """Holdall makes the name, because providers' call ids repeat and are unsafe in paths."""
        safe_label = re.sub(r"[^A-Za-z0-9_-]", "_", label[:_LABEL_CHARACTERS])
        extension, _ = shape(start)
        return f"{self.texts}/{safe_label}-{tag}.{extension}"

    def _without_bytes(self, part: Part) -> Part:
        if not isinstance(part, Media) or not part.data:
            return part
        extension = mimetypes.guess_extension(part.mime) or ".bin"
        path = f"{self.media}/{_digest(part.data)[:16]}{extension}"
        self._write_or_keep(path, part.data)
        return replace(part, data=b"", path=path)


def _spans(texts: list[str]) -> list[tuple[int, int | None] | None]:
    """Where each text lies once they are joined by line breaks. The last runs to the end, and a lone one needs none."""
    if len(texts) <= 1:
        return [None]
    spans: list[tuple[int, int | None] | None] = []
    start = 0
    for text in texts[:-1]:
        spans.append((start, start + len(text)))
        start += len(text) + 1
    return [*spans, (start, None)]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # The file was cut inside a character, or saved in another encoding.
        return data.decode("utf-8", "replace")
