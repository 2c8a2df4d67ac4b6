"""Where each input comes from, found with no model or tool call."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from posixpath import dirname, splitext

from holdall import tokens
from holdall.context import Context
from holdall.errors import Forbidden, HoldallError, InvalidInput, NotFound
from holdall.plans.fence import Fence
from holdall.plans.loading import PlanSource, load_plan
from holdall.plans.schema import Input, Plan, Step
from holdall.runtime import Agent
from holdall.storage import Files
from holdall.storage.paths import FILES, normalise
from holdall.tools import Tool
from holdall.tools.listing import find
from holdall.tools.reading import require_text
from holdall.workspace import Workspace

MAX_BYTES = 20_000_000
"""A larger file is given by its path alone."""

_FOLDERS = {
    "artefact": [FILES],
    "policy": ["/policies", f"{FILES}/policies", FILES],
    "schema": ["/schemas", f"{FILES}/schemas", FILES],
}


class Places:
    """Finds the inputs that are files. `made` has each earlier answer's path, which is empty if it is still to come."""

    def __init__(self, plan: Plan, workspace: Workspace, made: Mapping[str, str]) -> None:
        self.plan, self.workspace, self.made = plan, workspace, made
        self._listed: set[str] = set()
        self._by_stem: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._by_stem[splitext(path)[0]].add(path)

    def locate(self, need: Input) -> str:
        """The path, or nothing for an input that has none yet."""
        if need.type == "skill":
            return self.workspace.skills.get(need.id).path
        if need.type == "plan" and need.id and need.id not in self.plan.names:
            raise NotFound("the plan has no step or phase of that name")
        if need.type not in _FOLDERS:
            return ""
        if need.type == "artefact" and need.id in self.made:
            return self.made[need.id] and find(self.workspace.files, self.made[need.id]).path
        places = [need.id] if need.id.startswith("/") else [f"{folder}/{need.id}" for folder in _FOLDERS[need.type]]
        for place in map(normalise, places):
            if (folder := dirname(place)) not in self._listed:
                self._listed.add(folder)
                with suppress(Forbidden):  # nothing is mounted there
                    self.add(info.path for info in self.workspace.files.list(folder) if not info.is_dir)
            alike = [place] if place in self._by_stem[splitext(place)[0]] else sorted(self._by_stem[place])
            if len(alike) > 1:
                raise InvalidInput(f"it could be {' or '.join(alike)}. Give its path as the id")
            if alike:
                return alike[0]
        earlier = ", and no earlier step or phase has that name or produces it" * (need.type == "artefact")
        raise NotFound(f"there is no file {' or '.join(places)}, with any extension{earlier}")


def check_plan(plan: PlanSource, agent: Agent, done: Mapping[str, str] | None = None) -> None:
    """Raise `InvalidInput` with every input that is missing, by name.

    On a resume, `done` has the artefact of each finished step, and an empty path for the one under way.
    """
    plan, made, faults = load_plan(plan), dict(done or {}), list[str]()
    context, files = replace(agent).context(), agent.workspace.files
    tools, places = {tool.name: tool for tool in context.tools}, Places(plan, agent.workspace, made)
    for phase in plan.phases:
        for step in (step for step in phase.steps if not made.get(step.step)):
            pinned, fence = 0, Fence(step.patterns)
            for need in () if step.step in made else step.requires:
                try:
                    if need.type == "tool_result":
                        _check_call(need, tools, first=not made)
                    elif path := places.locate(need):
                        if fence.hides(path):
                            raise InvalidInput(f"the step also excludes {path}")
                        if need.pinned and files.stat(path):
                            room_for(context, pinned := pinned + tokens.count(read_text(files, path)))
                except HoldallError as error:
                    faults.append(describe(step, need, error))
            faults += _stray_paths(step, fence, files)
            made[step.step] = ""
            places.add(step.produces)
        made.setdefault(phase.phase, "")
    if faults:
        listed = faults[:20] + [f"And {len(faults) - 20:,} more."] * (len(faults) > 20)
        raise InvalidInput("\n".join([*listed, f"The workspace is {agent.workspace.root.url}."]))


def read_text(files: Files, path: str) -> str:
    if len(data := files.read(path, 0, MAX_BYTES + 1)) > MAX_BYTES:
        raise InvalidInput(f"{path} is over {MAX_BYTES:,} bytes.")
    require_text(path, data)
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def room_for(context: Context, pinned: int) -> int:
    """The size that the first message may have beside so many pinned tokens, if the engine is to leave it whole."""
    limits = context.policy.limits(context.window, context.tokens + round(pinned * 1.2))
    if pinned and limits.room < limits.limit // 5:
        raise InvalidInput(
            f"pinned inputs of {pinned:,} tokens leave no room to work in a window of {context.window:,}, "
            "and are never shortened. Unpin one, or use a larger window"
        )
    return int(limits.offload_user * 0.95)


def describe(step: Step, need: Input, error: Exception) -> str:
    return f"Step {step.step} requires the {need.type} {need.label!r}: {str(error).rstrip('.')}."


def _check_call(need: Input, tools: Mapping[str, Tool], first: bool) -> None:
    if (name := need.tool or need.id) not in tools:
        raise NotFound(f"the agent has no tool {name!r}. It has {', '.join(tools)}")
    if need.arguments is not None or first:  # later, the arguments may be those of an earlier step's call
        tools[name].arguments(json.dumps(need.arguments or {}))


def _stray_paths(step: Step, fence: Fence, files: Files) -> list[str]:
    """A pattern that can match nothing would protect nothing."""
    tops = sorted({at.split("/")[1].casefold() for at in files.mounts})
    named = [(p, p.split("/")[1].casefold()) for p in (*step.patterns, *step.produces) if p.startswith("/")]
    stray = [p for p, top in named if not {top, ""} & {*tops} and not {*top} & {*"*?[{"}]
    return [
        *(f"Step {step.step} names {path}, which is in none of the folders /{', /'.join(tops)}." for path in stray),
        *(f"Step {step.step} both produces and excludes {path}." for path in step.produces if fence.hides(path)),
    ]
