"""A workspace's memory: what goes into the prompt, and every way for a person or a program to change it."""

import threading
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import groupby, islice

from holdall import clock
from holdall.errors import Conflict, NotFound
from holdall.memory import facts
from holdall.memory.changelog import ChangeLog, Edit, check_size, memory_path
from holdall.memory.changes import Change, clean_lines
from holdall.memory.documents import MAIN, Document, instruction_files
from holdall.memory.facts import DEFAULT_HEADING, Fact
from holdall.memory.page import Page
from holdall.memory.prompt import View
from holdall.memory.proposals import Proposal
from holdall.memory.review import Review, read_lines
from holdall.memory.sources import Sources
from holdall.memory.stamps import NO_STAMP, Stamp
from holdall.request import Section
from holdall.storage import ANY, Backend, Files
from holdall.storage.paths import MEMORIES, within

DEFAULT_BUDGET = 8_000
_KEPT_VIEWS = 4
"""Conversations that work in different projects see different files."""


class Memory:
    """Methods that edit return the recorded `Change`, or None if the file was already so.

    Secrets in new text are masked, and the text is redacted. Pass `verbatim` for what a person typed.
    """

    def __init__(
        self,
        root: Backend,
        files: Files,
        extra: Sequence[str],
        redact: Callable[[str], str] | None,
        *,
        storage: Files | None = None,
        timezone: str | None = None,
    ) -> None:
        self._root = root
        self._files = files
        self._extra = [extra] if isinstance(extra, str) else list(extra)
        self._timezone = timezone
        self._lock = threading.Lock()
        self._opened: Sources | None = None
        self._views: dict[tuple[tuple[Document, ...], date], View] = {}
        self._log = ChangeLog(files, storage or files, redact, self._after_write)
        self.pending = Review(files, self._log, lambda: self.path, self.today)
        self.budget = DEFAULT_BUDGET
        """The tokens that the latest prompt had for memory."""

        self._instructions = "/instructions"
        while any(within(at, self._instructions) for at in files.mounts):
            self._instructions += "_"
        files.provide(self._instructions, lambda: self._sources.instructions.mounts())

    def prompt(self, budget: int, working_in: tuple[str, ...] = ()) -> Section:
        """Memory in at most `budget` tokens, for an agent that has worked in the folders `working_in`."""
        self.budget = budget
        return self._view(working_in).section(budget, working_in)

    def recall(self, message: str, budget: int, in_view: Iterable[str], working_in: tuple[str, ...] = ()) -> str:
        """A note with the facts that bear on `message`, or "" if the texts `in_view` have them all."""
        return self._view(working_in).recall(message, budget, in_view)

    def whole(self, working_in: tuple[str, ...] = ()) -> str:
        """All that `recall` can quote now, which tells whether an earlier note of its is out of date."""
        return self._view(working_in).whole

    def section_within(self, tokens: int) -> str:
        """The text of `prompt`, for a reader that is not an agent: `budget` stays as it is."""
        return self._view(()).section(tokens, ()).text

    def is_over_budget(self) -> bool:
        return not self._view(()).fits(self.budget)

    def refresh(self) -> None:
        """Read the files anew on next use."""
        if self._opened:
            self._opened.reset()

    def today(self) -> date:
        return clock.today(self._timezone)

    @property
    def path(self) -> str:
        """The main file, under the name that it was saved with."""
        found = instruction_files(self._files.list(MEMORIES))
        return found[0].path if found else MAIN

    def read(self) -> str:
        """The text of memories/AGENTS.md, which is empty if there is none."""
        try:
            return self._files.read(self.path).decode("utf-8-sig", "replace")
        except NotFound:
            return ""

    def facts(self, *, dated: bool = False) -> list[Fact]:
        """The facts of the main file. With `dated`, one with no stamp gets its date and source from the records."""
        found = facts.read(read_lines(self._files, self.path))
        undated = {fact.id for fact in found if not fact.stamp.noted} if dated else set()
        origins: dict[str, Change] = {}
        for change in self._log if undated else ():
            for fact_id in undated.intersection(map(facts.fingerprint, change.added)):
                origins.setdefault(fact_id, change)
            if len(origins) == len(undated):
                break
        return [self._dated(fact, origins[fact.id]) if fact.id in origins else fact for fact in found]

    def add(
        self,
        fact: str,
        heading: str | None = None,
        *,
        session: str | None = None,
        stamp: Stamp = NO_STAMP,
        verbatim: bool = False,
    ) -> Change | None:
        """Add one fact under a heading, which is made if it is new."""
        text = fact if verbatim else self.clean(fact)
        title = heading or DEFAULT_HEADING
        if not verbatim:
            title = self.clean(title)
        return self._edit_main(lambda lines: facts.add(lines, text, title, stamp), session)

    def change(
        self,
        old: str,
        new: str,
        heading: str | None = None,
        *,
        session: str | None = None,
        stamp: Stamp = NO_STAMP,
        verbatim: bool = False,
    ) -> Change | None:
        """Replace the fact whose whole text is `old`. `heading` chooses between equal facts."""

        def replace(lines: list[str]) -> list[str]:
            text = new if verbatim else self.clean(new, known=facts.find(lines, old, heading).text)
            return facts.replace(lines, old, text, heading, stamp)

        return self._edit_main(replace, session)

    def remove(self, fact: str, heading: str | None = None, *, session: str | None = None) -> Change | None:
        """Remove the fact whose whole text is `fact`. `heading` chooses between equal facts."""
        return self._edit_main(lambda lines: facts.remove(lines, fact, heading), session)

    def write(self, path: str, data: bytes, expect: str | None, session: str | None = None) -> str:
        """Replace a file. `expect` and the result are versions, as in `Files.write`."""
        path = memory_path(path)

        def put(before: bytes | None) -> bytes:
            if expect != ANY:
                info = self._files.stat(path)
                if expect != (info.version if info else None):
                    raise Conflict(f"{path} was changed by another writer.")
            return self._clean_file(before, data)

        return self._log.apply(path, put, session).version

    def update(self, path: str, edit: Edit, session: str | None = None, *, verbatim: bool = False) -> Change | None:
        """Edit, make or delete a file. `edit` runs again if another writer got in between."""

        def cleaned(before: bytes | None) -> bytes | None:
            after = edit(before)
            if after is None or verbatim:
                return after
            return self._clean_file(before, after)

        return self._log.apply(memory_path(path), cleaned, session).change

    def log(self, limit: int | None = None) -> list[Change]:
        """The recorded changes, newest first."""
        return list(islice(self._log, limit))

    def undo(self, change: str | None = None, *, session: str | None = None) -> Change | None:
        """Take back the change with this id, and keep all later edits. By default the newest that still stands."""
        return self._log.undo(change, session)

    def review(self) -> list[Proposal]:
        """The unconfirmed facts, and then the proposals of `learn`."""
        return self.pending.waiting()

    def diff(self, proposal: Proposal) -> str:
        """What accepting it would change, as a unified diff."""
        return self.pending.diff(proposal)

    def accept(self, proposal: Proposal | str, text: str | None = None) -> Change | None:
        """Carry out a proposal, given as itself or by its id. `text` takes the place of the text that it proposes."""
        return self.pending.accept(_id_of(proposal), text)

    def reject(self, proposal: Proposal | str) -> None:
        """Drop a proposal, so that it does not come back."""
        self.pending.reject(_id_of(proposal))

    def clean(self, text: str, known: str = "") -> str:
        return self._log.clean(text, known)

    @property
    def records(self) -> Files:
        """The files of the changes and proposals, which the agent cannot reach."""
        return self._log.records

    @property
    def _sources(self) -> Sources:
        with self._lock:
            if self._opened is None:
                self._opened = Sources(self._root, self._files, self._extra, self._instructions)
            return self._opened

    def _after_write(self) -> None:
        if self._opened:
            self._opened.reset_own()

    def _view(self, working_in: tuple[str, ...]) -> View:
        key = (self._sources.documents(working_in), self.today())
        view = self._views.get(key)
        if view is None:
            view = View(*key)
            newest = list(self._views.items())[1 - _KEPT_VIEWS :]
            self._views = dict([*newest, (key, view)])
        return view

    def _dated(self, fact: Fact, origin: Change) -> Fact:
        noted = clock.local_day(origin.at, self._timezone)
        return fact._replace(stamp=fact.stamp._replace(noted=noted, conversation=origin.session))

    def _edit_main(self, edit: Callable[[list[str]], list[str]], session: str | None) -> Change | None:
        path = self.path
        return self._log.apply(path, facts.on_lines(edit, path), session).change

    def _clean_file(self, before: bytes | None, after: bytes) -> bytes:
        """Only new text is cleaned: a person may have typed the rest, also of a line that changes."""
        check_size("A memory file", after)
        old_lines = Page.of(before).lines
        stored = {line for line in old_lines if line.strip()}
        page = Page.of(after)
        staying = set(page.lines)
        known = "\n".join(line for line in old_lines if line not in staying)
        lines: list[str] = []
        for is_stored, group in groupby(page.lines, key=stored.__contains__):
            run = list(group)
            lines += run if is_stored else clean_lines(lambda text: self.clean(text, known), run)
        return page._replace(lines=lines).data


def _id_of(proposal: Proposal | str) -> str:
    return proposal if isinstance(proposal, str) else proposal.id
