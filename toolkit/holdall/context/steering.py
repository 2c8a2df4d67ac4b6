"""Pins, the to-do list, state and handoffs on request: how the caller and the agent decide what stays in view."""

import json
from collections.abc import Sequence
from typing import Any

from holdall.context.composer import Composer
from holdall.context.state import HandoffState
from holdall.errors import InvalidInput
from holdall.history.notes import Author, PinNote, StateNote, TodoNote
from holdall.tools import Tool, tool


class Steering:
    def __init__(self, composer: Composer) -> None:
        self.focus: str | None = None
        """Set while a handoff that was asked for is still to come: what its summary must keep."""
        self._composer = composer

    def pin(self, text: str, by: Author) -> None:
        self._store(PinNote(text, by), replaces=text if text in self._state.pins else "")

    def unpin(self, text: str, by: Author) -> None:
        removable = [pin for pin, author in self._state.pins.items() if by in (author, "user")]
        if text not in removable:
            raise InvalidInput(f"That is not a pin that you can remove. These are: {removable}")
        self._store(PinNote(text, by, removed=True), replaces=text)

    def set_todo(self, items: Sequence[str], by: Author) -> None:
        lines = [f"- {item}" if item.startswith("[") else f"- [ ] {item}" for item in items]
        self._store(TodoNote("\n".join(lines), by), replaces=self._state.todo)

    def set_state(self, key: str, value: Any) -> None:
        text = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
        self._store(StateNote(key, text), replaces=self._state.state.get(key, ""))

    @property
    def _state(self) -> HandoffState:
        return self._composer.journal.window.state

    def _store(self, note: PinNote | TodoNote | StateNote, replaces: str) -> None:
        journal = self._composer.journal
        count = journal.meter.count
        budget = self._composer.limits.notes
        growth = count(note.text) - count(replaces)
        if growth > 0 and count(self._state.notes) + growth > budget:
            raise InvalidInput(f"Pins, to-do list and state may take {budget:,} tokens. Shorten or remove some.")
        journal.store_note(note)


class SteeringTools:
    """The agent's tools for this. Their docstrings are in requests, so each word counts."""

    def __init__(self, steering: Steering, composer: Composer) -> None:
        self._steering = steering
        self._toolbox = composer.prompt.toolbox

    def tools(self) -> list[Tool]:
        ordered = [tool(method, order_by=lambda _: "notes") for method in (self.compact, self.pin, self.todo)]
        return [*ordered, tool(self.load_tools, read_only=True)]

    def compact(self, focus: str = "") -> str:
        """At a change of topic, replace the conversation by a summary that keeps `focus`."""
        self._steering.focus = focus
        return "Done. Go on from the handoff above, if there was anything to replace."

    def pin(self, note: str, remove: bool = False) -> str:
        """Keep a short note in view, word for word, for the rest of this conversation."""
        if remove:
            self._steering.unpin(note, "agent")
            return "Unpinned."
        self._steering.pin(note, "agent")
        return "Pinned."

    def todo(self, items: list[str]) -> str:
        """Replace your to-do list, which stays in view. Start a finished item with [x]."""
        self._steering.set_todo(items, "agent")
        return "Saved."

    def load_tools(self, names: list[str]) -> str:
        """Load tools from the list of more tools, so that you can call them."""
        return self._toolbox.menu.answer(names)
