"""From a conversation's records to its timeline, in one pass."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict

from holdall.context.items import Item, arguments_of
from holdall.context.meter import Size
from holdall.context.past import PastCall, past_calls
from holdall.context.snapshots import snapshot_path
from holdall.errors import HoldallError, NotFound
from holdall.history import Note, Record, Session
from holdall.history.notes import Reduction
from holdall.inspection.timeline import KINDS, Budget, Form, Mark, Piece, Step, Timeline
from holdall.messages import Media, Message, Opaque, Text, ToolCall, Usage, user
from holdall.storage.paths import HISTORY, RESULTS, normalise, within
from holdall.workspace import Workspace

_REASONS = {
    "budget": "old results passed the working budget",
    "full": "the request was nearly full",
    "media": "images and PDFs passed their budget in bytes",
    "refused": "the provider refused the images or PDFs",
    "squeeze": "nothing else made the request fit",
    "leftovers": "pointers and small steps had added up",
    "repeat": "the same text was in view already",
    "noise": "colour codes and padding were left out",
    "attachment": "the model cannot take this attachment whole",
    "asked": "a handoff was asked for",
    "pointers": "too many pointers were in view",
    "revision": "the caller edited the conversation",
}
RESTARTS = ("handoff", "revision")
_SAMPLE = 1_000_000  # bytes of an offloaded text that are read to estimate all of it
_Key = tuple[int, str | None]


def trace(workspace: Workspace, name: str, *, until: int | None = None) -> Timeline:
    """A conversation with its subagents', or with `until` only its own steps up to that one."""
    children = defaultdict(list)
    for other in workspace.sessions() if until is None else ():
        if other.startswith(f"{name}~"):
            children[other.rpartition("~")[0]].append(other)
    if not (children or workspace.session(name).exists()):  # a plan's run may have only its steps' conversations
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")

    def follow(name: str) -> Timeline:
        tracer, steps = _Tracer(workspace.session(name)), {}
        timeline = tracer.timeline
        for call in past_calls(tracer.session):
            tracer.take(call)
            steps[str(call.reply.number)] = call.step
            if call.step == until:
                break
        for child in map(follow, children[name]):
            child.started_at = steps.get(child.name.rpartition("~")[2].partition(".")[0])
            timeline.subagents.append(child)
        timeline.subagents.sort(key=lambda child: child.started_at or 0)
        return timeline

    return follow(name)


def as_text(message: Message) -> str:
    def line(part: Text | Media | ToolCall | Opaque) -> str:
        if isinstance(part, ToolCall):
            return f"{part.name}({part.arguments})"
        if isinstance(part, Media):
            return f"[{part.mime}: {part.path or part.url or part.name}]"
        return part.text if isinstance(part, Text) else f"[A block that only {part.source} reads]"

    return "\n".join(filter(None, map(line, message.parts)))


