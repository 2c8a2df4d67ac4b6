"""Finding all that is missing for a plan, before any model or tool is called."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from holdall import tokens
from holdall.errors import HoldallError, InvalidInput, NotFound
from holdall.plans.fence import Fence
from holdall.plans.loading import Parameters, PlanSource, plan_for_run
from holdall.plans.manifest import room_for
from holdall.plans.places import Places, describe_fault, read_text
from holdall.plans.schema import Input, Plan, Step
from holdall.runtime import Agent
from holdall.workspace import User

_FAULTS_SHOWN = 20


def check_plan(plan: PlanSource, agent: Agent, *, parameters: Parameters = None, user: User | None = None) -> None:
    """Raise `InvalidInput` with every input that is missing, by name."""
    check_rest(plan_for_run(plan, parameters), agent_for(agent, user), done={})


def agent_for(agent: Agent, user: User | None) -> Agent:
    """A copy of the agent in that user's workspace. Later changes to the original do not reach it."""
    return replace(agent, workspace=agent.workspace.for_user(user))


def check_rest(plan: Plan, agent: Agent, done: Mapping[str, str]) -> None:
    """`done` has the artefact of each finished step, and an empty path for the one under way."""
    faults = list(_Checker(plan, agent, done).faults())
    if not faults:
        return
    lines = faults[:_FAULTS_SHOWN]
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"And {len(faults) - _FAULTS_SHOWN:,} more.")
    lines.append(f"The workspace is {agent.workspace.root.url}.")
    raise InvalidInput("\n".join(lines))


class _Checker:
    """Goes through the plan in order, and counts what each step will leave as present for the next."""

    def __init__(self, plan: Plan, agent: Agent, done: Mapping[str, str]) -> None:
        self._plan = plan
        self._files = agent.workspace.files
        self._context = agent.context()
        self._tools = {tool.name: tool for tool in self._context.tools}
        self._answers = dict(done)
        self._places = Places(plan, agent.workspace, self._answers)

    def faults(self) -> Iterator[str]:
        for phase in self._plan.phases:
            for step in phase.steps:
                if self._answers.get(step.step):
                    continue
                has_begun = step.step in self._answers
                if not has_begun:
                    yield from self._input_faults(step)
                yield from self._path_faults(step)
                self._answers[step.step] = ""
                self._places.add(step.produces)
            self._answers.setdefault(phase.phase, "")

    def _input_faults(self, step: Step) -> Iterator[str]:
        pinned_tokens = 0
        for need in step.requires:
            try:
                if need.type == "tool_result":
                    self._check_call(need)
                    continue
                path = self._places.locate(need)
                if path and Fence(step.patterns).hides(path):
                    raise InvalidInput(f"the step also excludes {path}")
                if path and need.pinned and self._files.stat(path):
                    pinned_tokens += tokens.count(read_text(self._files, path))
                    room_for(self._context, pinned_tokens)
            except HoldallError as error:
                yield describe_fault(step, need, error)

    def _check_call(self, need: Input) -> None:
        if need.tool_name not in self._tools:
            raise NotFound(f"the agent has no tool {need.tool_name!r}. It has {', '.join(self._tools)}")
        # After the first step, an input without arguments may stand for an earlier step's calls.
        is_first_step = not self._answers
        if need.arguments is not None or is_first_step:
            self._tools[need.tool_name].arguments(json.dumps(need.arguments or {}))

    def _path_faults(self, step: Step) -> Iterator[str]:
        """A pattern that can match nothing would protect nothing."""
        folders = sorted({_top_folder(at) for at in self._files.mounts_for("/")})
        has_root_mount = "" in folders
        for path in (*step.patterns, *step.produces):
            if has_root_mount or not path.startswith("/"):
                continue
            top = _top_folder(path)
            has_wildcard = any(character in top for character in "*?[{")
            if top not in folders and not has_wildcard:
                yield f"Step {step.step} names {path}, which is in none of the folders /{', /'.join(folders)}."
        for path in step.produces:
            if Fence(step.patterns).hides(path):
                yield f"Step {step.step} both produces and excludes {path}."


def _top_folder(path: str) -> str:
    return path.split("/")[1].casefold()
