"""Success by horizon: how long a task can get before a model and a policy stop solving it."""

from holdall.evals.chart import chart
from holdall.evals.curves import Trial
from holdall.evals.families import FAMILIES, Task, answers
from holdall.evals.horizon import POLICIES, Horizon
from holdall.evals.scripted import ScriptedReader

__all__ = ["FAMILIES", "POLICIES", "Horizon", "ScriptedReader", "Task", "Trial", "answers", "chart"]
