"""How a run ends."""

from dataclasses import dataclass
from typing import Any, Literal

from holdall.errors import HoldallError
from holdall.events import Event
from holdall.messages import ToolCall, Usage


@dataclass(frozen=True, slots=True)
class Result(Event):
    """What a run returns, and the last event of its stream."""

    text: str
    """The answer."""
    session: str
    """The name of the conversation."""
    usage: Usage
    """Of this run, with its summaries and subagents."""
    steps: int
    """Replies of the model in this run."""
    output: Any = None
    """The validated answer, where the agent has an `output_type`."""


Reason = Literal["steps", "tokens", "stuck", "truncated", "output", "paused", "cancelled"]


class RunStopped(HoldallError):
    """The run ended before its task did. All of it is stored, and `Agent.resume` goes on from there."""

    def __init__(self, message: str, reason: Reason, result: Result) -> None:
        super().__init__(f"{message} The conversation {result.session!r} is kept, and can be resumed.")
        self.reason = reason
        self.result = result


class Paused(RunStopped):
    """`calls` wait for approval: `agent.resume(session, approve=True)`."""

    def __init__(self, calls: list[ToolCall], result: Result) -> None:
        super().__init__(f"Waiting for approval of {', '.join(call.name for call in calls)}.", "paused", result)
        self.calls = calls
