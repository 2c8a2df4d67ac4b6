"""How LangChain spells messages."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from holdall.context.exchange import distinct_ids
from holdall.errors import needs_extra
from holdall.formats import openai
from holdall.formats.arguments import as_object
from holdall.integrations.frameworks.originals import Dialect, HostMessage
from holdall.messages import Media, Message, Part, Role, Text, ToolCall, Usage

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, messages_from_dict

_ROLES: dict[str, Role] = {"ai": "assistant", "assistant": "assistant", "tool": "tool", "system": "system"}
_NEVER_SENT: Any = {"artifact": True, "usage_metadata": True, "response_metadata": {"token_usage", "usage", "logprobs"}}
_STAND_IN = re.compile(
    r"Tool result too large, the result of this tool call \S* was saved in the filesystem"
    r"|Tool call \S+ with id \S+ (did not complete|was cancelled) - "
)
"""What Deep Agents writes in place of a large result, and of one that its list lacks."""


def _read(messages: Sequence[Any]) -> Iterator[HostMessage]:
    for own in messages:
        role = _role(own)
        blocks = [own.content] if isinstance(own.content, str) else own.content
        parts = [part for block in blocks if (part := _part(block, role))]
        message = Message(
            role,
            (*parts, *_calls(own, blocks)),
            own.name,
            call_id=getattr(own, "tool_call_id", None),
            is_error=getattr(own, "status", None) == "error",
            usage=_usage(own),
        )
        yield HostMessage(message, partial(_original, own), own.id, is_stand_in(own))


def is_stand_in(message: BaseMessage) -> bool:
    return message.type == "tool" and _STAND_IN.match(message.text) is not None


def with_whole_prompts(messages: Sequence[Any], in_state: Sequence[Any]) -> Sequence[Any]:
    """Deep Agents cuts a very long message of the user's in each request. The graph's state has it whole."""
    cut = {message.id for message in messages if "lc_evicted_to" in message.additional_kwargs}
    if not cut:
        return messages
    by_id = {message.id: message for message in in_state}
    # It gives an id to a message that has none, and the state then keeps both versions.
    without_id = [message.content for message in in_state if message.id is None and message.type == "human"]
    whole = []
    for message in messages:
        if message.id not in cut:
            whole.append(message)
        elif message.id not in by_id:
            whole.append(in_state[-1])  # Only the newest message is ever cut for the first time.
        elif by_id[message.id].content not in without_id:
            whole.append(by_id[message.id])
    return whole


def _role(message: BaseMessage) -> Role:
    kind = "ai" if isinstance(message, AIMessage) else message.type
    return _ROLES.get(getattr(message, "role", kind), "user")


def _calls(message: BaseMessage, blocks: list[Any]) -> list[ToolCall]:
    # Where the content repeats a call, that is the spelling that the provider gets back.
    repeated = [block for block in blocks if isinstance(block, dict) and "arguments" in block]
    spelled = {block.get("call_id"): block["arguments"] for block in repeated}
    calls = []
    for call in [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]:
        arguments = spelled.get(call["id"]) or call["args"]
        calls.append(ToolCall(call["id"] or "", call["name"] or "", _text(arguments)))
    return calls


def _usage(message: BaseMessage) -> Usage | None:
    used = getattr(message, "usage_metadata", None)
    if not used:
        return None
    cache = used.get("input_token_details", {})
    return Usage(
        input=used["input_tokens"],
        cached=cache.get("cache_read") or 0,
        cache_written=cache.get("cache_creation") or 0,
        output=used["output_tokens"],
    )


def give_distinct_ids(reply: BaseMessage) -> None:
    """LangChain pairs results with calls by id. A reply may spell its calls in three places."""
    if not isinstance(reply, AIMessage):
        return
    blocks = [block for block in reply.content if isinstance(block, dict)]
    spellings: list[tuple[list[Any], str]] = [
        ([*reply.tool_calls, *reply.invalid_tool_calls], "id"),
        (reply.additional_kwargs.get("tool_calls") or [], "id"),
        ([block for block in blocks if block.get("type") in ("tool_use", "tool_call")], "id"),
        ([block for block in blocks if block.get("type") == "function_call"], "call_id"),
    ]
    for calls, key in spellings:
        with_id = [call for call in calls if call.get(key) is not None]
        for call, call_id in zip(with_id, distinct_ids([call[key] for call in with_id]), strict=True):
            call[key] = call_id


def _part(block: Any, role: Role) -> Part | None:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return Text(text) if text else None
        case _ if role == "assistant":
            return None
        case (
            {"base64": str(data), "mime_type": str(mime)}
            | {"data": str(data), "mime_type": str(mime)}
            | {"source": {"type": "base64", "data": str(data), "media_type": str(mime)}}
        ) if found := openai.decode_url(f"data:{mime};base64,{data}"):
            return Media(*found)
        case (
            {"image_url": {"url": str(url)} | str(url)}
            | {"file": {"file_data": str(url)}}
            | {"type": "image", "url": str(url)}
        ):
            return Media(*found) if (found := openai.decode_url(url)) else Media("image/*", url=url)
    return Text(_text(block))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _original(message: BaseMessage) -> dict[str, Any]:
    return {"type": message.type, "data": message.model_dump(exclude=_NEVER_SENT, exclude_defaults=True)}


def plain(message: Message) -> BaseMessage:
    data: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.media:
        data["content"] = [_block(part) for part in message.parts if isinstance(part, Text | Media)]
    if message.role == "tool":
        data["tool_call_id"] = message.call_id
        data["name"] = message.name
        data["status"] = "error" if message.is_error else "success"
    if message.calls:
        calls = message.calls
        data["tool_calls"] = [{"id": call.id, "name": call.name, "args": as_object(call.arguments)} for call in calls]
    return convert_to_messages([data])[0]


def _block(part: Text | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"url": part.url} if part.url else {"base64": base64.b64encode(part.data).decode(), "mime_type": part.mime}
    if part.mime.startswith("image/"):
        return {"type": "image", **source}
    return {"type": "file", "filename": part.name or "document.pdf", **source}


DIALECT = Dialect("langchain", _read, lambda data: messages_from_dict([data])[0], plain)
