"""Imported content that Holdall does not understand. It is kept as it is, with a description that can be read."""

import json
import re
from dataclasses import replace

from holdall.messages import Json, Message, Opaque, Part, Text

LONGEST_CODE = 200
"""A longer string with no space in it is encoded data, and a description gives only its length."""

_DESCRIBES = "holdall:describes"
_MACHINERY = r"thinking|reasoning|compaction|fallback"
"""The types of a reply's blocks that are the provider's own work, and were never meant to be read."""
_HOSTED_TOOLS = r"_call$|_tool_use$|_tool_result$|^mcp_"
"""The types of the calls that a provider runs itself. They are described only if the reply is otherwise blank."""
_BOOKKEEPING = r"holdall:|(id|type|model|status|usage|metadata|stop_\w+|finish_reason|reasoning\w*|\w+_(id|at))$"
"""The fields of a message that never hold what was said."""


def described(message: Message, source: str) -> Message:
    """`message` with a description of whatever would otherwise be blank in a history, a search or a request."""
    is_blank = not (message.text or message.media or message.calls)
    parts: list[Part] = []
    for part in message.parts:
        parts.append(part)
        if isinstance(part, Opaque) and not _is_machinery(part, message, is_blank):
            parts.append(_description(part.data, source))

    if is_blank:
        fields = {key: value for key, value in message.extra.items() if value and not re.match(_BOOKKEEPING, key)}
        if fields:
            parts.append(_description(fields, source))
    return message if len(parts) == len(message.parts) else replace(message, parts=tuple(parts))


def describes(part: Part) -> str | None:
    """The format of the content that this part describes. An export in that format has the content itself."""
    return part.extra.get(_DESCRIBES) if isinstance(part, Text) else None


def describe(content: object) -> str:
    return f"[Content that Holdall does not read: {json.dumps(_abridged(content), ensure_ascii=False)}]"


def _description(content: Json, source: str) -> Text:
    return Text(describe(content), extra={_DESCRIBES: source})


def _is_machinery(part: Opaque, message: Message, is_blank: bool) -> bool:
    if message.role != "assistant":
        return False
    kind = str(part.data.get("type"))
    if re.search(_HOSTED_TOOLS, kind):
        return not is_blank
    return list(part.data) == ["next"] or re.search(_MACHINERY, kind) is not None


def _abridged(value: object) -> object:
    if isinstance(value, dict):
        return {key: _abridged(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_abridged(inner) for inner in value]
    if isinstance(value, str) and len(value) > LONGEST_CODE and value.isascii() and " " not in value:
        return f"({len(value):,} characters)"
    return value
