"""What a conversation keeps in files of its own: large texts, images and PDFs."""

import hashlib
import logging
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from holdall.errors import Forbidden, InvalidInput, NotFound
from holdall.history.preview import Sketch, shape
from holdall.messages import Media, Message, Part, Text
from holdall.storage import Files

logger = logging.getLogger("holdall")


class Attachments:
    def __init__(self, files: Files, texts: str, media: str) -> None:
        self.files, self.texts, self.media = files, texts, media

    def save_text(self, text: str | Iterable[str], label: str) -> tuple[str, Sketch]:
        """Store a text, whole or in pieces. The name is ours: providers' ids repeat, and are unsafe in paths."""
        pieces = iter([text] if isinstance(text, str) else text)
        first, sketch = next(pieces, ""), Sketch()
        tag = _digest(_encode(text)) if isinstance(text, str) else os.urandom(4).hex()
        path = f"{self.texts}/{re.sub(r'[^A-Za-z0-9_-]', '_', label[:40])}-{tag[:8]}.{shape(first)[0]}"

        def encoded() -> Iterator[bytes]:
            for piece in chain([first], pieces):
                sketch.add(piece)
                yield _encode(piece)

        self.files.write(path, encoded())
        return path, sketch

    def offload(self, message: Message, label: str, preview_tokens: int) -> Message:
        """`message` with its text in a file, and a preview in its place."""
        texts = [part for part in message.parts if isinstance(part, Text)]
        path, sketch = self.save_text("\n".join(part.text for part in texts), label)
        parts: list[Part] = []
        start, left = 0, len(texts)
        for part in message.parts:
            if isinstance(part, Text):
                left -= 1
                span = (start, start + len(part.text) if left else None) if len(texts) > 1 else None
                shown = "" if start else sketch.preview(path, preview_tokens)
                start += len(part.text) + 1
                part = replace(part, text=shown, path=path, span=span)
            parts.append(part)
        return replace(message, parts=tuple(parts))

    def save_media(self, message: Message) -> Message:
        """`message` with each image or PDF in a file, and no bytes."""
        if not any(part.data for part in message.media):
            return message
        return replace(message, parts=tuple(self._save(p) if isinstance(p, Media) else p for p in message.parts))

    def restore(self, message: Message, *, texts: bool = True) -> Message:
        """`message` with what its files hold. One that was deleted or misnamed by hand leaves a notice in its place."""
        parts: list[Part] = []
        loaded: dict[str, str] = {}
        for part in message.parts:
            try:
                if isinstance(part, Media) and part.path:
                    part = replace(part, data=self.files.read(part.path))
                elif isinstance(part, Text) and part.path and texts:
                    if part.path not in loaded:
                        loaded[part.path] = _decode(self.files.read(part.path))
                    part = Text(loaded[part.path][slice(*part.span or (None,))], extra=part.extra)
            except (NotFound, Forbidden, InvalidInput) as error:
                logger.warning("%s The conversation goes on without it.", error)
                part = Text(f"[{error}]\n{part.text if isinstance(part, Text) else ''}".rstrip())
            parts.append(part)
        return replace(message, parts=tuple(parts))

    def _save(self, media: Media) -> Media:
        if not media.data:
            return media
        path = f"{self.media}/{_digest(media.data)[:16]}{mimetypes.guess_extension(media.mime) or '.bin'}"
        self.files.write(path, media.data)
        return replace(media, data=b"", path=path)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # damaged by hand
        return data.decode("utf-8", "replace")
