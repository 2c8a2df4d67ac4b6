"""Follows one conversation's window from call to call, and notes each change of each message."""

from collections import defaultdict

from holdall.context.items import Item
from holdall.context.meter import Meter, Size
from holdall.context.past import PastCall
from holdall.history import Record, Session
from holdall.history.notes import ClearNote, RecallNote, Reduction, RestartNote, read_note
from holdall.inspection import describing
from holdall.inspection.prompt_parts import PromptParts
from holdall.inspection.timeline import KINDS, REPLAYED, Budget, Form, Mark, Piece, Step, Timeline
from holdall.messages import Text, Usage, user

_SAMPLE_BYTES = 1_000_000
"""So much of an offloaded text is read to estimate all of it."""
_SHRUNK_TO = 0.8
"""An imported request that is smaller than this share of the one before was compacted."""


class Tracer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._prompt = PromptParts()
        self.timeline = Timeline(session.name, session.files, prompt=list(self._prompt.pieces.values()))
        self._pieces: dict[tuple[int, str | None], Piece] = {}
        self._in_view: dict[Piece, Reduction | None] = {}
        self._order: list[Piece] = []
        self._tokens = dict.fromkeys(KINDS, 0.0)  # Of the messages in view.
        self._whole: dict[Piece, float] = {}  # What each message would take with no management.
        self._without = 0.0
        self._settled = 0  # Only a note can change the items before this one.
        self._last_reply: list[Record] = []
        self._foreign_prompt: float | None = None  # The instructions and tools of the program that made an import.

    def take(self, call: PastCall) -> None:
        """Add the step of the next call."""
        step = _StepBuilder(call)
        self._prompt.read(call)
        if step.is_on_record:
            # What is new in the request takes its size from the request's own.
            call.window.meter.observe([*self._prompt.sizes.values(), *call.window.sizes()], step.tokens)

        self._see_window(step)
        step.marks += self._prompt.settle(call.step)
        for why, pieces in step.cleared.items():
            saved = sum(step.saved[piece] for piece in pieces)
            step.marks.append(Mark("clear", f"{len(pieces):,} cleared: {why}", pieces, saved=round(saved)))
        if step.restart:
            self._cut(step, step.restart)

        self._settled = max(call.window.last_reply, 0)
        self._last_reply = [call.reply]
        kinds = dict(self._tokens)
        for piece in self.timeline.prompt:
            if piece.forms:
                form = piece.forms[-1]
                kinds[form.kind] += form.tokens
        assigned = round(sum(kinds.values()))
        if step.is_reported and not step.is_on_record:
            kinds["prompt"] += self._explain_import(step, assigned)
        self.timeline.steps.append(step.finish(kinds, assigned, round(self._without), self._order))

    def _explain_import(self, step: "_StepBuilder", assigned: int) -> float:
        """Mark where the other program made room, and return the likely size of its prompt."""
        earlier = self.timeline.steps[-1] if self.timeline.steps else None
        if earlier and earlier.source == "reported" and step.tokens < earlier.tokens * _SHRUNK_TO:
            text = "the program that made this request left earlier text out"
            step.marks.append(Mark("revision", text, saved=earlier.tokens - step.tokens))
        if self._foreign_prompt is None:
            self._foreign_prompt = max(step.tokens - assigned, 0)
        return self._foreign_prompt

    def _see_window(self, step: "_StepBuilder") -> None:
        window = step.call.window
        if step.restart:
            self._order = []  # Earlier steps keep the old list.
        if step.restart or step.reasons or not self._settled:
            start = 0
            items = window.opening + window.items
        else:
            start = len(window.opening) + self._settled
            items = window.items[self._settled :]
        self._order[start:] = [self._see(step, item) for item in items]

    def _see(self, step: "_StepBuilder", item: Item) -> Piece:
        # A placeholder shares its record with the message that showed it to be missing.
        key = (item.record.number, str(item.original.call_id) if item.is_placeholder else None)
        if key not in self._pieces:
            self._pieces[key] = self._enter(step, item)
        piece = self._pieces[key]
        if piece not in self._in_view or self._in_view[piece] != item.reduction:
            self._show(step, piece, item)
        return piece

    def _enter(self, step: "_StepBuilder", item: Item) -> Piece:
        message = item.original
        paths = [part.path for part in message.parts if isinstance(part, Text) and part.path]
        piece = Piece(
            record=item.record.number,
            who=describing.speaker_of(item),
            place=f"{item.record.path}:{item.record.line}",
            original=describing.as_text(message),
            about=item.call.arguments[: describing.ARGUMENT_CHARACTERS] if item.call else "",
            file=paths[0] if paths else None,
            media=tuple(message.media),
        )
        self.timeline.pieces.append(piece)

        whole = step.whole_size(step.meter.message(message) if item.reduction else item.size)
        if piece.file:
            stored = self._size_of_file(step, piece.file)
            amount = f"{stored:,.0f} tokens" if stored else "a text that is no longer stored"
            step.marks.append(Mark("offload", f"offloaded {amount} from {piece.who}", [piece]))
            whole = stored or whole

        lookup = describing.lookup_in(item, piece)
        if lookup:  # With everything in view there would be no need for it, so it is not in `_without`.
            step.marks.append(lookup)
        elif item.record.message and not item.is_placeholder:
            self._whole[piece] = whole
            self._without += whole
        return piece

    def _size_of_file(self, step: "_StepBuilder", path: str) -> float:
        info = self._session.files.stat(path)
        if not info or not info.size:
            return 0
        sample = self._session.files.read(path, 0, _SAMPLE_BYTES)
        size = step.meter.message(user(sample.decode(errors="replace")))
        return step.whole_size(size) * info.size / len(sample)

    def _show(self, step: "_StepBuilder", piece: Piece, item: Item) -> None:
        """Give a piece the form that its item has now."""
        state = describing.state_of(item)
        text = piece.original if state == "whole" else describing.as_text(item.shown)
        tokens = item.size.tokens if step.is_on_record else item.size.base
        form = Form(step.call.step, state, step.why(item), describing.kind_of(item), tokens, text)

        if state == "cleared":
            before = piece.forms[-1].tokens if piece.forms else step.whole_size(step.meter.message(item.original))
            step.saved[piece] = before - tokens
            step.cleared[form.why].append(piece)
        elif state == "previewed" and item.reduction:
            step.marks.append(Mark("offload", f"a preview for {piece.who}: {form.why}", [piece]))
        piece.place = item.file or piece.place
        self._in_view[piece] = item.reduction
        self._change(piece, form)

    def _cut(self, step: "_StepBuilder", note: RestartNote) -> None:
        # A message can be cut before any model has seen it.
        unseen = [record for record in self._last_reply + step.call.since if (record.number, None) not in self._pieces]
        for record in unseen:
            if record.message:
                self._see(step, Item(record, record.message, record.message, step.meter.message(record.message)))

        staying = set(self._order)
        gone = [piece for piece in self._in_view if piece not in staying]
        freed = sum(piece.forms[-1].tokens for piece in gone)
        new_handoff = [piece for piece in self._order if piece.is_handoff and piece.forms[0].step == step.call.step]
        saved = round(freed - sum(piece.forms[0].tokens for piece in new_handoff))
        why = describing.reason(note.why)
        for piece in gone:
            del self._in_view[piece]
            self._change(piece, Form(step.call.step, "cut", why, piece.forms[-1].kind, 0, ""))

        messages = [piece for piece in gone if not piece.is_handoff]
        if note.kind == "handoff":
            step.marks.append(Mark("handoff", f"handoff, {len(messages):,} cut: {why}", messages, saved=saved))
        else:  # The caller's own edit would have removed them without Holdall too.
            self._without -= sum(self._whole.pop(piece, 0) for piece in gone)
            step.marks.append(Mark("revision", why, messages, saved=saved))

    def _change(self, piece: Piece, form: Form) -> None:
        if piece.forms:
            last = piece.forms[-1]
            self._tokens[last.kind] -= last.tokens
        self._tokens[form.kind] += form.tokens
        piece.forms.append(form)


