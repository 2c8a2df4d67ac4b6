"""The agent's loop: ask the model, run its calls, and go on until it answers."""

from contextlib import closing
from typing import Any

from holdall.concurrency import Cancelled, await_sync, check_cancelled, current, own_scope
from holdall.context import Exchange
from holdall.context.engine import Driver
from holdall.errors import InvalidInput, ModelError, NotFound, Pause
from holdall.events import Replied, ToolCalled, ToolReturned
from holdall.messages import Message, ToolCall, user
from holdall.runtime import output
from holdall.runtime.calls import run_calls
from holdall.runtime.result import Paused, Reason, Result, RunStopped
from holdall.runtime.run import Run, wrap_in_middleware
from holdall.runtime.settings import Instructions, Settings

_REMINDERS = 2
"""How often a model that answers in prose is told to give the output type."""


class AgentLoop:
    exchange: Exchange
    """Made by `start`, since a request to stop must cancel the scope that is opened there."""

    def __init__(self, settings: Settings, run: Run) -> None:
        self.settings = settings
        self.run = run
        self.context = run.context
        self._output = None if settings.output_type is None else output.Output(settings.output_type)
        self._reminders = 0
        self._last_step: object = None
        self._repeats = 0

    def start(self, *, retry: bool = False) -> Result:
        """Hold the conversation, and run the loop inside the middleware. `retry` first takes back the last answer."""
        run = self.run
        caller = current.get()
        try:
            with own_scope() as scope:
                self.exchange = Exchange(self.context, Driver(run.emit, run.complete, on_stop=scope.cancel))
                with self.exchange, run.as_current():
                    self._open(retry)
                    return wrap_in_middleware(self.settings.middleware, "around_run", self._loop)(run)
        except Cancelled:
            if caller and caller.is_cancelled:
                raise
            raise self._stopped("cancelled", "The run was cancelled.") from None

    def _open(self, retry: bool) -> None:
        run = self.run
        self.context.refresh()
        if not (run.messages or self.context.view.items or run.session.exists()):
            raise NotFound(f"There is no conversation {run.session.name!r} to resume.")
        self.context.set_instructions(instructions_for(run, self.settings.instructions))
        if retry:
            self.context.rewind(1, keep_message=True)

    def _loop(self, _: Run) -> Result:
        self._begin()
        while True:
            if result := self._answer():
                return result
            self._check_limits()
            reply = self._ask_model()
            if reply.calls:
                self._count_repeats(self._run_calls(self.exchange.calls_to_run()))
            elif reply.truncated:
                raise self._stopped("truncated", "The model's output limit cut its reply short.", reply.text)

    def _begin(self) -> None:
        run = self.run
        if run.messages:
            self.exchange.begin_turn(run.messages)
        else:
            run.paused = self.context.view.paused
            self._run_calls(self.exchange.resume(self._is_safe_to_repeat))
        run.paused = ()

    def _ask_model(self) -> Message:
        run = self.run
        while True:
            request = self.exchange.prepare()
            try:
                reply = run.complete(self.settings.model, request, streamed=run.stream is not None)
                break
            except ModelError as error:
                if not self.exchange.should_retry(error):
                    raise
        run.steps += 1
        # A call must be on record before it can have an effect. One that has none is stored with its result.
        has_no_effect = bool(reply.calls) and all(map(self._is_read_only, reply.calls))
        reply = self.exchange.accept(reply, flush=not has_no_effect)
        run.emit(Replied(reply, request.tokens, self.context.window))
        return reply

    def _run_calls(self, calls: list[ToolCall]) -> list[tuple[ToolCall, Message]]:
        run = self.run
        for call in calls:
            run.emit(ToolCalled(call))
        paused: list[tuple[ToolCall, Pause]] = []
        done: list[tuple[ToolCall, Message]] = []
        with closing(run_calls(calls, run.tools, run.call_one, self.settings.max_parallel)) as batches:
            for batch in batches:
                paused += [(call, outcome) for call, outcome in batch if isinstance(outcome, Pause)]
                results = [(call, outcome) for call, outcome in batch if isinstance(outcome, Message)]
                done += results
                # The last results of a step are stored by `prepare`, in one write with its decisions.
                self.exchange.add_results([result for _, result in results], flush=len(done) < len(calls))
                for call, result in results:
                    run.emit(ToolReturned(call, result))
        if paused:
            self.exchange.pause(call for call, _ in paused)
            waiting = [inner for call, pause in paused for inner in pause.calls or (call,)]
            raise Paused(waiting, self._result(""))
        return done

    def _answer(self) -> Result | None:
        """The run's result, if the model has given it."""
        view = self.context.view
        if self._output and (answer := self._output.answer(view)):
            return self._result(answer.json, answer.value)
        last = view.last_message
        if last is None or last.role != "assistant":
            return None
        if self._output is None:
            return self._result(last.text)
        self._reminders += 1
        if self._reminders > _REMINDERS:
            raise self._stopped("output", "The model gave no answer of the output type.", last.text)
        self.context.add(user(output.REMINDER, synthetic=True), flush=False)
        return None

    def _check_limits(self) -> None:
        check_cancelled()
        settings = self.settings
        if settings.max_steps is not None and self.run.steps >= settings.max_steps:
            raise self._stopped("steps", f"The run reached its limit of steps, {settings.max_steps:,}.")
        if settings.max_repeats is not None and self._repeats >= settings.max_repeats:
            why = f"The model made the same call, with the same result, {self._repeats} times in a row."
            raise self._stopped("stuck", why)
        tokens_left = self.run.tokens_left()
        if tokens_left is not None and tokens_left <= 0:
            raise self._stopped("tokens", "The run reached its limit of tokens.")

    def _count_repeats(self, results: list[tuple[ToolCall, Message]]) -> None:
        """Steps whose calls were all refused have no results, and so count as the same."""
        step = {
            (call.name, call.arguments, result.text, *(media.data for media in result.media))
            for call, result in results
        }
        self._repeats = self._repeats + 1 if step == self._last_step else 1
        self._last_step = step

    def _is_read_only(self, call: ToolCall) -> bool:
        tool = self.run.tools.get(call.name)
        return tool is not None and tool.read_only

    def _is_safe_to_repeat(self, call: ToolCall) -> bool:
        tool = self.run.tools.get(call.name)
        return tool is not None and (tool.read_only or tool.delegates)

    def _result(self, text: str, value: Any = None) -> Result:
        run = self.run
        return Result(text, run.session.name, run.usage, run.steps, value)

    def _stopped(self, reason: Reason, message: str, text: str = "") -> RunStopped:
        return RunStopped(message, reason, self._result(text))


def instructions_for(run: Run, instructions: Instructions) -> str:
    text = await_sync(instructions(run)) if callable(instructions) else instructions
    if not isinstance(text, str):
        raise InvalidInput(f"Instructions are text, or a function that returns text, not {type(text).__name__}.")
    return text
