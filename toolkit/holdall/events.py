"""What happens during a run, as `Agent.stream` and `on_event` report it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdall.messages import Message, ToolCall


@dataclass(frozen=True, slots=True)
class Event:
    """The base of all events."""


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    """A piece of the reply's text, as it arrives."""

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    """A piece of the model's reasoning, from providers that show it."""

    text: str


@dataclass(frozen=True, slots=True)
class Replied(Event):
    """A model call ended and its reply is stored. `tokens` is the estimated size of its request."""

    message: Message
    tokens: int
    window: int


@dataclass(frozen=True, slots=True)
class Retrying(Event):
    """A model call failed and will be made again: drop the text that it streamed."""

    reason: str
    wait: float = 0.0


@dataclass(frozen=True, slots=True)
class ToolCalled(Event):
    """A call is about to run."""

    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolReturned(Event):
    """A call has its result."""

    call: ToolCall
    result: Message


@dataclass(frozen=True, slots=True)
class Offloaded(Event):
    """A message went to a file, and the window has a preview. A streamed result's `tokens` are not known."""

    path: str
    tokens: int | None


@dataclass(frozen=True, slots=True)
class Cleared(Event):
    """Old results or long replies were replaced by pointers. `paths` are the files that hold them."""

    count: int
    tokens: int
    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class HandedOff(Event):
    """`count` old messages were replaced by the handoff at `path`."""

    count: int
    tokens: int
    path: str


@dataclass(frozen=True, slots=True)
class Recalled(Event):
    """Hits from earlier in the conversation were attached to the user's message."""

    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Notice(Event):
    """Something the user should know: a skill that appeared or cannot load, memory over its budget."""

    text: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Damaged(Notice):
    """A part of the stored conversation is missing or broken. The run goes on with the rest."""

    warning: bool = True


def report(event: Event, listeners: Sequence[Callable[[Event], object]]) -> None:
    """A warning that nobody listens to goes to the log."""
    for listener in listeners:
        listener(event)
    if not listeners and isinstance(event, Notice) and event.warning:
        logging.getLogger("holdall").warning(event.text)
