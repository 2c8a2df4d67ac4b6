"""One run as tools and middleware see it, and its two ways out: to the model and to a tool."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any, Protocol, TypeVar

from holdall.concurrency import await_sync, blocking, check_cancelled, in_thread
from holdall.context import Context, Policy
from holdall.context.exchange import NOT_APPROVED
from holdall.context.results import as_result, failure
from holdall.errors import InvalidInput, ToolError
from holdall.events import Event, ReasoningDelta, TextDelta, report
from holdall.history import Session
from holdall.messages import Message, ToolCall, Usage
from holdall.request import Model, Request
from holdall.runtime.backoff import with_backoff
from holdall.tools import Tool
from holdall.workspace import Workspace

In = TypeVar("In")
Out = TypeVar("Out")
Approve = bool | Callable[[ToolCall], bool] | None
"""An answer to calls that wait for approval: yes or no to all, a function of the call, or none yet."""

_active_run: ContextVar["Run"] = ContextVar("holdall_run")
current_call: ContextVar[ToolCall] = ContextVar("holdall_call")
decision: ContextVar[Approve] = ContextVar("holdall_decision", default=None)
"""What `Agent.resume` was told about the paused call that is now being made again."""


def current_run() -> "Run":
    """The run that the calling tool or middleware is part of."""
    run = _active_run.get(None)
    if run is None:
        raise InvalidInput("current_run() works only in a tool or middleware, during a run.")
    return run


class RunSettings(Protocol):
    """The part of an agent's settings that a `Run` itself needs."""

    @property
    def model(self) -> Model: ...
    @property
    def workspace(self) -> Workspace: ...
    @property
    def policy(self) -> Policy: ...
    @property
    def middleware(self) -> Sequence[object]: ...
    @property
    def on_event(self) -> Callable[[Event], object] | None: ...
    @property
    def max_tokens(self) -> int | None: ...
    @property
    def max_retries(self) -> int: ...


@dataclass(eq=False, kw_only=True)
class Run:
    """One call of `Agent.run`, `resume` or `retry`."""

    agent: RunSettings
    """The agent's settings as they were when the run began."""
    context: Context
    """The conversation's engine: to pin a note or set state."""
    messages: list[Message]
    """The input. It is not stored until `around_run` middleware has proceeded."""
    deps: Any = None
    """Whatever the caller passed for its tools and middleware. It is never stored."""
    parent: "Run | None" = None
    """The run that started this one, if this is a subagent's."""
    approve: Approve = None
    paused: Sequence[str] = ()
    """The ids of the calls that `approve` decides."""
    stream: Callable[[Event], object] | None = None
    usage: Usage = field(default_factory=Usage)
    """So far, with summaries and subagents."""
    steps: int = 0
    """Replies of the model so far."""
    _subagents: int = 0
    _lock: Lock = field(default_factory=Lock)

    def __post_init__(self) -> None:
        self.tools: dict[str, Tool] = {tool.name: tool for tool in self.context.tools}

    @property
    def session(self) -> Session:
        """The conversation."""
        return self.context.session

    @property
    def workspace(self) -> Workspace:
        """The user's own, if the run has a user."""
        return self.context.workspace

    @property
    def user(self) -> str | None:
        """The id of the run's user, if it has one."""
        return self.workspace.user_name

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the run that `current_run` gives."""
        token = _active_run.set(self)
        try:
            yield
        finally:
            _active_run.reset(token)

    def emit(self, event: Event) -> None:
        for layer in self.agent.middleware:
            if on_event := getattr(layer, "on_event", None):
                on_event(event)
        report(event, [listener for listener in (self.stream, self.agent.on_event) if listener])

    def complete(self, model: Model, request: Request, *, streamed: bool = False) -> Message:
        """Call a model through the middleware, and wait out throttling."""
        send = partial(self._send, model, streamed)
        attempt = wrap_in_middleware(self.agent.middleware, "around_model", send)
        return with_backoff(partial(attempt, request), self.agent.max_retries, self.emit)

    def call_one(self, call: ToolCall) -> Message:
        """Run a tool through the middleware."""
        approve = self.approve if call.id in self.paused else None
        tool = self.tools.get(call.name)
        if not (tool and tool.delegates):  # A subagent applies the answer to its own calls.
            approve = decided(approve, call)
            if approve is False:  # This holds whatever paused the call, and whatever middleware there is now.
                return failure(call, ToolError(NOT_APPROVED))
        current_call.set(call)
        decision.set(approve)
        try:
            return as_result(call, wrap_in_middleware(self.agent.middleware, "around_tool", self.context.call)(call))
        except ToolError as error:
            return failure(call, error)

    def spend(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
        if self.parent:
            self.parent.spend(usage)

    def tokens_left(self) -> int | None:
        """Subagents share the limit of the run that started them."""
        if self.parent:
            return self.parent.tokens_left()
        if self.agent.max_tokens is None:
            return None
        return self.agent.max_tokens - self.usage.input - self.usage.output

    def count_subagent(self) -> int:
        """Add one to the subagents of the whole run, and return their number."""
        if self.parent:
            return self.parent.count_subagent()
        with self._lock:
            self._subagents += 1
            return self._subagents

    def _send(self, model: Model, streamed: bool, request: Request) -> Message:
        check_cancelled()  # The write before this may have taken long.
        complete: Callable[..., Message] = partial(model.complete, request)
        if streamed:
            complete = partial(complete, partial(self._emit_delta, TextDelta))
            if "on_reasoning" in inspect.signature(model.complete).parameters:
                complete = partial(complete, on_reasoning=partial(self._emit_delta, ReasoningDelta))
        reply = blocking(complete)
        usage = reply.usage or Usage()
        self.spend(replace(usage, input=usage.input or request.tokens))  # An estimate keeps `max_tokens` in force.
        return reply

    def _emit_delta(self, kind: Callable[[str], Event], text: str) -> None:
        check_cancelled()  # This closes the stream, which would otherwise be read, and billed, to its end.
        self.emit(kind(text))


def decided(approve: Approve, call: ToolCall) -> bool | None:
    return approve(call) if callable(approve) else approve


def wrap_in_middleware(layers: Sequence[object], hook: str, innermost: Callable[[In], Out]) -> Callable[[In], Out]:
    """`innermost` inside each layer's method `hook`, with the first layer outermost."""
    for layer in reversed(layers):
        if method := getattr(layer, hook, None):
            innermost = partial(_enter_layer, method, innermost)
    return innermost


def _enter_layer(method: Callable[..., Any], proceed: Callable[[In], Out], value: In) -> Any:
    if inspect.iscoroutinefunction(method):
        return await_sync(method(value, lambda changed: in_thread(partial(proceed, changed))))
    return method(value, proceed)
