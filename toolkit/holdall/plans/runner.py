"""Runs a plan. Each step is a conversation of its own, so the agent's loop does the work and the resuming."""

from dataclasses import dataclass, replace
from typing import Any

from holdall.errors import Conflict, HoldallError, InvalidInput
from holdall.events import Notice
from holdall.history.extent import ERASED
from holdall.history.names import folder_name
from holdall.messages import Usage, sendable
from holdall.messages import user as user_message
from holdall.plans.checking import agent_for, check_rest
from holdall.plans.checkpoints import Checkpoint, Progress, count_checkpoints, no_such_run, progress, sole_runner
from holdall.plans.loading import Parameters, PlanSource, plan_for_run
from holdall.plans.middleware import PdfsAsText, StepInputs
from holdall.plans.places import read_text
from holdall.plans.resolver import Resolver
from holdall.plans.schema import PDF_BYTES, SUMMARIES, Input, Phase, Plan, Step
from holdall.runtime import Agent, Middleware, Paused, Result, RunStopped
from holdall.runtime.middleware import Approve
from holdall.workspace import User

_SUMMARY_TASK = (
    "This phase is over. Summarise its results below in at most 300 words, for later steps that will see nothing "
    "else of it. Keep decisions, exact names and figures, and what is still open."
)
_NOT_FOR_SUMMARIES = ("write_file", "edit_file", "ls", "glob", "search", "remember", "compact", "pin", "todo")


@dataclass(frozen=True, slots=True)
class PlanResult:
    """What a finished plan gives."""

    text: str
    """The last step's answer."""
    run: str
    artefacts: dict[str, str]
    """The path of each step's answer and each phase's summary."""
    usage: Usage


def run_plan(
    plan: PlanSource,
    agent: Agent,
    run: str | None = None,
    *,
    parameters: Parameters = None,
    user: User | None = None,
    deps: Any = None,
) -> PlanResult:
    """Check a plan, and do it. `run` must be a new name."""
    plan = plan_for_run(plan, parameters)
    agent = agent_for(agent, user)
    session = agent.workspace.session(run)
    _check_run_name(session.name, plan)
    check_rest(plan, agent, done={})
    with sole_runner(session):
        has_steps = any(name.startswith(f"{session.name}~") for name in agent.workspace.sessions())
        if has_steps or session.exists() or count_checkpoints(session):
            raise Conflict(f"{session.name!r} already names a run or a conversation. Resume it, or use another name.")
        state = Progress(session, plan)
        state.save(Checkpoint(event="started", plan=plan, masked=_steps_with_masked_arguments(state)))
        return _Runner(state, agent, approve=None, deps=deps).finish()


def resume_plan(
    run: str,
    agent: Agent,
    *,
    approve: Approve = None,
    user: User | None = None,
    deps: Any = None,
    plan: PlanSource | None = None,
    parameters: Parameters = None,
) -> PlanResult:
    """Go on after a kill, a failure or a pause, with the plan as it was stored. Nothing finished runs again.

    `plan` and `parameters` are needed again only if `redact` masked a tool's arguments in the stored plan.
    """
    agent = agent_for(agent, user)
    session = agent.workspace.session(run)
    if not count_checkpoints(session):
        raise no_such_run(run)
    with sole_runner(session):
        state = progress(agent.workspace, run)
        begun = {name: "" for name in state.consumed if state.step_session(name).exists()}
        if plan is None:
            _refuse_masked_arguments(state, begun)
        else:
            state.plan = _as_stored(plan_for_run(plan, parameters), state)
        check_rest(state.plan, agent, done={**begun, **state.artefacts})
        return _Runner(state, agent, approve, deps).finish()


def _check_run_name(run: str, plan: Plan) -> None:
    if "~" in run:
        raise InvalidInput(f"A run's name cannot have '~', and {run!r} does.")
    for name in plan.names:
        folder_name(f"{run}~{name}")  # It refuses a name that is too long.


def _steps_with_masked_arguments(state: Progress) -> list[str]:
    masked = []
    for step in state.plan.all_steps():
        arguments = [{"arguments": need.arguments} for need in step.requires]
        if state.redacted(arguments) != arguments:
            masked.append(step.step)
    return masked


def _refuse_masked_arguments(state: Progress, begun: dict[str, str]) -> None:
    for step in state.plan.all_steps():
        name = step.step
        if name in begun or name in state.artefacts:
            continue
        if any(ERASED in str(need.arguments) for need in step.requires):
            raise InvalidInput(f"Step {name} calls a tool with arguments that were erased. Start a new run.")
        if name in state.masked:
            raise InvalidInput(
                f"Step {name} calls a tool with arguments that are stored masked, and must not run with those. "
                "Give the plan again, with its parameters: resume_plan(run, agent, plan=...)."
            )


def _as_stored(plan: Plan, state: Progress) -> Plan:
    """The plan, if it is the one that the run began with."""
    if Plan.model_validate(state.redacted(plan.model_dump(exclude_defaults=True))) != state.plan:
        raise InvalidInput(f"This is not the plan that the run {state.session.name!r} began with.")
    return plan


