"""Anthropic's Messages API, with cache markers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from holdall.formats import anthropic
from holdall.messages import Json, Message, Opaque, Part, Text, ToolCall, Usage
from holdall.models import failures, listings, wire
from holdall.models.adapter import Adapter
from holdall.models.endpoint import Service
from holdall.models.repairs import PAUSED
from holdall.models.replies import REQUESTS, Collector, Delta, keeping
from holdall.models.sdk import StainlessTransport
from holdall.models.streams import Transport
from holdall.request import Request, ToolSpec

LEAST_THINKING = 1024
"""The smallest thinking budget that Anthropic takes."""
MARKED_SECTIONS = 2
MARKED_TURNS = 2
"""A request may have four cache markers: two for the system prompt, and two for the messages."""

_THOUGHTS = (b'{"type":"thinking"', b'{"type":"redacted_thinking"')
_PAUSES = ("pause_turn", "compaction")


class AnthropicCollector(Collector):
    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._stopped = False

    def add(self, event: Json) -> Delta:
        match event.get("type"):
            case "message_start":
                self._message |= event["message"]
            case "content_block_start":
                block = dict(event["content_block"])
                self._blocks[event.get("index", len(self._blocks))] = block
                return _readable(block)
            case "content_block_delta":
                _extend(self._blocks[event.get("index", len(self._blocks) - 1)], event["delta"])
                return _readable(event["delta"])
            case "message_delta":
                usage = dict(self._message.get("usage") or {})
                usage |= {key: value for key, value in (event.get("usage") or {}).items() if value}
                self._message |= {**event["delta"], "usage": usage}
            case "message_stop":
                self._stopped = True
        return Delta()

    def reply(self) -> Json | None:
        if not self._stopped:
            return None
        return {**self._message, "content": list(self._blocks.values())}


class Anthropic(Adapter):
    """Anthropic's Messages API, which `anthropic:NAME` stands for."""

    provider = "anthropic"
    vendor = "anthropic"
    service = Service(
        default_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        key_headers=("authorization", "x-api-key"),  # compatible servers read one or the other
        token_variable="ANTHROPIC_AUTH_TOKEN",
        fixed_headers={"anthropic-version": "2023-06-01"},
        custom_headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    )
    output_settings = ("max_tokens",)
    default_output = 16_000
    optional_fields: ClassVar = {"cache_control": "cache_control"}
    user_at_ends = True
    reply_field = "content"
    collector = AnthropicCollector

    def _path(self, stream: bool) -> str:
        return "/v1/messages"

    def _sdk_transport(self, client: Any) -> Transport:
        return StainlessTransport(client, "anthropic")

    def _served_window(self) -> int | None:
        return listings.window(self._transport().get("/v1/models"), self.model)

    @property
    def _marker(self) -> Json:
        """The field that makes a block the end of a cached prefix. It is empty if caching is off."""
        default = None if "cache_control" in self.quirks.refused_fields else {"type": "ephemeral"}
        return wire.without_none({"cache_control": self.settings.get("cache_control", default) or None})

    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        blocks = [{"type": "text", "text": text} for text in system]
        for block in blocks[-MARKED_SECTIONS:]:  # an edit to the last section, memory, leaves those before it cached
            block.update(self._marker)
        declared = [wire.declare(tool, "input_schema") for tool in tools]
        return {"tools": declared or None, "system": blocks or None}

    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        parts = tuple(map(_unmarked, message.parts))
        if message.role == "tool":
            plain = Message("tool", parts, call_id=message.call_id, is_error=message.is_error)
            return wire.Piece("user", wire.encode(anthropic.dump_result(plain)))
        return wire.Piece(message.role, wire.items(map(anthropic.dump_block, parts)))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        pieces = list(pieces)
        if marker := wire.members(self._marker):
            # A summary's own prompt is never sent again, and writing it to the cache would cost extra.
            cached = pieces if request.use_tools else pieces[:-1]
            for place in _ends_of_last_user_turns(cached):
                marked = b"%b,%b}" % (pieces[place].items.removesuffix(b"}"), marker)
                pieces[place] = wire.Piece("user", marked)
        return wire.turn_objects(wire.turns(pieces), b"content")

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        fields = {"model": self.model, "max_tokens": limit, "stream": stream or None, **self.settings}
        fields["cache_control"] = None  # this setting is for the markers
        thinking = fields.get("thinking") or {}
        if limit and "budget_tokens" in thinking:
            fields["thinking"] = _fitted(thinking, limit) if _began_with_thinking(request, pieces) else None

        # Another `tool_choice` would void the cached messages, so a summary forbids tools only if a call is forced.
        forced = (fields.get("tool_choice") or {}).get("type") in ("any", "tool")
        if forced or not request.tools:
            fields |= wire.tool_choice(request, {"type": "none"})
        return fields

    def _parse(self, reply: Json) -> Message:
        reason = reply.get("stop_reason")
        cut = failures.was_cut(self.name, reason)
        parts: list[Part] = []
        unsent: list[Json] = []
        for block in anthropic.join_texts(reply["content"]):
            if block["type"] == "tool_use":
                arguments = block.get("partial_json") or block.get("input")
                parts.append(wire.new_call(block.get("id"), block["name"], arguments))
            elif block["type"] == "text":
                parts.append(Text(block.get("text") or ""))
                unsent += block.get("citations") or ()
            elif _would_be_refused(block, reply["content"], cut):
                unsent.append(block)
            else:
                parts.append(_unmarked(anthropic.parse_block(_with_input(block), self.name)))

        extra = keeping(unsent)
        if reason in _PAUSES:
            extra[PAUSED] = True
        if server_calls := sum(_is_server_call(block) for block in reply["content"]):
            extra[REQUESTS] = 1 + server_calls  # the model read the conversation again after each
        usage = _usage(reply.get("usage") or {})
        return Message("assistant", tuple(parts), usage=usage, truncated=cut, extra=extra)

    def _reasoning(self, reply: Json) -> str:
        return "".join(_readable(block).reasoning for block in reply["content"])


