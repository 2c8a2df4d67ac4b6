"""Gathers what one step is to be given, and what is kept from it."""

import json
import time
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256

from holdall.context.items import arguments_of
from holdall.errors import HoldallError, InvalidInput, Pause, ToolError
from holdall.history import Session
from holdall.messages import Message, ToolCall
from holdall.plans.checkpoints import Checkpoint, Fetched, Progress, Used
from holdall.plans.fence import Fence
from holdall.plans.manifest import Item, opening
from holdall.plans.schema import CHAT, OLD_CHAT, SUMMARIES, Input, Phase, Step
from holdall.plans.sources import Places, describe, read_text
from holdall.runtime import Paused, Result, Run
from holdall.workspace import Workspace

CARRIED, CARRIED_TOKENS = 8, 1_000
"""Unasked, a step gets so many of the newest answers of its phase, and of the newest summaries, at this size."""


class Resolver:
    def __init__(self, progress: Progress, workspace: Workspace, phase: Phase, step: Step) -> None:
        self.progress, self.plan, self.phase, self.step = progress, progress.plan, phase, step
        self.session = progress.session.child(f"{progress.session.name}~{step.step}")
        self.siblings = [other.step for other in phase.steps if other.step in progress.artefacts]
        places = Places(self.plan, workspace, progress.artefacts)
        self.paths = [self._locate(need, places) for need in step.requires]
        self.carried, self.left_out = list[Used](), list[Used]()
        self._carry()
        self.workspace = workspace.excluding(self._fence()) if step.excludes else workspace

    def messages(self, run: Run) -> list[Message]:
        """Resolve the manifest, and put on record what the step is given."""
        items: list[Item] = []
        for need, path in zip(self.step.requires, self.paths, strict=True):
            try:
                items += self._items(need, path, run)
            except (InvalidInput, ToolError) as error:
                raise InvalidInput(describe(self.step, need, error)) from None
        for used in self.carried:
            items.append(Item(used, read_text(self.workspace.files, used.path or ""), CARRIED_TOKENS, required=False))
        try:
            messages = opening(run.context, self.task, items)
        except HoldallError as error:
            raise type(error)(f"Step {self.step.step}: {error}.") from None
        consumed = [item.used for item in items] + self.left_out
        self.progress.save(Checkpoint(event="began", step=self.step.step, consumed=consumed))
        return messages

    @property
    def task(self) -> str:
        step = self.step
        lines = [
            f"# Step: {step.step}",
            self.plan.goal and f"The plan's goal: {self.plan.goal}",
            step.task or "Do what this step's name says, with the inputs given.",
            ", ".join(step.produces) and f"Write: {', '.join(step.produces)}",
            "Do only this step. Your last message is kept as its result, for later steps.",
        ]
        return "\n".join(filter(None, lines))

    def own_calls(self, tools: set[str]) -> list[Fetched]:
        """The results of the model's calls of `tools` in this step."""
        calls: dict[str | None, ToolCall] = {}
        found = []
        for record in self.session.records() if tools else ():
            if message := record.message:
                if message.calls:
                    calls = {call.id: call for call in message.calls if call.name in tools}
                elif (call := calls.get(message.call_id)) and not message.is_error:
                    when = datetime.fromisoformat(record.at).timestamp()
                    found.append(self._keep(_call(call.name, arguments_of(call)), message, when))
        return found

    def _locate(self, need: Input, places: Places) -> str:
        try:
            return places.locate(need)
        except HoldallError as error:
            if self.session.exists():  # it has begun, and may itself have moved the file
                return ""
            raise InvalidInput(describe(self.step, need, error)) from None

    def _carry(self) -> None:
        artefacts, excludes, fence = self.progress.artefacts, self.step.excludes, Fence(self.step.patterns)
        phases = [phase.phase for phase in self.plan.phases if phase.phase in artefacts]
        groups = (("summary", phases, SUMMARIES, "an earlier phase"), ("artefact", self.siblings, CHAT, "same phase"))
        for kind, names, rule, why in groups:
            names = [name for name in names if artefacts[name] not in self.paths]
            shown = [] if rule in excludes else [n for n in names[-CARRIED:] if not fence.hides(artefacts[n])]
            self.carried += [Used(type=kind, id=n, form="whole", why=why, path=artefacts[n]) for n in shown]
            if rest := [name for name in names if name not in shown]:
                why = "excluded" if rule in excludes or len(names) <= CARRIED else f"not among the newest {CARRIED}"
                self.left_out.append(Used(type=kind, id=_span(rest), form="left_out", why=why))
        if phases:
            self.left_out.append(Used(type="phase", id=_span(phases), form="left_out", why="demoted to its summary"))
        self.left_out += [Used(type="exclude", id=rule, form="left_out", why="excluded") for rule in excludes]

    def _fence(self) -> Fence:
        step, run = self.step, self.progress.session.name
        reach: tuple[str, ...] | None = None
        if CHAT in step.excludes or step.patterns:  # any other conversation may quote an excluded file
            reach = ()
        elif OLD_CHAT in step.excludes:
            reach = tuple(f"{run}~{name}" for name in self.siblings)
        given = [*self.paths, *(used.path for used in self.carried)]
        return Fence(step.patterns, reach, self.session.name, frozenset(filter(None, given)))

    def _items(self, need: Input, path: str, run: Run) -> Iterator[Item]:
        def item(label: str, text: str | None, why: str = "required") -> Item:
            place = path or _store(self.session, text or "", need.type)
            used = Used(type=need.type, id=label, form="whole", why=why + ", pinned" * need.pinned, path=place)
            used.form = "left_out" if text is None else "whole"
            return Item(used, text, need.max_tokens, need.pinned)

        workspace = self.workspace
        if need.type == "tool_result":
            for call in self._calls(need):
                result, why = self._result(need, call, run)
                label = need.label + f" {call.arguments}" * (call.arguments != "{}")
                yield item(self._masked(label), self.session.files.read(result.path).decode(errors="replace"), why)
        elif need.type == "search":
            hits = workspace.search(need.query or need.id)
            yield item(self._masked(need.label), "\n\n".join(f"{h.heading}\n{h.text}" for h in hits) or "No hits.")
        elif need.type == "plan":
            yield item(need.id or "all", "\n".join(self._outline(need.id)))
        elif need.type == "skill":
            yield item(need.id, f"{workspace.skills.body(need.id)}\n{workspace.skills.appendix(path)}".strip())
        else:
            earlier = any(need.id == step.step for p in self.plan.phases if p is not self.phase for step in p.steps)
            try:
                text, why = read_text(workspace.files, path), "promoted" if earlier else "required"
            except InvalidInput as error:
                if need.pinned:
                    raise
                text, why = None, str(error).partition(". ")[0]
            yield item(need.id, text, why)

    def _calls(self, need: Input) -> list[ToolCall]:
        name = need.tool or need.id
        earlier = [result.call for (tool, _), result in self.progress.results.items() if tool == name]
        return earlier if earlier and need.arguments is None else [_call(name, need.arguments or {})]

    def _result(self, need: Input, call: ToolCall, run: Run) -> tuple[Fetched, str]:
        progress, name = self.progress, self.step.step
        if known := progress.results.get((call.name, call.arguments)):
            if known.step == name:  # before a kill or a pause
                return known, "fetched"
            fresh = {"any": True, "current": False, "phase": known.step in self.siblings}.get(str(need.freshness))
            if fresh or (isinstance(need.freshness, float) and time.time() - known.time <= need.freshness):
                return known, f"still fresh from {known.step}"
        run.paused = [waiting.id for waiting in progress.waiting]  # a yes counts only for the call that waited
        try:
            message = run.call_one(call)
        except Pause:
            raise Paused([call], Result("", self.session.name, run.usage, 0)) from None
        if message.is_error or (message.media and not message.text):
            raise ToolError(message.text.removeprefix("Error: ") or "its result has no text")
        result = self._keep(call, message, time.time())
        progress.save(Checkpoint(event="fetched", step=name, results=[result]))
        return result, "stale, fetched again" if known else "fetched"

    def _keep(self, call: ToolCall, message: Message, when: float) -> Fetched:
        path = _store(self.session, self.session.attachments.restore(message).text, "tool_result")
        return Fetched(call=call, path=path, step=self.step.step, time=when)

    def _masked(self, text: str) -> str:
        return (self.session.redact or str)(text)

    def _outline(self, only: str) -> Iterator[str]:
        for phase in self.plan.phases:
            steps = [step for step in phase.steps if only in ("", phase.phase, step.step)]
            yield from [f"Phase {phase.phase}"] * bool(steps)
            for step in steps:
                state = "done" if step.step in self.progress.artefacts else "now" if step is self.step else "later"
                yield f"- {step.step} ({state}): {step.task}".rstrip(": ")


def _call(name: str, arguments: object) -> ToolCall:
    text = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    return ToolCall(f"input_{sha256(f'{name}{text}'.encode(errors='replace')).hexdigest()[:12]}", name, text)


def _store(session: Session, text: str, label: str) -> str:
    """In the step's own folder, which no exclude puts out of its reach."""
    return session.attachments.save_text((session.redact or str)(text), label)[0]


def _span(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{names[0]} ... {names[-1]} ({len(names)})"
