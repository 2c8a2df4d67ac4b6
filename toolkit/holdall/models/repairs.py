"""Turn a message from any history into one that a given provider accepts."""

import json
import re
from dataclasses import dataclass, replace
from hashlib import sha256

from holdall.formats import unknown
from holdall.formats.arguments import as_object, parse_object
from holdall.messages import Media, Message, Opaque, Part, Text, ToolCall
from holdall.request import Request, ToolSpec

SHORT_ID_LENGTH = 9
"""The one length of call id that Mistral takes. Every other provider takes it too."""
SHORT_ID = rf"[A-Za-z0-9]{{{SHORT_ID_LENGTH}}}"
PAUSED = "holdall:paused"
"""The key in `Message.extra` that marks a reply which the provider paused."""


@dataclass(frozen=True, slots=True)
class Accepts:
    """What a provider accepts in a message."""

    sources: tuple[str, ...]
    """Whose reasoning and other opaque parts it understands."""
    mimes: frozenset[str]
    id_pattern: str
    system_messages: bool
    """Whether a system or developer message may stand in the middle of a conversation."""


def repaired(message: Message, accepts: Accepts) -> Message:
    parts: list[Part] = []
    for part in _each_once(message.parts, accepts):
        if fixed := _repaired_part(part, message.role, accepts):
            parts.append(fixed)
    only_reasoning = message.role == "assistant" and all(isinstance(part, Opaque) for part in parts)
    if not parts or (only_reasoning and not is_paused(message)):
        parts = [Text("(empty)")]

    role = message.role
    if role == "user" and message.name:
        parts = _with_speaker(message.name, parts)
    elif role in ("system", "developer") and not accepts.system_messages:
        parts = _with_speaker(f"[{role} message]", parts)
        role = "user"
    call_id = _legal_id(message.call_id or "", accepts.id_pattern)
    return Message(role, tuple(parts), call_id=call_id, is_error=message.is_error)


def with_called_tools(request: Request) -> Request:
    """The request with a stand-in declared for each tool that was called in it, but is not on offer."""
    called = {legal_name(call.name) for message in request.messages for call in message.calls}
    missing = sorted(called - {tool.name for tool in request.tools})
    if not missing:
        return request
    stand_ins = [ToolSpec(name, "Called earlier in this conversation.", {}) for name in missing]
    return replace(request, tools=(*request.tools, *stand_ins), use_tools=request.use_tools and bool(request.tools))


def is_paused(message: Message) -> bool:
    """Whether the provider paused this reply. It goes on when it is sent the conversation with this reply last."""
    return bool(message.extra.get(PAUSED))


def cannot_show(media: Media) -> str:
    return f"[{media.path or media.name or media.url or 'A file'} ({media.mime}) cannot be shown here.]"


def legal_name(name: str) -> str:
    """A model may have made up a tool's name, and a provider refuses even to be told about an odd one."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def digest(text: str, length: int) -> str:
    return sha256(ascii(text).encode()).hexdigest()[:length]


def _each_once(parts: tuple[Part, ...], accepts: Accepts) -> list[Part]:
    """An import describes the parts that Holdall cannot read. Send the part where it is understood, or else that."""
    kept: list[Part] = []
    for part in parts:
        previous = kept[-1] if kept else None
        if not (unknown.describes(part) and isinstance(previous, Opaque)):
            kept.append(part)
        elif previous.source not in accepts.sources:
            kept[-1] = part
    return kept


def _repaired_part(part: Part, role: str, accepts: Accepts) -> Part | None:
    match part:
        case Text() if not part.text.strip():
            return None
        case Opaque() if part.source not in accepts.sources:
            if role == "assistant":
                return None
            return Text(f"[A part of type {part.data.get('type')} cannot be shown here.]")
        case Media() if part.mime not in accepts.mimes or role not in ("user", "tool"):
            return Text(cannot_show(part))
        case ToolCall():
            return ToolCall(_legal_id(part.id, accepts.id_pattern), legal_name(part.name), _object_text(part.arguments))
    return part


def _with_speaker(speaker: str, parts: list[Part]) -> list[Part]:
    first, *rest = parts
    if isinstance(first, Text):
        return [Text(f"{speaker}: {first.text}"), *rest]
    return [Text(speaker), *parts]


def _legal_id(call_id: str, pattern: str) -> str:
    return call_id if re.fullmatch(pattern, call_id) else digest(call_id, SHORT_ID_LENGTH)


def _object_text(arguments: str) -> str:
    """Arguments as a JSON object. The model's own spelling is kept where it is valid, since servers cache it."""
    if parse_object(arguments) is not None:
        return arguments
    return json.dumps(as_object(arguments), ensure_ascii=False)
