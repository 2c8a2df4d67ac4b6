"""Ollama's own chat API: unlike its OpenAI endpoint, it can be told the window, and not to truncate."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from holdall.errors import InvalidRequest, ModelError, Overflow, needs_extra
from holdall.formats.arguments import as_object
from holdall.messages import Json, Message, Opaque, Part, Text, ToolCall, Usage
from holdall.models import failures, wire
from holdall.models.adapter import TIMEOUT, Adapter
from holdall.request import Request, ToolSpec

LARGEST_DEFAULT = 32_768
"""A model's whole window may not fit in memory, so more than this has to be asked for."""

_TOP_LEVEL = ("think", "keep_alive", "format")


class Ollama(Adapter):
    provider = vendor = "ollama"
    default_url = "http://127.0.0.1:11434"
    url_variable = "OLLAMA_HOST"
    key_variables = ("OLLAMA_API_KEY",)
    output_fields = ("num_predict", "max_tokens")
    mimes = frozenset({"image/png", "image/jpeg", "image/webp"})

    def body(self, request: Request, *, stream: bool = False) -> bytes:
        if request.tokens > self._context:
            raise Overflow(f"{self.name} runs with a window of {self._context} tokens.", self._context)
        # Tools cannot be forbidden here, only left out.
        return super().body(request if request.use_tools else replace(request, tools=()), stream=stream)

    @cached_property
    def _context(self) -> int:
        """The window that every request asks for: the user's, the Modelfile's, or else the model's own."""
        if size := self._options.get("num_ctx"):
            return int(size)
        shown: Json = {}
        with suppress(InvalidRequest), self._translating():  # if the model is missing, the chat request will say so
            shown = self._client._request(dict, "POST", "/api/show", json={"model": self.model})
        sizes = [size for name, size in (shown.get("model_info") or {}).items() if name.endswith(".context_length")]
        chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        return min([*sizes[:1], int(chosen[1]) if chosen else LARGEST_DEFAULT])

    @property
    def _options(self) -> dict[str, Any]:
        options = {**self.settings.get("options", {}), **self.settings}
        return {name: value for name, value in options.items() if name not in (*_TOP_LEVEL, "options")}

    def _served_window(self) -> int | None:
        with suppress(ModelError):
            return self._context
        return None

    def _connect(self, key: str | None) -> Any:
        with needs_extra("ollama"):
            from ollama import Client
        # Without a header of ours, the SDK would send the environment's key to any server.
        return Client(self.url, timeout=TIMEOUT, headers={"authorization": f"Bearer {self._required(key or 'none')}"})

    def _send(self, body: bytes, stream: bool) -> Any:
        # The layer under `client.chat`, which has no `truncate` and drops parts of tool schemas.
        return self._client._request(dict, "POST", "/api/chat", content=body, stream=stream)

    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        return {"tools": wire.functions(tools)}

    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        links = [f"[The image at {media.url} cannot be shown here.]" for media in message.media if media.url]
        data: dict[str, Any] = {"role": message.role, "content": "\n".join(filter(None, [message.text, *links]))}
        if images := [base64.b64encode(media.data).decode() for media in message.media if not media.url]:
            data["images"] = images
        if calls := message.calls:
            data["tool_calls"] = [{"function": {"name": c.name, "arguments": as_object(c.arguments)}} for c in calls]
        if call:
            data["tool_name"] = call.name
        for part in message.parts:
            data |= part.data if isinstance(part, Opaque) else {}
        return wire.Piece(message.role, wire.encode(data))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        messages = [*wire.system_message(request.system), *(piece.items for piece in pieces)]
        return b'"messages":[%b]' % b",".join(messages)

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        options = self._options | {"num_ctx": self._context} | ({"num_predict": limit} if limit else {})
        own = {name: self.settings.get(name) for name in _TOP_LEVEL}
        return {"model": self.model, "stream": stream, "truncate": False, "shift": False, "options": options, **own}

    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        message: dict[str, Any] = {"content": "", "thinking": "", "tool_calls": []}
        for event in events:
            delta = event.get("message") or {}
            for key in filter(delta.get, message):
                message[key] += delta[key]
            yield delta.get("content", "")
            if event.get("done"):
                yield {**event, "message": message}

    def _check(self, request: Request, reply: Json) -> None:
        failures.check_read(self.name, request, reply.get("prompt_eval_count"))

    def _parse(self, reply: Json) -> Message:
        message = reply["message"]
        if reply.get("done") is False:
            raise failures.broke_off(self.name, "not done")
        parts: list[Part] = [Opaque(self.name, {"thinking": message["thinking"]})] if message.get("thinking") else []
        parts += [Text(message["content"])] if message.get("content") else []
        for call in message.get("tool_calls") or ():
            parts.append(wire.new_call(call.get("id"), call["function"]["name"], call["function"].get("arguments")))
        read, cached, written = (
            reply.get(f"{name}_count") or 0 for name in ("prompt_eval", "prompt_eval_cached", "eval")
        )
        usage = Usage(input=read, cached=cached, output=written)
        return Message("assistant", tuple(parts), usage=usage, truncated=reply.get("done_reason") == "length")