class _Tracer:
    def __init__(self, session: Session) -> None:
        self.session, self.timeline = session, Timeline(session.name)
        self._pieces: dict[_Key, Piece] = {}
        self._in_view: dict[Piece, Reduction | None] = {}
        self._order: list[Piece] = []
        self._prompts: dict[str | None, tuple[list[Piece], list[Size]]] = {None: ([], [])}
        self._tokens = dict.fromkeys(KINDS, 0.0)
        self._whole: dict[Piece, float] = {}
        self._without = 0.0
        self._settled = 0  # only a decision changes the items before this one
        self._last_reply: list[Record] = []
        self._marks: list[Mark] = []

    def take(self, call: PastCall) -> None:
        window, self._marks, prompt = call.window, [], self._measure(call)
        notes = [record.note for record in call.since if record.note]
        clears, restarts = ([note for note in notes if note.kind in kinds] for kinds in (["clear"], RESTARTS))
        reasons = {number: _why(note) for note in clears for number in note.data.get("shrunk", ())}
        start = 0 if clears or restarts else self._settled
        items = window.items[start:] if start else window.opening + window.items
        pieces = [self._see(call, item, reasons) for item in items]
        self._order = [] if restarts else self._order
        self._order[start and start + len(window.opening) :] = pieces
        for note in notes:
            if note.kind == "clear":
                count = len(note.data.get("shrunk", ()))
                self._marks.append(Mark("clear", f"{count:,} cleared: {_why(note)}", count))
            elif note.kind == "recall":
                self._marks.append(Mark("recall", "recalled earlier text for the user's message"))
        if restarts:
            self._cut(call, pieces, next((note for note in restarts if note.kind == "handoff"), restarts[0]))
        self._settled, self._last_reply = max(window.last_reply, 0), [call.reply]
        self._add_step(call, prompt, sum((Usage(**note.data.get("usage", {})) for note in restarts), Usage()))

    def _measure(self, call: PastCall) -> list[Piece]:
        """The fixed prompt. What is new in it or in the window takes its size from the provider's count."""
        meter, digest, parts = call.window.meter, call.reply.call.get("prompt"), []
        if digest not in self._prompts:
            prompt = call.prompt()
            (instructions, skills, memory), tools = prompt.sections, prompt.tools
            specs = "\n".join(json.dumps(asdict(spec), ensure_ascii=False) for spec in tools)
            parts = [
                ("tools", "prompt", specs, meter.text(specs, 10 * len(tools), "tools")),
                ("instructions", "prompt", instructions, meter.text(instructions)),
                ("skills menu", "memory", skills, meter.text(skills)),
                ("memory", "memory", memory, meter.text(memory)),
            ]
            self._prompts[digest] = [], [size for *_, size in parts]
        pieces, sizes = self._prompts[digest]
        if reported := _usage(call).input:
            meter.observe(sizes + call.window.sizes(), reported)
        for who, kind, text, size in parts:
            if text:
                form = Form(call.step, "whole", "", kind, size.tokens, text)
                pieces.append(Piece(None, who, snapshot_path(self.session, str(digest)), forms=[form]))
        return pieces

    def _add_step(self, call: PastCall, prompt: list[Piece], summaries: Usage) -> None:
        reply, recorded, kinds, usage = call.reply.message, call.reply.call, dict(self._tokens), _usage(call)
        assert reply
        for piece in prompt:
            kinds[piece.forms[0].kind] += piece.forms[0].tokens
        tokens = usage.input or recorded.get("tokens") or round(sum(kinds.values()))
        scale = tokens / max(sum(kinds.values()), 1)
        step = Step(
            number=call.step,
            at=reply.timestamp or call.reply.at,
            model=reply.model,
            window=recorded.get("window"),
            budget=Budget(recorded["limit"], recorded["full"]) if {"limit", "full"} <= recorded.keys() else None,
            tokens=tokens,
            source="reported" if usage.input else "estimated",
            scale=scale,
            kinds={kind: round(size * scale) for kind, size in kinds.items()},
            without=round(self._without),
            usage=usage + summaries,
            marks=self._marks,
            prompt=prompt,
            order=self._order,
            reply=as_text(reply),
        )
        self.timeline.steps.append(step)

    def _see(self, call: PastCall, item: Item, reasons: dict[int, str]) -> Piece:
        record = item.record
        key = (record.number, str(item.original.call_id) if item.is_placeholder else None)
        piece = self._pieces.get(key) or self._pieces.setdefault(key, self._enter(call, item))
        if piece not in self._in_view or self._in_view[piece] != item.reduction:
            form = Form(call.step, "whole", "", _kind(item), item.size.tokens, as_text(item.shown))
            if item.reduction or item.file:
                form = form._replace(
                    state="cleared" if item.is_cleared else "previewed",
                    why=reasons.get(record.number, "too large to show whole"),
                    kind="assistant" if item.original.role == "assistant" else "pointer",
                )
            elif item.is_placeholder:
                form = form._replace(why="stands in for a call or result that the history lacks")
            piece.place, self._in_view[piece] = item.file or f"{record.path}:{record.line}", item.reduction
            self._change(piece, form)
        return piece

    def _enter(self, call: PastCall, item: Item) -> Piece:
        record, message, asked, meter = item.record, item.original, item.call, call.window.meter
        who = record.note.kind if record.note else asked.name if asked else message.role
        piece = Piece(record.number, who + " (error)" * message.is_error, "", asked.arguments[:200] if asked else "")
        self.timeline.pieces.append(piece)
        size, share = meter.message(message) if item.reduction else item.size, 1.0
        if path := next((part.path for part in message.parts if isinstance(part, Text) and part.path), None):
            amount = "a text that is no longer stored"
            if (info := self.session.files.stat(path)) and (head := self.session.files.read(path, 0, _SAMPLE)):
                text, share = head.decode(errors="replace"), len(head) / info.size
                size, amount = meter.message(user(text)), f"{meter.count(text) / share:,.0f} tokens"
            self._marks.append(Mark("offload", f"offloaded {amount} from {who}"))
        if lookup := _lookup(item):  # with everything in view there would be no need for it
            self._marks.append(lookup)
        elif record.message and not item.is_placeholder:
            self._whole[piece] = size.tokens / share / (size.margin if _usage(call).input else 1)
            self._without += self._whole[piece]
        return piece

    def _cut(self, call: PastCall, staying: list[Piece], note: Note) -> None:
        for record in self._last_reply + call.since:  # a message can be cut before any model has seen it
            if (message := record.message) and (record.number, None) not in self._pieces:
                self._see(call, Item(record, message, message, call.window.meter.message(message)), {})
        gone, why = self._in_view.keys() - set(staying), _why(note)
        for piece in gone:
            del self._in_view[piece]
            self._change(piece, Form(call.step, "cut", why, piece.forms[-1].kind, 0, ""))
        count = sum(piece.who not in RESTARTS for piece in gone)
        if note.kind == "handoff":
            self._marks.append(Mark("handoff", f"handoff, {count:,} cut: {why}", count))
        else:
            self._without -= sum(self._whole.pop(piece, 0) for piece in gone)
            self._marks.append(Mark("revision", why, count))

    def _change(self, piece: Piece, form: Form) -> None:
        if piece.forms:
            self._tokens[piece.forms[-1].kind] -= piece.forms[-1].tokens
        self._tokens[form.kind] += form.tokens
        piece.forms.append(form)


