"""What the wire formats share. A request is put together from bytes, so that each message is serialised once."""

import json
import os
import weakref
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from holdall.messages import Json, Message, Part, Text, ToolCall, sendable
from holdall.models.repairs import digest
from holdall.request import Request, ToolSpec

T = TypeVar("T")

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/*"})
PDF = "application/pdf"
ATTACHED = "(See the attachment below.)"

_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Piece(NamedTuple):
    """One message on the wire, as JSON values joined by commas."""

    role: str
    items: bytes
    after: bytes = b""
    """What goes in a user turn after the last tool result of the round."""


Turn = tuple[str, list[bytes]]
"""A role, and the items of neighbouring messages that have it. A request has hundreds, so this is a plain tuple."""


class MessageMap(Generic[T]):
    """Values for messages, by identity. A value is dropped with its message, and none goes to another process."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[T, weakref.ref[Message]]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def get(self, message: Message) -> T | None:
        entry = self._entries.get(id(message))
        return entry[0] if entry else None

    def put(self, message: Message, value: T) -> None:
        entries = self._entries
        key = id(message)
        entries[key] = value, weakref.ref(message, lambda _: entries.pop(key, None))

    def discard(self, message: Message) -> None:
        self._entries.pop(id(message), None)


def encode(value: object) -> bytes:
    text = _encoder.encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return sendable(text).encode()


def items(values: Iterable[object]) -> bytes:
    return b",".join(map(encode, values))


def members(fields: Json) -> bytes:
    """An object without its braces, and without the fields that are None."""
    return encode(without_none(fields))[1:-1]


def without_none(fields: Json | None) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if value is not None}


def turns(pieces: Iterable[Piece]) -> list[Turn]:
    found: list[Turn] = []
    last_role = ""
    attached: list[bytes] = []
    for role, data, after in pieces:
        if role == last_role:
            found[-1][1].append(data)
        else:
            if attached:
                found.append(("user", attached))
                attached = []
            found.append((role, [data]))
            last_role = role
        if after:
            attached.append(after)
    if attached:
        found.append(("user", attached))
    return found


def turn_objects(found: Iterable[Turn], content_field: bytes) -> list[bytes]:
    return [b'{"role":"%b","%b":[%b]}' % (role.encode(), content_field, b",".join(parts)) for role, parts in found]


def new_call(call_id: str | None, name: str | None, arguments: Any) -> ToolCall:
    """A call from a reply. Some servers give it no id, and some give its arguments as an object."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(str(call_id or f"call_{os.urandom(8).hex()}"), name or "", arguments or "{}")


def declare(tool: ToolSpec, schema_field: str) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description or tool.name, schema_field: tool.parameters}


def functions(tools: Iterable[ToolSpec]) -> list[Json] | None:
    """Tools as Chat Completions and Ollama declare them."""
    return [{"type": "function", "function": declare(tool, "parameters")} for tool in tools] or None


def tool_choice(request: Request, forbidding: object) -> dict[str, Any]:
    """What overrides the user's settings for tools, when there are none or none may be called."""
    if not request.tools:
        return {"tool_choice": None, "parallel_tool_calls": None}
    if not request.use_tools:
        return {"tool_choice": forbidding}
    return {}


@lru_cache(maxsize=32)
def system_messages(sections: tuple[str, ...]) -> tuple[bytes, ...]:
    """The system prompt as one message, or as none."""
    text = "\n\n".join(section for section in sections if section.strip())
    if not text:
        return ()
    return (encode({"role": "system", "content": text}),)


def attachments(result: Message) -> list[Part]:
    """A tool result's media with a label, for the formats whose results hold only text."""
    if not result.media:
        return []
    return [Text(f"Attached to the result of {result.call_id}:"), *result.media]


def cache_key(request: Request) -> str | None:
    """A digest: it is short enough, and tells the provider nothing about the workspace."""
    return digest(request.cache_key, 24) if request.cache_key else None
