"""What has been archived. It holds positions and ids, never text or a hash of text, and outlives its conversation."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from holdall.clients.logs.base import Position
from holdall.errors import HistoryError, NotFound
from holdall.history.extent import ERASED, ERASED_REASONING
from holdall.history.names import session_name
from holdall.history.parts import list_parts
from holdall.messages import Message, Opaque
from holdall.storage import Files
from holdall.storage.paths import LEDGERS

NOT_STORED = 0
"""In place of a record's number: the event needed no record."""
DELETED = -1
"""In place of a record's number: the user has deleted it."""


@dataclass
class Ledger:
    """What has been archived of one conversation. It is stored under the name that the conversation first had."""

    folder: str = ""
    """The conversation's folder. A rename changes this path, as it does all that point into a conversation."""
    positions: dict[str, Position] = field(default_factory=dict)
    """How far each of its logs has been read."""
    numbers: dict[str, int] = field(default_factory=dict)
    """For the digest of each id that was read, the record that it went into."""
    quoted_marks: dict[str, int] = field(default_factory=dict)
    """By a record's number: how often the mark of an erasure stood in the log itself, and so is no sign of one."""
    in_view: list[int] = field(default_factory=list)
    """The records that the user has not rewound."""
    last_number: int = 0
    last_time: str | None = None
    last_reply: str | None = None
    """The client's id for the last reply. More of it may come, if it was read while it was being written."""
    has_usage: bool = False
    """Whether the last reply's usage is stored, and so must not be counted again."""
    unanswered: list[str] = field(default_factory=list)
    """The last reply's calls that have no result yet."""
    copy_of: list[str] = field(default_factory=list)
    """The conversations from which the client has copied text into this one."""

    @classmethod
    def load(cls, files: Files, name: str) -> Self:
        return cls(**_load(files, _ledger_path(name), cls))

    def save(self, files: Files, name: str) -> None:
        _save(files, _ledger_path(name), self)

    def present_name(self, files: Files, name: str) -> str:
        """What the conversation is called now. One that was renamed and then deleted starts again as `name`."""
        if self.folder and session_name(self.folder) != name and list_parts(files, self.folder):
            return session_name(self.folder)
        return name


@dataclass
class Index:
    """One file about all logs, so that one read tells which have changed."""

    stamps: dict[str, str] = field(default_factory=dict)
    """By the digest of each log's place: its stamp when it was last read to its end."""
    prompts: dict[str, str] = field(default_factory=dict)
    """By the digest of the time and length of a user's message: the first conversation that had it."""

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(**_load(files, f"{LEDGERS}/index.json", cls))

    def save(self, files: Files) -> None:
        _save(files, f"{LEDGERS}/index.json", self)


def marks_of_erasure(message: Message) -> int:
    """How many signs of an erasure a message has. Reasoning is dropped whole, so what it quotes does not count."""
    reasoning = [part for part in message.parts if isinstance(part, Opaque)]
    others = [part for part in message.parts if not isinstance(part, Opaque)]
    dropped = sum(part.source == ERASED_REASONING for part in reasoning)
    return dropped + repr((message.name, message.extra, others)).count(ERASED)


@lru_cache(maxsize=256)  # each id is asked for several times in a row
def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _ledger_path(name: str) -> str:
    return f"{LEDGERS}/{digest(name)}.json"


def _load(files: Files, path: str, kind: type[Ledger | Index]) -> dict[str, Any]:
    try:
        stored = json.loads(files.read(path))
        return {key: value for key, value in stored.items() if key in kind.__dataclass_fields__}
    except NotFound:
        return {}
    except (ValueError, AttributeError):
        raise HistoryError(
            f"{path} is damaged. Restore it, or delete it: what you deleted may then be archived again."
        ) from None


def _save(files: Files, path: str, value: Ledger | Index) -> None:
    files.write(path, json.dumps(vars(value), separators=(",", ":")).encode())
