"""OpenAI's Chat Completions messages. `dump(parse(d)) == d`, unknown keys included."""

import base64
import re
from typing import Any, get_args

from holdall.errors import InvalidInput
from holdall.messages import Json, Media, Message, Opaque, Part, Role, Text, ToolCall

SOURCE = "openai-chat"
NOTES = "holdall:anthropic"
"""The key in `extra` for what only Anthropic's format can hold."""

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,")
_MEDIA_KEYS = {"image_url": "url", "file": "file_data"}


def parse(data: Json) -> Message:
    if not isinstance(data, dict) or data.get("role") not in get_args(Role):
        raise InvalidInput(f"A message is an object whose 'role' is one of {', '.join(get_args(Role))}: {data!r:.120}")
    extra = dict(data)
    content = extra.pop("content", None)
    if not isinstance(content, str | list | None):
        raise InvalidInput(f"A message's 'content' is text, a list of parts or null: {content!r:.120}")
    parts: list[Part] = [Text(content)] if isinstance(content, str) else [_parse_part(part) for part in content or ()]
    if not isinstance(extra.get("tool_calls"), list | None):
        raise InvalidInput(f"A message's 'tool_calls' is a list: {extra['tool_calls']!r:.120}")
    if extra.get("tool_calls"):
        parts += map(_parse_call, extra.pop("tool_calls"))
    return Message(
        role=extra.pop("role"),
        parts=tuple(parts),
        name=_take_text(extra, "name"),
        timestamp=_take_text(extra, "timestamp"),
        call_id=_take_text(extra, "tool_call_id"),
        form="list" if isinstance(content, list) else None if "content" in data else "absent",
        extra=extra,
    )


def dump(message: Message) -> dict[str, Any]:
    content = [dumped for part in message.parts if (dumped := dump_part(part)) is not None]
    data: dict[str, Any] = {"role": message.role}
    if message.form != "absent":
        plain = message.form is None and all(part.get("type") == "text" for part in content)
        data["content"] = content if not plain else message.text if content else None
    if calls := message.calls:
        data["tool_calls"] = [_dump_call(call) for call in calls]
    optional = {"tool_call_id": message.call_id, "name": message.name, "timestamp": message.timestamp}
    return {**data, **{key: value for key, value in optional.items() if value is not None}, **_own(message.extra)}


def dump_part(part: Part) -> dict[str, Any] | None:
    """A content part, or None for what this format does not hold as content."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **_own(part.extra)}
    if isinstance(part, Media):
        if (kind := str(part.extra.get("type"))) not in _MEDIA_KEYS:
            kind = "image_url" if part.mime.startswith("image/") else "file"
        inner = {_MEDIA_KEYS[kind]: part.url or f"data:{part.mime};base64,{base64.b64encode(part.data).decode()}"}
        if kind == "file" and part.name is not None:
            inner["filename"] = part.name
        return {**_own(part.extra), "type": kind, kind: {**inner, **_nested(part.extra, kind)}}
    return dict(part.data) if isinstance(part, Opaque) and part.source == SOURCE else None


def _parse_part(part: Json) -> Part:
    match part:
        case {"type": "text", "text": str(text), **extra}:
            return Text(text, extra=extra)
        case {"type": "image_url", "image_url": {"url": str(url), **inner}}:
            data = decode_url(url)
            mime, content = data or ("image/*", b"")
            return Media(mime, content, url=None if data or not url else url, extra={**part, "image_url": inner})
        case {"type": "file", "file": {"file_data": str(url), **inner}} if data := decode_url(url):
            return Media(*data, name=_take_text(inner, "filename"), extra={**part, "file": inner})
        case {}:
            return Opaque(SOURCE, part)
    raise InvalidInput(f"A content part is an object with a 'type': {part!r:.120}")


def decode_url(url: str) -> tuple[str, bytes] | None:
    """The type and bytes of a data URL, if encoding them again gives the same URL."""
    if not (head := _DATA_URL.match(url)):
        return None
    try:
        data = base64.b64decode(url[head.end() :])
    except ValueError:
        return None
    return (head[1], data) if base64.b64encode(data).decode() == url[head.end() :] else None


def _parse_call(call: Json) -> ToolCall:
    match call:
        case {"function": {"name": str(name), "arguments": str(arguments), **inner}, "id": str(id_), **extra}:
            if extra.setdefault("type", None) == "function":  # None stands for a missing key
                del extra["type"]
            return ToolCall(id_, name, arguments, {**extra, "function": inner} if inner else extra)
    raise InvalidInput(f"A tool call has an 'id', and a 'function' with 'name' and 'arguments' as text: {call!r:.120}")


def _dump_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments, **_nested(call.extra, "function")}
    data = {"id": call.id, "type": "function", **_own(call.extra), "function": function}
    if data["type"] is None:
        del data["type"]
    return data


def _nested(extra: Json, key: str) -> Json:
    return inner if isinstance(inner := extra.get(key), dict) else {}


def _own(extra: Json) -> Json:
    return {key: value for key, value in extra.items() if not key.startswith("holdall:")}


def _take_text(data: dict[Any, Any], key: str) -> str | None:
    return data.pop(key) if isinstance(data.get(key), str) else None
