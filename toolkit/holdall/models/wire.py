"""What every wire format needs: messages in a shape that no provider refuses, and JSON put together from bytes."""

import json
import re
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall, sendable
from holdall.request import Request, ToolSpec

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/*"})
PDF = "application/pdf"
ATTACHED = "(See the attachment below.)"


class Piece(NamedTuple):
    """One message on the wire, as JSON values joined by commas."""

    role: str
    items: bytes
    after: bytes = b""
    """What goes in a user turn after the last tool result of the round."""


def encode(value: object) -> bytes:
    return sendable(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def items(values: Iterable[object]) -> bytes:
    return b",".join(map(encode, values))


def members(fields: Json) -> bytes:
    """An object without its braces, and without the fields that are None."""
    return encode({name: value for name, value in fields.items() if value is not None})[1:-1]


def runs(pieces: Iterable[Piece]) -> list[tuple[str, list[bytes]]]:
    """Neighbours with the same role, together."""
    found: list[tuple[str, list[bytes]]] = []
    last, run, waiting = "", list[bytes](), list[bytes]()
    for role, data, after in pieces:
        if role != last:
            if waiting:
                found.append(("user", waiting))
                waiting = []
            found.append((last := role, run := []))
        run.append(data)
        if after:
            waiting.append(after)
    return [*found, ("user", waiting)] if waiting else found


def join_turns(field: bytes, inner: bytes, found: Iterable[tuple[str, list[bytes]]]) -> bytes:
    objects = [b'{"role":"%b","%b":[%b]}' % (role.encode(), inner, b",".join(parts)) for role, parts in found]
    return b'"%b":[%b]' % (field, b",".join(objects))


def tidy(message: Message, sources: Collection[str], mimes: Collection[str], ids: str, system: bool) -> Message:
    """`message` without blank text, foreign blocks, media not in `mimes`, or ids that do not match `ids`.

    Without `system`, a system or developer message becomes a marked user message.
    """
    parts: list[Part] = []
    for part in message.parts:
        match part:
            case Text(text) if not text.strip():
                continue
            case Opaque(source, data) if source not in sources:
                if message.role == "assistant":
                    continue
                part = Text(f"[A part of type {data.get('type')} cannot be shown here.]")
            case Media(mime) if mime not in mimes or message.role not in ("user", "tool"):
                part = Text(f"[{part.path or part.name or part.url or 'A file'} ({mime}) cannot be shown here.]")
            case ToolCall(id_, name, arguments):
                part = ToolCall(_legal(id_, ids), legal_name(name), _object_text(arguments))
        parts.append(part)
    if all(isinstance(part, Opaque) for part in parts) and (message.role == "assistant" or not parts):
        parts = [Text("(empty)")]  # reasoning that led to nothing is refused too
    role, speaker = message.role, message.name if message.role == "user" else None
    if role in ("system", "developer") and not system:
        role, speaker = "user", f"[{role} message]"
    if speaker:
        parts[:1] = [Text(f"{speaker}: {parts[0].text}")] if isinstance(parts[0], Text) else [Text(speaker), parts[0]]
    return replace(message, role=role, parts=tuple(parts), call_id=_legal(message.call_id or "", ids))


def legal_name(name: str) -> str:
    """A model may have made up a tool's name, and a provider refuses even to be told about an odd one."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def new_call(id_: str | None, name: str | None, arguments: Any) -> ToolCall:
    """A call from a reply. Some servers give it no id, and some give its arguments as an object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(id_ or f"call_{uuid.uuid4().hex[:16]}", name or "", text or "{}")


def declare(tool: ToolSpec, schema_field: str) -> dict[str, Any]:
    """A tool without what the providers refuse: a choice at the top of its schema, or an array with no `items`."""
    schema = json.loads(encode(tool.parameters), object_hook=lambda s: {"items": {}} | s if _is_array(s) else s)
    properties: dict[str, Any] = {}
    for choice in (
        choice for key in ("allOf", "anyOf", "oneOf") for choice in schema.pop(key, ()) if isinstance(choice, dict)
    ):
        choice = schema.get("$defs", {}).get(choice.get("$ref", "").rpartition("/")[2], choice)
        for name, kind in choice.get("properties", {}).items():
            properties[name] = kind if properties.get(name, kind) == kind else {"anyOf": [properties[name], kind]}
    schema |= {"type": "object", "properties": properties | (schema.get("properties") or {})}
    return {"name": tool.name, "description": tool.description or tool.name, schema_field: schema}


def _is_array(schema: Json) -> bool:
    return schema.get("type") == "array" and "items" not in schema


def tool_choice(request: Request, none: object) -> dict[str, Any]:
    """What overrides the user's settings for tools, when there are none or none may be called."""
    if not request.tools:
        return {"tool_choice": None, "parallel_tool_calls": None}
    return {} if request.use_tools else {"tool_choice": none}


def functions(tools: Iterable[ToolSpec]) -> list[Json] | None:
    return [{"type": "function", "function": declare(tool, "parameters")} for tool in tools] or None


@lru_cache(maxsize=32)
def system_message(sections: tuple[str, ...]) -> tuple[bytes, ...]:
    """The system prompt as one message, or as none."""
    text = "\n\n".join(filter(str.strip, sections))
    return (encode({"role": "system", "content": text}),) if text else ()


def attachments(result: Message) -> list[Part]:
    """A tool result's media with a label, for the formats whose results hold only text."""
    return [Text(f"Attached to the result of {result.call_id}:"), *result.media] if result.media else []


def cache_key(key: str | None) -> str | None:
    """A digest: it is short enough, and tells the provider nothing about the workspace."""
    return key and _digest(key)


def _digest(text: str) -> str:
    return sha256(ascii(text).encode()).hexdigest()[:24]


def _legal(id_: str, pattern: str) -> str:
    return id_ if re.fullmatch(pattern, id_) else _digest(id_)[:9]  # the one length that Mistral takes


def _object_text(arguments: str) -> str:
    """The model's own spelling where it is valid, since servers cache it."""
    value = as_object(arguments)
    with suppress(ValueError, RecursionError):
        if json.loads(arguments) == value:
            return arguments
    return json.dumps(value, ensure_ascii=False)
