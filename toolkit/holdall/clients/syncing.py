"""Archiving what is new in coding agents' logs."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from holdall.clients import logs
from holdall.clients.archive import Archive
from holdall.clients.copies import Originals
from holdall.clients.ledger import Index, Ledger, digest
from holdall.clients.logs.base import MALFORMED, Log, Origin, Said
from holdall.clients.places import TITLES, require_known
from holdall.errors import Conflict, HistoryError, HoldallError, InvalidInput, StorageError
from holdall.messages import Message
from holdall.storage.paths import LEDGERS
from holdall.workspace import Workspace

PATIENCE_SECONDS = 60
"""How long a sync waits for another one to end."""
_POLL_SECONDS = 0.2

Progress = Callable[[int, int], object]
"""Is told how many bytes of how many are done."""


@dataclass
class SyncReport:
    """What `sync` archived, and what it passed over."""

    added: Counter[str] = field(default_factory=Counter)
    """How many messages each conversation gained. One that was read and gained none has 0."""
    unchanged: int = 0
    """How many logs did not have to be opened."""
    left_out: int = 0
    """How many logs belong to excluded projects."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The records that were not understood, by client and kind."""
    failures: list[str] = field(default_factory=list)
    """Why a log could not be archived. The next sync tries it again."""


def sync(
    workspace: Workspace,
    clients: Iterable[str] = tuple(TITLES),
    *,
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
) -> SyncReport:
    """Archive what is new in the logs that these clients keep for this user.

    Args:
        exclude: Folders, or shell patterns for folders, whose conversations are left out.
    """
    report = SyncReport()
    found: list[Log] = []
    for client in clients:
        require_known(client)
        for path in logs.find_files(client):
            with _reporting(report, path):
                found += logs.logs_in(client, path)
    stamps = Index.load(workspace.storage).stamps
    changed = [log for log in found if stamps.get(_place(log)) != log.stamp]
    report.unchanged = len(found) - len(changed)
    if exclude:
        changed = _not_excluded(changed, exclude, report)
    if not changed:
        return report
    meter = _Meter(sum(log.size for log in changed), progress)
    with _archiving(workspace, report) as archiver:
        for log in sorted(changed, key=lambda log: log.order):
            with meter.following(log), _reporting(report, log.path):
                archiver.sync(log)
    return report


def import_logs(workspace: Workspace, found: Sequence[Log], name: str | None = None) -> SyncReport:
    """Archive logs that the user has named. Without a `name`, a later sync goes on in the same conversations."""
    report = SyncReport()
    with _archiving(workspace, report) as archiver:
        for number, log in enumerate(found, 1):
            origin = log.origin()
            if origin is None:
                continue
            if name is None:
                archiver.archive(log, origin, _name(log, origin.id))
            elif len(found) == 1:
                archiver.archive(log, replace(origin, parent=None), name)
            else:
                archiver.archive(log, replace(origin, parent=None), f"{name}-{number}")
    return report


def read_log(path: Path) -> list[list[Message]] | None:
    """The conversations in a coding agent's log, as a sync would archive them. None for any other file."""
    found = logs.recognise(path) if path.is_file() else None
    if found is None:
        return None
    with TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        report = import_logs(workspace, found)
        if not +report.added:
            raise InvalidInput(f"{path} holds no messages.")
        return [list(workspace.session(name).messages()) for name in +report.added]


