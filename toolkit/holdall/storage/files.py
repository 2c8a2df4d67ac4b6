"""One tree of virtual paths over any number of backends."""

import heapq
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from random import random
from typing import Protocol

from holdall.errors import Conflict, Forbidden, HoldallError, InvalidInput, NotFound
from holdall.storage.backend import Backend
from holdall.storage.forks import ProcessLocks
from holdall.storage.paths import (
    MAX_DEPTH,
    STANDARD,
    TEMPORARY,
    fold,
    is_legal,
    join,
    name_of,
    normalise,
    parent_of,
    relative,
    within,
)
from holdall.storage.routes import Mounts, Place, all_names, find_place, mounted_below
from holdall.storage.types import ANY, BackendError, Data, Info, OnStop, Snapshot

UPDATE_PATIENCE_SECONDS = 120.0
_FIRST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 5.0
_MOST_TRIES_OF_PAUSE = 50
"""A pause after a lost race lasts at most as long as this many tries take."""

Write = Callable[[str, bytes, str | None], str]

_updates = ProcessLocks()


class Excluded(Forbidden):
    """A plan keeps this path from the step that asked for it."""


class Exclusion(Protocol):
    @property
    def pdf_as_text(self) -> bool: ...

    def hides(self, path: str) -> bool:
        """Whether a virtual path cannot be listed, read or written."""


