"""The loop: ask the model, run its calls, and go on until it answers."""

from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from holdall.concurrency import blocking, check_cancelled
from holdall.context import Context
from holdall.context.results import as_result
from holdall.context.window import UNKNOWN_OUTCOME
from holdall.errors import InvalidInput, NotFound, Pause, ToolError
from holdall.events import Event, Replied, TextDelta, ToolCalled, ToolReturned, report
from holdall.history import Note
from holdall.messages import Message, ToolCall, Usage, user
from holdall.request import Model, Request
from holdall.runtime.asking import ask, with_backoff
from holdall.runtime.calls import run_calls
from holdall.runtime.middleware import NOT_APPROVED, Approve, decided, decision, through
from holdall.runtime.output import REMINDER
from holdall.runtime.result import Paused, Reason, Result, RunStopped

if TYPE_CHECKING:
    from holdall.runtime.agent import Agent

CUT_CALL = "Your reply was cut off by the output limit, so this call was not run. Do it in smaller pieces."
_CUT_TEXT = "Your reply was cut off by the output limit. Go on from where it stopped."
_REMINDERS = 2

_run: ContextVar["Run"] = ContextVar("holdall_run")
current_call: ContextVar[ToolCall] = ContextVar("holdall_call")


def current_run() -> "Run":
    """The run that the calling tool or middleware is part of."""
    if (run := _run.get(None)) is None:
        raise InvalidInput("current_run() works only in a tool or middleware, during a run.")
    return run


