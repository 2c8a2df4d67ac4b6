"""OpenAI's Chat Completions messages. `dump(parse(d)) == d`, unknown keys included."""

import base64
import re
from typing import Any, Literal, get_args

from holdall.errors import InvalidInput
from holdall.formats import unknown
from holdall.messages import Json, Media, Message, Opaque, Part, Role, Text, ToolCall

SOURCE = "openai-chat"

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,")
_URL_FIELDS = {"image_url": "url", "file": "file_data"}
"""Each type of media part, and the field inside it that holds the URL."""


def parse(data: Json) -> Message:
    if not isinstance(data, dict) or data.get("role") not in get_args(Role):
        raise InvalidInput(f"A message is an object whose 'role' is one of {', '.join(get_args(Role))}: {data!r:.120}")
    extra = dict(data)
    parts = _parse_content(extra.pop("content", None))
    if not isinstance(extra.get("tool_calls"), list | None):
        raise InvalidInput(f"A message's 'tool_calls' is a list: {extra['tool_calls']!r:.120}")
    if extra.get("tool_calls"):
        parts += [_parse_call(call) for call in extra.pop("tool_calls")]
    return Message(
        role=extra.pop("role"),
        parts=tuple(parts),
        name=_take_text(extra, "name"),
        timestamp=_take_text(extra, "timestamp"),
        call_id=_take_text(extra, "tool_call_id"),
        form=_form(data),
        extra=extra,
    )


def dump(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {"role": message.role}
    if message.form != "absent":
        data["content"] = _dump_content(message)
    if message.calls:
        data["tool_calls"] = [_dump_call(call) for call in message.calls]
    optional = {"tool_call_id": message.call_id, "name": message.name, "timestamp": message.timestamp}
    data |= {key: value for key, value in optional.items() if value is not None}
    return data | _imported(message.extra)


def parse_part(part: Json) -> Part:
    match part:
        case {"type": "text", "text": str(text), **unused}:
            return Text(text, extra=unused)
        case {"type": "input_text" | "output_text" as kind, "text": str(text), **unused}:  # the Responses API's words
            return Text(text, extra={"type": kind, **unused})
        case {"type": "image_url", "image_url": {"url": str(url), **inner}}:
            extra = {**part, "image_url": inner}
            if decoded := decode_url(url):
                return Media(*decoded, extra=extra)
            return Media("image/*", url=url or None, extra=extra)
        case {"type": "file", "file": {"file_data": str(url), **inner}} if decoded := decode_url(url):
            return Media(*decoded, name=_take_text(inner, "filename"), extra={**part, "file": inner})
        case {}:
            return Opaque(SOURCE, part)
    raise InvalidInput(f"A content part is an object with a 'type': {part!r:.120}")


def dump_part(part: Part) -> dict[str, Any] | None:
    """A content part, or None for what this format does not hold as content."""
    match part:
        case Text():
            return {"type": "text", "text": part.text, **_imported(part.extra)}
        case Media():
            return _dump_media(part)
        case Opaque() if part.source == SOURCE:
            return dict(part.data)
    return None


def decode_url(url: str) -> tuple[str, bytes] | None:
    """The type and bytes of a data URL, if encoding them again gives the same URL."""
    head = _DATA_URL.match(url)
    if head is None:
        return None
    encoded = url[head.end() :]
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return None
    return (head[1], data) if base64.b64encode(data).decode() == encoded else None


def as_url(media: Media) -> str:
    return media.url or f"data:{media.mime};base64,{base64.b64encode(media.data).decode()}"


def _parse_content(content: object) -> list[Part]:
    if content is None:
        return []
    if isinstance(content, str):
        return [Text(content)]
    if isinstance(content, list):
        return [parse_part(part) for part in content]
    raise InvalidInput(f"A message's 'content' is text, a list of parts or null: {content!r:.120}")


def _form(data: Json) -> Literal["list", "absent"] | None:
    if "content" not in data:
        return "absent"
    return "list" if isinstance(data["content"], list) else None


def _dump_content(message: Message) -> str | list[dict[str, Any]] | None:
    parts = [dump_part(part) for part in message.parts if unknown.describes(part) != SOURCE]
    content = [part for part in parts if part is not None]
    if message.form == "list" or any(part.get("type") != "text" for part in content):
        return content
    if not content:
        return None
    return "\n".join(part["text"] for part in content if part["text"])


def _dump_media(media: Media) -> dict[str, Any]:
    kind = str(media.extra.get("type"))
    if kind not in _URL_FIELDS:
        kind = "image_url" if media.mime.startswith("image/") else "file"
    inner = {_URL_FIELDS[kind]: as_url(media)}
    if kind == "file" and media.name is not None:
        inner["filename"] = media.name
    return {**_imported(media.extra), "type": kind, kind: {**inner, **_nested(media.extra, kind)}}


def _parse_call(call: Json) -> ToolCall:
    match call:
        case {"function": {"name": str(name), "arguments": str(arguments), **inner}, "id": str(call_id), **extra}:
            # The usual type is not kept. None stands for a call that had no type at all.
            if extra.setdefault("type", None) == "function":
                del extra["type"]
            if inner:
                extra["function"] = inner
            return ToolCall(call_id, name, arguments, extra)
    raise InvalidInput(f"A tool call has an 'id', and a 'function' with 'name' and 'arguments' as text: {call!r:.120}")


def _dump_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments, **_nested(call.extra, "function")}
    data = {"id": call.id, "type": "function", **_imported(call.extra), "function": function}
    if data["type"] is None:
        del data["type"]
    return data


def _nested(extra: Json, key: str) -> Json:
    inner = extra.get(key)
    return inner if isinstance(inner, dict) else {}


def _imported(extra: Json) -> dict[str, Any]:
    """The keys that came with an import, without Holdall's own notes."""
    return {key: value for key, value in extra.items() if not key.startswith("holdall:")}


def _take_text(data: dict[Any, Any], key: str) -> str | None:
    return data.pop(key) if isinstance(data.get(key), str) else None
