"""One trial. It has a workspace of its own, so that it cannot find another's answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from holdall.errors import ContextTooLarge, ToolError, Unavailable
from holdall.evals.curves import Trial
from holdall.evals.families import Task
from holdall.messages import Message, Usage
from holdall.request import Model, Request
from holdall.runtime import Agent, Middleware, RunStopped

LOOKING_TOOLS = ("read_file", "grep", "search", "query")

_ANSWER_CHARACTERS = 500
_SPARE_STEPS = 20
_KEYS = range(0x100000, 0x1000000)  # Six hexadecimal digits.


class Case(NamedTuple):
    family: str
    policy: str
    length: int
    number: int


def run_trial(case: Case, task: Task, model: Model, place: Path, settings: Mapping[str, Any]) -> Trial:
    """`settings` are arguments for `Agent`."""
    records = _Records(task.records, Random(case.number))
    watch = _Watch()
    arguments = {"max_depth": 0, "max_steps": 2 * len(task.records) + _SPARE_STEPS, **settings}
    arguments["tools"] = [records.read_record, *settings.get("tools", ())]
    arguments["middleware"] = [*settings.get("middleware", ()), watch]
    agent = Agent(model, place, **arguments)

    turns = list(task.turns)
    if records.keys:
        turns[-1] += f" The first key is {records.keys[0]}."
    try:
        for turn in turns:
            answer = agent.run(turn, "trial").text
    except (RunStopped, ContextTooLarge) as error:
        return watch.trial(case, "stopped", str(error))
    except Unavailable as error:
        return watch.trial(case, "unavailable", str(error))
    outcome = "right" if task.check(answer) else "wrong"
    return watch.trial(case, outcome, answer[-_ANSWER_CHARACTERS:], task.needs)


class _Records:
    """Each record ends with the key of the next, so that a model can neither skip one nor fetch them all at once."""

    def __init__(self, records: Sequence[str], random: Random) -> None:
        self.keys = [f"{key:x}" for key in random.sample(_KEYS, len(records))]
        endings = [f"The next key is {key}." for key in self.keys[1:]]
        endings.append("No more records.")
        self._unread = {}
        for key, record, ending in zip(self.keys, records, endings, strict=False):
            self._unread[key] = f"{record}\n{ending}"

    def read_record(self, key: str) -> str:
        """Read a record, once. It ends with the key of the next."""
        if key not in self._unread:
            raise ToolError("No unread record has that key.")
        return self._unread.pop(key)


@dataclass
class _Watch(Middleware):
    calls: int = 0
    looks: int = 0
    usage: Usage = field(default_factory=Usage)
    last: Request = field(default_factory=lambda: Request((), ()))

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        reply = proceed(request)
        self.calls += 1
        self.looks += sum(call.name in LOOKING_TOOLS for call in reply.calls)
        self.usage += reply.usage or Usage(request.tokens)
        self.last = request
        return reply

    def trial(self, case: Case, outcome: str, answer: str, needs: Sequence[str] = ()) -> Trial:
        return Trial(*case, outcome, answer, self._in_view(needs), self.calls, self.looks, self.usage)

    def _in_view(self, needs: Sequence[str]) -> float | None:
        """The share of `needs` that the answering request had, word for word."""
        if not needs:
            return None
        texts = list(self.last.system)
        for message in self.last.messages:
            texts.append(message.text)
            texts += [call.arguments for call in message.calls]
        shown = "\n".join(texts)
        return sum(need in shown for need in needs) / len(needs)
