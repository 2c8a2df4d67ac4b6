"""The items of OpenAI's Responses API.

Reasoning is valid only together with the item that followed it, so that item's id is kept too: in an `Opaque` part
`{"next": {...}}` just before its text or call.
"""

import base64
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from holdall.errors import InvalidInput
from holdall.formats import openai
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall

SOURCE = "openai"


def parse(items: Iterable[Json], source: str = SOURCE) -> list[Message]:
    """Input or output items as messages. The items of one reply make one message."""
    messages: list[Message] = []
    for item in items:
        message = _parse_item(item, source)
        if messages and messages[-1].role == message.role == "assistant":
            message = replace(message, parts=messages.pop().parts + message.parts)
        messages.append(message)
    return messages


def dump(message: Message) -> list[dict[str, Any]]:
    """One message as input items."""
    if message.role == "assistant":
        return _dump_reply(message)
    parts = [part for part in message.parts if not isinstance(part, ToolCall) and not _foreign(part)]
    content = message.text if all(isinstance(part, Text) for part in parts) else list(map(_dump_content, parts))
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    return [{"role": message.role, "content": content}]


def _parse_item(item: Json, source: str) -> Message:
    match item:
        case {"type": "function_call_output", "call_id": str(call_id), "output": str() | list() as output}:
            return Message("tool", _parse_content(output, source), call_id=call_id)
        case {"type": "function_call", "call_id": str(call_id), "name": str(name), "arguments": str(arguments)}:
            return Message("assistant", (*_label(item, source), ToolCall(call_id, name, arguments or "{}")))
        case {"role": "assistant", "content": str() | list() as content}:
            text = "".join(part.text for part in _parse_content(content, source) if isinstance(part, Text))
            return Message("assistant", (*_label(item, source), Text(text)) if text else ())
        case {"role": "user" | "system" | "developer" as role, "content": str() | list() as content}:
            return Message(role, _parse_content(content, source))
        case {"type": str(kind)} if kind not in ("message", "function_call", "function_call_output"):
            kept = {key: value for key, value in item.items() if value is not None}
            return Message("assistant", (Opaque(source, kept),))
    raise InvalidInput(f"This is not an item of the Responses API: {item!r:.120}")


def _label(item: Json, source: str) -> list[Opaque]:
    fields = {key: item[key] for key in ("id", "phase") if item.get(key)}
    return [Opaque(source, {"next": {"type": item.get("type", "message"), **fields}})] if fields else []


def _parse_content(content: str | list[Json], source: str) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(_parse_part(part, source) for part in content)


def _parse_part(part: Json, source: str) -> Part:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return Text(text)
        case {"image_url": str(url)} | {"file_data": str(url)} if found := openai.decode_url(url):
            return Media(*found, name=part.get("filename"))
        case {"image_url": str(url)}:
            return Media("image/*", url=url)
        case {"file_url": str(url)}:
            return Media("application/pdf", url=url)
    return Opaque(source, part)


def _dump_content(part: Text | Media | Opaque) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Opaque):
        return part.data
    url = part.url or f"data:{part.mime};base64,{base64.b64encode(part.data).decode()}"
    if part.mime.startswith("image/"):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": url}
    return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": url}


def _dump_reply(message: Message) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    label: Json = {}
    for part in message.parts:
        item: dict[str, Any]
        if isinstance(part, Text):
            item = {"type": "message", "role": "assistant", "content": part.text}
            if label.get("type") == "message" and "id" in label:
                content = [{"type": "output_text", "text": part.text, "annotations": []}]
                item |= {"status": "completed", "content": content}
        elif isinstance(part, ToolCall):
            item = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
        elif isinstance(part, Media) or _foreign(part):
            continue
        elif "next" in part.data:
            label = part.data["next"]
            continue
        else:
            item = dict(part.data)
        items.append({**item, **label} if label.get("type") == item.get("type") else item)
        label = {}
    kept: list[dict[str, Any]] = []
    for item in reversed(items):
        if item.get("type") != "reasoning" or (kept and "id" in kept[-1]):
            kept.append(item)
    return kept[::-1]


def _foreign(part: Part) -> bool:
    return isinstance(part, Opaque) and part.source.partition(":")[0] != SOURCE
