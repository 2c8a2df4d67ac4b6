"""A conversation's title. It needs no model: it is the user's own, or the start of their first message."""

from collections.abc import Iterable
from contextlib import suppress

from holdall.errors import InvalidInput, NotFound
from holdall.history.parts import part_path, read_part
from holdall.history.records import Record
from holdall.messages import Message, Text, sendable
from holdall.storage import Files

TITLE_FILE = ".title"
MAX_TITLE_CHARACTERS = 500
_DEFAULT_CHARACTERS = 80


def read_title(files: Files, folder: str) -> str:
    with suppress(NotFound):
        return " ".join(files.read(f"{folder}/{TITLE_FILE}").decode("utf-8-sig", "replace").split())
    return title_from(read_part(files, part_path(folder, 1)))


def write_title(files: Files, folder: str, title: str) -> None:
    line = " ".join(sendable(title).split())
    if len(line) > MAX_TITLE_CHARACTERS:
        raise InvalidInput(f"A title takes up to {MAX_TITLE_CHARACTERS} characters, and this one has {len(line):,}.")
    if line:
        files.write(f"{folder}/{TITLE_FILE}", f"{line}\n".encode())
    else:
        files.delete(f"{folder}/{TITLE_FILE}")


def title_from(records: Iterable[Record]) -> str:
    for record in records:
        message = record.message
        if message and is_from_user(message) and _own_words(message):
            return shortened(_own_words(message), _DEFAULT_CHARACTERS)
    return ""


def is_from_user(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


def shortened(text: str, characters: int) -> str:
    """The start of `text` on one line, cut between words where it has any."""
    line = " ".join(sendable(text.strip()[: characters * 20]).split())  # Enough, even where much of it is space.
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