class _Archiver:
    def __init__(self, workspace: Workspace, report: SyncReport) -> None:
        self.index = Index.load(workspace.storage)
        self._workspace = workspace
        self._report = report
        self._originals = Originals(workspace, self.index)

    def sync(self, log: Log) -> None:
        origin = log.origin()
        if origin is None or self.archive(log, origin, _name(log, origin.id)):
            self.index.stamps[_place(log)] = log.stamp

    def archive(self, log: Log, origin: Origin, name: str) -> bool:
        """Return whether the log was archived to its end."""
        # Under a name of the user's choice, a log is imported whole, whatever became of it before.
        honours_removals = name == _name(log, origin.id)
        parent = origin.parent and _name(log, origin.parent)
        files = self._workspace.storage
        with ExitStack() as holds:

            def open_archive(own_name: str, parent: str | None) -> Archive:
                ledger = Ledger.load(files, own_name)
                if not honours_removals and not self._workspace.session(own_name).exists():
                    ledger = Ledger()
                if honours_removals and not ledger.numbers:
                    sources = [*origin.copy_of, *filter(None, [parent])]
                    ledger.copy_of = self._originals.with_their_own(sources)
                present_parent = parent and self._originals.present_name(parent)
                session = self._workspace.session(ledger.present_name(files, own_name), parent=present_parent)
                return Archive(own_name, session, ledger, log, origin, holds)

            main = open_archive(name, parent)
            archives: dict[str | None, Archive] = {None: main}
            position = deepcopy(main.ledger.positions.get(log.key, {}))
            for event in log.read(position):
                subagent = event.subagent if isinstance(event, Said) else None
                if subagent not in archives:
                    archives[subagent] = open_archive(f"{name}-{subagent}", name)
                archive = archives[subagent]
                if not archive.is_new(event):
                    continue
                if isinstance(event, Said) and honours_removals:
                    self._take_unless_removed(event, archive, log.client)
                else:
                    archive.take(event)
            finished = [archive.finish() for archive in archives.values()]
            if all(finished):
                main.ledger.positions[log.key] = position
            for archive in reversed(archives.values()):  # the main ledger, which has the position, goes last
                archive.save()
                self._originals.forget(archive.name)
                self._report.added[archive.session.name] += archive.added
        for kind, count in log.skipped.items():
            self._report.skipped[f"{TITLES[log.client]}: {kind[:60]}"] += count
        return all(finished)

    def _take_unless_removed(self, said: Said, archive: Archive, client: str) -> None:
        name = archive.name
        sources = archive.ledger.copy_of
        first = self._originals.first_to_have(said, name)
        if first != name and first not in sources:
            sources.append(first)
        if said.retells:  # a summary retells its own conversation
            sources = [*sources, name]
        if said.has_unknown_origin:
            sources = [*sources, *self._originals.all_of(client)]
        if kept := self._originals.applied(said, sources):
            archive.take(kept)
        else:
            archive.leave_out(said)


class _Meter:
    """Turns what each log says of its progress into that of the whole."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total = total
        self._done = 0
        self._progress = progress

    @contextmanager
    def following(self, log: Log) -> Iterator[None]:
        end = self._done + log.size
        log.on_progress = lambda size: self._reach(min(self._done + size, end))
        yield
        self._reach(end)

    def _reach(self, done: int) -> None:
        self._done = done
        if self._progress:
            self._progress(done, self._total)


@contextmanager
def _archiving(workspace: Workspace, report: SyncReport) -> Iterator[_Archiver]:
    """Be the workspace's only sync. Two clients' hooks may well start one at the same moment."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(workspace.storage.hold(LEDGERS))
                break
            except Conflict:
                if time.monotonic() > deadline:
                    raise Conflict("Another sync is at work on this workspace. Try again when it has ended.") from None
                time.sleep(_POLL_SECONDS)
        archiver = _Archiver(workspace, report)
        try:
            yield archiver
        finally:
            archiver.index.save(workspace.storage)


@contextmanager
def _reporting(report: SyncReport, path: PurePath) -> Iterator[None]:
    """One bad log or busy conversation does not stop the others. A workspace that cannot be written does."""
    try:
        yield
    except (Conflict, HistoryError, InvalidInput) as error:
        report.failures.append(f"{path}: {error}")
    except StorageError:
        raise
    except FileNotFoundError:
        pass  # the client has just deleted it
    except (OSError, HoldallError, *MALFORMED) as error:
        report.failures.append(f"{path} cannot be read: {error}")


def _name(log: Log, id: str) -> str:
    return f"{log.client}-{id}"


def _place(log: Log) -> str:
    return digest(f"{log.path} {log.key}")


def _not_excluded(found: list[Log], patterns: Sequence[str], report: SyncReport) -> list[Log]:
    """A subagent is left out with its parent, in whatever folder it worked."""
    origins: dict[Log, Origin] = {}
    for log in found:
        with _reporting(report, log.path):
            if origin := log.origin():
                origins[log] = origin
    parents = {origin.id: origin.parent for origin in origins.values()}
    excluded = {origin.id for origin in origins.values() if _is_excluded(origin.project, patterns)}
    while children := {id for id, parent in parents.items() if parent in excluded} - excluded:
        excluded |= children
    kept = [log for log, origin in origins.items() if origin.id not in excluded]
    report.left_out = len(origins) - len(kept)
    return kept


def _is_excluded(project: str, patterns: Sequence[str]) -> bool:
    if not project:
        return True  # it could be from any project
    folders = [PurePath(project), PurePath(os.path.realpath(project))]
    folders += [parent for folder in folders for parent in folder.parents]
    for pattern in patterns:
        place = os.path.expanduser(pattern)
        exact = (PurePath(place), PurePath(os.path.realpath(place)))
        if any(folder in exact or fnmatch(str(folder), place) or fnmatch(folder.name, place) for folder in folders):
            return True
    return False
