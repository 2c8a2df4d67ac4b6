"""A conversation's history and its window, kept in step: the window holds only what was given to the history."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from holdall.context.meter import Meter, Size
from holdall.context.window import RESTARTS, Window
from holdall.history import Record, Session
from holdall.history.records import Entry
from holdall.messages import Json


class Journal:
    def __init__(self, session: Session, meter: Meter, model: str | None, fixed: Callable[[], list[Size]]) -> None:
        self.session, self.meter = session, meter
        self._model, self._fixed = model, fixed
        self.loaded: Window | None = None
        """The window, unless it has to be read first."""
        self.prompt: str | None = None
        """Names the stored prompt of the newest reply."""

    @property
    def window(self) -> Window:
        if self.loaded is None:
            self.loaded = self._load()
        return self.loaded

    def refresh(self) -> None:
        """Read the files again if anyone else has changed them."""
        if self.loaded and self.session.log.changed():
            self.loaded = None

    def stage(self, entry: Entry, call: Json | None = None, offload: tuple[str, int] | None = None) -> Record:
        window = self.window
        with self._or_reload():
            record = self.session.stage(entry, call, offload=offload)
            window.apply(record)
        self.prompt = record.call.get("prompt", self.prompt)
        return record

    def reload(self) -> None:
        self.flush()
        self.loaded = None

    def flush(self) -> None:
        with self._or_reload():
            self.session.log.flush()
        if self.session.log.edited:
            self.loaded = None

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        self.loaded = self.window  # first, since loading stores what is staged
        with self._or_reload(), self.session.log.all_or_none():
            yield

    @contextmanager
    def _or_reload(self) -> Iterator[None]:
        """After a failure or an interrupt the window may be half changed, so it is made anew from the history."""
        try:
            yield
        except BaseException:
            self.loaded = None
            raise

    def _load(self) -> Window:
        """Read back only as far as the last handoff, and the parts that it names."""
        log, window = self.session.log, Window(self.meter)
        log.flush()
        paths, records, handoff = log.look(), list[Record](), None
        while paths and not handoff:
            part = log.read(paths.pop())
            handoff = next((r for r in reversed(part) if r.note and r.note.kind in RESTARTS), None)
            records[:0] = part
        if handoff and handoff.note:
            named, at = handoff.note.data.get("parts", ()), records.index(handoff)
            earlier = [record for path in paths if path.rpartition("/")[2] in named for record in log.read(path)]
            window.restart(handoff, earlier + records[:at])
            records = records[at + 1 :]
        last = next((record for record in reversed(records) if record.call), None)
        self.prompt = last.call.get("prompt") if last else None
        for record in records:
            if record is last and (reply := record.message) and reply.usage and self._model in (None, reply.model):
                self.meter.observe(self._fixed() + window.sizes(), reply.usage.input)
            window.apply(record)
        return window
