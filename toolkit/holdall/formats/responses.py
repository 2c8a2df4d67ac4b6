"""The items of OpenAI's Responses API.

Reasoning is valid only together with the item that followed it, so that item's id is kept too. It is kept in a label:
an `Opaque` part `{"next": {...}}` just before the item's text or call.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from holdall.errors import InvalidInput
from holdall.formats import openai, unknown
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall

SOURCE = "openai"

_ANNOTATIONS = "holdall:annotations"
"""The key in a text's `extra` for the sources that it cites."""
_CALLS_WITH_OUTPUT = ("custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_CALL_BOOKKEEPING = ("type", "id", "call_id", "name", "status")


def parse(items: Iterable[Json], source: str = SOURCE) -> list[Message]:
    """Input or output items as messages. The items of one reply make one message."""
    messages: list[Message] = []
    for item in items:
        message = _parse_item(item, source)
        if messages and messages[-1].role == message.role == "assistant":
            messages[-1] = replace(message, parts=messages[-1].parts + message.parts)
        else:
            messages.append(message)
    return messages


def dump(message: Message) -> list[dict[str, Any]]:
    """One message as input items."""
    if message.role == "assistant":
        return _without_dangling_reasoning(_dump_reply(message))
    parts = [part for part in message.parts if not isinstance(part, ToolCall) and not _is_foreign(part)]
    content: str | list[Json] = message.text
    if not all(isinstance(part, Text) for part in parts):
        content = [_dump_content(part) for part in parts]
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    return [{"role": message.role, "content": content}]


def is_label(part: Part) -> bool:
    return isinstance(part, Opaque) and list(part.data) == ["next"] and isinstance(part.data["next"], dict)


def as_function(item: Json) -> Json:
    """A recorded call of any kind, or its output, as a function's. Other items are returned as they are."""
    if not isinstance(item, dict):
        return item  # `parse` says what is wrong with it
    if list(item) == ["id"]:  # this is the one kind of item that may leave out both its type and a role
        return {"type": "item_reference", **item}
    kind = str(item.get("type"))
    call_id = item.get("call_id") or item.get("id")
    rest = {key: value for key, value in item.items() if key not in _CALL_BOOKKEEPING and value is not None}
    if kind in _CALLS_WITH_OUTPUT:
        name = item.get("name") or kind.removesuffix("_call")
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": _json_text(rest)}
    if kind.removesuffix("_output") not in ("function_call", *_CALLS_WITH_OUTPUT):
        return item
    if kind == "function_call":
        arguments = item.get("arguments") or "{}"
        return {**item, "arguments": arguments if isinstance(arguments, str) else _json_text(arguments)}

    output = item.get("output", rest)
    if isinstance(output, dict) and "image_url" in output:  # a screenshot
        output = [output]
    is_content = isinstance(output, list) and all(isinstance(part, dict) and "type" in part for part in output)
    if not isinstance(output, str) and not is_content:
        output = _json_text(output)
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parse_item(item: Json, source: str) -> Message:
    match item:
        case {"type": "function_call_output", "call_id": str(call_id), "output": str() | list() as output}:
            return Message("tool", _parse_content(output, source), call_id=call_id)
        case {"type": "function_call", "call_id": str(call_id), "name": str(name), "arguments": str(arguments)}:
            return Message("assistant", (*_label(item, source), ToolCall(call_id, name, arguments or "{}")))
        case {"role": "assistant", "content": str() | list() as content}:
            text = _reply_text(content, source)
            return Message("assistant", (*_label(item, source), text) if text.text else ())
        case {"role": "user" | "system" | "developer" as role, "content": str() | list() as content}:
            given = {key: item[key] for key in ("name", "timestamp") if isinstance(item.get(key), str)}
            return Message(role, _parse_content(content, source), **given)
        case {"type": str(kind)} if kind not in ("message", "function_call", "function_call_output"):
            kept = {key: value for key, value in item.items() if value is not None}
            return Message("assistant", (Opaque(source, kept),))
    raise InvalidInput(f"This is not an item of the Responses API: {item!r:.120}")


def _label(item: Json, source: str) -> list[Opaque]:
    fields = {key: item[key] for key in ("id", "phase") if item.get(key)}
    if not fields:
        return []
    return [Opaque(source, {"next": {"type": item.get("type", "message"), **fields}})]


def _reply_text(content: str | list[Json], source: str) -> Text:
    """An assistant's item holds only text when it is sent back, so any other part is described."""
    if isinstance(content, str):
        return Text(content)
    texts = []
    annotations: list[Json] = []
    for given in content:
        part = _parse_part(given, source)
        texts.append(part.text if isinstance(part, Text) else unknown.describe(given))
        if isinstance(given.get("annotations"), list):
            annotations += given["annotations"]
    return Text("".join(texts), extra={_ANNOTATIONS: annotations} if annotations else {})


def _parse_content(content: str | list[Json], source: str) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple(_parse_part(part, source) for part in content)


def _parse_part(part: Json, source: str) -> Part:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return Text(text)
        case {"image_url": str(url)} | {"file_data": str(url)} if decoded := openai.decode_url(url):
            return Media(*decoded, name=part.get("filename"))
        case {"image_url": str(url)}:
            return Media("image/*", url=url)
        case {"file_url": str(url)}:
            return Media("application/pdf", url=url)
        case {}:
            return Opaque(source, part)
    raise InvalidInput(f"A content part is an object with a 'type': {part!r:.120}")


def _dump_content(part: Text | Media | Opaque) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Opaque):
        return part.data
    if part.mime.startswith("image/"):
        return {"type": "input_image", "image_url": openai.as_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": openai.as_url(part)}


def _dump_reply(message: Message) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    label: Json = {}
    for part in message.parts:
        if isinstance(part, Media) or _is_foreign(part):
            continue
        if isinstance(part, Opaque) and is_label(part):
            label = part.data["next"]
            continue
        item = _dump_item(part, has_id=label.get("type") == "message" and "id" in label)
        if label.get("type") == item.get("type"):
            item |= label
        items.append(item)
        label = {}
    return items


def _dump_item(part: Text | ToolCall | Opaque, has_id: bool) -> dict[str, Any]:
    if isinstance(part, Opaque):
        return dict(part.data)
    if isinstance(part, ToolCall):
        return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
    if not has_id:
        return {"type": "message", "role": "assistant", "content": part.text}
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def _without_dangling_reasoning(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenAI refuses reasoning unless an item with an id follows it."""
    kept: list[dict[str, Any]] = []
    for item in reversed(items):
        is_followed = bool(kept) and "id" in kept[-1]
        if item.get("type") != "reasoning" or is_followed:
            kept.append(item)
    return kept[::-1]


def _is_foreign(part: Part) -> bool:
    return isinstance(part, Opaque) and part.source.partition(":")[0] != SOURCE
