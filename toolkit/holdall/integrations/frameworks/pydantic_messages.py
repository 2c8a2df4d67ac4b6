"""How Pydantic AI spells messages."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from holdall.context.exchange import distinct_ids
from holdall.errors import needs_extra
from holdall.integrations.frameworks.originals import Dialect, HostMessage
from holdall.messages import Media, Message, Text, ToolCall, Usage

with needs_extra("pydantic-ai"):
    from pydantic import TypeAdapter
    from pydantic_ai import messages as own

FROM_A_TOOL = "holdall:tool"
_REQUESTS = TypeAdapter(own.ModelRequest)
_REPLIES = TypeAdapter(own.ModelResponse)


def _read(messages: Sequence[Any]) -> Iterator[HostMessage]:
    for message in messages:
        if isinstance(message, own.ModelResponse):
            yield HostMessage(_reply(message), partial(_REPLIES.dump_python, message, mode="json", exclude={"usage"}))
            continue
        # Nothing may come between a call and its result.
        for part in sorted(message.parts, key=lambda part: not isinstance(part, own.ToolReturnPart)):
            read = _request(part)
            said = f"{part.timestamp.timestamp()} {read.text}" if isinstance(part, own.UserPromptPart) else None
            original = partial(_REQUESTS.dump_python, own.ModelRequest([part]), mode="json")
            yield HostMessage(read, original, said, is_stand_in=getattr(part, "outcome", None) == "interrupted")


def _reply(reply: own.ModelResponse) -> Message:
    parts = [
        Text(part.content) if isinstance(part, own.TextPart) else tool_call(part)
        for part in reply.parts
        if isinstance(part, own.TextPart | own.ToolCallPart)
    ]
    used = reply.usage
    usage = Usage(used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens)
    return Message("assistant", tuple(parts), model=reply.model_name, usage=usage if usage.input else None)


def tool_call(call: own.ToolCallPart) -> ToolCall:
    arguments = call.args if isinstance(call.args, str) else call.args_as_json_str()
    return ToolCall(call.tool_call_id, call.tool_name, arguments)


def _request(part: Any) -> Message:
    if isinstance(part, own.ToolReturnPart):
        if part.files:
            parts = _content(part.content_items(mode="str", wrap_if_error=False))
        else:
            parts = _content([part.model_response_str(wrap_if_error=False)])
        return Message("tool", parts, part.tool_name, call_id=part.tool_call_id, is_error=part.outcome != "success")
    if isinstance(part, own.UserPromptPart):
        pieces = [part.content] if isinstance(part.content, str) else part.content
        is_a_tools = any(isinstance(piece, own.TextContent) and piece.metadata == FROM_A_TOOL for piece in pieces)
        return Message("user", _content(pieces), synthetic=is_a_tools)
    if isinstance(part, own.SystemPromptPart):
        return Message("system", (Text(part.content),))
    text = part.model_response() if hasattr(part, "model_response") else f"[{part.part_kind}]"
    return Message("user", (Text(text),), synthetic=True)


def _content(pieces: Sequence[Any]) -> tuple[Text | Media, ...]:
    parts: list[Text | Media] = []
    for piece in pieces:
        if isinstance(piece, own.BinaryContent):
            parts.append(Media(piece.media_type, piece.data))
        elif isinstance(piece, own.FileUrl):
            parts.append(Media("image/*" if isinstance(piece, own.ImageUrl) else "application/*", url=piece.url))
        elif not isinstance(piece, own.CachePoint):
            text = getattr(piece, "content", piece)
            parts.append(Text(text if isinstance(text, str) else repr(text)))
    return tuple(parts)


def _load(data: dict[str, Any]) -> own.ModelMessage:
    return (_REPLIES if data["kind"] == "response" else _REQUESTS).validate_json(json.dumps(data))


def _plain(message: Message) -> own.ModelMessage:
    if message.role == "assistant":
        texts = [own.TextPart(message.text)] if message.text else []
        calls = [own.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
        return own.ModelResponse([*texts, *calls])
    if message.role == "tool":
        outcome: Any = "failed" if message.is_error else "success"
        result = own.ToolReturnPart(message.name or "tool", value_of(message), message.call_id or "", outcome=outcome)
        return own.ModelRequest([result])
    if message.role == "user":
        return own.ModelRequest([own.UserPromptPart(value_of(message))])
    return own.ModelRequest([own.SystemPromptPart(message.text)])


def value_of(message: Message) -> Any:
    if not message.media:
        return message.text
    texts = [message.text] if message.text else []
    return [*texts, *map(_file, message.media)]


def _file(media: Media) -> own.BinaryContent | own.FileUrl:
    if not media.url:
        return own.BinaryContent(media.data, media_type=media.mime)
    if media.mime.startswith("image/"):
        return own.ImageUrl(media.url)
    return own.DocumentUrl(media.url)


def joined(pieces: Sequence[own.ModelMessage]) -> list[own.ModelMessage]:
    """The parts between two replies make one request."""
    messages: list[own.ModelMessage] = []
    for piece in pieces:
        if messages and isinstance(piece, own.ModelRequest) and isinstance(last := messages[-1], own.ModelRequest):
            messages[-1] = own.ModelRequest([*last.parts, *piece.parts])
        else:
            messages.append(piece)
    return messages


def give_distinct_ids(reply: own.ModelResponse) -> None:
    calls = [part for part in reply.parts if isinstance(part, own.ToolCallPart)]
    for call, call_id in zip(calls, distinct_ids([call.tool_call_id for call in calls]), strict=True):
        call.tool_call_id = call_id


DIALECT = Dialect("pydantic-ai", _read, _load, _plain)
