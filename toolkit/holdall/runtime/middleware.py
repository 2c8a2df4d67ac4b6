"""Users' code around a run, each model call and each tool call."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from holdall.concurrency import await_sync, check_cancelled, in_thread
from holdall.errors import Pause, ToolError
from holdall.events import Event
from holdall.messages import Message, ToolCall
from holdall.request import Request

if TYPE_CHECKING:
    from holdall.runtime.result import Result
    from holdall.runtime.run import Run

In = TypeVar("In")
Out = TypeVar("Out")
Approve = bool | Callable[[ToolCall], bool] | None

decision: ContextVar[Approve] = ContextVar("holdall_decision", default=None)
"""What `Agent.resume` was told about the paused call that is now being made again."""

NOT_APPROVED = "The user did not approve this call, and it was not run."
_asking: "WeakValueDictionary[str, Lock]" = WeakValueDictionary()
_joining = Lock()


class Middleware:
    """Override any of these. Each may read or change what goes in and what comes out, or not proceed at all.

    An `around_` method may be async, and then awaits `proceed`. Subagents run inside the same middleware.
    """

    def around_run(self, run: "Run", proceed: Callable[["Run"], "Result"]) -> "Result":
        """`run.messages` is the input, not stored yet."""
        return proceed(run)

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        """Every attempt passes here, and so do summaries."""
        return proceed(request)

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> object:
        """Return the result, or anything that a tool may return. Raise `ToolError` to refuse the call."""
        return proceed(call)

    def on_event(self, event: Event) -> None:
        pass


@dataclass
class Approval(Middleware):
    """Calls of these tools need a yes: from `ask`, or without it by pausing the run until `Agent.resume`."""

    tools: Collection[str]
    ask: Callable[[ToolCall], bool | Awaitable[bool]] | None = None

    def __post_init__(self) -> None:
        named: Collection[Any] = [self.tools] if isinstance(self.tools, str) else self.tools
        self.tools = {getattr(tool, "name", None) or getattr(tool, "__name__", None) or str(tool) for tool in named}

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> Message:
        if call.name in self.tools:
            approved = decided(decision.get(), call)
            if approved is None and self.ask:
                with _turn_to_ask():
                    check_cancelled()
                    approved = bool(await_sync(self.ask(call)))
            if approved is None:
                raise Pause
            if not approved:
                raise ToolError(NOT_APPROVED)
        return proceed(call)


def decided(approve: Approve, call: ToolCall) -> bool | None:
    return approve(call) if callable(approve) else approve


def _turn_to_ask() -> Lock:
    """One question at a time for a conversation with its subagents. Other conversations have other people to ask."""
    from holdall.runtime.run import current_run

    with _joining:
        return _asking.setdefault(current_run().session.name.partition("~")[0], Lock())


def through(layers: Sequence[Middleware], hook: str, innermost: Callable[[In], Out]) -> Callable[[In], Out]:
    """`innermost` inside each layer's `hook`, the first layer outermost."""
    for layer in reversed(layers):
        if method := getattr(layer, hook, None):
            innermost = partial(_enter, method, innermost)
    return innermost


def _enter(method: Callable[..., Any], proceed: Callable[[In], Out], value: In) -> Any:
    if inspect.iscoroutinefunction(method):
        return await_sync(method(value, lambda changed: in_thread(partial(proceed, changed))))
    return method(value, proceed)
