"""Conversations as people keep them in files."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from holdall.errors import InvalidInput
from holdall.formats import anthropic, openai
from holdall.messages import Message

FORMATS = ("openai", "anthropic")
MAX_DEPTH = 200

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
_BLANK = re.compile(r"[\s\ufeff]*")
_SHAPES = "Expected messages, a list of them, an object with 'messages', or a list of such lists or objects"


def read_conversations(text: str) -> list[list[Message]]:
    """The conversations in JSON or JSON Lines, in OpenAI's or Anthropic's format.

    A conversation is a list of messages, or an object with "messages", such as a request body. Lines that each hold
    one message make one conversation.
    """
    values = list(_values(text))
    if not values:
        raise InvalidInput(f"The file is empty. {_SHAPES}.")
    if _is_message(values[0][1]):
        return [_parse([(f"Line {line}", value) for line, value in values])]
    conversations = []
    for line, value in values:
        several = isinstance(value, list) and value and all(_turns(item) is not None for item in value)
        for number, item in enumerate(value if several else [value], 1):
            place = f"Line {line}, conversation {number}" if several else f"Line {line}"
            if (turns := _turns(item)) is None:
                raise InvalidInput(f"{place}: {_SHAPES}: {item!r:.120}")
            placed = [(f"{place}, message {count}", turn) for count, turn in enumerate(turns, 1)]
            system = item.get("system") if isinstance(item, dict) else None
            if system is not None:
                placed.insert(0, (f"{place}, 'system'", {"role": "system", "content": system}))
            conversations.append(_parse(placed, has_system=system is not None))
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


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value, and the line where it starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
            _check_depth(value)
        except json.JSONDecodeError as error:
            raise InvalidInput(f"Line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}.") from None
        except RecursionError:
            raise InvalidInput(f"Line {line}: JSON is nested more than {MAX_DEPTH} levels deep.") from None
        except ValueError as error:
            raise InvalidInput(f"Line {line}: {error}") from None
        yield line, value


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [inner for items in nested for inner in items]):
            return
    raise RecursionError


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value


def _turns(value: object) -> list[Any] | None:
    turns = value.get("messages") if isinstance(value, dict) and "role" not in value else value
    return turns if isinstance(turns, list) else None


def _parse(placed: list[tuple[str, Any]], has_system: bool = False) -> list[Message]:
    place = ""

    def turns() -> Iterator[Any]:
        nonlocal place
        for place, turn in placed:  # noqa: B007
            yield turn

    roles = {str(turn.get("role")) for _, turn in placed if isinstance(turn, dict)}
    openai_only = roles & {"tool", "developer"} or any(isinstance(t, dict) and "tool_calls" in t for _, t in placed)
    try:
        if not openai_only and (has_system or any(_has_anthropic_block(turn) for _, turn in placed)):
            return anthropic.parse(turns())
        return [openai.parse(turn) for turn in turns()]
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


def _has_anthropic_block(turn: object) -> bool:
    content = turn.get("content") if isinstance(turn, dict) else None
    blocks = content if isinstance(content, list) else ()
    return any(isinstance(block, dict) and block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
