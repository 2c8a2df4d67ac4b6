"""A plan from a file or from plain data, or a message that names the place of the fault."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from holdall.errors import InvalidInput
from holdall.plans.parameters import bound
from holdall.plans.plan_file import read_plan_file
from holdall.plans.schema import Phase, Plan

PlanSource = Plan | str | os.PathLike[str] | dict[str, Any] | list[Any]
Parameters = Mapping[str, Any] | None

_ONLY_PHASE = "all"
"""The name of the phase in a plan that has only steps."""
_FAULTS_SHOWN = 10


def load_plan(source: PlanSource) -> Plan:
    """`source` is a file, or what one holds: a plan, a list of phases or of steps, or just one of those."""
    if isinstance(source, Plan):
        return source
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        return _validated(read_plan_file(path), origin=path)
    return _validated(source, origin="The plan")


def plan_for_run(source: PlanSource, parameters: Parameters) -> Plan:
    """The plan with the values of its parameters put in."""
    plan = load_plan(source)
    if not plan.parameters and not parameters:
        return plan
    return _validated(bound(plan, parameters or {}), origin="The plan, with these parameters")


def _validated(data: Any, origin: str) -> Plan:
    if not data or not isinstance(data, dict | list):
        raise InvalidInput(f"{origin} holds no phases and no steps.")
    data = _as_plan(data)
    try:
        return Plan.model_validate(data)
    except ValidationError as error:
        # A list whose entries are all faulty is also reported as too short, which would only mislead.
        faults = [fault for fault in error.errors() if fault["type"] != "too_short"] or error.errors()
        lines = [_place(data, fault["loc"]) + fault["msg"].removeprefix("Value error, ") for fault in faults]
        raise InvalidInput(f"{origin}: " + "\n".join(lines[:_FAULTS_SHOWN])) from None


def _as_plan(data: Any) -> Any:
    """Fill in the levels that a short plan leaves out."""
    if _key(data, "step") or _key(data, "phase"):
        data = [data]
    if isinstance(data, list):
        if isinstance(data[0], Phase) or _key(data[0], "phase"):
            return {"phases": data}
        data = {"steps": data}
    steps = _key(data, "steps")
    if not steps or _key(data, "phases"):
        return data
    plan = {key: value for key, value in data.items() if key != steps}
    plan["phases"] = [{"phase": _ONLY_PHASE, "steps": data[steps], "summary": False}]  # No later phase would read one.
    return plan


def _key(data: Any, name: str) -> Any:
    """The key `name` as `data` spells it, if `data` is a mapping that has it."""
    if isinstance(data, dict):
        for key in data:
            if str(key).lower() == name:
                return key
    return None


def _place(data: Any, location: tuple[int | str, ...]) -> str:
    """Pydantic's location in words, as in "phase check, step check_order, requires 2: "."""
    words: list[str] = []
    for key in location:
        if isinstance(key, str):
            spelled = _key(data, key)
            data = data[spelled] if spelled else None
            words.append(key)
            continue
        if isinstance(data, list | tuple):
            data = data[key]
        singular = words[-1].removesuffix("s")
        name_key = _key(data, singular)
        if name_key:
            words[-1] = f"{singular} {str(data[name_key])[:80]}"
        else:
            words[-1] += f" {key + 1}"
    if not words:
        return ""
    return ", ".join(words).removeprefix(f"phase {_ONLY_PHASE}, ") + ": "
