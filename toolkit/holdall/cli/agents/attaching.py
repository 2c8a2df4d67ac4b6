"""Making standard input, or a file that the user names, part of a message."""

import codecs
import mimetypes
import sys
from collections.abc import Iterator
from pathlib import Path
from threading import Timer

from holdall import documents, tokens
from holdall.cli.agents.reporting import note
from holdall.context import Context
from holdall.errors import InvalidInput
from holdall.history.preview import extension_for
from holdall.history.turns import PIPED_INPUT
from holdall.messages import Media, Message, Text
from holdall.tools.reading import MAX_IMAGE

MAX_ATTACHMENT = 100_000_000
"""Bytes. An attachment is held in memory. UTF-8 text on standard input is not, and has no limit."""

_BLOCK_BYTES = 256 * 1024
_INLINE_SHARE = 0.7
"""Of the size at which a message is offloaded whole. Input below it cannot take the prompt out of view."""
_HINT_SECONDS = 3
_NO_PROMPT = 'Give a prompt, as in: holdall run "What is in /files?"'


def attachment_from(path: Path) -> Media:
    try:
        if not path.is_file():
            raise InvalidInput(f"There is no file {path}.")
        with path.open("rb") as file:
            data = file.read(MAX_ATTACHMENT + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    if not data:
        raise InvalidInput(f"{path} is empty.")
    return _attachment(path.name, data)


def message_with_input(prompt: str, context: Context) -> Message:
    """The prompt, and after it standard input: as text if that is UTF-8, or else as an attachment."""
    start = _read_start()
    parts: list[Text | Media] = []
    if prompt.strip():
        parts.append(Text(prompt))

    if not _is_utf8_text(start):
        parts.append(_attachment(f"stdin{_extension(start)}", start))
    elif start.removeprefix(codecs.BOM_UTF8).strip():
        if parts:
            parts.append(Text(PIPED_INPUT))
        parts.append(_text_part(start, prompt, context))

    if not parts:
        raise InvalidInput(_NO_PROMPT)
    return Message("user", tuple(parts))


def _attachment(name: str, data: bytes) -> Media:
    if len(data) > MAX_ATTACHMENT:
        raise InvalidInput(f"{name} is over the {MAX_ATTACHMENT:,} bytes of an attachment. Mount its folder instead.")
    media_type = _media_type(name, data)
    if media_type.startswith("image/") and len(data) > MAX_IMAGE:
        raise InvalidInput(f"{name} is over the {MAX_IMAGE:,} bytes that models take as an image. Make it smaller.")
    return Media(media_type, data, name=name)


def _media_type(name: str, data: bytes) -> str:
    """Only its content makes a file an image or a PDF, since a provider refuses one that is not."""
    kind = documents.kind_of("", data)
    if kind in documents.MEDIA_TYPES:
        return kind
    by_name = mimetypes.guess_type(name)[0]
    if by_name and by_name != documents.PDF and not by_name.startswith("image/"):
        return by_name
    if kind == documents.BINARY:
        return "application/octet-stream"
    return "text/plain"


def _extension(data: bytes) -> str:
    kind = documents.kind_of("", data)
    if kind in documents.MEDIA_TYPES:
        return "." + kind.partition("/")[2]
    if data.startswith(b"PAR1"):
        return ".parquet"
    if kind == documents.BINARY:
        return ".bin"
    return "." + extension_for(documents.decode(data[:_BLOCK_BYTES]).text)


def _is_utf8_text(start: bytes) -> bool:
    if documents.kind_of("", start) != documents.TEXT:
        return False
    is_whole = len(start) <= MAX_ATTACHMENT
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start, final=is_whole)
    except UnicodeDecodeError:
        return False
    return True


def _text_part(start: bytes, prompt: str, context: Context) -> Text:
    """Large input goes to a file of its own, so that the prompt stays whole in the window."""
    limits = context.policy.limits(context.window, context.tokens)
    if len(start) < _BLOCK_BYTES:
        text = start.decode("utf-8-sig")
        if tokens.count(prompt + text) < limits.offload_user * _INLINE_SHARE:
            return Text(text)

    pieces = codecs.iterdecode(_blocks(start), "utf-8-sig")
    try:
        path, builder = context.session.attachments.save_text(pieces, "stdin")
    except UnicodeDecodeError:
        raise InvalidInput(
            f"Standard input is not all UTF-8, and is over the {MAX_ATTACHMENT:,} bytes of an attachment. "
            "Save it as a file, and mount its folder."
        ) from None
    return Text(builder.preview(path, limits.preview), path)


def _blocks(start: bytes) -> Iterator[bytes]:
    """All of standard input, of which `start` has been read."""
    for offset in range(0, len(start), _BLOCK_BYTES):
        yield start[offset : offset + _BLOCK_BYTES]
    while block := sys.stdin.buffer.read(_BLOCK_BYTES):
        yield block


def _read_start() -> bytes:
    """Standard input, up to just over the size of an attachment. A terminal is never read."""
    if not sys.stdin or sys.stdin.isatty():
        return b""
    # A pipe's writer may be slow, so it is waited for. But a script may also have left the pipe open by mistake.
    hint = Timer(_HINT_SECONDS, note, ["Waiting for standard input. If none is coming, add </dev/null"])
    hint.start()
    try:
        first_block = sys.stdin.buffer.read(_BLOCK_BYTES)
    finally:
        hint.cancel()
    return first_block + sys.stdin.buffer.read(MAX_ATTACHMENT + 1 - len(first_block))
