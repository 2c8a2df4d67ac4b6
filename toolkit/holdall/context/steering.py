"""The tools with which the agent steers its own context."""

from typing import TYPE_CHECKING

from holdall.tools import Tool, tool

if TYPE_CHECKING:
    from holdall.context.engine import Context


class Steering:
    def __init__(self, context: "Context") -> None:
        self._context = context

    def tools(self) -> list[Tool]:
        return [tool(method, order_by=lambda _: "notes") for method in (self.compact, self.pin, self.todo)]

    def compact(self, focus: str = "") -> str:
        """At a change of topic, replace the conversation so far by a handoff. `focus` says what it must keep."""
        self._context.compact(focus)
        return "The conversation will be compacted before your next step."

    def pin(self, note: str, remove: bool = False) -> str:
        """Keep a short note word for word through every handoff of this conversation."""
        if remove:
            self._context.unpin(note, by="agent")
        else:
            self._context.pin(note, by="agent")
        return "Unpinned." if remove else "Pinned."

    def todo(self, items: list[str]) -> str:
        """Replace your to-do list, which survives handoffs. Start a finished item with [x]."""
        self._context.set_todo(items, by="agent")
        return "Saved."