class Files:
    """Every path is checked here. Only what is mounted exists, and the innermost mount wins.

    Args:
        mounts: By virtual path.
        reserved: The URLs of folders that no other mount may write to, though it may contain them.
        private: Folders whose privacy is checked whenever a writer starts work.
        exclusion: What a step of a plan must not reach.
        on_removal: Told the path after a file or folder was deleted, or a file may have been replaced.
    """

    def __init__(
        self,
        mounts: Mounts,
        reserved: Mapping[str, str] | None = None,
        *,
        private: Sequence[Backend] = (),
        exclusion: Exclusion | None = None,
        on_removal: Callable[[str], None] = lambda path: None,
    ) -> None:
        self.mounts = {normalise(path): mount for path, mount in mounts.items()}
        """The fixed mounts. `mounts_for` adds those that are provided."""
        self.pdf_as_text = bool(exclusion and exclusion.pdf_as_text)
        """Whether a PDF may reach the model only as text."""
        self._reserved = {path: fold(url) for path, url in (reserved or {}).items()}
        self._private = private
        self._exclusion = exclusion
        self._on_removal = on_removal
        self._providers: dict[str, Callable[[], Mounts]] = {}

    def provide(self, folder: str, provider: Callable[[], Mounts]) -> None:
        """Let `provider` say what is mounted at and under `folder`, each time that a path there or above is used."""
        self._providers = {**self._providers, folder: provider}

    def mounts_for(self, path: str = "/") -> Mounts:
        """The fixed mounts, and those provided ones that can matter to `path`."""
        mounts = self.mounts
        for folder, provider in self._providers.items():
            if within(path, folder) or within(folder, path):
                mounts = {**mounts, **provider()}
        return mounts

    def mount_point(self, path: str) -> str | None:
        """The fixed mount that serves a path."""
        place = find_place(path, self.mounts)
        return place.at if place else None

    def excludes(self, path: str) -> bool:
        """Whether a path is excluded, or is another way to one that is."""
        return self._excludes(path, self.mounts)

    def backend(self, path: str) -> Backend:
        with self._at(path) as place:
            return place.backend

    def local_path(self, path: str) -> str | None:
        """Where the file is on this machine's disk, if it is."""
        with self._at(path) as place:
            return place.backend.local_path(place.inner)

    def stat(self, path: str) -> Info | None:
        """What is at `path`, or None if there is nothing."""
        path = normalise(path)
        mounts = self.mounts_for(path)
        if any(within(at, path) for at in mounts):
            return Info(path, is_dir=True)
        with self._at(path, mounts) as place:
            info = place.backend.stat(place.inner)
        return info and info._replace(path=path)

    def list(self, path: str) -> list[Info]:
        """What is directly in a folder, by name. A missing folder is empty."""
        path = normalise(path)
        mounts = self.mounts_for(path)
        below = mounted_below(path, mounts)
        by_name = {}
        if find_place(path, mounts) or not below:
            with self._at(path, mounts) as place:
                shows = self._filter(place, mounts)
                by_name = {name_of(info.path): info for info in place.backend.list(place.inner) if shows(info)}
        for at in below:
            name = relative(at, path).split("/")[0]
            by_name[name] = Info(name, is_dir=True)
        return [by_name[name]._replace(path=join(path, name)) for name in sorted(by_name)]

    def walk(self, path: str, enter: Callable[[Info], bool] | None = None) -> Iterator[Info]:
        """Every file under a folder, by name, but none from a folder that `enter` refuses.

        On an object store that is one listing.
        """
        path = normalise(path)
        mounts = self.mounts_for(path)
        tops = [*mounted_below(path, mounts)]
        if find_place(path, mounts) or not tops:
            tops.append(path)
        walks = [self._walk_mount(top, mounts, enter) for top in tops]
        return heapq.merge(*walks, key=lambda info: info.path.split("/"))

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        """A file's bytes, or those from `start` up to `end`."""
        with self._at(path) as place:
            return place.backend.read(place.inner, start, end)

    def load(self, path: str) -> Snapshot:
        """The content, with the version that a conditional write needs."""
        with self._at(path) as place:
            return place.backend.load(place.inner)

    def write(self, path: str, data: Data, expect: str | None = ANY, *, executable: bool = False) -> str:
        """Replace the whole file or nothing. Raise `Conflict` unless it has version `expect`; None means absent.

        A file that is replaced keeps its owner and mode. `executable` adds the execute bits.
        """
        if normalise(path).count("/") > MAX_DEPTH + 1:
            raise InvalidInput(f"{path:.80}... is more than {MAX_DEPTH} folders deep.")
        with self._at(path, writing=True) as place:
            write = place.backend.write_executable if executable else place.backend.write
            version = write(place.inner, data, expect)
        if expect is not None:
            self._on_removal(normalise(path))
        return version

    def append(self, path: str, data: bytes, to: Snapshot) -> Snapshot:
        """Add to a file that must still be as in `to`."""
        with self._at(path, writing=True) as place:
            return Snapshot(to.data + data, place.backend.append(place.inner, data, to))

    def update(self, path: str, change: Callable[[bytes | None], bytes], write: Write | None = None) -> Snapshot:
        """Read, change and `write` a file, again and again until no other writer got in between.

        The threads of one process take turns, so that only processes race each other.
        """
        with self._at(path) as place:
            url = join(place.backend.url, place.inner)
        with _updates.locked(url):
            deadline = time.monotonic() + UPDATE_PATIENCE_SECONDS
            pause = _FIRST_PAUSE_SECONDS
            while True:
                started = time.monotonic()
                before = self._load_if_present(path)
                after = change(before.data if before else None)
                if before and after == before.data:
                    return before
                try:
                    return Snapshot(after, (write or self.write)(path, after, before.version if before else None))
                except Conflict:
                    if time.monotonic() > deadline:
                        raise
                # Slow tries mean a crowd or a far server, and both call for longer pauses.
                one_try = time.monotonic() - started
                pause = min(max(pause * 2, one_try), one_try * _MOST_TRIES_OF_PAUSE, _LONGEST_PAUSE_SECONDS)
                time.sleep(pause * random())

    def delete(self, path: str) -> None:
        """Remove a file, or a folder with all in it. A missing one is no error.

        What the agent cannot see, it cannot delete: such files stay, with the folders that hold them.
        """
        with self._at(path, writing=True) as place:
            for inner in self._deletable(place):
                place.backend.delete(inner)
        self._on_removal(normalise(path))

    @contextmanager
    def hold(self, path: str, on_stop: OnStop | None = None) -> Iterator[None]:
        """Claim a folder for one writer, in any process on any machine, or raise `Conflict` at once.

        `on_stop` is called if someone asks this holder to stop, or if it has lost its lease.
        """
        with ExitStack() as held:
            with self._at(path, writing=True) as place:
                held.enter_context(place.backend.hold(place.inner, on_stop))
            for backend in self._private:
                with suppress(OSError):  # If it matters, a write there will fail and say so.
                    backend.restore_privacy()
            yield

    def ask_to_stop(self, path: str) -> bool:
        """Ask whoever holds a folder to stop, and do not wait for that. False if nobody holds it."""
        with self._at(path, writing=True) as place:
            return place.backend.ask_to_stop(place.inner)

    def _deletable(self, place: Place) -> Sequence[str]:
        """The place itself, or only the visible files in it if there are others."""
        if not self._reserved:  # Only the agent's tree has reserved folders.
            return [place.inner]
        info = place.backend.stat(place.inner)
        folder = place.backend.resolve(parent_of(place.inner))
        is_link = place.backend.resolve(place.inner) != join(folder, name_of(place.inner))
        if info is None or not info.is_dir or is_link:
            return [place.inner]
        shows = self._filter(place, self.mounts)
        inside = [*place.backend.walk(place.inner, lambda info: not info.is_link)]
        visible = [info.path for info in inside if shows(info) and not place.mount.hides(info.path)]
        return [place.inner] if len(visible) == len(inside) else visible

    def _load_if_present(self, path: str) -> Snapshot | None:
        try:
            return self.load(path)
        except NotFound:
            return None

    def _walk_mount(self, path: str, mounts: Mounts, enter: Callable[[Info], bool] | None) -> Iterator[Info]:
        with self._at(path, mounts) as place:
            shows = self._filter(place, mounts)

            def keep(info: Info) -> bool:
                if not shows(info):
                    return False
                return not info.is_dir or enter is None or enter(info._replace(path=join(place.at, info.path)))

            for info in place.backend.walk(place.inner, keep):
                yield info._replace(path=join(place.at, info.path))

    def _filter(self, place: Place, mounts: Mounts) -> Callable[[Info], bool]:
        """A test for what the backend lists under `place`: not hidden, excluded or covered by another mount."""
        covered = [relative(at, place.at) for at in mounted_below(place.at, mounts)]
        # Resolving a path is slow, so it is done only for a link and for what lies under one.
        linked_folders = set()
        if place.backend.resolve(place.inner) != place.inner:
            linked_folders.add(place.inner)

        def shows(info: Info) -> bool:
            is_linked = info.is_link or parent_of(info.path) in linked_folders
            if is_linked and info.is_dir:
                linked_folders.add(info.path)
            if not is_legal(info.path) or any(within(info.path, folder) for folder in covered):
                return False
            if place.mount.hides(info.path, follow=is_linked):
                return False
            return self._exclusion is None or not self._excludes(join(place.at, info.path), mounts)

        return shows

    def _excludes(self, path: str, mounts: Mounts) -> bool:
        if self._exclusion is None or path in mounts:
            return False
        return any(self._exclusion.hides(name) for name in all_names(path, mounts))

    @contextmanager
    def _at(self, path: str, mounts: Mounts | None = None, *, writing: bool = False) -> Iterator[Place]:
        """Check a virtual path, say where it leads, and put the backend's failures in the caller's terms."""
        path = normalise(path)
        mounts = mounts or self.mounts_for(path)
        place = find_place(path, mounts)
        if place is None:
            raise Forbidden(f"{path} is outside the workspace's folders: {', '.join(sorted(mounts))}.")
        try:
            if place.mount.hides(place.inner):
                raise Forbidden(f"{path} is hidden, as files that may hold secrets are.")
            if self._excludes(path, mounts):
                raise Excluded(f"The plan excludes {path} from this step.")
            if writing:
                self._check_write(path, place)
            yield place
        except HoldallError:
            raise
        except FileNotFoundError as error:
            if writing:
                raise NotFound(f"{path} does not exist on {place.backend.url}, or cannot be made there.") from error
            raise NotFound(f"{path} does not exist.") from error
        except OSError as error:
            raise BackendError(f"{path} on {place.backend.url}: {error.strerror or error}") from error

    def _check_write(self, path: str, place: Place) -> None:
        if not place.mount.writable:
            writable = ", ".join(sorted(at for at, mount in self.mounts.items() if mount.writable))
            raise Forbidden(f"{place.at} is read-only. You can write under: {writable or 'no folder'}.")
        if not place.inner:
            raise Forbidden(f"{path} is a folder that the workspace needs.")
        if not self._reserved:
            return
        if f"/{TEMPORARY}" in fold(path):  # No listing would show it.
            raise Forbidden(f"Names that start with {TEMPORARY} are Holdall's own. Choose another for {path}.")
        home = fold(place.backend.url)
        target = fold(join(place.backend.url, place.backend.resolve(place.inner)))
        for folder, url in self._reserved.items():
            is_its_own_mount = place.at in STANDARD and within(home, url)
            if (within(target, url) or within(url, target)) and not is_its_own_mount:
                raise Forbidden(f"{path} is another way to {folder}, and is read-only.")
