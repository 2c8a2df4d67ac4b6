"""A conversation as steps, and as pieces that enter the window, shrink and leave."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from holdall.messages import Media, Usage
from holdall.storage import Files

KINDS = {
    "prompt": "Instructions and tools",
    "memory": "Skills and memory",
    "handoff": "Handoff and notes",
    "user": "User",
    "assistant": "Assistant",
    "pointer": "Previews and pointers",
    "result": "Tool results",
}
"""What a request is made of, each with its title."""

REPLAYED = "replay"
"""The model of a replayed reply. Its usage was counted by Holdall, and not by a provider."""

State = Literal["whole", "tidied", "repeated", "previewed", "cleared", "cut"]
MarkKind = Literal["offload", "clear", "handoff", "revision", "prompt", "restore", "search", "query", "recall"]
LOOKUPS: tuple[MarkKind, ...] = ("restore", "search", "query")

_TASK_CHARACTERS = 200


class Form(NamedTuple):
    """How a piece is shown from `step` on."""

    step: int
    state: State
    why: str
    kind: str
    """A key of `KINDS`."""
    tokens: float
    """Its share of the request in which it first took this form."""
    text: str


@dataclass(slots=True, eq=False)
class Piece:
    """A message, or a part of the prompt."""

    record: int | None
    """Its number in the history. A part of the prompt has none."""
    who: str
    place: str
    """Where it is stored: a path in the workspace, perhaps with a line number."""
    original: str = ""
    """The message as it was stored. Of an offloaded one, that is the preview."""
    about: str = ""
    """For a result, the arguments of its call."""
    file: str | None = None
    """The file that has the whole text, if it was offloaded."""
    media: tuple[Media, ...] = ()
    forms: list[Form] = field(default_factory=list)

    @property
    def is_handoff(self) -> bool:
        return self.forms[0].kind == "handoff" and self.who in ("handoff", "revision")

    def at(self, step: int) -> Form | None:
        """Its form at a step, or None if it came later."""
        for form in reversed(self.forms):
            if form.step <= step:
                return form
        return None


@dataclass(slots=True)
class Mark:
    """Something that happened on the way to a step."""

    kind: MarkKind
    text: str
    pieces: list[Piece] = field(default_factory=list)
    """What it happened to."""
    ok: bool = True
    """False for a look-up that failed or found nothing."""
    saved: int | None = None
    """For a clearing, a handoff or a revision: the tokens by which it made the request smaller."""
    after: int | None = None
    """With `saved`: the size of the request afterwards."""

    @property
    def before(self) -> int | None:
        if self.saved is None or self.after is None:
            return None
        return self.after + self.saved

    def facts(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "messages": len(self.pieces),
            "ok": self.ok,
            "before": self.before,
            "after": self.after,
            "saved": self.saved,
        }


class Budget(NamedTuple):
    limit: int
    """The largest request that the policy allows."""
    full: int
    """Above this, results are cleared or the conversation is handed off."""


@dataclass(frozen=True, slots=True)
class Step:
    """One reply of the model, and the request that it answered."""

    number: int
    at: str
    model: str | None
    window: int | None
    """None for a reply that was imported, so that its request is not on record."""
    budget: Budget | None
    tokens: int
    source: Literal["reported", "estimated"]
    kinds: dict[str, int]
    """`tokens`, split by the keys of `KINDS`."""
    unassigned: int
    """What `tokens` has beyond the sum of the pieces. It can be negative."""
    without: int
    """The size of all messages so far, whole."""
    cached: int | None
    """How many of `tokens` were read from the cache, if that is known."""
    usage: Usage
    """The reply's, and that of any summary written for it."""
    marks: list[Mark]
    order: list[Piece]
    """The messages in view between two handoffs. Steps share the list, so it also has pieces that come later."""
    reply: str

    def facts(self) -> dict[str, Any]:
        return {
            "step": self.number,
            "at": self.at,
            "model": self.model,
            "window": self.window,
            "budget": self.budget._asdict() if self.budget else None,
            "tokens": self.tokens,
            "source": self.source,
            "kinds": self.kinds,
            "unassigned": self.unassigned,
            "without": self.without,
            "cached": self.cached,
            "usage": asdict(self.usage),
            "marks": [mark.facts() for mark in self.marks],
        }


@dataclass(slots=True)
class Timeline:
    """A conversation's steps. Get one from `trace`."""

    name: str
    files: Files
    """Where its offloaded texts and its images are."""
    started_at: int | None = None
    """For a subagent, the step of its parent that gave it the task."""
    steps: list[Step] = field(default_factory=list)
    prompt: list[Piece] = field(default_factory=list)
    """The parts of the prompt. Each has a new form whenever its text changes."""
    pieces: list[Piece] = field(default_factory=list)
    """The messages."""
    subagents: list["Timeline"] = field(default_factory=list)

    @property
    def first_request(self) -> str:
        """The user's first message."""
        return next((piece.original for piece in self.pieces if piece.who == "user"), "")

    @property
    def task(self) -> str:
        return self.first_request[:_TASK_CHARACTERS]

    def contents(self, step: Step) -> list[tuple[Piece, Form]]:
        """What was cut before a step, and then its request in order."""
        cut = []
        for piece in sorted(self.pieces, key=lambda piece: piece.record or 0):
            form = piece.at(step.number)
            if form and form.state == "cut" and not piece.is_handoff:
                cut.append((piece, form))
        shown = []
        for piece in self.prompt + step.order:
            form = piece.at(step.number)
            if form and (piece.record or form.text):
                shown.append((piece, form))
        return cut + shown

    def totals(self) -> dict[str, Any]:
        """The conversation's figures as JSON data, as `holdall inspect` shows them."""
        steps = self.steps
        usage = sum((step.usage for step in steps), Usage())
        windows = [step.window for step in steps if step.window]
        return {
            "steps": len(steps),
            "models": list(dict.fromkeys(step.model for step in steps if step.model)),
            "window": windows[-1] if windows else None,
            "reported": sum(step.source == "reported" for step in steps),
            "largest": max((step.tokens for step in steps), default=0),
            "sent": sum(step.tokens for step in steps),
            "largest_without": max((step.without for step in steps), default=0),
            "sent_without": sum(step.without for step in steps),
            "offloaded": self._count("previewed"),
            "cleared": self._count("cleared"),
            "cut": self._count("cut"),
            "repeated": self._count("repeated"),
            "tidied": self._count("tidied"),
            "handoffs": len(self._marks("handoff")),
            "lookups": {kind: self._lookups(kind) for kind in LOOKUPS},
            "cache_share": usage.cached / usage.input if usage.input else None,
            "cost": usage.cost,
        }

    def _count(self, state: State) -> int:
        """How many messages were in this state at some step."""
        messages = [piece for piece in self.pieces if not piece.is_handoff]
        return sum(any(form.state == state for form in piece.forms) for piece in messages)

    def _marks(self, kind: MarkKind) -> list[Mark]:
        return [mark for step in self.steps for mark in step.marks if mark.kind == kind]

    def _lookups(self, kind: MarkKind) -> dict[str, int]:
        marks = self._marks(kind)
        return {"made": len(marks), "found": sum(mark.ok for mark in marks)}
