"""Plans: phases and steps, each of which declares the context that it needs."""

from holdall.plans.checking import check_plan
from holdall.plans.checkpoints import Progress, progress
from holdall.plans.loading import load_plan
from holdall.plans.runner import PlanResult, resume_plan, run_plan
from holdall.plans.schema import Input, Phase, Plan, Step

__all__ = [
    "Input",
    "Phase",
    "Plan",
    "PlanResult",
    "Progress",
    "Step",
    "check_plan",
    "load_plan",
    "progress",
    "resume_plan",
    "run_plan",
]
