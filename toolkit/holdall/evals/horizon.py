"""Running the trials. Each has a workspace of its own, so that none can find another's answer."""

import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from random import Random
from typing import Any

from holdall import tokens
from holdall.concurrency import Scope, current
from holdall.context import Policy
from holdall.errors import ContextTooLarge, InvalidInput, ToolError, Unavailable
from holdall.evals.curves import Trial, curves
from holdall.evals.families import FAMILIES, Family, Task
from holdall.history.names import folder_name
from holdall.messages import Message, Usage
from holdall.models import catalog, resolve
from holdall.models.adapter import Adapter
from holdall.request import Model, Request
from holdall.runtime import Agent, Middleware, RunStopped

MAX_LENGTH, MAX_TRIALS = 10_000, 100_000

_LOOKING = ("read_file", "grep", "search")
_FIXED_TOKENS = 1_800

POLICIES: dict[str, Policy | Mapping[str, Any]] = {
    "default": Policy(),
    "no_look_back": {"policy": Policy(recall=False), "exclude_tools": _LOOKING},
    "keep_all": {"policy": Policy(working_budget=10**9), "window": None},
}
"""A `Policy`, or any of `Agent`'s arguments. `keep_all` has the model's whole window, and clears only if it is full."""


@dataclass(frozen=True)
class Horizon:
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
        calls = sent = 0
        for family, length in product(self.families, set(self.lengths)):
            task = self._task(family, length, 1)
            sizes = [*accumulate((tokens.count(t) + 40 for t in [*task.turns, *task.records]), initial=_FIXED_TOKENS)]
            for window in (self._settings(policy)["window"] for policy in self.policies):
                calls += self.trials * len(sizes[1:])
                sent += self.trials * sum(min(size, int(window * 0.6)) if window else size for size in sizes[1:])
        model, each = resolve(self.model), Usage(sent // calls, output=50)
        price = catalog.cost(model.model, model.url, model.vendor, each) if isinstance(model, Adapter) else None
        return calls, Usage(sent, output=calls * each.output, cost=price and price * calls)

    def run(self, parallel: int = 4, folder: str | Path | None = None) -> Generator[Trial, None, None]:
        """Trials as they end. Their workspaces are kept in `folder`. Closing the iterator stops the rest."""
        model, scope = resolve(self.model), Scope(parent=current.get())
        cases = product(range(1, self.trials + 1), sorted(set(self.lengths)), self.families, self.policies)
        with ExitStack() as stack:
            root = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
            pool = ThreadPoolExecutor(parallel, initializer=current.set, initargs=(scope,))
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(scope.cancel)
            for future in as_completed([pool.submit(self._trial, model, root, *case) for case in cases]):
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

    def _task(self, family: str, length: int, number: int) -> Task:
        """The same under every policy."""
        task = self.families[family](length, Random(f"{self.seed} {family} {length} {number}"))
        if not isinstance(task, Task) or not task.turns or str in map(type, (task.turns, task.records, task.needs)):
            raise InvalidInput(f"The family {family} must return a Task whose turns, records and needs are lists.")
        return task

    def _settings(self, policy: str) -> dict[str, Any]:
        given = self.policies[policy]
        return {"window": self.window, **({"policy": given} if isinstance(given, Policy) else given)}

    def _trial(self, model: Model, root: Path, number: int, length: int, family: str, policy: str) -> Trial:
        task, watch, settings = self._task(family, length, number), _Watch(), self._settings(policy)
        keys = [f"{key:x}" for key in Random(number).sample(range(16**5, 16**6), len(task.records))]
        unread = dict(zip(keys, task.records, strict=True))
        following = dict(
            zip(keys, [*(f"The next key is {key}." for key in keys[1:]), "No more records."], strict=False)
        )

        def read_record(key: str) -> str:
            """Read a record, once. It ends with the key of the next."""
            if key not in unread:
                raise ToolError("No unread record has that key.")
            return f"{unread.pop(key)}\n{following[key]}"

        if (place := root / folder_name(f"{family}-{policy}-{length}-{number}")).exists():
            raise InvalidInput(f"{place} is left from an earlier run. Use another folder.")
        settings["tools"] = [read_record, *settings.get("tools", ())]
        settings["middleware"] = [*settings.get("middleware", ()), watch]
        agent = Agent(model, place, **{"max_depth": 0, "max_steps": 2 * len(keys) + 20, **settings})
        turns = [*task.turns[:-1], task.turns[-1] + "".join(f" The first key is {key}." for key in keys[:1])]
        trial = partial(Trial, family, policy, length, number)
        try:
            answer = [agent.run(turn, "trial") for turn in turns][-1].text
        except (RunStopped, ContextTooLarge) as error:
            return trial("stopped", str(error), None, watch.calls, watch.looks, watch.usage)
        except Unavailable as error:
            return trial("unavailable", str(error), None, watch.calls, watch.looks, watch.usage)
        outcome = "right" if task.check(answer) else "wrong"
        return trial(outcome, answer[-500:], watch.in_view(task.needs), watch.calls, watch.looks, watch.usage)


@dataclass
class _Watch(Middleware):
    calls: int = 0
    looks: int = 0
    usage: Usage = field(default_factory=Usage)
    last: Request = field(default_factory=lambda: Request((), ()))

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        reply = proceed(request)
        self.calls, self.usage, self.last = self.calls + 1, self.usage + (reply.usage or Usage(request.tokens)), request
        self.looks += sum(call.name in _LOOKING for call in reply.calls)
        return reply

    def in_view(self, needs: Sequence[str]) -> float | None:
        """The share of `needs` that the answering request had, word for word."""
        texts = (message.text + "".join(call.arguments for call in message.calls) for message in self.last.messages)
        shown = "\n".join([*self.last.system, *texts])
        return sum(need in shown for need in needs) / len(needs) if needs else None
