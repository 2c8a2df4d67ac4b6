"""A conversation's title. It needs no model: it is the user's own, or the start of their first message."""

import logging
from contextlib import suppress

from holdall.errors import HistoryError, InvalidInput, NotFound
from holdall.history import markdown
from holdall.history.parts import part_path
from holdall.messages import Message, Text, sendable
from holdall.storage import Files

TITLE_FILE = ".title"
MAX_TITLE_CHARACTERS = 500
_DEFAULT_CHARACTERS = 80

logger = logging.getLogger("holdall")


def read_title(files: Files, folder: str) -> str:
    with suppress(NotFound):
        return " ".join(files.read(f"{folder}/{TITLE_FILE}").decode("utf-8-sig", "replace").split())
    return default_title(files, folder)


def write_title(files: Files, folder: str, title: str) -> None:
    line = " ".join(sendable(title).split())
    if len(line) > MAX_TITLE_CHARACTERS:
        raise InvalidInput(f"A title takes up to {MAX_TITLE_CHARACTERS} characters, and this one has {len(line):,}.")
    if line:
        files.write(f"{folder}/{TITLE_FILE}", f"{line}\n".encode())
    else:
        files.delete(f"{folder}/{TITLE_FILE}")


def default_title(files: Files, folder: str) -> str:
    path = part_path(folder, 1)
    with suppress(NotFound, HistoryError):
        for record in markdown.parse(files.read(path), path, logger.debug):
            message = record.message
            if message and is_from_user(message) and _own_words(message):
                return shortened(_own_words(message), _DEFAULT_CHARACTERS)
    return ""


def is_from_user(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


def shortened(text: str, characters: int) -> str:
    """The start of `text` on one line, cut between words where it has any."""
    line = " ".join(sendable(text).split())
    if len(line) <= characters:
        return line
    start = line[: characters - 1]
    whole_words = start.rpartition(" ")[0]
    if len(whole_words) > characters // 2:
        start = whole_words
    return start + "…"


def _own_words(message: Message) -> str:
    """The preview of an offloaded message opens with a line of the program's, which makes no title."""
    is_offloaded = any(isinstance(part, Text) and part.path for part in message.parts)
    text = message.text.partition("\n")[2] if is_offloaded else message.text
    return text.strip()
