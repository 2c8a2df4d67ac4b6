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
_GATHER = 0.02  # seconds: results that finish this close together are stored in one write


def run_calls(
    calls: list[ToolCall], tools: Mapping[str, Tool], run: Callable[[ToolCall], Message], most: int
) -> Generator[list[Outcome], None, None]:
    """Outcomes as they come. Before an interrupt is raised come those that are ready; before an error, all begun."""
    if len(calls) == 1:
        yield [(calls[0], blocking(partial(_attempt, run, calls[0])))]
        return
    scope, lanes = Scope(parent=current.get()), deque(_lanes(calls, tools))
    running: dict[Future[Message | Pause], deque[ToolCall]] = {}
    ready: SimpleQueue[Outcome] = SimpleQueue()

    def work(call: ToolCall) -> Message | Pause:
        ready.put((call, outcome := _attempt(run, call)))
        return outcome

    def gathered() -> Iterator[list[Outcome]]:
        if outcomes := [ready.get() for _ in range(ready.qsize())]:
            yield outcomes

    try:
        while lanes or running:
            while lanes and len(running) < most:
                lane = lanes.popleft()
                running[scope.start(partial(work, lane.popleft()))] = lane
            scope.wait(running)
            if not lanes and not any(running.values()):
                wait(running, _GATHER)
            for future in [future for future in running if future.done()]:
                lane = running.pop(future)
                if isinstance(future.result(), Pause):  # what was to come after it waits too
                    for call in lane:
                        ready.put((call, Pause()))
                elif lane:
                    lanes.appendleft(lane)
            scope.check()
            yield from gathered()
    except GeneratorExit:
        scope.cancel()
        raise
    except BaseException as error:
        try:
            while isinstance(error, Exception) and (busy := [future for future in running if not future.done()]):
                scope.wait(busy)
                yield from gathered()
        finally:
            scope.cancel()
        wait(running, 1.0)  # lets subagents store what they have, and release their conversations
        yield from gathered()
        raise


def _attempt(run: Callable[[ToolCall], Message], call: ToolCall) -> Message | Pause:
    try:
        return run(call)
    except Pause as pause:
        return pause


def _lanes(calls: list[ToolCall], tools: Mapping[str, Tool]) -> Iterator[deque[ToolCall]]:
    lanes: dict[object, deque[ToolCall]] = {}
    for index, call in enumerate(calls):
        order_by = tools[call.name].order_by if call.name in tools else None
        try:
            key: object = order_by(arguments_of(call)) if order_by else index
        except Exception:  # bad arguments, which the call itself will report
            key = index
        lanes.setdefault(key, deque()).append(call)
    return iter(lanes.values())
