"""Writing memory files so that every change has a record, and can be undone."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from holdall.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdall.memory.changes import Change
from holdall.memory.page import MAX_BYTES
from holdall.memory.redacting import redact_new
from holdall.secrets import mask_secrets
from holdall.storage import Files, Mount
from holdall.storage.paths import CHANGES, MEMORIES, SKILLS, join, name_of, normalise, relative, within

logger = logging.getLogger("holdall")

Edit = Callable[[bytes | None], bytes | None]
"""From a file's content to its next. None is no file."""


class Written(NamedTuple):
    change: Change | None
    """None if the file was already so."""
    version: str


class ChangeLog:
    """`files` has the agent's rights. `storage` has the program's, and is used for skills alone."""

    def __init__(
        self, files: Files, storage: Files, redact: Callable[[str], str] | None, after_write: Callable[[], None]
    ) -> None:
        self._after_write = after_write
        self._files = files
        self._storage = storage
        self._redact = redact
        self._records: Files | None = None

    @property
    def records(self) -> Files:
        """The folder of the records, which the agent cannot reach."""
        if self._records is None:
            folder = self._files.backend(MEMORIES).folder(name_of(CHANGES), private=True)
            self._records = Files({CHANGES: Mount(folder, writable=self._files.mounts[MEMORIES].writable)})
        return self._records

    def __iter__(self) -> Iterator[Change]:
        """The changes, newest first."""
        return self._changes_in(CHANGES)

    def clean(self, text: str, known: str = "") -> str:
        """`text` as it may be stored: with secrets masked, and redacted, except for what is in `known`."""
        text = mask_secrets(text, known)
        return redact_new(text, known, self._redact) if self._redact else text

    def apply(
        self,
        path: str,
        edit: Edit,
        session: str | None,
        *,
        undoes: str | None = None,
        part_of: str | None = None,
    ) -> Written:
        """Edit a file, again if another writer gets in between."""
        files = self._writer_of(path)
        change: Change | None = None
        was_empty = False

        def attempt(before: bytes | None) -> bytes:
            nonlocal change, was_empty
            was_empty = before == b""
            check_size(path, before)
            after = edit(before)
            check_size(path, after)
            if after is None:
                _check_deletable(files, path, before)
            change = None
            if after != before:
                change = replace(Change.between(path, before, after, session), undoes=undoes, part_of=part_of)
                change = change.cleaned(self.clean)
            return after or b""

        def record() -> str:
            assert change is not None
            name = join(CHANGES, change.file_name)
            self.records.write(name, change.encode(), None)
            return name

        def record_and_write(path: str, data: bytes, expect: str | None) -> str:
            """The record comes first, so that no crash leaves a change without one."""
            name = record()
            try:
                return files.write(path, data, expect)
            except (Conflict, Forbidden):  # after any other error the write may have landed, so the record stays
                self.records.delete(name)
                raise

        try:
            version = files.update(path, attempt, record_and_write).version
            if change and change.action == "delete":
                if was_empty:  # so nothing has been written or recorded yet
                    record()
                # No backend deletes conditionally. Emptying the file first made sure that the record has all of it.
                info = files.stat(path)
                if info and not info.size:
                    files.delete(path)
        finally:
            self._after_write()
        return Written(change, version)

    def undo(self, change_id: str | None, session: str | None) -> Change | None:
        target, *its_parts = self._to_undo(change_id)
        undone = self._revert(target, session, None)
        for part in its_parts:
            self._revert(part, session, undone.id if undone else None)
        return undone

    def _revert(self, change: Change, session: str | None, part_of: str | None) -> Change | None:
        edit = partial(change.revert, clean=self.clean)
        undone = self.apply(change.path, edit, session, undoes=change.id, part_of=part_of).change
        if change.masked:
            logger.warning("Records keep no secrets, so part of the text came back masked. Check %s.", change.path)
        return undone

    def _to_undo(self, change_id: str | None) -> list[Change]:
        """The change with this id, or else the newest that still stands, and the changes that are part of it."""
        undone: set[str | None] = set()
        standing: list[Change] = []
        for past in self:
            if past.id in undone:
                if past.id == change_id:
                    raise InvalidInput(f"Change {change_id} is undone already.")
                continue
            if past.id == change_id or not (change_id or past.undoes or past.part_of):
                return [past, *(later for later in standing if later.part_of == past.id)]
            undone.add(past.undoes)
            standing.append(past)
        raise NotFound(f"Memory has no change {change_id!r}." if change_id else "Memory has no change to undo.")

    def _changes_in(self, folder: str) -> Iterator[Change]:
        """Each day has a folder, which is listed only if the caller gets that far."""
        for info in reversed(self.records.list(folder)):
            if info.is_dir and name_of(info.path).isdigit():
                yield from self._changes_in(info.path)
            elif info.path.endswith(".json"):
                try:
                    data = self.records.read(info.path)
                except NotFound:  # its writer lost a race, and took it back
                    continue
                yield Change.decode(data, info.path)

    def _writer_of(self, path: str) -> Files:
        files = self._storage if within(path, SKILLS) else self._files
        if files is self._files:
            memory_path(path)
        mount_point = files.mount_point(path) or MEMORIES
        if not files.mounts[mount_point].writable:
            raise Forbidden(f"{mount_point} is read-only.")
        return files


def memory_path(path: str) -> str:
    """`path` in its normal form, if it can be that of a memory file."""
    path = normalise(path)
    if not within(path, MEMORIES) or path == MEMORIES or "/." in path:
        raise Forbidden(f"{path} is not a memory file. Those are under {MEMORIES}/, and no name starts with a dot.")
    return path


def check_size(name: str, data: bytes | None) -> None:
    if data and len(data) > MAX_BYTES:
        raise InvalidInput(f"{name} cannot be edited past {MAX_BYTES:,} bytes. Split it, or keep it under /files.")


def _check_deletable(files: Files, path: str, content: bytes | None) -> None:
    if content is None:
        raise NotFound(f"{path} does not exist.")
    inner = relative(path, files.mount_point(path) or "")
    if files.backend(path).resolve(inner) != inner:
        raise Forbidden(f"{path} is reached through a link. Delete the file itself.")
