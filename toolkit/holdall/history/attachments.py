"""What a conversation keeps in files of its own: large texts, images and other attachments."""

import hashlib
import logging
import mimetypes
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from holdall.errors import Forbidden, InvalidInput, NotFound
from holdall.history.damage import Damage
from holdall.history.extent import SAMPLE_BYTES, Extent, has_erasure
from holdall.history.preview import ALL, PreviewBuilder, extension_for
from holdall.history.records import Entry, Record
from holdall.messages import Media, Message, Part, Text
from holdall.storage import Files

TEXT_TAG_DIGITS = 8
MEDIA_TAG_DIGITS = 16
"""A stored file's name ends in so many digits of its content's hash."""
STREAMED = "streamed-"
"""The name of a text that came in pieces starts so. Its hash is not known in time, so its digits are random."""

_LABEL_CHARACTERS = 40
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,10}")

logger = logging.getLogger("holdall")


class Attachments:
    """A message's files wait in memory, as its record does, until the log writes them just before that record."""

    def __init__(self, files: Files, texts: str, media: str) -> None:
        self.files = files
        self.texts = texts
        """The folder for offloaded texts."""
        self.media = media
        """The folder for images and other attachments."""
        self._unwritten: dict[str, bytes] = {}
        self._extents: dict[str, Extent] = {}  # Of the texts that were saved for records not yet stored.

    @property
    def has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def save_text(self, text: str | Iterable[str], label: str) -> tuple[str, PreviewBuilder]:
        """Store a text, whole or in pieces. Return its path, and what a preview of it needs."""
        if not isinstance(text, str):
            return self._save_pieces(iter(text), label)
        path, data = self._text_file(text, label)
        self.files.write(path, data)
        return path, PreviewBuilder().add(text)

    def offload(self, message: Message, label: str, preview_tokens: int, tools: Collection[str] = ALL) -> Message:
        """`message` with its text in a file, and in its place a preview that names only these `tools`."""
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        whole = "\n".join(texts)
        path, data = self._text_file(whole, label)
        self._unwritten[path] = data
        preview = PreviewBuilder().add(whole).preview(path, preview_tokens, tools)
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

    def restore(self, message: Message, *, texts: bool = True, extents: Mapping[str, Extent] | None = None) -> Message:
        """`message` with what its files hold. A file that is missing or cut short leaves a notice in its place."""
        parts: list[Part] = []
        loaded: dict[str, str] = {}
        for part in message.parts:
            try:
                if isinstance(part, Media) and part.path:
                    part = replace(part, data=self._read(part.path))
                elif isinstance(part, Text) and part.path and texts:
                    if part.path not in loaded:
                        loaded[part.path] = self._read_text(message, extents or {}, part.path)
                    part = Text(_share_of(part, message, loaded[part.path]), extra=part.extra)
            except (NotFound, Forbidden, InvalidInput) as error:
                logger.warning("%s The conversation goes on without it.", error)
                preview = part.text if isinstance(part, Text) else ""
                part = Text(f"[{error}]\n{preview}".rstrip())
            parts.append(part)
        return replace(message, parts=tuple(parts))

    def check(self, records: Iterable[Record], *, read_all: bool = False) -> list[Damage]:
        """Which of these records' files are missing or cut short. Without `read_all`, only short ones are opened."""
        found = []
        sizes: dict[str, int] | None = None
        for record in records:
            for path in stored_paths(record):
                if sizes is None:
                    sizes = {i.path: i.size for folder in (self.texts, self.media) for i in self.files.list(folder)}
                fault = self._fault(record, path, sizes.get(path), read_all=read_all)
                if fault:
                    found.append(Damage(f"{record.path}, line {record.line}: {path} {fault}."))
        return found

    def extents_of(self, entry: Entry) -> dict[str, Extent]:
        """For the record of `entry`: what the files of its text were like when they were saved."""
        if not self._extents or not isinstance(entry, Message):
            return {}
        paths = [part.path for part in entry.parts if isinstance(part, Text) and part.path]
        return {path: self._extents[path] for path in paths if path in self._extents}

    def flush(self) -> None:
        for path, data in list(self._unwritten.items()):
            self.files.write(path, data)
            del self._unwritten[path]

    def forget(self, records: Iterable[Record]) -> None:
        """Let go of what was kept for records that are now stored, or never will be."""
        self._unwritten.clear()
        for record in records:
            for path in record.extents:
                self._extents.pop(path, None)

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        unwritten = dict(self._unwritten)
        try:
            yield
        except BaseException:
            self._unwritten = unwritten
            raise

    def _fault(self, record: Record, path: str, listed_size: int | None, *, read_all: bool) -> str | None:
        extent = _extent_of(record.message, record.extents, path)
        if listed_size is not None and not read_all and (not extent or listed_size >= extent.size):
            return None
        try:
            data = self._read(path)
        except (NotFound, Forbidden, InvalidInput):
            return "is missing"
        if extent:
            return extent.fault_in(data)
        if path.startswith(f"{self.media}/") and not is_named_by_content(path, data) and not has_erasure(data):
            return "is not the file that was stored"
        return None

    def _read_text(self, message: Message, extents: Mapping[str, Extent], path: str) -> str:
        data = self._read(path)
        extent = _extent_of(message, extents, path)
        fault = extent.fault_in(data) if extent else None
        if fault:
            notice = f"{path} {fault}."
            logger.warning("%s", notice)
            return f"{_decode(data)}\n[{notice}]"
        return _decode(data)

    def _read(self, path: str) -> bytes:
        if path in self._unwritten:
            return self._unwritten[path]
        return self.files.read(path)

    def _save_pieces(self, pieces: Iterator[str], label: str) -> tuple[str, PreviewBuilder]:
        first = next(pieces, "")
        path = self._text_path(STREAMED + label, os.urandom(TEXT_TAG_DIGITS // 2).hex(), first)
        builder = PreviewBuilder()
        size = 0
        start = b""
        end = b""

        def encoded() -> Iterator[bytes]:
            nonlocal size, start, end
            for piece in chain([first], pieces):
                builder.add(piece)
                data = _encode(piece)
                size += len(data)
                start += data[: SAMPLE_BYTES - len(start)]
                end = (end + data[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
                yield data

        self.files.write(path, encoded())
        self._extents[path] = Extent.from_ends(size, start, end)
        return path, builder

    def _text_file(self, text: str, label: str) -> tuple[str, bytes]:
        data = _encode(text)
        path = self._text_path(label, _digest(data)[:TEXT_TAG_DIGITS], text)
        self._extents[path] = Extent.of(data)
        return path, data

    def _text_path(self, label: str, tag: str, start: str) -> str:
        """Holdall makes the name, because providers' call ids repeat and are unsafe in paths."""
        safe_label = re.sub(r"[^A-Za-z0-9_-]", "_", label[:_LABEL_CHARACTERS])
        return f"{self.texts}/{safe_label}-{tag}.{extension_for(start)}"

    def _without_bytes(self, part: Part) -> Part:
        if not isinstance(part, Media) or not part.data:
            return part
        path = f"{self.media}/{_media_file_name(part)}"
        self._unwritten[path] = part.data
        return replace(part, data=b"", path=path)


def stored_paths(record: Record) -> list[str]:
    """The files that hold a message's text or attachments, or the text of the results that a note cleared."""
    if isinstance(record.entry, Message):
        paths = [part.path for part in record.entry.parts if isinstance(part, Text | Media) and part.path]
        return list(dict.fromkeys(paths))
    if record.entry.kind == "clear":
        return list(record.entry.data.get("files", {}).values())
    return []


def is_named_by_content(path: str, data: bytes) -> bool:
    tag = posixpath.splitext(posixpath.basename(path))[0].rpartition("-")[2]
    return len(tag) >= TEXT_TAG_DIGITS and _digest(data).startswith(tag)


def _extent_of(message: Message | None, extents: Mapping[str, Extent], path: str) -> Extent | None:
    if path in extents or message is None:
        return extents.get(path)
    previews = [part.text for part in message.parts if isinstance(part, Text) and part.path == path]
    return Extent.from_preview("".join(previews))


def _media_file_name(media: Media) -> str:
    """An image is known by its hash alone. Any other file keeps its name too, so that a model can tell them apart."""
    tag = _digest(media.data)[:MEDIA_TAG_DIGITS]
    usual_extension = mimetypes.guess_extension(media.mime) or ".bin"
    if not media.name or media.mime.startswith("image/"):
        return tag + usual_extension
    stem, extension = posixpath.splitext(re.split(r"[/\\]", media.name)[-1])
    if not _EXTENSION.fullmatch(extension):
        extension = usual_extension
    safe_stem = re.sub(r"[^\w-]", "_", stem[:_LABEL_CHARACTERS])
    return f"{safe_stem}-{tag}{extension.lower()}"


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


def _share_of(part: Text, message: Message, whole: str) -> str:
    """A part's text, from the file that it may share with the message's other parts."""
    if not part.span:
        return whole
    start, end = part.span
    ends = [other.span[1] for other in message.parts if isinstance(other, Text) and other.span]
    if all(at is None or whole[at : at + 1] == "\n" for at in ends):
        return whole[start:end]
    # An edit by hand has moved the borders between the parts, so the first gets all of the text.
    return "" if start else whole


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # The file was cut inside a character, or saved in another encoding.
        return data.decode("utf-8", "replace")
