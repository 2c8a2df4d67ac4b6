"""Anthropic's messages. `dump(parse(turns)) == turns`, unknown keys included.

One turn may hold several tool results and text, and so become several messages. What it takes to spell them the same
way again is kept in `extra[NOTES]`.
"""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from holdall.errors import InvalidInput
from holdall.formats.arguments import as_object
from holdall.formats.openai import NOTES
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall

SOURCE = "anthropic"


def parse(turns: Iterable[Json], source: str = SOURCE) -> list[Message]:
    """The messages of these turns. A system prompt is a turn whose role is "system"."""
    messages: list[Message] = []
    for turn in turns:
        first, *rest = _parse_turn(turn, source)
        if messages and _joins(messages[-1], first):
            first = _note(first, joined=False)
        for message in rest:
            messages.append(first)
            first = message if _joins(first, message) else _note(message, joined=True)
        messages.append(first)
    return messages


def dump(messages: Iterable[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    previous = None
    for message in messages:
        notes = message.extra.get(NOTES, {})
        if previous and notes.get("joined", _joins(previous, message)):
            turns[-1]["content"] += [dump_result(message)] if message.role == "tool" else _blocks(message)
        else:
            role = {"tool": "user", "developer": "system"}.get(message.role, message.role)
            content = [dump_result(message)] if message.role == "tool" else _content(message)
            turns.append({"role": role, "content": content, **notes.get("turn", {})})
        previous = message
    return turns


def parse_block(block: Json, source: str = SOURCE) -> Part:
    match block:
        case {"type": "text", "text": str(text), **extra}:
            return Text(text, extra=_kept(extra))
        case {"type": "tool_use", "id": str(id_), "name": str(name), "input": dict(arguments), **extra}:
            return ToolCall(id_, name, json.dumps(arguments, ensure_ascii=False), _kept(extra))
        case {"type": "text"}:
            raise InvalidInput(f"A text block has text as its 'text': {block!r:.120}")
        case {"type": "tool_use"}:
            raise InvalidInput(f"A tool_use block has an 'id', a 'name' and an object as 'input': {block!r:.120}")
        case {"type": "image" | "document" as kind, "source": dict(origin), **extra}:
            media = _parse_media(kind, origin, _kept(extra))
            if media and dump_block(media) == block:
                return media
    if not isinstance(block, dict):
        raise InvalidInput(f"A content block is an object with a 'type': {block!r:.120}")
    return Opaque(source, block)


def dump_block(part: Part) -> dict[str, Any] | None:
    """A content block, or None for what another provider wrote."""
    if isinstance(part, Opaque):
        return dict(part.data) if part.source.partition(":")[0] == SOURCE else None
    extra = part.extra.get(NOTES, {})
    if isinstance(part, Text):
        shared = {key: part.extra[key] for key in ("cache_control", "citations") if key in part.extra}
        return {"type": "text", "text": part.text, **shared, **extra}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": as_object(part.arguments), **extra}
    origin = {"type": "base64", "media_type": part.mime, "data": base64.b64encode(part.data).decode()}
    kind = "image" if part.mime.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "url", "url": part.url} if part.url else origin, **extra}


def dump_result(message: Message) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "tool_result", "tool_use_id": message.call_id}
    if message.form != "absent":
        block["content"] = _content(message)
    if message.is_error:
        block["is_error"] = True
    return block | dict(message.extra.get(NOTES, {}).get("result", {}))


def _parse_turn(turn: Json, source: str) -> list[Message]:
    match turn:
        case {"role": "user" | "assistant" | "system" as role, "content": str() | list() as content, **extra}:
            messages: list[Message] = []
            for is_result, group in groupby(content if isinstance(content, list) else (), _is_result):
                if is_result and role != "user":
                    raise InvalidInput(f"A tool_result block belongs in a user message, but the role here is {role}.")
                blocks = list(group)
                messages += map(_parse_result, blocks) if is_result else [_message(role, blocks, source)]
            first, *rest = messages or [_message(role, content, source)]
            return [_note(first, turn=extra) if extra else first, *rest]
    raise InvalidInput(f"An Anthropic message has the 'role' user or assistant, and 'content': {turn!r:.120}")


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _parse_result(block: Json) -> Message:
    extra = {key: value for key, value in block.items() if key not in ("type", "tool_use_id")}
    content = extra.pop("content") if isinstance(extra.get("content"), str | list) else None
    if not isinstance(block.get("tool_use_id"), str) or extra.get("content") is not None:
        raise InvalidInput(f"A tool_result block has a 'tool_use_id', and text or blocks as 'content': {block!r:.120}")
    is_error = extra.get("is_error") is True and extra.pop("is_error")
    message = replace(_message("tool", content, SOURCE), call_id=block["tool_use_id"], is_error=is_error)
    return _note(message, result=extra) if extra else message


def _parse_media(kind: str, origin: Json, extra: Json) -> Media | None:
    match origin:
        case {"type": "base64", "media_type": str(mime), "data": str(data)}:
            with suppress(ValueError):
                return Media(mime, base64.b64decode(data), extra=extra)
        case {"type": "url", "url": str(url)}:
            return Media("image/*" if kind == "image" else "application/pdf", url=url, extra=extra)
    return None


def _message(role: Any, content: str | list[Json] | None, source: str) -> Message:
    if isinstance(content, list):
        parts = tuple(parse_block(block, source) for block in content)
        texts = [part.text for part in parts if isinstance(part, Text)]
        return Message(role, parts, form="list" if len(texts) == len(parts) or "" in texts else None)
    return Message(role, form="absent") if content is None else Message(role, (Text(content),))


def _content(message: Message) -> str | list[dict[str, Any]]:
    blocks = _blocks(message)
    return message.text if message.form != "list" and all(b.get("type") == "text" for b in blocks) else blocks


def _blocks(message: Message) -> list[dict[str, Any]]:
    blocks = [block for part in message.parts if (block := dump_block(part)) is not None]
    return blocks if message.form == "list" else [block for block in blocks if block.get("text") != ""]


def _joins(previous: Message, message: Message) -> bool:
    """Whether these two usually share a turn."""
    return previous.role == message.role == "tool"


def _note(message: Message, **notes: object) -> Message:
    return replace(message, extra={NOTES: {**message.extra.get(NOTES, {}), **notes}})


def _kept(extra: Json) -> Json:
    return {NOTES: extra} if extra else {}
