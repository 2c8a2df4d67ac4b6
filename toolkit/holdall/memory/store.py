"""A workspace's memory: what goes into the prompt, and every way to change it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from holdall.errors import Conflict, Forbidden, HoldallError, InvalidInput, NotFound
from holdall.memory import facts
from holdall.memory.changes import Change, compare
from holdall.memory.page import MAX_BYTES, Page
from holdall.memory.prompt import render
from holdall.memory.sources import NAME, Sources, agents_file
from holdall.request import Section
from holdall.secrets import mask_secrets as mask
from holdall.storage import ANY, Backend, Files, Mount
from holdall.storage.paths import CHANGES, MEMORIES, join, normalise, within

MAIN = join(MEMORIES, NAME)

Edit = Callable[[bytes | None], bytes | None]
"""From a file's content to its next. None is no file."""


class Memory:
    """Methods that edit return the recorded `Change`, or None if the file was already so."""

    def __init__(self, root: Backend, files: Files, extra: Sequence[str], redact: Callable[[str], str] | None) -> None:
        self._root, self._files, self._redact = root, files, redact
        self._extra = [extra] if isinstance(extra, str) else list(extra)
        self._lock = threading.Lock()

    def prompt(self, budget: int, working_in: tuple[str, ...] = ()) -> Section:
        """Memory in at most `budget` tokens, for an agent that has worked in the folders `working_in`."""
        with self._lock:
            documents = self._sources.documents(working_in)
        return render(documents, working_in, budget)

    def refresh(self) -> None:
        """Read the files anew on next use."""
        with self._lock:
            self._sources.reset()

    @property
    def path(self) -> str:
        """The main file, in the letter case that it was saved in."""
        return found.path if (found := agents_file(self._files.list(MEMORIES))) else MAIN

    def read(self) -> str:
        """The text of memories/AGENTS.md, which is empty if there is none."""
        try:
            return self._files.read(self.path).decode("utf-8-sig", "replace")
        except NotFound:
            return ""

    def add(self, fact: str, heading: str | None = None, *, session: str | None = None) -> Change | None:
        """Add one fact under a heading, which is made if it is new."""
        fact, heading = self._clean(fact), self._clean(heading or facts.DEFAULT_HEADING)
        return self._edit_lines(lambda lines: facts.add(lines, fact, heading), session)

    def change(self, old: str, new: str, heading: str | None = None, *, session: str | None = None) -> Change | None:
        """Replace the fact whose whole text is `old`. `heading` chooses between equal facts."""
        return self._edit_lines(lambda lines: facts.replace(lines, old, self._clean(new, lines), heading), session)

    def remove(self, fact: str, heading: str | None = None, *, session: str | None = None) -> Change | None:
        return self._edit_lines(lambda lines: facts.replace(lines, fact, None, heading), session)

    def write(self, path: str, data: bytes, expect: str | None, session: str | None = None) -> str:
        """Replace a file, with what is new in it masked. `expect` and the result are versions, as in `Files.write`."""

        def put(before: bytes | None) -> bytes:
            if expect != ANY and expect != (info.version if (info := self._files.stat(path)) else None):
                raise Conflict(f"{path} was changed by another writer.")
            return self._clean_file(before, data)

        return self._apply(path, put, session)[1]

    def update(self, path: str, edit: Edit, session: str | None = None, *, verbatim: bool = False) -> Change | None:
        """Edit, make or delete a file. `edit` runs again if another writer got in between. `verbatim` masks nothing."""

        def cleaned(before: bytes | None) -> bytes | None:
            after = edit(before)
            return after if after is None or verbatim else self._clean_file(before, after)

        return self._apply(path, cleaned, session, verbatim=verbatim)[0]

    def log(self, limit: int | None = None) -> list[Change]:
        """The recorded changes, newest first."""
        return list(islice(self._changes(), limit))

    def undo(self, change: str | None = None, *, session: str | None = None) -> Change | None:
        """Take back the change with this id, and keep all later edits. By default the newest that still stands."""
        undone: set[str | None] = set()
        for past in self._changes():
            if past.id == change and past.id in undone:
                raise InvalidInput(f"Change {change} is undone already.")
            if past.id in undone:
                continue
            if past.id == change or not (change or past.undoes):
                return self._apply(past.path, past.revert, session, undoes=past.id)[0]
            undone.add(past.undoes)
        raise NotFound(f"Memory has no change {change!r}." if change else "Memory has no change to undo.")

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self._root, self._files, self._extra)

    @cached_property
    def records(self) -> Files:
        """The files of the changes, which the agent cannot reach."""
        folder = self._files.backend(MEMORIES).folder(CHANGES.rpartition("/")[2], private=True)
        return Files({CHANGES: Mount(folder, writable=self._files.mounts[MEMORIES].writable)})

    def _changes(self, folder: str = CHANGES) -> Iterator[Change]:
        """Each day has a folder, which is listed only if the caller gets that far."""
        for info in reversed(self.records.list(folder)):
            if info.is_dir:
                yield from self._changes(info.path)
            elif info.path.endswith(".json"):
                with suppress(NotFound):  # its writer lost a race, and took it back
                    yield Change.decode(self.records.read(info.path), info.path)

    def _edit_lines(self, edit: Callable[[list[str]], list[str]], session: str | None) -> Change | None:
        def on_lines(before: bytes | None) -> bytes:
            if b"\0" in (before or b""):
                raise InvalidInput(f"{MAIN} is not UTF-8 text. Save it as UTF-8.")
            page = Page.of(before)
            return page._replace(lines=edit(page.lines)).data

        return self._apply(self.path, on_lines, session)[0]

    def _apply(
        self, path: str, edit: Edit, session: str | None, undoes: str | None = None, *, verbatim: bool = False
    ) -> tuple[Change | None, str]:
        """Each try is recorded before it is written, so that no crash leaves a change that cannot be undone."""
        path, recorded = self._writable(path), list[Change]()
        after: bytes | None = None

        def withdraw() -> None:
            while recorded:
                self.records.delete(join(CHANGES, recorded.pop().file_name))

        def attempt(before: bytes | None) -> bytes:
            nonlocal after
            if after is not None and before == after:  # perhaps the last try landed, and only its answer was lost
                recorded.clear()
            withdraw()
            _check_size(path, before)
            after = edit(before)
            _check_size(path, after)
            if before is None and after is None:
                raise NotFound(f"{path} does not exist.")
            if after is None and self._through_link(path):
                raise Forbidden(f"{path} is reached through a link. Delete the file itself.")
            if after != before:
                change = Change.between(path, before, after, session, undoes)
                change = change.cleaned(removed=self._clean, added=self._clean if verbatim else mask)
                self.records.write(join(CHANGES, change.file_name), change.encode(), None)
                recorded.append(change)
            return after or b""

        try:
            version = self._files.update(path, attempt).version
            change = recorded[0] if recorded else None
            # No backend deletes conditionally. Emptying the file first makes sure that the record has all of it.
            if change and after is None and (info := self._files.stat(path)) and not info.size:
                self._files.delete(path)
            return change, version
        except HoldallError:
            with suppress(HoldallError):  # when in doubt, the record stays
                if recorded and not (self._files.stat(path) and self._files.read(path) == (after or b"")):
                    withdraw()
            raise
        finally:
            with self._lock:
                self._sources.reset(own=True)

    def _writable(self, path: str) -> str:
        path = normalise(path)
        if not within(path, MEMORIES) or path == MEMORIES or "/." in path:
            raise Forbidden(f"{path} is not a memory file. Those are under {MEMORIES}/, and no name starts with a dot.")
        if not self._files.mounts[at := self._files.mount_point(path) or MEMORIES].writable:
            raise Forbidden(f"{at} is read-only.")
        return path

    def _through_link(self, path: str) -> bool:
        home = self._files.local_path(MEMORIES)
        return home is not None and self._files.local_path(path) != home + path.removeprefix(MEMORIES)

    def _clean(self, text: str, known: Sequence[str] = ()) -> str:
        text = mask(text, "\n".join(known))
        return self._redact(text) if self._redact else text

    def _clean_file(self, before: bytes | None, after: bytes) -> bytes:
        _check_size("A memory file", after)
        old, new = Page.of(before), Page.of(after)
        lines = mask("\n".join(new.lines), "\n".join(old.lines)).split("\n")
        if self._redact:
            for hunk in reversed(compare(old.lines, lines)):
                if hunk.added:
                    lines[hunk.line : hunk.line + len(hunk.added)] = self._redact("\n".join(hunk.added)).split("\n")
        return new._replace(lines=lines).data


def _check_size(name: str, data: bytes | None) -> None:
    if len(data or b"") > MAX_BYTES:
        raise InvalidInput(f"{name} cannot be edited past {MAX_BYTES:,} bytes. Split it, or keep it under /files.")
