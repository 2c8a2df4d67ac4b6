"""Test an agent offline, with a model that follows a script."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from threading import RLock
from typing import Any

from holdall.errors import ModelError
from holdall.messages import Message, Part, ToolCall, assistant
from holdall.request import Request

Reply = str | ToolCall | Sequence[str | Part] | Message | BaseException

SUMMARY = "A scripted summary of the conversation so far."
_numbers = count(1)
_turn = RLock()  # a generator cannot run in two threads at once


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script: `call("read_file", file_path="/files/a.md")`."""
    return ToolCall(f"call_{next(_numbers)}", name, json.dumps(arguments, ensure_ascii=False))


class ScriptedModel:
    """A model whose replies come from a list, a generator or a function of the `Request`.

    A reply is text, a `call(...)`, a list of those, a whole `Message`, or an exception to raise. A request that offers
    no tools is taken for a summary request: it gets `summary` and leaves the script alone, unless `summary` is None.
    """

    def __init__(
        self,
        script: Iterable[Reply] | Callable[[Request], Reply],
        *,
        window: int | None = None,
        summary: str | None = SUMMARY,
        name: str = "scripted",
    ) -> None:
        self.name = name
        self.window = window
        self.summary = summary
        self.requests: list[Request] = []
        if isinstance(script, str):
            script = [script]
        self._script = script if callable(script) else iter(script)

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        """Keep the request in `requests`, and give the script's next reply."""
        self.requests.append(request)
        reply = self._next(request)
        if isinstance(reply, BaseException):
            raise reply
        if not isinstance(reply, Message):
            reply = assistant(reply) if isinstance(reply, str | ToolCall) else assistant(*reply)
        if on_text and reply.text:
            on_text(reply.text)
        return replace(reply, model=reply.model or self.name)

    def _next(self, request: Request) -> Reply:
        if self.summary is not None and not (request.tools and request.use_tools):
            return self.summary
        if callable(self._script):
            return self._script(request)
        with _turn:
            return next(self._script, ModelError(f"The script has no reply left for request {len(self.requests)}."))
