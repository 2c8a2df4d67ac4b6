"""Gathers what one step is to be given, and what is kept from it."""

from collections.abc import Iterator

from holdall.errors import HoldallError, InvalidInput, ToolError
from holdall.messages import Message
from holdall.plans.checkpoints import Checkpoint, Progress, Used
from holdall.plans.fence import Fence
from holdall.plans.manifest import Item, opening
from holdall.plans.places import Places, describe_fault, read_text
from holdall.plans.results import ToolResults
from holdall.plans.schema import CHAT, OLD_CHAT, PDF_BYTES, SUMMARIES, Input, Phase, Step
from holdall.runtime import Run
from holdall.workspace import Workspace

CARRIED = 8
"""Unasked, a step gets this many of the newest answers of its phase, and of the newest summaries."""
CARRIED_TOKENS = 1_000
_NAMES_SHOWN = 4


class Resolver:
    def __init__(self, progress: Progress, workspace: Workspace, phase: Phase, step: Step) -> None:
        self.progress = progress
        self.phase = phase
        self.step = step
        self.session = progress.step_session(step.step)
        self._earlier_in_phase = [other.step for other in phase.steps if other.step in progress.artefacts]
        self.results = ToolResults(progress, step.step, self.session, self._earlier_in_phase)

        places = Places(progress.plan, workspace, progress.artefacts)
        self._paths = [self._locate(need, places) for need in step.requires]
        self._carried: list[Used] = []
        self._left_out: list[Used] = []
        self._choose_what_is_carried()

        self.workspace = workspace
        """The workspace as the step may see it."""
        if step.excludes:
            self.workspace = workspace.excluding(self._fence())

    @property
    def task(self) -> str:
        step = self.step
        lines = [f"# Step: {step.step}"]
        if self.progress.plan.goal:
            lines.append(f"The plan's goal: {self.progress.plan.goal}")
        lines.append(step.task or "Do what this step's name says, with the inputs given.")
        if step.produces:
            lines.append(f"Write: {', '.join(step.produces)}")
        lines.append("Do only this step. Your last message is kept as its result, for later steps.")
        return "\n".join(lines)

    def messages(self, run: Run) -> list[Message]:
        """Get the inputs, fit them into the step's first messages, and put on record what it is given."""
        items: list[Item] = []
        for need, path in zip(self.step.requires, self._paths, strict=True):
            try:
                items += self._items(need, path, run)
            except (InvalidInput, ToolError) as error:
                raise InvalidInput(describe_fault(self.step, need, error)) from None
        for used in self._carried:
            text = read_text(self.workspace.files, used.path or "")
            items.append(Item(used, text, CARRIED_TOKENS, required=False))
        try:
            messages = opening(run.context, self.task, items)
        except HoldallError as error:
            raise type(error)(f"Step {self.step.step}: {error}.") from None
        consumed = [item.used for item in items] + self._left_out
        self.progress.save(Checkpoint(event="began", step=self.step.step, consumed=consumed))
        return messages

    def _locate(self, need: Input, places: Places) -> str:
        try:
            return places.locate(need)
        except HoldallError as error:
            if self.session.exists():  # The step has begun, and may itself have moved the file.
                return ""
            raise InvalidInput(describe_fault(self.step, need, error)) from None

    def _choose_what_is_carried(self) -> None:
        phases = [phase.phase for phase in self.progress.plan.phases if phase.phase in self.progress.artefacts]
        self._carry("summary", phases, why="an earlier phase", unless=SUMMARIES)
        self._carry("artefact", self._earlier_in_phase, why="same phase", unless=CHAT)
        if phases:
            self._leave_out("phase", _span(phases), "demoted to its summary")
        for exclude in self.step.excludes:
            self._leave_out("exclude", exclude, "excluded")

    def _carry(self, kind: str, names: list[str], *, why: str, unless: str) -> None:
        """Give the step the newest of these artefacts, unless it has that exclude."""
        artefacts = self.progress.artefacts
        names = [name for name in names if artefacts[name] not in self._paths]
        is_excluded = unless in self.step.excludes
        shown = []
        if not is_excluded:
            fence = Fence(self.step.patterns)
            shown = [name for name in names[-CARRIED:] if not fence.hides(artefacts[name])]
        for name in shown:
            self._carried.append(Used(type=kind, id=name, form="whole", why=why, path=artefacts[name]))
        rest = [name for name in names if name not in shown]
        if rest and (is_excluded or len(names) <= CARRIED):
            self._leave_out(kind, _span(rest), "excluded")
        elif rest:
            self._leave_out(kind, _span(rest), f"not among the newest {CARRIED}")

    def _leave_out(self, kind: str, label: str, why: str) -> None:
        self._left_out.append(Used(type=kind, id=label, form="left_out", why=why))

    def _fence(self) -> Fence:
        step = self.step
        in_reach: tuple[str, ...] | None = None
        if CHAT in step.excludes or step.patterns:  # Any other conversation may quote an excluded file.
            in_reach = ()
        elif OLD_CHAT in step.excludes:
            in_reach = tuple(f"{self.progress.session.name}~{name}" for name in self._earlier_in_phase)
        given = [*self._paths, *(used.path for used in self._carried)]
        inputs = frozenset(path for path in given if path)
        return Fence(step.patterns, in_reach, self.session.name, inputs, pdf_as_text=PDF_BYTES in step.excludes)

    def _items(self, need: Input, path: str, run: Run) -> Iterator[Item]:
        workspace = self.workspace
        if need.type == "tool_result":
            yield from self._tool_results(need, run)
        elif need.type == "search":
            hits = workspace.search(need.query or need.id)
            text = "\n\n".join(f"{hit.heading}\n{hit.text}" for hit in hits)
            yield self._item(need, self.progress.redact(need.label), text or "No hits.")
        elif need.type == "plan":
            yield self._item(need, need.id or "all", "\n".join(self._outline(need.id)))
        elif need.type == "skill":
            text = f"{workspace.skills.body(need.id)}\n{workspace.skills.appendix(path)}"
            yield self._item(need, need.id, text.strip(), path=path)
        else:
            yield self._file(need, path)

    def _tool_results(self, need: Input, run: Run) -> Iterator[Item]:
        for call in self.results.calls_for(need):
            result, why = self.results.get(need, call, run)
            label = need.label
            if call.arguments != "{}":
                label += f" {call.arguments}"
            text = self.session.files.read(result.path).decode(errors="replace")
            yield self._item(need, self.progress.redact(label), text, why=why)

    def _file(self, need: Input, path: str) -> Item:
        try:
            text = read_text(self.workspace.files, path)
        except InvalidInput as error:
            if need.pinned:
                raise
            first_sentence = str(error).partition(". ")[0]
            return self._item(need, need.id, None, why=first_sentence, path=path)
        is_answer = need.id in {step.step for step in self.progress.plan.all_steps()}
        if is_answer and need.id not in {step.step for step in self.phase.steps}:
            return self._item(need, need.id, text, why="promoted", path=path)
        return self._item(need, need.id, text, path=path)

    def _item(self, need: Input, label: str, text: str | None, *, why: str = "required", path: str = "") -> Item:
        """An input that is no file is stored as one, so that the step can open it if it gets only a preview."""
        path = path or self.results.store(text or "", need.type)
        used = Used(type=need.type, id=label, form="whole", why=why, path=path)
        if text is None:
            used.form = "left_out"
        if need.pinned:
            used.why += ", pinned"
        return Item(used, text, need.max_tokens, need.pinned)

    def _outline(self, only: str) -> Iterator[str]:
        """The tasks and states of one phase or step, or of all."""
        for phase in self.progress.plan.phases:
            steps = [step for step in phase.steps if only in ("", phase.phase, step.step)]
            if steps:
                yield f"Phase {phase.phase}"
            for step in steps:
                yield f"- {step.step} ({self._state(step)}): {step.task}".rstrip(": ")

    def _state(self, step: Step) -> str:
        if step.step in self.progress.artefacts:
            return "done"
        return "now" if step is self.step else "later"


def _span(names: list[str]) -> str:
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(names)
    return f"{names[0]} ... {names[-1]} ({len(names)})"
