"""Carries out the ladder's decisions. Whatever leaves the window is stored first."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from holdall.context import handoff, ladder, naming, policy
from holdall.context.composer import Composer
from holdall.context.items import Item, weigh
from holdall.context.journal import Journal
from holdall.context.ladder import Cut, Decision
from holdall.context.summary import Subject, Summariser, Summary, summarise
from holdall.errors import ContextTooLarge
from holdall.events import Cleared, Event, HandedOff, Notice
from holdall.history.escaping import is_verbatim
from holdall.history.notes import ClearNote, Reduction, RestartNote
from holdall.history.preview import PreviewBuilder
from holdall.storage.paths import HANDOFF_FILE, name_of

_ONLY_THE_PATH = 1
"""The size of a preview that shows none of its text."""


@dataclass(frozen=True, slots=True)
class Fitter:
    composer: Composer
    keep_tools: Collection[str]
    summariser: Callable[[], Summariser | None]
    timezone: str | None
    emit: Callable[[Event], None]

    @property
    def journal(self) -> Journal:
        return self.composer.journal

    def fit(self, focus: str | None = None) -> None:
        """Make the next request fit. With a `focus`, even an empty one, a handoff was asked for."""
        composer = self.composer
        window = self.journal.window
        limits = composer.limits
        if limits.room <= 0:
            raise self._too_large()
        self.clear(ladder.media_to_clear(window, composer.policy.media_bytes), "media")

        decision = None
        if focus is not None:
            decision = ladder.asked_for(window, limits, self.keep_tools)
        if decision is None:
            decision = ladder.decide(window, limits, self.keep_tools, composer.tokens)
        if decision:
            self._carry_out(decision, focus or "")
            composer.refresh(self.emit, cache_is_lost=True)
        if self._is_too_large:
            self._squeeze()

    def clear(self, items: list[Item], why: str, label: str | None = None) -> None:
        """Replace the bulk of each item by a pointer. By default its label describes what it hides."""
        if not items:
            return
        if label is None:
            leaving = set(items)
            labels = naming.labels(items, [item for item in self.journal.window.items if item not in leaving])
        else:
            labels = dict.fromkeys(items, label)
        self._reduce({item: Reduction(self._side_file(item), label=labels[item]) for item in items}, why)

    def _carry_out(self, decision: Decision, focus: str) -> None:
        if decision.cut is None:
            self.clear(decision.clear, decision.why)
            return
        with self.journal.postponing_notes():
            self._summarise_and_cut(decision, decision.cut, focus)

    def _summarise_and_cut(self, decision: Decision, cut: Cut, focus: str) -> None:
        # The summary is written before anything is cleared, so that its model reads it all, and from the cache.
        self.journal.flush()
        composer = self.composer
        window = self.journal.window
        end = window.end_of_last_request()
        newest_step = [item.shown for item in window.items[end:] if item.is_reply or item.call]
        subject = Subject(composer.request(end), newest_step, focus, composer.capacity.window)
        summary = summarise(self.summariser(), subject, composer.limits.summary)
        if summary.warning:
            self.emit(Notice(summary.warning, warning=True))
        tokens_before = composer.tokens
        self.clear(decision.clear, "full" if decision.why == "full" else "budget")
        self._hand_off(cut, decision.why, summary, tokens_before)

    def _hand_off(self, cut: Cut, why: str, summary: Summary, tokens_before: int) -> None:
        window = self.journal.window
        session = self.journal.session
        redact = session.redact or str
        writer = handoff.HandoffWriter(session, self.timezone, self.composer.limits, window.meter.count)
        state = writer.next_state(window.state, cut, redact(summary.text))
        before = [item for item in window.opening + cut.before if not item.is_placeholder]
        after = [item for item in cut.after if not item.is_placeholder]
        note = RestartNote(
            kind="handoff",
            why=why,
            text=writer.render(state, cut),
            before=tuple(item.record.number for item in before),
            after=tuple(item.record.number for item in after),
            gaps=_gaps(window.items, after),
            parts=tuple(sorted({name_of(item.record.path) for item in before + after})),
            reductions=_reductions_after(cut),
            state=state.to_json(),
            usage=summary.usage,
        )
        self.journal.stage_note(note)
        self.journal.flush()

        path = f"{session.folder}/{HANDOFF_FILE}"
        alone = handoff.render_alone(redact(note.text), cut)
        session.files.write(path, alone.encode(errors="replace"))
        self.emit(HandedOff(len(cut.dropped), tokens_before - self.composer.tokens, path))

    def _squeeze(self) -> None:
        """Each of these costs the model more than the one before, and is done only while the request is too large."""
        self._make_room_for_the_newest()
        self._show_previews(max(self.composer.limits.preview, _ONLY_THE_PATH))
        self._show_previews(_ONLY_THE_PATH)
        self._cut_everything()
        self._show_previews(_ONLY_THE_PATH)
        if self._is_too_large:
            raise self._too_large()

    @property
    def _is_too_large(self) -> bool:
        return self.composer.tokens > self.composer.limits.limit

    def _make_room_for_the_newest(self) -> None:
        """Give up even what is in use, if the newest round can then be shown whole."""
        window = self.journal.window
        limits = self.composer.limits
        excess = self.composer.tokens - limits.full
        least_used = ladder.least_used(window, limits, self.keep_tools, excess)
        if least_used:
            self.clear(least_used, "full")
        else:
            cut = ladder.newest_round_only(window, limits, self.keep_tools)
            if weigh(cut.dropped) > excess + limits.summary:
                self._carry_out(Decision("full", [], cut), focus="")
        self.composer.refresh(self.emit)

    def _cut_everything(self) -> None:
        window = self.journal.window
        cut = ladder.last_resort(window)
        has_anything_to_cut = cut.dropped or window.handoff  # An old handoff may be too large by now.
        if self._is_too_large and has_anything_to_cut:
            self._hand_off(cut, "squeeze", Summary(), self.composer.tokens)
            self.composer.refresh(self.emit)

    def _show_previews(self, size: int) -> None:
        composer = self.composer
        if not self._is_too_large:
            return
        items = ladder.to_squeeze(self.journal.window, composer.tokens - composer.limits.full, size)
        if items:
            self._reduce({item: self._preview(item, size) for item in items}, "squeeze")
            composer.refresh(self.emit)

    def _preview(self, item: Item, size: int) -> Reduction:
        text = item.original.text
        if item.file and not (item.reduction and item.reduction.file):  # It was offloaded, and is a preview already.
            return Reduction(preview=size)
        if item.original.media and self.journal.meter.count(text) <= self.composer.limits.preview:
            return Reduction(preview=size)  # The attachments leave, and the few words beside them stay.
        file = item.file or self._save(item)
        if not file or size == _ONLY_THE_PATH:
            return Reduction(file, size)
        tools = self.composer.prompt.toolbox.built_in_names
        return Reduction(file, size, label=PreviewBuilder().add(text).preview(file, size, tools))

    def _reduce(self, reductions: Mapping[Item, Reduction], why: str) -> None:
        items = list(reductions)
        tokens_before = weigh(items)
        self.journal.stage_note(ClearNote(why, {item.record.number: reductions[item] for item in items}))
        paths = dict.fromkeys(item.file or item.record.path for item in items)
        self.emit(Cleared(len(items), round(tokens_before - weigh(items)), tuple(paths)))

    def _side_file(self, item: Item) -> str | None:
        """A file for text that the history had to escape, so that it reads back exactly."""
        if item.file:
            return item.reduction.file if item.reduction else None
        text = item.original.text
        loses_text = item.call or (item.is_reply and len(text) > policy.BULKY_REPLY)
        stored = item.record.message
        if loses_text and stored and not item.is_restored and not is_verbatim(stored.text):
            return self._save(item)
        return None

    def _save(self, item: Item) -> str | None:
        stored = item.record.message
        if not stored or not stored.text:
            return None
        source = item.call.name if item.call else stored.role
        path, _ = self.journal.session.attachments.save_text(stored.text, f"{item.record.number:04}-{source}")
        return path

    def _too_large(self) -> ContextTooLarge:
        window = self.journal.window
        limits = self.composer.limits
        parts = {name: round(size.tokens) for name, size in self.composer.prompt.sizes.items()}
        parts["system message"] = round(weigh(window.opening))
        if limits.room > 0:
            parts["handoff and newest messages"] = round(weigh(window.items))
        largest = max(parts, key=lambda name: parts[name])
        sizes = ", ".join(f"{name} {size:,}" for name, size in parts.items() if size)
        return ContextTooLarge(
            f"No request fits the limit of {limits.limit:,} tokens. The largest part is the {largest} ({sizes}). "
            f"Shorten it, or use a larger window. The work so far is kept in {self.journal.session.folder}."
        )


def _gaps(items: list[Item], staying: list[Item]) -> tuple[int, ...]:
    """The numbers of the messages that stay though the one before them leaves.

    The window marks these places. Otherwise a reply would seem to be about the result that now stands before it.
    """
    later = set(staying[1:])
    kept = set(staying)
    return tuple(item.record.number for before, item in pairwise(items) if item in later and _is_gone(before, kept))


def _is_gone(item: Item, kept: set[Item]) -> bool:
    return item not in kept and (item.is_aside or not item.is_placeholder)


def _reductions_after(cut: Cut) -> dict[int, Reduction]:
    """A repeat whose first copy is cut becomes an ordinary pointer, since there is no earlier result to look at."""
    staying = {item.record.number: item for item in cut.before + cut.after if not item.is_placeholder}
    reductions = {number: item.reduction for number, item in staying.items() if item.reduction}
    for number, reduction in reductions.items():
        if reduction.repeats and reduction.repeats not in staying:
            reductions[number] = replace(reduction, repeats=None)
    return reductions
