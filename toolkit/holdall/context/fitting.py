"""Carries out the ladder's decisions. Whatever leaves the window is stored first."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any

from holdall.context import handoff, ladder
from holdall.context.items import Item, Shrunk
from holdall.context.journal import Journal
from holdall.context.policy import Limits, Policy
from holdall.context.window import describe_shrunk
from holdall.errors import ContextTooLarge
from holdall.events import Cleared, Event, HandedOff
from holdall.history import Note, markdown
from holdall.messages import Usage
from holdall.request import Request
from holdall.storage.paths import HANDOFF_FILE


@dataclass(slots=True)
class Fitting:
    journal: Journal
    policy: Policy
    limits: Limits
    keep_tools: Collection[str]
    fixed: dict[str, int]
    """The size of each part of the fixed prompt."""
    total: Callable[[], int]
    request: Callable[[int | None], Request]
    """The request that has this many of the window's items."""
    narrate: Callable[[Request], tuple[str, Usage]]
    emit: Callable[[Event], None]

    def fit(self, *, asked: bool = False) -> None:
        limits, window = self.limits, self.journal.window
        if limits.room <= 0:
            raise self._too_large()
        self.shrink(ladder.media_to_clear(window, self.policy.media_bytes), "media")
        new_turn = bool(window.items) and window.items[-1].is_request  # a task has ended: the best time to cut
        spare = limits.full - limits.room * 0.08 * new_turn - self.total()
        full, old = spare < 0, ladder.to_clear(window, self.policy, limits, self.keep_tools, spare)
        if not (old or full or asked):
            return
        # Taken before clearing: the summariser then reads the results whole, and from the cache.
        newest = window.items[-1:] and window.items[-1]
        seen = self.request(window.last_reply if newest and newest.call else -1 if new_turn else None)
        self.shrink(old, "full" if full else "budget")
        pointers = sum(bool(item.shrunk) for item in window.items)
        if asked:
            self._hand_off(seen, "asked", tail=0)
        elif full and self.total() > limits.full - limits.room * 0.15:  # or the next step would clear again
            self._hand_off(seen, "full", limits.tail)
        elif pointers > self.policy.max_cleared:
            self._hand_off(seen, "pointers", limits.tail)
        if self.total() > limits.limit:
            self._squeeze()

    def shrink(self, items: list[Item], why: str, preview: int = 0) -> None:
        if not items:
            return
        before, forms = ladder.weigh(items), {item: Shrunk(self._file_for(item, preview), preview) for item in items}
        self.journal.stage(Note("clear", {"why": why, **describe_shrunk(forms)}))
        paths = tuple(dict.fromkeys(item.file or item.record.path for item in items))
        self.emit(Cleared(len(items), round(before - ladder.weigh(items)), paths))

    def _file_for(self, item: Item, preview: int) -> str | None:
        """A file for text that is to leave, if it has none and reading it from the history will not do."""
        if item.file or not (message := item.record.message):
            return item.shrunk.file if item.shrunk else None
        if message.text and (preview or (item.call and not markdown.is_verbatim(message.text))):
            label = f"{item.record.number:04}-{item.call.name if item.call else message.role}"
            return self.journal.session.attachments.save_text(message.text, label)[0]
        return None

    def _hand_off(self, seen: Request | None, why: str, tail: int | None) -> None:
        window, session, limits = self.journal.window, self.journal.session, self.limits
        kept = () if tail is None else ladder.protected(window, limits, self.keep_tools)
        cut = ladder.to_cut(window, kept, tail, self.policy.max_cleared // 4)
        needed = why != "full" or self.total() > limits.limit
        if not cut.dropped and tail is not None:
            return
        if not needed and ladder.weigh(cut.dropped) < limits.summary + limits.room * 0.1:
            return  # it would free too little, and come again at once
        before = self.total()
        self.journal.flush()
        summary, usage = self.narrate(seen) if seen and seen.messages else ("", Usage())
        summary = session.redact(summary) if session.redact else summary
        carried = handoff.carry_on(window.carried, cut.dropped, summary, limits, window.meter.count)
        text = handoff.render(carried, session.folder, limits, window.meter.count)
        first = [item for item in window.opening + cut.before if not item.filler]
        after = [item for item in cut.after if not item.filler]
        data: dict[str, Any] = {
            "why": why,
            "before": [item.record.number for item in first],
            "after": [item.record.number for item in after],
            "parts": sorted({item.record.path.rpartition("/")[2] for item in first + after}),
            **describe_shrunk({item: item.shrunk for item in first + after if item.shrunk}),
            "carried": {key: value for key, value in asdict(carried).items() if value},
            "usage": {key: value for key, value in asdict(usage).items() if value},
        }
        record = self.journal.stage(Note("handoff", data, text))
        self.journal.flush()
        alone = handoff.render_alone(record.note.text if record.note else text, cut.before, cut.after)
        session.files.write(path := f"{session.folder}/{HANDOFF_FILE}", alone.encode(errors="replace"))
        self.emit(HandedOff(len(cut.dropped), before - self.total(), path))

    def _squeeze(self) -> None:
        """The last resort: previews of what the model has not even seen, and then a cut that keeps no round."""
        for preview in (max(self.limits.preview, 1), 1, None, 1):
            if self.total() <= self.limits.limit:
                return
            if preview is None:
                self._hand_off(None, "squeeze", tail=None)
            else:
                excess = self.total() - self.limits.full
                self.shrink(ladder.to_squeeze(self.journal.window, excess, preview), "squeeze", preview)
        if self.total() > self.limits.limit:
            raise self._too_large()

    def _too_large(self) -> ContextTooLarge:
        window = self.journal.window
        parts = {**self.fixed, "system message": round(ladder.weigh(window.opening))}
        if self.limits.room > 0:
            parts["handoff and newest messages"] = round(ladder.weigh(window.items))
        largest = max(parts, key=parts.__getitem__)
        sizes = ", ".join(f"{name} {size:,}" for name, size in parts.items() if size)
        return ContextTooLarge(
            f"No request fits the limit of {self.limits.limit:,} tokens. The largest part is the {largest} ({sizes}). "
            f"Shorten it, or use a larger window. The work so far is kept in {self.journal.session.folder}."
        )
