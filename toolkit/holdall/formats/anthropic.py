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
from holdall.formats import unknown
from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall

SOURCE = "anthropic"
NOTES = "holdall:anthropic"
"""The key in `extra` for what only this format can hold."""

_SPLIT = "holdall:split"
"""The key in a text's `extra` for the blocks that it was joined from, each with its length in place of its text."""
_ROLES = {"tool": "user", "developer": "system"}


def parse(turns: Iterable[Json], source: str = SOURCE) -> list[Message]:
    """The messages of these turns. A system prompt is a turn whose role is "system"."""
    messages: list[Message] = []
    for turn in turns:
        for place, message in enumerate(_parse_turn(turn, source)):
            joined = place > 0
            if messages and joined != _usually_share_a_turn(messages[-1], message):
                message = _with_notes(message, joined=joined)
            messages.append(message)
    return messages


def dump(messages: Iterable[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    previous = None
    for message in messages:
        notes = message.extra.get(NOTES, {})
        is_result = message.role == "tool"
        if previous and notes.get("joined", _usually_share_a_turn(previous, message)):
            turns[-1]["content"] += [dump_result(message)] if is_result else _dump_blocks(message)
        else:
            content = [dump_result(message)] if is_result else _dump_content(message)
            turns.append({"role": _ROLES.get(message.role, message.role), "content": content, **notes.get("turn", {})})
        previous = message
    return turns


def parse_block(block: Json, source: str = SOURCE) -> Part:
    match block:
        case {"type": "text", "text": str(text), **extra}:
            return Text(text, extra=_as_notes(extra))
        case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(arguments), **extra}:
            return ToolCall(call_id, name, json.dumps(arguments, ensure_ascii=False), _as_notes(extra))
        case {"type": "text"}:
            raise InvalidInput(f"A text block has text as its 'text': {block!r:.120}")
        case {"type": "tool_use"}:
            raise InvalidInput(f"A tool_use block has an 'id', a 'name' and an object as 'input': {block!r:.120}")
        case {"type": "image" | "document" as kind, "source": dict(origin), **extra}:
            media = _parse_media(kind, origin, _as_notes(extra))
            if media and dump_block(media) == block:
                return media
    if not isinstance(block, dict):
        raise InvalidInput(f"A content block is an object with a 'type': {block!r:.120}")
    return Opaque(source, block)


def dump_block(part: Part) -> dict[str, Any] | None:
    """A content block, or None for what another provider wrote."""
    if isinstance(part, Opaque):
        return dict(part.data) if part.source.partition(":")[0] == SOURCE else None
    notes = part.extra.get(NOTES, {})
    if isinstance(part, Text):
        # A text block that was read as OpenAI's, since it looks the same there, has these at the top of `extra`.
        shared = {key: part.extra[key] for key in ("cache_control", "citations") if key in part.extra}
        return {"type": "text", "text": part.text, **shared, **notes}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": as_object(part.arguments), **notes}

    kind = "image" if part.mime.startswith("image/") else "document"
    if part.url:
        return {"type": kind, "source": {"type": "url", "url": part.url}, **notes}
    data = base64.b64encode(part.data).decode()
    return {"type": kind, "source": {"type": "base64", "media_type": part.mime, "data": data}, **notes}


def dump_result(message: Message) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "tool_result", "tool_use_id": message.call_id}
    if message.form != "absent":
        block["content"] = _dump_content(message)
    if message.is_error:
        block["is_error"] = True
    return block | dict(message.extra.get(NOTES, {}).get("result", {}))


def join_texts(blocks: Iterable[Json]) -> list[Json]:
    """A reply's blocks with neighbouring texts as one. Anthropic starts a new block at each end of a citation."""
    joined: list[Json] = []
    for is_text, group in groupby(blocks, _is_text):
        run = list(group)
        if is_text:
            citations = [citation for block in run for citation in block.get("citations") or ()]
            joined.append({"type": "text", "text": "".join(block["text"] for block in run), "citations": citations})
        else:
            joined += run
    return joined


def _parse_turn(turn: Json, source: str) -> list[Message]:
    match turn:
        case {"role": "user" | "assistant" | "system" as role, "content": str() | list() as content, **extra}:
            first, *rest = _split_turn(role, content, source)
            return [_with_notes(first, turn=extra) if extra else first, *rest]
    raise InvalidInput(f"An Anthropic message has the 'role' user or assistant, and 'content': {turn!r:.120}")


