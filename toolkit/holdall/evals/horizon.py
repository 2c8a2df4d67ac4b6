"""A study of success by horizon: what it will cost, its trials, and its report."""

import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import KW_ONLY, asdict, dataclass, field
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from holdall import tokens
from holdall.concurrency import Scope, current
from holdall.context import Policy
from holdall.errors import InvalidInput
from holdall.evals.curves import Trial, curves
from holdall.evals.families import FAMILIES, Family, Task
from holdall.evals.trial import LOOKING_TOOLS, Case, run_trial
from holdall.history.names import folder_name
from holdall.messages import Usage
from holdall.models import catalog, resolve
from holdall.models.adapter import Adapter
from holdall.request import Model

MAX_LENGTH = 10_000
MAX_TRIALS = 100_000

# For the estimate, in tokens.
_PROMPT_TOKENS = 700
_CALL_TOKENS = 40
_REPLY_TOKENS = 50
_MEAN_FILL = 0.6  # The share of the window that a long task's requests take.

POLICIES: dict[str, Policy | Mapping[str, Any]] = {
    "default": Policy(),
    "no_look_back": {"policy": Policy(recall=False), "exclude_tools": LOOKING_TOOLS},
    "keep_all": {"policy": Policy(working_budget=10**9), "window": None},
}
"""A `Policy`, or any of `Agent`'s arguments. `keep_all` has the model's whole window, and clears only if it is full."""


@dataclass(frozen=True)
class Horizon:
    """A study: each family of tasks, under each policy, at each length, `trials` times."""

    model: str | Model
    _: KW_ONLY
    families: Mapping[str, Family] = field(default_factory=lambda: FAMILIES)
    policies: Mapping[str, Policy | Mapping[str, Any]] = field(default_factory=lambda: POLICIES)
    lengths: Sequence[int] = (4, 8, 16, 32)
    trials: int = 5
    window: int = 10_000
    """Small, so that short and cheap tasks already outgrow it."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.lengths and all(1 <= length <= MAX_LENGTH for length in self.lengths)):
            raise InvalidInput(f"Give lengths from 1 to {MAX_LENGTH:,}.")
        if not 0 < self.size <= MAX_TRIALS:
            raise InvalidInput(f"Families, policies, lengths and trials must make 1 to {MAX_TRIALS:,} trials in all.")

    @property
    def size(self) -> int:
        """The number of trials in all."""
        return len(self.families) * len(self.policies) * len(set(self.lengths)) * self.trials

    def estimate(self) -> tuple[int, Usage]:
        """Roughly how many model calls it takes, and their tokens and price with no caching. It asks no model."""
        requests = []
        for family, length, policy in product(self.families, set(self.lengths), self.policies):
            task = self._task(family, length, 1)
            requests += _likely_requests(task, self._settings(policy)["window"])
        calls = len(requests) * self.trials
        sent = sum(requests) * self.trials

        cost = None
        model = resolve(self.model)
        if isinstance(model, Adapter):
            mean_call = Usage(sent // calls, output=_REPLY_TOKENS)
            price = catalog.cost(model.model, model.url, model.vendor, mean_call)
            cost = price and price * calls
        return calls, Usage(sent, output=calls * _REPLY_TOKENS, cost=cost)

    def run(self, parallel: int = 4, folder: str | Path | None = None) -> Generator[Trial, None, None]:
        """Trials as they end. Their workspaces are kept in `folder`. Closing the iterator stops the rest."""
        model = resolve(self.model)
        scope = Scope(parent=current.get())
        with ExitStack() as stack:
            root = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
            pool = ThreadPoolExecutor(parallel, initializer=current.set, initargs=(scope,))
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(scope.cancel)
            futures = [pool.submit(self._trial, model, root, case) for case in self._cases()]
            for future in as_completed(futures):
                yield future.result()

    def report(self, trials: Sequence[Trial]) -> dict[str, Any]:
        """The results as JSON-able data. They may be those of a run that was cut short."""
        trials = sorted(trials, key=lambda trial: (trial.family, trial.policy, trial.length, trial.number))
        return {
            "format": 1,
            "model": resolve(self.model).name,
            "window": self.window,
            "seed": self.seed,
            "curves": curves(trials, [*self.families], [*self.policies]),
            "trials": [asdict(trial) for trial in trials],
        }

    def _cases(self) -> Iterator[Case]:
        """Every first trial comes before any second, so that a run that is cut short still covers all curves."""
        numbers = range(1, self.trials + 1)
        for number, length, family, policy in product(numbers, sorted(set(self.lengths)), self.families, self.policies):
            yield Case(family, policy, length, number)

    def _task(self, family: str, length: int, number: int) -> Task:
        """The same under every policy."""
        task = self.families[family](length, Random(f"{self.seed} {family} {length} {number}"))
        if not _is_valid(task):
            raise InvalidInput(f"The family {family} must return a Task whose turns, records and needs are lists.")
        return task

    def _settings(self, policy: str) -> dict[str, Any]:
        """The arguments for `Agent`."""
        given = self.policies[policy]
        if isinstance(given, Policy):
            return {"window": self.window, "policy": given}
        return {"window": self.window, **given}

    def _trial(self, model: Model, root: Path, case: Case) -> Trial:
        place = root / folder_name(f"{case.family}-{case.policy}-{case.length}-{case.number}")
        if place.exists():
            raise InvalidInput(f"{place} is left from an earlier run. Use another folder.")
        task = self._task(case.family, case.length, case.number)
        return run_trial(case, task, model, place, self._settings(case.policy))


def _is_valid(task: object) -> bool:
    if not isinstance(task, Task) or not task.turns:
        return False
    return not any(isinstance(texts, str) for texts in (task.turns, task.records, task.needs))


def _likely_requests(task: Task, window: int | None) -> list[int]:
    """The size of each request of one trial."""
    sizes = []
    size = _PROMPT_TOKENS
    for text in (*task.turns, *task.records):
        size += tokens.count(text) + _CALL_TOKENS
        sizes.append(min(size, int(window * _MEAN_FILL)) if window else size)
    return sizes
