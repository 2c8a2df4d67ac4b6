"""Conversations as sets of files: which there are, which files Holdall wrote, and removing those.

The history may be mounted in a folder that holds a person's own files too. So content decides, and never a name alone.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import TypeVar

from holdall.errors import Conflict, NotFound
from holdall.history import markers
from holdall.history.attachments import STREAMED, is_named_by_content
from holdall.history.extent import has_erasure
from holdall.history.names import session_name
from holdall.history.parents import read_parent
from holdall.history.parts import HEADER_BYTES, is_numbered, parts_among, starts_as_part
from holdall.history.titles import TITLE_FILE
from holdall.storage import Files, Info
from holdall.storage.paths import HANDOFF_FILE, HISTORY, RESULTS, TEMPORARY, within

REQUESTS_AT_ONCE = 8

# Paths inside a folder that is known to be a conversation's.
_CHECKPOINT = re.compile(r"\.plan/[0-9]{4,}\.json")
_BOOKKEEPING = re.compile(rf"{re.escape(TITLE_FILE)}|\.runner|\.cancel\w*|\.prompts/[0-9a-f]{{10,}}\.json")

# Whole paths.
_OWN_LABEL = re.compile(rf"{RESULTS}/[^/]+/({STREAMED}[\w-]*|erased)-[0-9a-f]{{8}}\.\w+")
_HASHED = re.compile(
    rf"""
      {RESULTS}/[^/]+/[\w-]*-[0-9a-f]{{8}}\.(txt|md|json|jsonl|csv|html)
    | {HISTORY}/[^/]+/(media/([\w-]*-)?[0-9a-f]{{16}}\.\w+ | \.prompts/[0-9a-f]+\.json)
    """,
    re.VERBOSE,
)

_HANDOFF_START = re.compile(rb"# Handoff \d|Written by the program")  # Either is enough, as a word may be erased.
_UNFINISHED_WRITE = re.compile(re.escape(TEMPORARY) + "[0-9a-f]{16}")

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(slots=True)
class Conversation:
    folder: str
    """The name of its folders in the history and among the results."""
    files: list[Info] = field(default_factory=list)
    """All that those folders hold. `own_files` tells which of it Holdall wrote."""
    has_history: bool = False
    """False where only offloaded results are left."""
    parent: str | None = None

    @property
    def name(self) -> str:
        return session_name(self.folder)

    @property
    def history(self) -> str:
        return f"{HISTORY}/{self.folder}"

    @property
    def results(self) -> str:
        return f"{RESULTS}/{self.folder}"

    @property
    def size(self) -> int:
        return sum(info.size for info in self.files)

    @property
    def updated(self) -> float | None:
        """When a file of it was last written, if the backend says."""
        return max((info.modified for info in self.files if info.modified), default=None)

    @property
    def numbered(self) -> list[Info]:
        """The files that are named as parts."""
        return [info for info in self.files if is_numbered(info.path) and info.path.rpartition("/")[0] == self.history]

    @property
    def checkpoints(self) -> list[Info]:
        """A plan's run has these in place of parts."""
        return [info for info in self.files if _CHECKPOINT.fullmatch(info.path.removeprefix(f"{self.history}/"))]


def list_folders(files: Files, tops: Sequence[str] = (HISTORY, RESULTS)) -> list[Conversation]:
    """Each folder that may be a conversation, by name, from listings alone. `identify` tells which are."""
    found: dict[str, Conversation] = {}
    for top in tops:
        for info in files.walk(top):
            folder, _, inner = info.path.removeprefix(f"{top}/").partition("/")
            if inner and not folder.startswith("."):
                found.setdefault(folder, Conversation(folder)).files.append(info)
    return [found[folder] for folder in sorted(found)]


def identify(files: Files, conversation: Conversation) -> bool:
    """Whether Holdall wrote in this folder. Fills in `has_history` and `parent`."""
    parts = parts_among(files, conversation.numbered)
    if any(starts_as_part(files, info.path) for info in parts):
        conversation.has_history = True
        conversation.parent = read_parent(files, conversation.history)
        return True
    if any(_is_checkpoint(files, info) for info in conversation.checkpoints):
        conversation.has_history = True
        return True
    is_ours = any(_proves_itself(files, info) for info in conversation.files)
    conversation.has_history = is_ours and any(info.size == 0 for info in parts)  # Its parts were emptied.
    return is_ours


def find_conversations(files: Files) -> list[Conversation]:
    """All conversations and plan runs, and the results that have lost theirs, by name."""
    folders = list_folders(files)
    is_ours = map_files(files, lambda folder: identify(files, folder), folders)
    return list(compress(folders, is_ours))