def _split_turn(role: str, content: str | list[Json], source: str) -> list[Message]:
    """Each tool result is a message of its own."""
    if isinstance(content, str) or not content:
        return [_message(role, content, source)]
    messages: list[Message] = []
    for is_result, blocks in groupby(content, _is_result):
        if not is_result:
            messages.append(_message(role, list(blocks), source))
        elif role == "user":
            messages += [_parse_result(block) for block in blocks]
        else:
            raise InvalidInput(f"A tool_result block belongs in a user message, but the role here is {role}.")
    return messages


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _parse_result(block: Json) -> Message:
    content = block.get("content")
    if not isinstance(block.get("tool_use_id"), str) or not isinstance(content, str | list | None):
        raise InvalidInput(f"A tool_result block has a 'tool_use_id', and text or blocks as 'content': {block!r:.120}")
    is_error = block.get("is_error") is True
    message = replace(_message("tool", content, SOURCE), call_id=block["tool_use_id"], is_error=is_error)

    unused = {key: value for key, value in block.items() if key not in ("type", "tool_use_id")}
    if content is not None:
        del unused["content"]
    if is_error:
        del unused["is_error"]
    return _with_notes(message, result=unused) if unused else message


def _parse_media(kind: str, origin: Json, extra: Json) -> Media | None:
    match origin:
        case {"type": "base64", "media_type": str(mime), "data": str(data)}:
            with suppress(ValueError):
                return Media(mime, base64.b64decode(data), extra=extra)
        case {"type": "url", "url": str(url)}:
            return Media("image/*" if kind == "image" else "application/pdf", url=url, extra=extra)
    return None


def _message(role: Any, content: str | list[Json] | None, source: str) -> Message:
    if content is None:
        return Message(role, form="absent")
    if isinstance(content, str):
        return Message(role, (Text(content),))

    parts: list[Part] = []
    for is_text, group in groupby(content, _is_text):
        run = list(group)
        if is_text and len(run) > 1 and any(block.get("citations") for block in run):
            split = [{**block, "text": len(block["text"])} for block in run]
            parts.append(Text("".join(block["text"] for block in run), extra={_SPLIT: split}))
        else:
            parts += [parse_block(block, source) for block in run]
    # Without this mark, `dump` writes texts alone as one string, and leaves out an empty one.
    texts = [part.text for part in parts if isinstance(part, Text)]
    needs_mark = len(texts) == len(parts) or "" in texts or any(_SPLIT in _extra(part) for part in parts)
    return Message(role, tuple(parts), form="list" if needs_mark else None)


def _dump_content(message: Message) -> str | list[dict[str, Any]]:
    blocks = _dump_blocks(message)
    if message.form == "list" or any(block.get("type") != "text" for block in blocks):
        return blocks
    return "\n".join(block["text"] for block in blocks)


def _dump_blocks(message: Message) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = []
    for part in message.parts:
        if unknown.describes(part) == SOURCE:
            continue
        if isinstance(part, Text) and (split := _split_again(part)):
            blocks += split
        elif (block := dump_block(part)) is not None:
            blocks.append(block)
    if message.form == "list":
        return blocks
    return [block for block in blocks if block.get("text") != ""]


def _split_again(text: Text) -> list[dict[str, Any]]:
    """The blocks that a cited text was joined from. There are none if it was edited or masked since."""
    blocks = []
    start = 0
    for block in text.extra.get(_SPLIT, ()):
        end = start + block["text"]
        blocks.append({**block, "text": text.text[start:end]})
        start = end
    return blocks if start == len(text.text) else []


def _extra(part: Part) -> Json:
    return {} if isinstance(part, Opaque) else part.extra


def _usually_share_a_turn(previous: Message, message: Message) -> bool:
    return previous.role == message.role == "tool"


def _with_notes(message: Message, **notes: object) -> Message:
    return replace(message, extra={NOTES: {**message.extra.get(NOTES, {}), **notes}})


def _as_notes(unused: Json) -> Json:
    return {NOTES: unused} if unused else {}
