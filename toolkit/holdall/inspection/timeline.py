"""A conversation as steps, and as pieces that enter the window, shrink and leave."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from holdall.messages import Usage

KINDS = {
    "prompt": "Instructions and tools",
    "memory": "Skills and memory",
    "handoff": "Handoff and notes",
    "user": "User",
    "assistant": "Assistant",
    "pointer": "Previews and pointers",
    "result": "Tool results",
}
LOOKUPS = ("restore", "search")


class Form(NamedTuple):
    """How a piece is shown from `step` on."""

    step: int
    state: Literal["whole", "previewed", "cleared", "cut"]
    why: str
    kind: str
    tokens: float
    """Estimated. A step's `scale` brings it to that step's total."""
    text: str


@dataclass(slots=True, eq=False)
class Piece:
    """A message, or a part of the fixed prompt."""

    record: int | None
    who: str
    place: str
    about: str = ""
    """For a result, the arguments of its call."""
    forms: list[Form] = field(default_factory=list)

    def at(self, step: int) -> Form | None:
        return next((form for form in reversed(self.forms) if form.step <= step), None)


class Mark(NamedTuple):
    """Something that happened on the way to a step."""

    kind: Literal["offload", "clear", "handoff", "revision", "restore", "search", "recall"]
    text: str
    messages: int = 1
    ok: bool = True


class Budget(NamedTuple):
    limit: int
    """The largest request that the policy allows."""
    full: int
    """Above this, results are cleared or the conversation is handed off."""


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    at: str
    model: str | None
    window: int | None
    """None for a reply that was imported, so that its request is not on record."""
    budget: Budget | None
    tokens: int
    source: Literal["reported", "estimated"]
    scale: float
    kinds: dict[str, int]
    without: int
    """The size of all messages so far, whole."""
    usage: Usage
    """The reply's, and that of any handoff written for it."""
    marks: list[Mark]
    prompt: list[Piece]
    order: list[Piece]
    """All that is in view between two handoffs. Steps share it, so it also has pieces that come later."""
    reply: str

    def facts(self) -> dict[str, Any]:
        plain = ("at", "model", "window", "tokens", "source", "kinds", "without")
        more = {"usage": asdict(self.usage), "marks": [mark._asdict() for mark in self.marks]}
        budget = self.budget and self.budget._asdict()
        return {"step": self.number, **{name: getattr(self, name) for name in plain}, "budget": budget, **more}


@dataclass(slots=True)
class Timeline:
    name: str
    started_at: int | None = None
    """For a subagent, the step of its parent that gave it the task."""
    steps: list[Step] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    subagents: list["Timeline"] = field(default_factory=list)

    @property
    def task(self) -> str:
        return next((piece.forms[0].text[:200] for piece in self.pieces if piece.who == "user"), "")

    def contents(self, step: Step) -> list[tuple[Piece, Form]]:
        """What was cut before a step, and then its request in order."""
        cut = [(piece, form) for piece in self.pieces if (form := piece.at(step.number)) and form.state == "cut"]
        cut.sort(key=lambda pair: pair[0].record or 0)
        return cut + [(piece, form) for piece in step.prompt + step.order if (form := piece.at(step.number))]

    def totals(self) -> dict[str, Any]:
        steps, counts, found = self.steps, Counter[str](), Counter[str]()
        for mark in (mark for step in steps for mark in step.marks):
            counts[mark.kind] += mark.messages
            found[mark.kind] += mark.ok
        usage = sum((step.usage for step in steps), Usage())
        return {
            "steps": len(steps),
            "models": list(dict.fromkeys(step.model for step in steps if step.model)),
            "window": next((step.window for step in reversed(steps) if step.window), None),
            "reported": sum(step.source == "reported" for step in steps),
            "largest": max((step.tokens for step in steps), default=0),
            "sent": sum(step.tokens for step in steps),
            "largest_without": max((step.without for step in steps), default=0),
            "sent_without": sum(step.without for step in steps),
            "offloaded": counts["offload"],
            "cleared": counts["clear"],
            "cut": counts["handoff"],
            "handoffs": found["handoff"],
            "lookups": {kind: {"made": counts[kind], "found": found[kind]} for kind in LOOKUPS},
            "cache_share": usage.cached / usage.input if usage.input else None,
            "cost": usage.cost,
        }