class _Runner:
    def __init__(self, state: Progress, agent: Agent, approve: Approve, deps: Any) -> None:
        self._state = state
        self._agent = agent
        self._approve = approve
        self._deps = deps
        self._tokens_before = _tokens(state.usage)
        needs = [need for step in state.plan.all_steps() for need in step.requires]
        self._required_tools = {need.tool_name for need in needs if need.type == "tool_result"}

    def finish(self) -> PlanResult:
        state = self._state
        for phase in state.plan.phases:
            for step in phase.steps:
                if step.step not in state.artefacts:
                    self._do_step(phase, step)
            if phase.phase not in state.artefacts:
                self._summarise(phase)
        last_step = state.plan.phases[-1].steps[-1]
        answer = read_text(self._agent.workspace.files, state.artefacts[last_step.step])
        return PlanResult(answer, state.session.name, state.artefacts, state.usage)

    def _do_step(self, phase: Phase, step: Step) -> None:
        self._announce(f"Step {step.step}")
        resolver = Resolver(self._state, self._agent.workspace, phase, step)
        inputs = StepInputs(resolver, self._approve)
        result = self._converse(self._agent, inputs)
        results = resolver.results.made_by_model(self._required_tools, inputs.real_calls)
        self._close(Checkpoint(event="finished", step=step.step, usage=result.usage, results=results), result.text)

    def _summarise(self, phase: Phase) -> None:
        finished = Checkpoint(event="finished", step=phase.phase)
        lines = []
        if phase.summary:
            result = self._ask_for_summary(phase)
            finished.usage = result.usage
            lines += [result.text, ""]
        lines.append("The phase's artefacts:")
        lines += [f"- {step.step}: {self._state.artefacts[step.step]}" for step in phase.steps]
        self._close(finished, "\n".join(lines).strip())

    def _ask_for_summary(self, phase: Phase) -> Result:
        """A step of its own, which can reach nothing but the phase's artefacts."""
        self._announce(f"Summary of {phase.phase}")
        task = _SUMMARY_TASK
        if isinstance(phase.summary, str):
            task += f" Be sure to keep: {phase.summary}"
        needs = tuple(Input(type="artefact", id=step.step) for step in phase.steps)
        step = Step(step=phase.phase, task=task, requires=needs, excludes=("/**", SUMMARIES))
        reader = replace(self._agent, tools=(), exclude_tools=_NOT_FOR_SUMMARIES, max_depth=0, output_type=None)
        return self._converse(reader, StepInputs(Resolver(self._state, reader.workspace, phase, step), approve=None))

    def _converse(self, agent: Agent, inputs: StepInputs) -> Result:
        """Begin or resume a step's conversation, and remind it once of the files that it must write."""
        resolver = inputs.resolver
        step = resolver.step
        session = resolver.session  # It records the run as its parent.
        agent = self._for_step(agent, inputs)
        try:
            if session.exists():
                result = agent.resume(session, approve=inputs.approve, deps=self._deps)
            else:
                result = agent.run(resolver.task, session, deps=self._deps)
            missing = _unwritten(resolver)
            if missing:
                reminder = user_message(f"This step must write {missing}. Do that, and answer again.", synthetic=True)
                again = agent.run(reminder, session, deps=self._deps)
                result = replace(again, usage=result.usage + again.usage)
        except RunStopped as stop:
            waiting = stop.calls if isinstance(stop, Paused) else []
            self._state.save(Checkpoint(event="stopped", step=step.step, waiting=waiting, usage=stop.result.usage))
            raise self._about_the_run(stop) from None
        missing = _unwritten(resolver)
        if missing:
            run = self._state.session.name
            raise HoldallError(f"Step {step.step} did not write {missing}. Resume {run!r} to ask again.")
        return result

    def _for_step(self, agent: Agent, inputs: StepInputs) -> Agent:
        middleware: list[Middleware] = [inputs]
        if PDF_BYTES in inputs.resolver.step.excludes:
            middleware.append(PdfsAsText())
        max_tokens = agent.max_tokens
        if max_tokens is not None:  # The limit is for all the steps together.
            max_tokens -= _tokens(self._state.usage) - self._tokens_before
        workspace = inputs.resolver.workspace
        return replace(agent, workspace=workspace, middleware=[*middleware, *agent.middleware], max_tokens=max_tokens)

    def _close(self, finished: Checkpoint, answer: str) -> None:
        """The artefact comes first. After a kill between the two writes, the same bytes are written again."""
        session = self._state.session
        finished.artefact = f"{session.results}/{finished.step}.md"
        session.files.write(finished.artefact, sendable(self._state.redact(answer)).encode())
        self._state.save(finished)

    def _announce(self, text: str) -> None:
        if self._agent.on_event:
            self._agent.on_event(Notice(text))

    def _about_the_run(self, stop: RunStopped) -> RunStopped:
        """It is the run that must be resumed, and not the step's conversation."""
        run = self._state.session.name
        cause = str(stop).rpartition(" The conversation ")[0] or str(stop)
        stop.args = (f"Step {self._state.position}: {cause} The run {run!r} is kept, and can be resumed.",)
        stop.result = replace(stop.result, session=run)
        return stop


def _unwritten(resolver: Resolver) -> str:
    return ", ".join(path for path in resolver.step.produces if not resolver.workspace.files.stat(path))


def _tokens(usage: Usage) -> int:
    return usage.input + usage.output