class Run:
    """One call of `Agent.run` or `Agent.resume`."""

    def __init__(
        self,
        agent: "Agent",
        session: str | None,
        messages: list[Message],
        *,
        approve: Approve = None,
        stream: Callable[[Event], object] | None = None,
        parent: "Run | None" = None,
    ) -> None:
        self.agent, self.messages, self.parent = agent, messages, parent
        self.session = agent.workspace.session(session)
        self.approve, self.paused = approve, list[str]()
        self.usage, self.steps, self.subagents = Usage(), 0, 0
        self._stream, self._listeners = stream, [listener for listener in (stream, agent.on_event) if listener]
        self._repeated: tuple[object, int] = (None, 0)
        self._reminders = 0
        self.lock = Lock()

    def start(self) -> Result:
        if not (self.messages or self.session.exists()):
            raise NotFound(f"There is no conversation {self.session.name!r} to resume.")
        with self.session.hold():
            self.context: Context = self.agent.context(self.session.name)
            self._tools = {tool.name: tool for tool in self.context.tools}
            idle = self.context.on_event, self.context.complete
            self.context.on_event, self.context.complete = self.emit, self._complete
            token = _run.set(self)
            try:
                return through(self.agent.middleware, "around_run", Run._loop)(self)
            finally:
                _run.reset(token)
                self.context.on_event, self.context.complete = idle
                self.context.flush()

    def emit(self, event: Event) -> None:
        for layer in self.agent.middleware:
            if hasattr(layer, "on_event"):
                layer.on_event(event)
        report(event, self._listeners)

    def spend(self, usage: Usage) -> None:
        with self.lock:
            self.usage += usage
        if self.parent:
            self.parent.spend(usage)

    def _loop(self) -> Result:
        self._begin()
        while not (result := self._finished()):
            self._check_limits()
            reply = self._ask()
            if reply.truncated and not reply.calls:
                raise self._stop("truncated", "The model's output limit cut its reply short.", reply.text)
            if reply.truncated:
                self._refuse(reply.calls, CUT_CALL)
            elif reply.calls:
                self._call(reply.calls)
        return result

    def _begin(self) -> None:
        """Settle what an earlier run left open. A call that may have had an effect is never made again blindly."""
        view = self.context.view
        self.paused, pending = list(view.paused), view.pending
        if pending and view.items[view.last_reply].whole.truncated:
            self._refuse(pending, CUT_CALL)
        elif self.messages:
            self._refuse([call for call in pending if call.id in self.paused], NOT_APPROVED)
            self._refuse(view.pending, UNKNOWN_OUTCOME)
        elif pending:
            again = [call for call in pending if call.id in self.paused or self._harmless(call) or self._task(call)]
            self._refuse([call for call in pending if call not in again], UNKNOWN_OUTCOME)
            if self.paused:
                self.context.record(Note("pause"))  # from here on, they may have run
            self._call(again)
        elif (last := self._last_turn()) and last.truncated:
            self.context.add(user(_CUT_TEXT, synthetic=True))
        self.paused = []
        self.context.add(*self.messages, flush=False)

    def _finished(self) -> Result | None:
        view, output = self.context.view, self.agent.output
        if output and (answer := output.answer(view)):
            return self._result(*answer)
        if not (last := self._last_turn()) or last.role != "assistant":
            return None
        if not output:
            return self._result(last.text)
        if (reminders := self._reminders + 1) > _REMINDERS:
            raise self._stop("output", "The model gave no answer of the output type.", last.text)
        self._reminders = reminders
        self.context.add(user(REMINDER, synthetic=True), flush=False)
        return None

    def _last_turn(self) -> Message | None:
        """A note that the caller added after an answer does not reopen the task."""
        view = self.context.view
        return next((item.whole for item in reversed(view.items) if not item.is_aside or item is view.handoff), None)

    def _check_limits(self) -> None:
        agent, (_, repeats) = self.agent, self._repeated
        check_cancelled()
        if agent.max_steps is not None and self.steps >= agent.max_steps:
            raise self._stop("steps", f"The run reached its limit of steps, {agent.max_steps:,}.")
        if agent.max_repeats is not None and repeats >= agent.max_repeats:
            raise self._stop("stuck", f"The model made the same call, with the same result, {repeats} times in a row.")
        if (left := self.tokens_left()) is not None and left <= 0:
            raise self._stop("tokens", "The run reached its limit of tokens.")

    def tokens_left(self) -> int | None:
        if self.parent:
            return self.parent.tokens_left()
        most = self.agent.max_tokens
        return None if most is None else most - self.usage.input - self.usage.output

    def _ask(self) -> Message:
        request, reply = ask(self.context, partial(self._complete, self.agent.model, streamed=bool(self._stream)))
        self.steps += 1
        calls = reply.calls
        if len({call.id for call in calls}) < len(calls):  # results finish in any order, and are paired by id
            parts = (replace(p, id=f"{p.id}_{n}") if isinstance(p, ToolCall) else p for n, p in enumerate(reply.parts))
            reply = replace(reply, parts=tuple(parts))
        # A call must be on record before it can have an effect. A harmless one is stored with its result.
        self.context.add(reply, flush=not (calls and all(map(self._harmless, calls))))
        self.emit(Replied(reply, request.tokens, self.context.window))
        return reply

    def _complete(self, model: Model, request: Request, *, streamed: bool = False) -> Message:
        def on_text(text: str) -> None:
            check_cancelled()  # closes the stream, which would otherwise be read, and billed, to its end
            self.emit(TextDelta(text))

        def attempt(request: Request) -> Message:
            reply = blocking(lambda: model.complete(request, on_text) if streamed else model.complete(request))
            usage = reply.usage or Usage()
            self.spend(replace(usage, input=usage.input or request.tokens))  # an estimate keeps `max_tokens` in force
            return reply

        guarded = through(self.agent.middleware, "around_model", attempt)
        return with_backoff(partial(guarded, request), self.agent.max_retries, self.emit)

    def _call(self, calls: list[ToolCall]) -> None:
        for call in calls:
            self.emit(ToolCalled(call))
        waiting: dict[str, tuple[ToolCall, ...]] = {}
        done: list[tuple[ToolCall, Message]] = []
        with closing(run_calls(calls, self._tools, self.call_one, self.agent.max_parallel)) as batches:
            for batch in batches:
                waiting |= {call.id: pause.calls or (call,) for call, pause in batch if isinstance(pause, Pause)}
                results = [(call, result) for call, result in batch if isinstance(result, Message)]
                done += results
                self._store(results, flush=len(done) < len(calls))
        if waiting:
            self.context.record(Note("pause", {"calls": list(waiting)}))
            raise Paused([call for inner in waiting.values() for call in inner], self._result(""))
        self._count_repeats(done)

    def call_one(self, call: ToolCall) -> Message:
        current_call.set(call)
        approve = self.approve if call.id in self.paused else None
        if not self._task(call):  # a subagent decides its own calls
            approve = decided(approve, call)
        decision.set(approve)
        try:
            if approve is False and not self._task(call):  # whoever paused it, and whatever middleware there is now
                raise ToolError(NOT_APPROVED)
            return as_result(call, through(self.agent.middleware, "around_tool", self.context.call)(call))
        except ToolError as error:
            return as_result(call, f"Error: {error}", is_error=True)

    def _refuse(self, calls: list[ToolCall], why: str) -> None:
        results = [(call, as_result(call, why, is_error=True)) for call in calls]
        self._store(results, flush=False)
        self._count_repeats([(replace(call, arguments=""), result) for call, result in results])

    def _store(self, results: list[tuple[ToolCall, Message]], flush: bool) -> None:
        """The last results of a step are stored by `prepare`, in one write with its decisions."""
        self.context.add(*(result for _, result in results), flush=flush)
        for call, result in results:
            self.emit(ToolReturned(call, result))

    def _count_repeats(self, results: list[tuple[ToolCall, Message]]) -> None:
        step = {
            (call.name, call.arguments, result.text, *(media.data for media in result.media))
            for call, result in results
        }
        self._repeated = step, self._repeated[1] + 1 if step and step == self._repeated[0] else bool(step)

    def _harmless(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].read_only

    def _task(self, call: ToolCall) -> bool:
        """Whether a subagent answers, which can go on from its own history. A user's tool may have the same name."""
        return call.name == "task" and self.agent.delegates

    def _result(self, text: str, output: Any = None) -> Result:
        return Result(text, self.session.name, self.usage, self.steps, output)

    def _stop(self, reason: Reason, message: str, text: str = "") -> RunStopped:
        return RunStopped(message, reason, self._result(text))