def _usage(call: PastCall) -> Usage:
    return (call.reply.message and call.reply.message.usage) or Usage()


def _why(note: Note) -> str:
    why = str(note.data.get("why", note.kind))
    return _REASONS.get(why, why)


def _kind(item: Item) -> str:
    if item.record.note or item.original.synthetic:
        return "handoff"
    if item.is_skill:
        return "memory"
    return {"user": "user", "assistant": "assistant", "tool": "result"}.get(item.original.role, "prompt")


def _lookup(item: Item) -> Mark | None:
    """The model's look at what has left its window, and whether that found anything."""
    if not (call := item.call) or item.is_placeholder:
        return None
    text, ok, label = item.original.text, not item.original.is_error, f"{call.name} {call.arguments[:200]}"
    if call.name == "read_file" and _is_stored(item.path):
        return Mark("restore", label, ok=ok)
    if call.name == "grep":
        with suppress(HoldallError):
            if (path := normalise(str(arguments_of(call).get("path") or "/"))) == "/" or _is_stored(path):
                return Mark("search", label, ok=ok and not text.startswith("No matches."))
    # Many agents have a `search` of their own, so the built-in one is known by its answers.
    if call.name == "search" and (text.startswith("No hits. ") or text.endswith("offset=line-1).")):
        return Mark("search", label, ok=not text.startswith("No hits. "))
    return None


def _is_stored(path: str) -> bool:
    return within(path, HISTORY) or within(path, RESULTS)
