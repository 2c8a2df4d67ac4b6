"""A conversation's history and its window, kept in step: the window holds only what was given to the history."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from holdall.context.claim import Claim
from holdall.context.meter import Meter, Size
from holdall.context.relocating import relocated
from holdall.context.window import Window
from holdall.errors import Conflict
from holdall.history import Record, Session
from holdall.history.notes import RestartNote, TypedNote, read_note
from holdall.history.session import Offload
from holdall.messages import Json, Message
from holdall.storage.paths import name_of


class Journal:
    """Records are staged one by one, and `flush` stores them in one write."""

    def __init__(self, session: Session, meter: Meter, claim: Claim) -> None:
        self.session = session
        self.meter = meter
        self.claim = claim
        self.lock = threading.RLock()
        """Held by whoever changes the window. Tools may do so from several threads."""
        self.last_prompt: str | None = None
        """The name of the stored prompt that the newest reply answered."""
        self.unmeasured: tuple[Message, list[Size]] | None = None
        """After loading: the newest reply, and the sizes of the messages in its request."""
        self._window: Window | None = None
        self._postponed: list[TypedNote] | None = None

    @property
    def window(self) -> Window:
        # Reading takes no lock, because middleware may look while a handoff waits for its summary.
        if window := self._window:
            return window
        with self.lock:
            if self._window is None:
                self._window = self._load()
            return self._window

    def stage(self, message: Message, call: Json | None = None, offload: Offload | None = None) -> Record:
        window = self.window
        with self._reloading_on_failure():
            record = self.session.stage(message, call, offload=offload)
            window.apply(record)
        self.last_prompt = record.call.get("prompt", self.last_prompt)
        return record

    def stage_note(self, note: TypedNote) -> Record:
        window = self.window
        with self._reloading_on_failure():
            record = self.session.stage(note.stored())
            window.apply(record)
        return record

    @contextmanager
    def writing(self, *, now: bool = True) -> Iterator[None]:
        """A block that stages records. With `now`, another writer is refused first, and they are stored at its end."""
        with self.lock:
            if not now:
                yield
                return
            with self.claim:
                yield
                self.flush()

    def store_note(self, note: TypedNote) -> None:
        postponed = self._postponed
        if postponed is not None:
            postponed.append(note)
            return
        with self.writing():
            self.stage_note(note)

    @contextmanager
    def postponing_notes(self) -> Iterator[None]:
        """A handoff holds the lock while it waits for its summary, whose middleware may pin from another thread."""
        postponed: list[TypedNote] = []
        self._postponed = postponed
        try:
            yield
        finally:
            self._postponed = None
            for note in postponed:
                self.stage_note(note)

    def flush(self) -> None:
        """After a failure the records stay staged, and in the window, for the next flush."""
        log = self.session.log
        with self.lock:
            if not log.has_staged:
                return
            try:
                with self.claim:
                    log.flush()
            except Conflict:
                self.discard()
                raise
            if log.edited:
                self._window = None

    def discard(self) -> None:
        """Take back what is staged."""
        self.session.log.discard()
        self._window = None

    def refresh(self) -> None:
        """Read the files again if anyone else has changed them."""
        with self.lock:
            if self._window and self.session.log.changed():
                self._window = None

    def reload(self) -> None:
        self.flush()
        self._window = None

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """On a failure, take back what was staged in this block."""
        self._window = self.window  # Load first, since loading stores what is staged.
        with self._reloading_on_failure(), self.session.log.all_or_none():
            yield

    @contextmanager
    def _reloading_on_failure(self) -> Iterator[None]:
        """After a failure or an interrupt the window may be half changed, so it is built anew from the history."""
        try:
            yield
        except BaseException:
            self._window = None
            raise

    def _load(self) -> Window:
        self.flush()
        window = Window(self.meter)
        records = self._start_from_last_restart(window)
        replies = [record for record in records if record.call]
        self.last_prompt = replies[-1].call.get("prompt") if replies else None
        for record in records:
            if replies and record is replies[-1] and record.message:
                self.unmeasured = (record.message, window.sizes())
            window.apply(record)
        return window

    def _start_from_last_restart(self, window: Window) -> list[Record]:
        """Read back only as far as the last handoff, and the parts that it names. Return the records after it."""
        log = self.session.log
        paths = log.look()
        later: list[Record] = []
        while paths:
            part = log.read(paths.pop())
            for index in reversed(range(len(part))):
                note = read_note(part[index].note)
                if isinstance(note, RestartNote):
                    named = [path for path in paths if name_of(path) in note.parts]
                    earlier = [record for path in named for record in log.read(path)]
                    window.restart(part[index], relocated(note, log), earlier + part[:index])
                    return part[index + 1 :] + later
            later = part + later
        return later
