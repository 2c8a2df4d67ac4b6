"""Users' code around a run, each model call and each tool call."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from holdall.concurrency import await_sync, check_cancelled
from holdall.context.exchange import NOT_APPROVED
from holdall.errors import Pause, ToolError
from holdall.events import Event
from holdall.messages import Message, ToolCall
from holdall.request import Request
from holdall.runtime.result import Result
from holdall.runtime.run import Approve as Approve
from holdall.runtime.run import Run, current_run, decided, decision

_turns_to_ask: "WeakKeyDictionary[Run, Lock]" = WeakKeyDictionary()


class Middleware:
    """Override any of these. Each may read or change what goes in and what comes out, or not proceed at all.

    An `around_` method may be async, and then awaits `proceed`. Subagents run inside the same middleware.
    """

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        """`run.messages` is the input, not stored yet."""
        return proceed(run)

    def around_model(self, request: Request, proceed: Callable[[Request], Message]) -> Message:
        """Every attempt passes here, and so do summaries."""
        return proceed(request)

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> object:
        """Return the result, or anything that a tool may return. Raise `ToolError` to refuse the call."""
        return proceed(call)

    def on_event(self, event: Event) -> None:
        """Told of each event of the run."""


@dataclass
class Approval(Middleware):
    """Calls of these tools need a yes: from `ask`, or without it by pausing the run until `Agent.resume`."""

    tools: Collection[str]
    ask: Callable[[ToolCall], bool | Awaitable[bool]] | None = None

    def __post_init__(self) -> None:
        given = [self.tools] if isinstance(self.tools, str) else self.tools
        self.tools = set(map(_name_of, given))

    def around_tool(self, call: ToolCall, proceed: Callable[[ToolCall], Message]) -> Message:
        if call.name not in self.tools:
            return proceed(call)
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


def _name_of(tool: Any) -> str:
    """A tool may be given as a `Tool`, a function or a name."""
    return getattr(tool, "name", None) or getattr(tool, "__name__", None) or str(tool)


def _turn_to_ask() -> Lock:
    """One question at a time for a run with its subagents. Other runs have other people to ask."""
    run = current_run()
    while run.parent:
        run = run.parent
    return _turns_to_ask.setdefault(run, Lock())