def _readable(block: Json) -> Delta:
    return Delta(block.get("text") or "", block.get("thinking") or "")


def _extend(block: dict[str, Any], delta: Json) -> None:
    """Add a streamed delta to its block. Text is appended, whatever its field, so new kinds of block stay whole."""
    for key, value in delta.items():
        if key == "type":
            continue
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        elif isinstance(value, str):
            block[key] = (block.get(key) or "") + value
        elif value is not None:
            block[key] = value


def _with_input(block: Json) -> Json:
    """A block of a tool that the server ran itself, with the arguments that were streamed for it."""
    whole = dict(block)
    if streamed := whole.pop("partial_json", None):
        whole["input"] = json.loads(streamed)
    return whole


def _is_server_call(block: Json) -> bool:
    return bool(block["type"].endswith("_tool_use"))


def _would_be_refused(block: Json, content: Sequence[Json], cut: bool) -> bool:
    """Unsigned thinking, or a call of the server's own that the output limit left without a result."""
    if block["type"] == "thinking":
        return not block.get("signature")
    if cut and _is_server_call(block):
        return not any(other.get("tool_use_id") == block.get("id") for other in content)
    return False


def _usage(usage: Json) -> Usage:
    """Anthropic's `input_tokens` leaves out the tokens that were read from its cache, or written to it."""
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    uncached = usage.get("input_tokens") or 0
    return Usage(uncached + cached + written, cached, written, usage.get("output_tokens") or 0)


def _unmarked(part: Part) -> Part:
    """A part without the cache marker that an import brought along: a request has room for only four."""
    if not isinstance(part, Opaque):
        return replace(part, extra={})
    block = {"type": part.data.get("type"), **part.data}  # first, where `_began_with_thinking` looks for it
    block.pop("cache_control", None)
    return replace(part, data=block)


def _ends_of_last_user_turns(pieces: list[wire.Piece]) -> list[int]:
    """Where to put markers. The earlier one finds the previous request, however many blocks came since."""
    ends: list[int] = []
    following_role = ""
    for place in reversed(range(len(pieces))):
        if pieces[place].role == "user" and following_role != "user":
            ends.append(place)
            if len(ends) == MARKED_TURNS:
                break
        following_role = pieces[place].role
    return ends


def _fitted(thinking: Json, limit: int) -> Json | None:
    """The thinking setting with a budget that leaves room to answer, or None if no such budget is allowed."""
    budget = thinking["budget_tokens"]
    if budget >= limit:
        budget = limit * 3 // 4
    return {**thinking, "budget_tokens": budget} if budget >= LEAST_THINKING else None


def _began_with_thinking(request: Request, pieces: list[wire.Piece]) -> bool:
    """Thinking cannot be switched on halfway through a run of tool calls, such as one that another model began."""
    thought = True
    for message, piece in zip(reversed(request.messages), reversed(pieces), strict=True):
        if message.role == "assistant":
            if not message.calls:
                break
            thought = piece.items.startswith(_THOUGHTS)
    return thought
