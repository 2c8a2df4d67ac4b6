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
    """Calls of read_file, grep and search."""
    usage: Usage


def wilson(right: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    middle, scale = right + z * z / 2, trials + z * z
    spread = z * sqrt(right * (trials - right) / trials + z * z / 4)
    return max(round((middle - spread) / scale, 4), 0.0), min(round((middle + spread) / scale, 4), 1.0)


def curves(trials: Sequence[Trial], families: Sequence[str], policies: Sequence[str]) -> list[dict[str, Any]]:
    found = []
    for family, policy in product(families, policies):
        own = [t for t in trials if (t.family, t.policy) == (family, policy) and t.outcome != "unavailable"]
        points = [_point([t for t in own if t.length == length]) for length in sorted({t.length for t in own})]
        if points:
            bend = _bend(points)
            verdict = _verdict(points, bend, own)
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
        best, later = max(points[:index], key=lambda point: point["success"]), points[index:]
        if all(round(best["success"] - point["success"], 9) >= DROP for point in later):
            clear = any(point["interval"][1] < best["interval"][0] for point in later)
            return {"after": points[index - 1]["length"], "at": later[0]["length"], "clear": clear}
    return None


def _verdict(points: list[Point], bend: dict[str, Any] | None, trials: list[Trial]) -> str:
    if bend:
        shape = f"Bends between {bend['after']} and {bend['at']}{', but the intervals overlap' * (not bend['clear'])}."
    else:
        right = sum(point["right"] for point in points)
        shape = f"No bend up to {points[-1]['length']}: {right} of {len(trials)} right."
    failed = [trial for trial in trials if trial.outcome != "right" and trial.length >= (bend["at"] if bend else 0)]
    causes = {
        "with needed material out of view": sum(t.in_view is not None and t.in_view < 1 for t in failed),
        "with all needed material in view": sum(t.in_view == 1 for t in failed),
        "stopped by a limit": sum(t.outcome == "stopped" for t in failed),
    }
    named = ", ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    return f"{shape} Failures{' from there' * bool(bend)}: {named}." if named else shape
