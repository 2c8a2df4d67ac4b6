"""Runs a plan. Each step is a conversation of its own, so the agent's loop does the work and the resuming."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from holdall.errors import Conflict, HoldallError, InvalidInput
from holdall.events import Notice
from holdall.history.session import folder_name
from holdall.messages import Usage, sendable, user
from holdall.plans.checkpoints import Checkpoint, Progress, progress, sole_runner
from holdall.plans.loading import PlanSource, load_plan
from holdall.plans.resolver import Resolver
from holdall.plans.schema import SUMMARIES, Input, Phase, Step
from holdall.plans.sources import check_plan, read_text
from holdall.runtime import Agent, Middleware, Paused, Result, Run, RunStopped
from holdall.runtime.middleware import Approve

_SUMMARY = (
    "This phase is over. Summarise its results below in at most 300 words, for later steps that will see nothing "
    "else of it. Keep decisions, exact names and figures, and what is still open."
)
_NOT_FOR_SUMMARIES = ("write_file", "edit_file", "ls", "glob", "search", "remember", "compact", "pin", "todo")


@dataclass(frozen=True, slots=True)
class PlanResult:
    text: str
    """The last step's answer."""
    run: str
    artefacts: dict[str, str]
    """The path of each step's answer and each phase's summary."""
    usage: Usage


def run_plan(plan: PlanSource, agent: Agent, run: str | None = None) -> PlanResult:
    """Check a plan, and do it. `run` must be a new name."""
    plan, session = load_plan(plan), agent.workspace.session(run)
    if "~" in session.name:
        raise InvalidInput(f"A run's name cannot have '~', and {session.name!r} does.")
    folder_name(f"{session.name}~{max(plan.names, key=lambda name: len(folder_name(name).encode()))}")
    check_plan(plan, agent)
    with sole_runner(session):
        taken = any(name.startswith(f"{session.name}~") for name in agent.workspace.sessions())
        if taken or session.exists() or session.files.list(f"{session.folder}/.plan"):
            raise Conflict(f"{session.name!r} already names a run or a conversation. Resume it, or use another name.")
        state = Progress(session, plan)
        state.save(Checkpoint(event="started", plan=plan))
        return _finish(state, agent, None)


def resume_plan(run: str, agent: Agent, *, approve: Approve = None) -> PlanResult:
    """Go on after a kill, a failure or a pause, with the plan as it was stored. Nothing finished runs again."""
    with sole_runner(progress(agent.workspace, run).session):
        state = progress(agent.workspace, run)  # it may have moved on before the claim
        begun = {name: "" for name in state.consumed if agent.workspace.session(f"{run}~{name}").exists()}
        check_plan(state.plan, agent, begun | state.artefacts)
        return _finish(state, agent, approve)


def _finish(state: Progress, agent: Agent, approve: Approve) -> PlanResult:
    needs = [need for phase in state.plan.phases for step in phase.steps for need in step.requires]
    wanted = {need.tool or need.id for need in needs if need.type == "tool_result"}
    before = state.usage

    def budgeted() -> Agent:
        """`max_tokens` is for all the steps together."""
        spent = state.usage.input + state.usage.output - before.input - before.output
        return agent if agent.max_tokens is None else replace(agent, max_tokens=agent.max_tokens - spent)

    for phase in state.plan.phases:
        for step in phase.steps:
            if step.step not in state.artefacts:
                resolver = Resolver(state, agent.workspace, phase, step)
                result = _converse(resolver, budgeted(), approve)
                _close(state, step.step, result.text, usage=result.usage, results=resolver.own_calls(wanted))
        if phase.phase not in state.artefacts:
            _summarise(state, budgeted(), phase)
    last = state.artefacts[state.plan.phases[-1].steps[-1].step]
    return PlanResult(read_text(agent.workspace.files, last), state.session.name, state.artefacts, state.usage)


def _converse(resolver: Resolver, agent: Agent, approve: Approve) -> Result:
    state, step, name = resolver.progress, resolver.step, resolver.session.name
    if agent.on_event:
        agent.on_event(Notice(f"{'Summary of' if step.step == resolver.phase.phase else 'Step'} {step.step}"))
    agent = replace(agent, workspace=resolver.workspace, middleware=[_Opening(resolver, approve), *agent.middleware])
    try:
        result = agent.resume(name, approve=approve) if resolver.session.exists() else agent.run(resolver.task, name)
        if missing := _unwritten(resolver):
            again = agent.run(user(f"This step must write {missing}. Do that, and answer again.", synthetic=True), name)
            result = replace(again, usage=result.usage + again.usage)
    except RunStopped as stop:
        waiting = stop.calls if isinstance(stop, Paused) else []
        state.save(Checkpoint(event="stopped", step=step.step, waiting=waiting, usage=stop.result.usage))
        raise _for_the_run(stop, state) from None
    if missing := _unwritten(resolver):
        raise HoldallError(f"Step {step.step} did not write {missing}. Resume {state.session.name!r} to ask again.")
    return result


def _summarise(state: Progress, agent: Agent, phase: Phase) -> None:
    """A step of its own, which can reach nothing but the phase's artefacts."""
    names, text, usage = [step.step for step in phase.steps], "", Usage()
    if phase.summary:
        task = _SUMMARY + (f" Be sure to keep: {phase.summary}" if isinstance(phase.summary, str) else "")
        needs = tuple(Input(type="artefact", id=name) for name in names)
        step = Step(step=phase.phase, task=task, requires=needs, excludes=("/**", SUMMARIES))
        reader = replace(agent, tools=(), exclude_tools=_NOT_FOR_SUMMARIES, max_depth=0, output_type=None)
        result = _converse(Resolver(state, agent.workspace, phase, step), reader, None)
        text, usage = result.text, result.usage
    listed = "".join(f"\n- {name}: {state.artefacts[name]}" for name in names)
    _close(state, phase.phase, f"{text}\n\nThe phase's artefacts:{listed}".strip(), usage=usage)


def _close(state: Progress, name: str, text: str, **more: Any) -> None:
    """The artefact comes first. After a kill between the two writes, the same bytes are written again."""
    path = f"{state.session.results}/{name}.md"
    state.session.files.write(path, sendable((state.session.redact or str)(text)).encode())
    state.save(Checkpoint(event="finished", step=name, artefact=path, **more))


def _unwritten(resolver: Resolver) -> str:
    return ", ".join(path for path in resolver.step.produces if not resolver.workspace.files.stat(path))


def _for_the_run(stop: RunStopped, state: Progress) -> RunStopped:
    """It is the run that must be resumed, and not the step's conversation."""
    cause = str(stop).rpartition(" The conversation ")[0] or str(stop)
    stop.args = (f"Step {state.position}: {cause} The run {state.session.name!r} is kept, and can be resumed.",)
    stop.result = replace(stop.result, session=state.session.name)
    return stop


@dataclass
class _Opening(Middleware):
    """Resolves the manifest inside the run, so that the user's middleware sees its tool calls and its messages."""

    resolver: Resolver
    approve: Approve

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        if run.session.name == self.resolver.session.name and not run.context.view.items:
            run.approve = self.approve  # for the fetch of an input, if that is what was paused
            run.messages = self.resolver.messages(run)
        return proceed(run)

    def __reduce__(self) -> tuple[type[Middleware], tuple[()]]:
        return Middleware, ()  # a subagent on a worker has no use for it
