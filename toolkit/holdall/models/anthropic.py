"""Anthropic's Messages API, with cache markers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from holdall.errors import needs_extra
from holdall.formats import anthropic
from holdall.messages import Json, Message, Opaque, Part, ToolCall, Usage
from holdall.models import failures, wire
from holdall.models.sdk import SDKAdapter
from holdall.request import Request, ToolSpec

_LEAST_THINKING = 1024
_THOUGHTS = (b'{"type":"thinking"', b'{"type":"redacted_thinking"')


class Anthropic(SDKAdapter):
    provider = vendor = "anthropic"
    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    path = "/v1/messages"
    models_path = "/v1/models"
    output_fields = ("max_tokens",)
    lessons: ClassVar = {"cache_control": "cache_control"}
    user_at_ends = True
    default_output = 16_000

    def _connect(self, key: str | None) -> Any:
        with needs_extra("anthropic"):
            from anthropic import Anthropic as Client
        key = self._required(key)
        if key == os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip():
            return Client(auth_token=key, base_url=self.url)
        return Client(api_key=key, base_url=self.url)

    @property
    def _marker(self) -> Json:
        marker = self.settings.get("cache_control", "cache_control" not in self._learned and {"type": "ephemeral"})
        return {"cache_control": marker} if marker else {}

    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        blocks = [{"type": "text", "text": text} for text in system]
        for block in blocks[-2:]:  # an edit to the last section, memory, leaves those before it cached
            block.update(self._marker)
        return {"tools": [wire.declare(tool, "input_schema") for tool in tools] or None, "system": blocks or None}

    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        parts = tuple(map(_unmarked, message.parts))
        if message.role == "tool":
            plain = Message("tool", parts, call_id=message.call_id, is_error=message.is_error)
            return wire.Piece("user", wire.encode(anthropic.dump_result(plain)))
        return wire.Piece(message.role, wire.items(map(anthropic.dump_block, parts)))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        turns = wire.runs(pieces)
        # Forbidding tools starts a cache entry that nothing would read again, and writing one costs extra.
        if request.use_tools and (marker := wire.members(self._marker)):
            # The marker before the last finds the previous request, however many blocks came since.
            for _, blocks in turns[-1:-4:-2]:
                blocks[-1] = b"%b,%b}" % (blocks[-1][:-1], marker)
        return wire.join_turns(b"messages", b"content", turns)

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        fields = {"model": self.model, "max_tokens": limit, "stream": stream or None, **self.settings}
        thinking = fields.get("thinking") or {}
        if limit and "budget_tokens" in thinking:
            budget = thinking["budget_tokens"] if thinking["budget_tokens"] < limit else limit * 3 // 4
            possible = budget >= _LEAST_THINKING and _began_with_thinking(request, pieces)
            fields["thinking"] = {**thinking, "budget_tokens": budget} if possible else None
        return fields | {"cache_control": None} | wire.tool_choice(request, {"type": "none"})

    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        reply: dict[str, Any] = {}
        blocks: dict[int, dict[str, Any]] = {}
        for event in events:
            match event.get("type"):
                case "message_start":
                    reply |= event["message"]
                case "content_block_start":
                    blocks[event.get("index", len(blocks))] = dict(event["content_block"])
                case "content_block_delta":
                    block, delta = blocks[event.get("index", len(blocks) - 1)], event["delta"]
                    for key in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                        block[key] = (block.get(key) or "") + delta[key]
                    yield delta.get("text", "")
                case "message_delta":
                    counts = {key: value for key, value in (event.get("usage") or {}).items() if value}
                    reply |= {**event["delta"], "usage": (reply.get("usage") or {}) | counts}
                case "message_stop":
                    yield reply | {"content": list(blocks.values())}

    def _parse(self, reply: Json) -> Message:
        cut = failures.was_cut(self.name, reply.get("stop_reason"))
        parts: list[Part] = []
        for block in reply["content"]:
            if block["type"] == "tool_use":
                arguments = block.get("partial_json") or block.get("input")
                parts.append(wire.new_call(block.get("id"), block["name"], arguments))
            elif block["type"] != "thinking" or block.get("signature"):  # unsigned thinking would be refused
                parts.append(_unmarked(anthropic.parse_block(block, self.name)))
        return Message("assistant", tuple(parts), usage=_usage(reply.get("usage") or {}), truncated=cut)


def _usage(usage: Json) -> Usage:
    cached, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    return Usage((usage.get("input_tokens") or 0) + cached + written, cached, written, usage.get("output_tokens") or 0)


def _unmarked(part: Part) -> Part:
    """Without what an import brought along: a request has room for only four cache markers."""
    if isinstance(part, Opaque):
        block = {"type": part.data.get("type"), **part.data}
        return replace(part, data={key: value for key, value in block.items() if key != "cache_control"})
    return replace(part, extra={})


def _began_with_thinking(request: Request, pieces: list[wire.Piece]) -> bool:
    """Thinking cannot be switched on halfway through a run of tool calls, such as one that another model began."""
    thought = True
    for message, piece in zip(reversed(request.messages), reversed(pieces), strict=True):
        if message.role == "assistant":
            if not message.calls:
                break
            thought = piece.items.startswith(_THOUGHTS)
    return thought