class _StepBuilder:
    """What the records say of one call, and what is found out about it."""

    def __init__(self, call: PastCall) -> None:
        assert call.reply.message
        self.call = call
        self.meter: Meter = call.window.meter
        self.reply = call.reply.message
        self.usage = self.reply.usage or Usage()
        self.tokens: int = self.usage.input or call.reply.call.get("tokens", 0)
        self.is_on_record = "tokens" in call.reply.call
        """False for an imported reply. Its usage, if any, is that of a request that another program made."""
        self.is_reported = bool(self.usage.input) and self.reply.model != REPLAYED

        self.marks: list[Mark] = []
        self.cleared: dict[str, list[Piece]] = defaultdict(list)  # By the reason.
        self.saved: dict[Piece, float] = {}
        self.reasons: dict[int, str] = {}  # By the number of each record that was reduced.
        self.restart: RestartNote | None = None
        self._summaries = Usage()
        for record in call.since:
            self._take_note(record)

    def why(self, item: Item) -> str:
        if item.record.number in self.reasons and item.reduction:
            return self.reasons[item.record.number]
        if item.is_cleared and self.restart:
            return "the result that it repeats was cut"
        if item.reduction or item.file:
            return "too large to show whole"
        if item.is_placeholder:
            return "stands in for a call or result that the history lacks"
        return ""

    def whole_size(self, size: Size) -> float:
        """The likeliest count: by what the provider has taught the meter, or else the plain estimate."""
        if self.is_reported and self.is_on_record:
            return size.tokens / size.margin
        return size.base

    def finish(self, kinds: dict[str, float], assigned: int, without: int, order: list[Piece]) -> Step:
        recorded = self.call.reply.call
        tokens = self.tokens or assigned

        after = tokens
        for mark in reversed(self.marks):
            if mark.saved is not None:
                mark.after = after
                after += mark.saved

        has_budget = "limit" in recorded and "full" in recorded
        return Step(
            number=self.call.step,
            at=self.reply.timestamp or self.call.reply.at,
            model=self.reply.model,
            window=recorded.get("window"),
            budget=Budget(recorded["limit"], recorded["full"]) if has_budget else None,
            tokens=tokens,
            source="reported" if self.is_reported else "estimated",
            kinds=_scaled(kinds, tokens),
            unassigned=tokens - assigned,
            without=without,
            cached=self.usage.cached if self.usage.input else None,
            usage=self.usage + self._summaries,
            marks=self.marks,
            order=order,
            reply=describing.as_text(self.reply),
        )

    def _take_note(self, record: Record) -> None:
        match read_note(record.note):
            case ClearNote() as note:
                self.reasons |= dict.fromkeys(note.reductions, describing.reason(note.why))
            case RestartNote() as note:
                self._summaries += note.usage
                if self.restart is None or self.restart.kind != "handoff":
                    self.restart = note
            case RecallNote():
                self.marks.append(Mark("recall", "recalled earlier text for the user's message"))


def _scaled(kinds: dict[str, float], total: int) -> dict[str, int]:
    """Sizes that add up to `total`. The prompt keeps its own if it can, since it is the same from step to step."""
    prompt = kinds["prompt"]
    others = sum(kinds.values()) - prompt
    if prompt >= total or others < 1:
        return dict.fromkeys(kinds, 0) | {"prompt": total}
    scale = (total - prompt) / others
    return {kind: round(size * scale) for kind, size in kinds.items()} | {"prompt": round(prompt)}
