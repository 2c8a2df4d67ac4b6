"""What the context engine and a model agree on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from holdall.messages import Json, Message


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """What the model is told of a tool. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


class Section(NamedTuple):
    """A piece of the system prompt, and what the user should be told about it."""

    text: str
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """One model call. Every tool call in `messages` has a unique id and is followed by its result, in order."""

    system: tuple[str, ...]
    """Sections of the system prompt, the most stable first."""
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    use_tools: bool = True
    """False keeps the tools in the cached prefix, but forbids calling them."""
    tokens: int = 0
    """The estimated size, leaning high."""
    max_output: int | None = None
    """The room left in the window for the reply."""
    cache_key: str | None = None


class Model(Protocol):
    """Anything that can answer a request. It may also have `window`: its size in tokens, or None if unknown."""

    @property
    def name(self) -> str:
        """It is stored with each reply, and shown in errors."""
        ...

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        """Return the whole reply, or raise a `ModelError`. With `on_text`, also pass it text as it arrives."""
        ...
