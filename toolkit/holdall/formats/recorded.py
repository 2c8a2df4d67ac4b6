"""Conversations as people keep them in files."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from holdall.errors import InvalidInput
from holdall.formats import anthropic, openai, responses, unknown
from holdall.messages import Message

FORMATS = ("openai", "anthropic")
"""What `dump_conversation` writes."""
MAX_DEPTH = 200

_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "server_tool_use"}
_RESPONSES_PARTS = {"input_text", "output_text", "input_image", "input_file"}
_RESPONSES_ITEM = r"message|reasoning|compaction|item_reference|\w+_call(_output)?|mcp_\w+"
_QUOTED = 15
"""Characters on each side of a syntax error that its message shows."""
_BLANK = re.compile(r"[\s\ufeff]*")
_SHAPES = "Expected messages, a list of them, an object with 'messages' or 'input', or a list of such lists or objects"


class Turn(NamedTuple):
    """A message as the file spells it, and where it stands there."""

    place: str
    data: Any


def read_conversations(text: str) -> list[list[Message]]:
    """The conversations in JSON or JSON Lines, in Anthropic's format or either of OpenAI's.

    A conversation is a list of messages, or a request body. Lines that each hold one message make one conversation.
    """
    values = list(_values(text))
    if not values:
        raise InvalidInput(f"The file is empty. {_SHAPES}.")
    if _is_message(values[0].data):
        return [_parse(values, _source_of(values))]

    conversations = []
    for place, value in values:
        if isinstance(value, list) and value and all(_is_conversation(item) for item in value):
            for number, item in enumerate(value, 1):
                conversations.append(_read_one(f"{place}, conversation {number}", item))
        else:
            conversations.append(_read_one(place, value))
    return conversations


def dump_conversation(messages: Iterable[Message], format: str = "openai") -> Any:
    """JSON-ready data that `read_conversations` reads back, exact for what was imported in this format.

    It is a list of messages; in Anthropic's format, one with a system prompt is `{"system": ..., "messages": [...]}`.
    """
    if format == "openai":
        return [openai.dump(message) for message in messages]
    if format != "anthropic":
        raise InvalidInput(f"The formats are {' and '.join(FORMATS)}, not {format!r}.")
    turns = anthropic.dump(messages)
    if turns and turns[0]["role"] == "system":
        return {"system": turns[0]["content"], "messages": turns[1:]}
    return turns


def _values(text: str) -> Iterator[Turn]:
    """Each JSON value, with the line where it starts."""
    decoder = json.JSONDecoder()
    line = 1
    start = 0
    end = 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line += text.count("\n", start, blank.end())
        start = blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError as error:
            place = f"Line {error.lineno}, column {error.colno}"
            near = text[max(error.pos - _QUOTED, 0) : error.pos + _QUOTED]
            raise InvalidInput(f"{place} is not valid JSON: {error.msg}, near {near!r}.") from None
        except RecursionError:
            raise InvalidInput(f"Line {line}: JSON is nested more than {MAX_DEPTH} levels deep.") from None
        except ValueError as error:
            raise InvalidInput(f"Line {line}: {error}") from None
        yield Turn(f"Line {line}", _unwrapped(value))


def _unwrapped(value: Any) -> Any:
    """The body in a line of a batch's input or output, or the items of a new conversation."""
    match value:
        case {"custom_id": _, "body": dict(body)} | {"custom_id": _, "response": {"body": dict(body)}}:
            return body
        case {"items": list(items)} if not _is_message(value) and not _is_conversation(value):
            return {"input": items}
    return value


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        deeper: list[object] = []
        for item in level:
            if isinstance(item, dict):
                deeper += item.values()
            elif isinstance(item, list):
                deeper += item
        if not deeper:
            return
        level = deeper
    raise RecursionError


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or _is_responses_item(value))


def _is_responses_item(value: dict[str, Any]) -> bool:
    """An item of the Responses API that no other format has: one with a type, and no role."""
    return "role" not in value and re.fullmatch(_RESPONSES_ITEM, str(value.get("type"))) is not None


def _is_conversation(value: object) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list)
    if _is_message(value):
        return False
    if isinstance(value.get("messages"), list) or isinstance(value.get("output"), list):
        return True
    return isinstance(value.get("input"), str | list) and value.get("output") is None


def _read_one(place: str, value: Any) -> list[Message]:
    if not _is_conversation(value):
        raise InvalidInput(f"{place}: {_SHAPES}: {value!r:.120}")
    body = {"messages": value} if isinstance(value, list) else value
    if not isinstance(body.get("messages"), list):
        return _parse(_responses_turns(place, body), responses.SOURCE)

    turns = _numbered(f"{place}, message", body["messages"])
    has_system = body.get("system") is not None
    if has_system:
        turns.insert(0, Turn(f"{place}, 'system'", {"role": "system", "content": body["system"]}))
    return _parse(turns, _source_of(turns, has_system))


def _responses_turns(place: str, body: dict[str, Any]) -> list[Turn]:
    """The items of a request, a response, or a record that has the fields of both."""
    turns = []
    for field, role in (("instructions", "system"), ("input", "user"), ("output", "assistant")):
        given = body.get(field)
        if isinstance(given, list):
            turns += _numbered(f"{place}, {field} item", given)
        elif given:
            turns.append(Turn(f"{place}, '{field}'", {"role": role, "content": given}))
    return turns


def _numbered(label: str, items: list[Any]) -> list[Turn]:
    return [Turn(f"{label} {number}", item) for number, item in enumerate(items, 1)]


def _source_of(turns: list[Turn], has_system: bool = False) -> str:
    """Which format these turns are in. Plain text looks the same in all, and is read as Chat Completions."""
    messages = [turn.data for turn in turns if isinstance(turn.data, dict)]
    if any(message.get("role") == "tool" or "tool_calls" in message for message in messages):
        return openai.SOURCE

    contents = [message["content"] for message in messages if isinstance(message.get("content"), list)]
    parts = [part for content in contents for part in content if isinstance(part, dict)]
    types = {str(part.get("type")) for part in parts}
    if types & _RESPONSES_PARTS or any(map(_is_responses_item, messages)):
        return responses.SOURCE
    if any(message.get("role") == "developer" for message in messages):
        return openai.SOURCE
    if has_system or types & _ANTHROPIC_BLOCKS or any(part.get("citations") for part in parts):
        return anthropic.SOURCE
    return openai.SOURCE


def _parse(turns: list[Turn], source: str) -> list[Message]:
    started: list[Turn] = []

    def data() -> Iterator[Any]:
        for turn in turns:
            started.append(turn)
            yield turn.data

    try:
        if source == anthropic.SOURCE:
            messages = anthropic.parse(data())
        elif source == responses.SOURCE:
            messages = responses.parse(map(responses.as_function, data()))
        else:
            messages = [openai.parse(item) for item in data()]
    except InvalidInput as error:
        raise InvalidInput(f"{started[-1].place}: {error}") from None
    return [unknown.described(message, source) for message in messages]
