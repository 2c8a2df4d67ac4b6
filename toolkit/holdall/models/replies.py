"""A reply on its way in: the pieces of its stream, and who is shown them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from holdall.messages import Json, Message, Usage

REQUESTS = "holdall:requests"
"""The key in `Message.extra` for the number of requests that a reply's usage adds up, where that is more than one."""
UNSENT = "holdall:unsent"
"""The key in `Message.extra` for blocks of a reply that no request may hold. They are stored, and never sent back."""


class Delta(NamedTuple):
    """What one event of a stream adds that a person can read."""

    text: str = ""
    reasoning: str = ""


class Collector(ABC):
    """Adds up the events of one stream to the reply that the server would have sent in one piece."""

    @abstractmethod
    def add(self, event: Json) -> Delta: ...

    @abstractmethod
    def reply(self) -> Json | None:
        """The reply, or None if the stream was cut before its end."""


class Listener(NamedTuple):
    on_text: Callable[[str], None] | None
    on_reasoning: Callable[[str], None] | None

    @property
    def wants_stream(self) -> bool:
        return self.on_text is not None or self.on_reasoning is not None

    def show(self, delta: Delta) -> None:
        if delta.reasoning and self.on_reasoning:
            self.on_reasoning(delta.reasoning)
        if delta.text and self.on_text:
            self.on_text(delta.text)


def keeping(unsent: list[Json]) -> dict[str, Any]:
    """The `Message.extra` that keeps these blocks."""
    return {UNSENT: unsent} if unsent else {}


def joined(paused: Message, rest: Message) -> Message:
    """A reply that the provider paused, and what it then added, as one reply."""
    usage = (paused.usage or Usage()) + (rest.usage or Usage())
    requests = paused.extra.get(REQUESTS, 1) + rest.extra.get(REQUESTS, 1)
    unsent = [*paused.extra.get(UNSENT, ()), *rest.extra.get(UNSENT, ())]
    return replace(
        rest,
        parts=paused.parts + rest.parts,
        usage=usage if usage.input else None,
        extra={**rest.extra, **keeping(unsent), REQUESTS: requests},
    )
