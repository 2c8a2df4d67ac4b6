"""Requests and replies as the loopback provider's scripts see them, whatever the format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from holdall import Policy
from holdall.messages import ToolCall

MEDIA_TOKENS = 800


@cache
def _vocabulary():
    from rs_bpe.bpe import openai

    return openai.o200k_base()


@lru_cache(maxsize=4096)
def count(text: str) -> int:
    return _vocabulary().count(text)


class Reply(NamedTuple):
    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    truncated: bool = False
    """Stop for the output limit."""
    cut: bool = False
    """End a stream halfway, or drop the connection."""

    @property
    def tokens(self):
        return count(self.text + self.reasoning + "".join(call.name + call.arguments for call in self.calls))


class Failure(NamedTuple):
    """An error: a message to wrap as the provider would, or a whole JSON body.

    With status 200 it goes into the stream, and a list stands for all of the stream's events.
    """

    status: int
    body: Any = "Something went wrong."
    headers: Mapping[str, str] = {}


class Refusal(Exception):
    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.status = status
        self.code = code


def require(condition, message):
    if not condition:
        raise Refusal(message)


@dataclass
class Turn:
    """One message. Its role is system, developer, user, assistant or tool; each tool result is a turn of its own."""

    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str | None = None
    media: list[str] = field(default_factory=list)
    """The type of each image or document."""
    reasoning: list[str] = field(default_factory=list)

    @property
    def tokens(self):
        calls = sum(4 + count(call.name) + count(call.arguments) for call in self.calls)
        return 4 + count(self.text) + calls + MEDIA_TOKENS * len(self.media)


@dataclass
class Seen:
    format: str
    """openai-chat, openai, anthropic, gemini or ollama."""
    path: str
    headers: dict = field(repr=False)
    body: dict = field(repr=False)
    model: str = ""
    messages: list[Turn] = field(default_factory=list, repr=False)
    """The system prompt is among them."""
    tools: list[dict] = field(default_factory=list, repr=False)
    """Each has a name, a description and parameters."""
    may_call: bool = True
    stream: bool = False
    max_output: int | None = None
    cache_settings: str = ""
    """Settings whose change voids the cached messages, though not the cached tools and system prompt."""
    cached: int = 0
    number: int = 0

    @property
    def system(self) -> str:
        return "\n\n".join(turn.text for turn in self.messages if turn.role in ("system", "developer"))

    @cached_property
    def text(self) -> str:
        """All that the model can read, call arguments included."""
        return "\n".join(text for turn in self.messages for text in (turn.text, *(c.arguments for c in turn.calls)))

    def shows(self, text: str) -> bool:
        return text in self.text

    @property
    def results(self) -> list[str]:
        return [turn.text for turn in self.messages if turn.role == "tool"]

    @property
    def last_result(self) -> str | None:
        return next(reversed(self.results), None)

    @property
    def last_user(self) -> str | None:
        return next((turn.text for turn in reversed(self.messages) if turn.role == "user"), None)

    @property
    def media(self) -> list[str]:
        return [mime for turn in self.messages for mime in turn.media]

    @property
    def reasoning(self) -> list[str]:
        return [thought for turn in self.messages for thought in turn.reasoning]

    @property
    def tool_names(self) -> list[str]:
        return [tool["name"] for tool in self.tools]

    @property
    def is_summary(self) -> bool:
        """No tool may be called, or a summary is asked for with the tools left on, to keep the cache."""
        asks_for_one = self.messages[-1].role == "user" and Policy().summary_prompt[:40] in self.messages[-1].text
        return asks_for_one or not (self.tools and self.may_call)

    @cached_property
    def tokens(self) -> int:
        return self._tool_tokens + sum(turn.tokens for turn in self.messages)

    @cached_property
    def _tool_tokens(self):
        return count(json.dumps(self.tools, separators=(",", ":"), ensure_ascii=False)) if self.tools else 0

    def prefixes(self):
        """The size of each prefix that is long enough to cache, by its hash."""
        found = {}
        key = hash((self.format, self.model, repr(self.tools)))
        size = self._tool_tokens
        for turn in self.messages:
            if turn.role != "system":
                key = hash((key, self.cache_settings))
            key = hash((key, turn.role, turn.text, *((call.id, call.arguments) for call in turn.calls), *turn.media))
            if (size := size + turn.tokens) >= 1024:
                found[key] = size
        return found

    def check_pairs(self):
        require(any(turn.role not in ("system", "developer") for turn in self.messages), "A message is required.")
        require(len(set(self.tool_names)) == len(self.tools), "Tool names must be unique.")
        waiting = []
        for turn in self.messages:
            if turn.role == "tool":
                require(turn.call_id in waiting, f"The result for {turn.call_id} follows no such tool call.")
                waiting.remove(turn.call_id)
            else:
                require(not waiting, f"Tool calls must be followed by their results. Missing: {waiting}")
                waiting = [call.id for call in turn.calls]
        require(not waiting, f"Tool calls must be followed by their results. Missing: {waiting}")
