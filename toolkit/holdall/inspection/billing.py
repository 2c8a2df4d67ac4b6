"""What a series of requests costs with a provider that caches the start of each."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

from holdall.context.meter import Meter
from holdall.messages import Message, Usage, user
from holdall.request import Request, ToolSpec

# Prices, with a plain input token as 1. They are Anthropic's, for a cache that lasts five minutes.
CACHED = 0.1
UNCACHED = 1.25
OUTPUT = 5.0

Sizer = Callable[[Message], int]
"""Counts the tokens of a message."""


def sizer(tokenizer: Callable[[str], int] | None = None, factor: float = 1.0) -> Sizer:
    """Sizes with no safety margin, from a tokenizer or else from the built-in estimate."""
    meter = Meter(tokenizer)
    return lambda message: round(meter.message(message).base * factor)


def price(usage: Usage) -> float:
    return usage.cached * CACHED + (usage.input - usage.cached) * UNCACHED + usage.output * OUTPUT


class _Prefix(NamedTuple):
    """A request up to the end of one of its messages."""

    last: Message
    digest: int
    tokens: int


class Bill:
    """Any start of a request that was sent before is read from the cache, which never expires.

    Args:
        unrecorded: Tokens of instructions and tools that each request had, but that the recording does not hold.
    """

    def __init__(self, size: Sizer, unrecorded: int = 0) -> None:
        self.total = 0.0
        """In plain input tokens."""
        self._size = size
        self._unrecorded = unrecorded
        self._cache: set[int] = set()
        self._last: list[_Prefix] = []
        self._tools: tuple[ToolSpec, ...] = ()
        self._definitions: list[Message] = []

    def charge(self, request: Request, output: int = 0) -> Usage:
        """Add a request to the bill, and return its usage without the unrecorded tokens."""
        prefixes = self._prefixes(request)
        cached = next((prefix.tokens for prefix in reversed(prefixes) if prefix.digest in self._cache), 0)
        self._cache.update(prefix.digest for prefix in prefixes)
        self._last = prefixes
        usage = Usage(prefixes[-1].tokens, cached, output=output)
        self.total += price(usage) + self._unrecorded * (CACHED if cached else UNCACHED)
        return usage

    def size(self, request: Request) -> int:
        return self._prefixes(request)[-1].tokens

    def _prefixes(self, request: Request) -> list[_Prefix]:
        if request.tools != self._tools:
            self._tools = request.tools
            specs = [asdict(spec) for spec in request.tools]
            self._definitions = [user(json.dumps(specs, ensure_ascii=False))] if specs else []
        messages = [*self._definitions, *map(user, request.system), *request.messages]

        # Most of a request is as in the last one, and need not be counted again.
        prefixes = []
        for message, known in zip(messages, self._last, strict=False):
            if message is not known.last and message != known.last:
                break
            prefixes.append(known)
        for message in messages[len(prefixes) :]:
            before = prefixes[-1] if prefixes else _Prefix(message, 0, 0)
            digest = hash((before.digest, _content(message)))
            prefixes.append(_Prefix(message, digest, before.tokens + self._size(message)))
        return prefixes


def _content(message: Message) -> object:
    calls = tuple((call.name, call.arguments) for call in message.calls)
    media = tuple(media.path or media.url or media.data for media in message.media)
    return message.role, message.text, calls, media
