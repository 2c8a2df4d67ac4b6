"""From trials to curves: success with its interval, cost, and where a curve bends."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import sqrt
from statistics import fmean
from typing import Any

from holdall.messages import Usage

DROP = 0.2
"""A curve bends where success falls at least this far below its best so far, and stays there."""

Point = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Trial:
    """One task, done once under one policy."""

    family: str
    policy: str
    length: int
    number: int
    outcome: str
    """right, wrong, stopped (by a limit: a failure), or unavailable (an outage: it counts neither way)."""
    answer: str
    in_view: float | None
    """The share of the task's needs in the request that was answered."""
    calls: int
    looks: int
    """Calls of the tools that read stored text."""
    usage: Usage


def wilson(right: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    """The 95% Wilson interval of a share."""
    middle = right + z * z / 2
    spread = z * sqrt(right * (trials - right) / trials + z * z / 4)
    scale = trials + z * z
    low = round((middle - spread) / scale, 4)
    high = round((middle + spread) / scale, 4)
    return max(low, 0.0), min(high, 1.0)


def curves(trials: Sequence[Trial], families: Sequence[str], policies: Sequence[str]) -> list[dict[str, Any]]:
    """One curve for each family and policy that has a trial that counts."""
    counting = [trial for trial in trials if trial.outcome != "unavailable"]
    found = []
    for family, policy in product(families, policies):
        own = [trial for trial in counting if trial.family == family and trial.policy == policy]
        if not own:
            continue
        lengths = sorted({trial.length for trial in own})
        points = [_point([trial for trial in own if trial.length == length]) for length in lengths]
        bend = _bend(points)
        verdict = f"{_shape(points, bend)} {_failures(own, bend)}".strip()
        found.append({"family": family, "policy": policy, "points": points, "bend": bend, "verdict": verdict})
    return found


def _point(trials: list[Trial]) -> Point:
    right = sum(trial.outcome == "right" for trial in trials)
    viewed = [trial.in_view for trial in trials if trial.in_view is not None]
    costs = [trial.usage.cost for trial in trials if trial.usage.cost is not None]
    return {
        "length": trials[0].length,
        "trials": len(trials),
        "right": right,
        "success": right / len(trials),
        "interval": wilson(right, len(trials)),
        "in_view": fmean(viewed) if viewed else None,
        "calls": fmean(trial.calls for trial in trials),
        "tokens": fmean(trial.usage.input + trial.usage.output for trial in trials),
        "cost": fmean(costs) if len(costs) == len(trials) else None,
    }


def _bend(points: list[Point]) -> dict[str, Any] | None:
    for index in range(1, len(points)):
        best = max(points[:index], key=lambda point: point["success"])
        later = points[index:]
        drops = [round(best["success"] - point["success"], 9) for point in later]  # As floats, 1 - 0.8 is below 0.2.
        if min(drops) >= DROP:
            is_clear = any(point["interval"][1] < best["interval"][0] for point in later)
            return {"after": points[index - 1]["length"], "at": later[0]["length"], "clear": is_clear}
    return None


def _shape(points: list[Point], bend: dict[str, Any] | None) -> str:
    if bend is None:
        right = sum(point["right"] for point in points)
        trials = sum(point["trials"] for point in points)
        return f"No bend up to {points[-1]['length']}: {right} of {trials} right."
    doubt = "" if bend["clear"] else ", but the intervals overlap"
    return f"Bends between {bend['after']} and {bend['at']}{doubt}."


def _failures(trials: list[Trial], bend: dict[str, Any] | None) -> str:
    failed = [trial for trial in trials if trial.outcome != "right"]
    title = "Failures"
    if bend:
        failed = [trial for trial in failed if trial.length >= bend["at"]]
        title = "Failures from there"
    shares_in_view = [trial.in_view for trial in failed if trial.in_view is not None]
    causes = {
        "with needed material out of view": sum(share < 1 for share in shares_in_view),
        "with all needed material in view": shares_in_view.count(1),
        "stopped by a limit": sum(trial.outcome == "stopped" for trial in failed),
    }
    named = ", ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    return f"{title}: {named}." if named else ""
