"""Copying a workspace to another place. Running it again does only what is left."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from holdall.errors import Conflict, InvalidInput
from holdall.history.catalog import last_written
from holdall.history.inventory import REQUESTS_AT_ONCE, Conversation, map_files
from holdall.history.pointers import blocks
from holdall.history.reading import is_part
from holdall.history.titles import TITLE_FILE
from holdall.storage import Info
from holdall.storage.paths import HANDOFF_FILE, HISTORY, LEDGERS, RESULTS, name_of, within
from holdall.upkeep.contents import EVERYTHING, PERSONAL, Contents
from holdall.workspace import Workspace

_PERMISSIONS = 0o777
"""Never setuid, setgid or sticky."""

Group = list[Info]
"""Files that are copied in order or left together: a conversation's, or any other file alone."""


@dataclass(slots=True)
class Copied:
    """What `copy` did. `size` is in bytes."""

    files: int = 0
    size: int = 0
    present: int = 0
    """Files that the target had already."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each file that was not copied was not."""

    def add(self, other: "Copied", prefix: str = "") -> None:
        self.files += other.files
        self.size += other.size
        self.present += other.present
        self.left |= {prefix + path: reason for path, reason in other.left.items()}


def copy(
    source: Workspace,
    target: Workspace,
    *,
    overwrite: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Copied:
    """Copy a workspace with all its users, or one user's own files if either side is `ws.user(name)`.

    Nothing in `target` is deleted, and without `overwrite` nothing is lost there. Progress is in bytes.
    """
    users = source.users()
    if users and target.user_name is not None:
        raise InvalidInput(f"{source.root.url} has users, and they cannot be copied into one user's workspace.")
    transfers = {"": _Transfer(source, target, overwrite)}
    for user in users:
        transfers[f"user {user}: "] = _Transfer(source.user(user), target.user(user), overwrite)
    if not any(transfer.wanted for transfer in transfers.values()):
        raise InvalidInput(f"There is no workspace to copy at {source.root.url}.")
    total = sum(info.size for transfer in transfers.values() for info in transfer.wanted)
    handled = 0
    result = Copied()
    for prefix, transfer in transfers.items():
        for copied, size in transfer.run():
            result.add(copied, prefix)
            handled += size
            on_progress(handled, total)
    return result


class _Transfer:
    """The copy of the shared space, or of one user's."""

    def __init__(self, source: Workspace, target: Workspace, overwrite: bool) -> None:
        tops: tuple[str, ...] = EVERYTHING
        if source.user_name is not None:
            tops = tuple(at for at in PERSONAL if source.storage.mounts[at].writable)  # The others are shared.
        elif target.user_name is not None:
            tops = PERSONAL
        self._source = Contents(source, tops)
        self._target = Contents(target, tops)
        self._overwrite = overwrite
        self._secrets = self._source.secrets()
        self.wanted = [info for info in self._source.listed.values() if info.path not in self._secrets]
        only_in_target = self._target.listed.keys() - self._source.listed.keys()
        self._longer_in_target = {_group_name(path) for path in only_in_target if is_part(path)}

    def run(self) -> Iterator[tuple[Copied, int]]:
        """What each piece of the work did, and the bytes that it dealt with."""
        left = dict.fromkeys(self._source.unlisted(), "it is a link that leads out, or not a plain file")
        left |= dict.fromkeys(self._secrets.values(), "it may hold secrets")
        yield Copied(left=left), 0
        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
        try:
            yield from pool.map(self._copy_in_order, self._batches())
        finally:
            pool.shutdown(cancel_futures=True)

    def _batches(self) -> list[list[Group]]:
        """Batches are copied at once, and the groups in a batch one after the other.

        Conversations whose last records have the same time are ordered by the times of their files. Where the target
        sets those times itself, they share a batch, so that it gets them in that order.
        """
        groups: dict[str, Group] = {}
        for info in self.wanted:
            groups.setdefault(_group_name(info.path), []).append(info)
        if self._target.files.local_path(HISTORY):
            return [[group] for group in groups.values()]
        conversations = [Conversation(name, group) for name, group in groups.items() if _has_parts(group)]
        times = map_files(self._source.files, lambda each: last_written(self._source.files, each), conversations)
        by_time: dict[float, list[Group]] = {}
        for (written, _), conversation in sorted(zip(times, conversations, strict=True), key=lambda pair: pair[0]):
            by_time.setdefault(written, []).append(conversation.files)
        return [*by_time.values(), *([group] for group in groups.values() if not _has_parts(group))]

    def _copy_in_order(self, batch: list[Group]) -> tuple[Copied, int]:
        copied = Copied()
        for group in batch:
            copied.add(self._copy_group(group))
        return copied, sum(info.size for group in batch for info in group)

    def _copy_group(self, group: Group) -> Copied:
        """A conversation is copied in order, or left whole: its parts must not mix with another's of its name."""
        present = self._target.listed
        differing = {info.path for info in group if info.path in present and not self._agrees(info)}
        clashes = sorted(path for path in differing if not _follows_its_conversation(path))
        if clashes and not self._overwrite:
            return Copied(left=dict.fromkeys(clashes, "the target has another version"))
        if clashes and _group_name(clashes[0]) in self._longer_in_target:
            return Copied(left=dict.fromkeys(clashes, "the target's conversation is longer: delete it there first"))
        source_wins = bool(clashes) or any(map(self._is_further_on, group))
        copied = Copied()
        for info in sorted(group, key=_referents_first):
            is_needed = source_wins if info.path in differing else self._is_longer(info)
            if not is_needed:
                copied.present += 1
                continue
            try:
                self._copy_file(info)
            except Conflict:
                copied.left[info.path] = "it changed during the copy"
                break
            copied.files += 1
            copied.size += info.size
        return copied

    def _is_further_on(self, info: Info) -> bool:
        theirs = self._target.listed.get(info.path)
        if theirs and within(info.path, LEDGERS):
            return (info.modified or 0) > (theirs.modified or 0)
        return is_part(info.path) and self._is_longer(info)

    def _is_longer(self, info: Info) -> bool:
        theirs = self._target.listed.get(info.path)
        return theirs is None or info.size > theirs.size

    def _agrees(self, ours: Info) -> bool:
        """Whether the target has the same file or, in a history, one side goes on from the other."""
        theirs = self._target.listed[ours.path]
        if ours.size != theirs.size and not is_part(ours.path):
            return False
        shorter = min(ours, theirs, key=lambda info: info.size)
        pairs = zip(blocks(self._source.files, shorter), blocks(self._target.files, shorter), strict=True)
        return all(our_block == their_block for our_block, their_block in pairs)

    def _copy_file(self, info: Info) -> None:
        source = self._source.files
        target = self._target.files
        old = self._target.listed.get(info.path)
        expect = old.version if old else None
        target.write(info.path, self._unchanged_content(info), expect, executable=self._is_executable(info))
        made = target.local_path(info.path)
        if not made:
            return
        original = source.local_path(info.path)
        if original:
            os.chmod(made, os.stat(original).st_mode & _PERMISSIONS)
        if info.modified and _is_record(info.path):  # The order of conversations and their age rest on these times.
            os.utime(made, (info.modified, info.modified))

    def _is_executable(self, info: Info) -> bool:
        files = self._source.files
        if _is_record(info.path) or not files.backend(info.path).remote:
            return info.executable
        return (files.stat(info.path) or info).executable  # An object store's listing does not say.

    def _unchanged_content(self, info: Info) -> Iterator[bytes]:
        yield from blocks(self._source.files, info)
        now = self._source.files.stat(info.path)
        if not now or now.version != info.version:
            raise Conflict(info.path)


def _is_record(path: str) -> bool:
    return within(path, HISTORY) or within(path, RESULTS)


def _group_name(path: str) -> str:
    """A conversation's folder, or else the path itself."""
    if _is_record(path) and not path.split("/")[2].startswith("."):
        return path.split("/")[2]
    return path


def _has_parts(group: Group) -> bool:
    return any(is_part(info.path) for info in group)


def _follows_its_conversation(path: str) -> bool:
    """These are rewritten as a conversation goes on, so those of the side that is further on stand."""
    if within(path, LEDGERS):
        return True
    return within(path, HISTORY) and name_of(path) in (HANDOFF_FILE, TITLE_FILE)


def _referents_first(info: Info) -> tuple[bool, bool, int, str]:
    """Results, media, and then the parts in order: an interrupted copy names no such file that is missing."""
    return within(info.path, HISTORY), is_part(info.path), len(info.path), info.path
