"""The tool calls of one reply: in parallel, but in order where they touch the same thing."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue

from holdall.concurrency import Scope, blocking, current
from holdall.context.items import arguments_of
from holdall.errors import Pause
from holdall.messages import Message, ToolCall
from holdall.tools import Tool

Outcome = tuple[ToolCall, Message | Pause]
_Lane = deque[ToolCall]
"""Calls that run one after another."""

_GATHER_SECONDS = 0.02
"""Results that finish this close together are stored in one write."""
_GRACE_SECONDS = 1.0
"""After an interrupt, subagents get this long to store what they have and release their conversations."""


def run_calls(
    calls: list[ToolCall], tools: Mapping[str, Tool], run: Callable[[ToolCall], Message], at_once: int
) -> Generator[list[Outcome], None, None]:
    """Outcomes as they come. Before an interrupt is raised come those that are ready; before an error, all begun."""
    if len(calls) == 1:
        yield [(calls[0], blocking(partial(_attempt, run, calls[0])))]
        return
    pool = _Pool(_lanes(calls, tools), run, at_once)
    try:
        while pool.has_work:
            pool.advance()
            yield from pool.finished()
    except GeneratorExit:
        pool.scope.cancel()
        raise
    except BaseException as error:
        try:
            while isinstance(error, Exception) and pool.busy:
                pool.scope.wait(pool.busy)
                yield from pool.finished()
        finally:
            pool.scope.cancel()
        wait(pool.busy, _GRACE_SECONDS)
        yield from pool.finished()
        raise


class _Pool:
    def __init__(self, lanes: list[_Lane], run: Callable[[ToolCall], Message], at_once: int) -> None:
        self.scope = Scope(parent=current.get())
        self._waiting = deque(lanes)
        self._run = run
        self._at_once = at_once
        self._running: dict[Future[Message | Pause], _Lane] = {}  # Each with the rest of its lane.
        self._finished: SimpleQueue[Outcome] = SimpleQueue()

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._running)

    @property
    def busy(self) -> list[Future[Message | Pause]]:
        return [future for future in self._running if not future.done()]

    def advance(self) -> None:
        """Start what can be started, and wait until a call ends."""
        while self._waiting and len(self._running) < self._at_once:
            lane = self._waiting.popleft()
            self._running[self.scope.start(partial(self._work, lane.popleft()))] = lane
        self.scope.wait(self._running)
        if not self._waiting and not any(self._running.values()):
            wait(self._running, _GATHER_SECONDS)
        for future in [future for future in self._running if future.done()]:
            rest = self._running.pop(future)
            if isinstance(future.result(), Pause):  # What was to come after it waits too.
                for call in rest:
                    self._finished.put((call, Pause()))
            elif rest:
                self._waiting.appendleft(rest)
        self.scope.check()

    def finished(self) -> Iterator[list[Outcome]]:
        """One batch with the outcomes since the last, if there are any."""
        outcomes = [self._finished.get() for _ in range(self._finished.qsize())]
        if outcomes:
            yield outcomes

    def _work(self, call: ToolCall) -> Message | Pause:
        outcome = _attempt(self._run, call)
        self._finished.put((call, outcome))
        return outcome


def _attempt(run: Callable[[ToolCall], Message], call: ToolCall) -> Message | Pause:
    try:
        return run(call)
    except Pause as pause:
        return pause


def _lanes(calls: list[ToolCall], tools: Mapping[str, Tool]) -> list[_Lane]:
    lanes: dict[object, _Lane] = {}
    for index, call in enumerate(calls):
        key = _order_key(call, tools.get(call.name))
        lanes.setdefault(index if key is None else key, deque()).append(call)
    return list(lanes.values())


def _order_key(call: ToolCall, tool: Tool | None) -> str | None:
    if tool is None or tool.order_by is None:
        return None
    try:
        return tool.order_by(arguments_of(call))
    except Exception:  # The arguments are bad, which the call itself will report.
        return None