def families(conversations: Sequence[Conversation], heads: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    """Each of `heads` with its subagents and steps, and theirs. A parent comes before its children."""
    children: dict[str | None, list[Conversation]] = {}
    for conversation in conversations:
        children.setdefault(conversation.parent, []).append(conversation)
    for head in heads:
        family = [head]
        for member in family:  # The list grows as it is walked.
            family += [child for child in children.get(member.name, ()) if child is not head]
        yield family


def own_files(files: Files, conversation: Conversation) -> list[Info]:
    """The files of a conversation that Holdall wrote, with its parts or checkpoints last."""
    if not conversation.has_history:
        return [info for info in conversation.files if _proves_itself(files, info)]
    parts = [info for info in parts_among(files, conversation.numbered) if _is_part(files, info)]
    records = parts + [info for info in conversation.checkpoints if _is_checkpoint(files, info)]
    record_paths = {info.path for info in records}
    others = []
    doubtful = []
    for info in conversation.files:
        if info.path in record_paths:
            continue
        if _is_plainly_ours(files, conversation, info):
            others.append(info)
        elif within(info.path, RESULTS) or _HASHED.fullmatch(info.path):
            doubtful.append(info)  # A camera or a build may name a file just as Holdall does.
    return others + _named_or_proven(files, doubtful, records) + records


@contextmanager
def holding(files: Files, family: Sequence[Conversation]) -> Iterator[None]:
    """Hold the head of a family, and raise `Conflict` if any member is in use.

    The others are not held, since there may be thousands. No subagent starts while its parent is held.
    """
    with ExitStack() as held:
        try:
            held.enter_context(files.hold(family[0].history))
        except Conflict:
            raise _busy(family[0]) from None
        require_idle(files, family[1:])
        yield


def require_idle(files: Files, conversations: Sequence[Conversation]) -> None:
    busy = in_use(files, conversations)
    if busy:
        raise _busy(busy[0])


def in_use(files: Files, conversations: Sequence[Conversation]) -> list[Conversation]:
    def is_held(conversation: Conversation) -> bool:
        try:
            with files.hold(conversation.history):
                return False
        except Conflict:
            return True

    return list(compress(conversations, map_files(files, is_held, conversations)))


def remove(files: Files, conversation: Conversation) -> None:
    """Delete what Holdall wrote for a conversation, which the caller holds.

    The parts go last, and the first of them at the very end, so that whatever an interruption leaves can be found.
    """
    now = relisted(files, conversation)
    record_paths = {info.path for info in now.numbered + now.checkpoints}
    own = [info.path for info in own_files(files, now)]
    map_files(files, files.delete, [path for path in own if path not in record_paths])
    for path in reversed(own):
        if path in record_paths:
            files.delete(path)
    for folder in (now.results, now.history):
        _remove_if_empty(files, folder)


def relisted(files: Files, conversation: Conversation) -> Conversation:
    """A conversation as its folders are now."""
    now = Conversation(conversation.folder, [*files.walk(conversation.history), *files.walk(conversation.results)])
    identify(files, now)
    return now


def unfinished_writes(files: Files, top: str) -> Iterator[str]:
    """Where on this machine's disk the temporary files of writes under `top` are. No listing shows them."""
    root = files.local_path(top)
    if not root or not files.mounts[top].writable:
        return
    for folder, _, names in os.walk(root):
        for name in filter(_UNFINISHED_WRITE.fullmatch, names):
            yield os.path.join(folder, name)


def map_files(files: Files, work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Do `work` for each item: several at once where each file is a request over the network."""
    if len(items) < 2 or not files.backend(HISTORY).remote:
        return [work(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))


def _busy(conversation: Conversation) -> Conflict:
    return Conflict(f"The conversation {conversation.name!r} is in use. Wait for its run to end.")


def _is_part(files: Files, info: Info) -> bool:
    """In a conversation's folder, an empty file in a part's place is a part that was damaged."""
    return info.size == 0 or starts_as_part(files, info.path)


def _is_checkpoint(files: Files, info: Info) -> bool:
    with suppress(NotFound):
        start = files.read(info.path, 0, HEADER_BYTES)
        return b'"format"' in start and b'"event"' in start
    return False


def _is_plainly_ours(files: Files, conversation: Conversation, info: Info) -> bool:
    """Whether a file is Holdall's even if no record names it."""
    if within(info.path, RESULTS):  # A plan's step has results that none of its own records names.
        return conversation.parent is not None and _HASHED.fullmatch(info.path) is not None
    name = info.path.removeprefix(f"{conversation.history}/")
    if name == HANDOFF_FILE:
        with suppress(NotFound):
            start = files.read(info.path, 0, HEADER_BYTES)
            return _HANDOFF_START.search(start) is not None
    return _BOOKKEEPING.fullmatch(name) is not None


def _proves_itself(files: Files, info: Info) -> bool:
    """Whether a file's name has a label that only Holdall gives, or the hash of its content.

    An erasure changes the content, so its mark counts in place of the hash.
    """
    if not _HASHED.fullmatch(info.path):
        return False
    if _OWN_LABEL.fullmatch(info.path):
        return True
    with suppress(NotFound):
        data = files.read(info.path)
        return is_named_by_content(info.path, data) or has_erasure(data)
    return False


def _named_or_proven(files: Files, doubtful: list[Info], records: list[Info]) -> list[Info]:
    """Those of the `doubtful` results and attachments that a marker or a checkpoint names, or that prove themselves."""
    if not doubtful:
        return []
    named: set[str] = set()
    for record in records:
        text = files.read(record.path).decode("utf-8", "replace")
        if is_numbered(record.path):  # What a message says does not count: it may be a listing of this folder.
            text = "".join(line for line in text.splitlines() if line.startswith(markers.PREFIX))
        named.update(re.findall(rf'"((?:{RESULTS}|{HISTORY})/[^"]+)"', text))
    return [info for info in doubtful if info.path in named or _proves_itself(files, info)]


def _remove_if_empty(files: Files, folder: str) -> None:
    root = files.local_path(folder)
    if root is None:
        if next(files.walk(folder), None) is None:
            files.delete(folder)
        return
    # A listing passes over some things, such as a broken link. `rmdir` refuses a folder that holds anything at all.
    for inner in ("media", ".prompts", ".plan", ""):
        path = os.path.join(root, inner)
        with suppress(OSError):
            for name in os.listdir(path):
                if name.startswith(TEMPORARY):
                    os.unlink(os.path.join(path, name))
            os.rmdir(path)
