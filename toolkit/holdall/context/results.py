"""From a tool call to its result. Whatever goes wrong in the tool becomes a message that the model can act on."""

import logging
from collections.abc import AsyncIterator, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from holdall.concurrency import await_sync, check_cancelled, iterate
from holdall.errors import HoldallError, Pause, StorageError, ToolError
from holdall.history import Session
from holdall.history.session import INLINE_CHARACTERS
from holdall.messages import Media, Message, Part, Text, ToolCall, result
from holdall.tools import Tool

logger = logging.getLogger("holdall")


def run_call(call: ToolCall, tools: Mapping[str, Tool], session: Session, preview: int) -> Message:
    check_cancelled()  # it may have waited long for its turn, or for a yes
    try:
        if call.name not in tools:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(tools)}.")
        tool = tools[call.name]
        value = await_sync(tool.function(**tool.arguments(call.arguments)))
        value = iterate(value) if isinstance(value, AsyncIterator) else value
        if not isinstance(value, Iterator):
            return as_result(call, value)
    except Pause:
        raise
    except Exception as error:
        return as_result(call, _describe(error), is_error=True)
    try:
        return _streamed(call, value, session, preview)
    finally:
        if isinstance(value, Generator):
            value.close()


def as_result(call: ToolCall, value: object, *, is_error: bool = False) -> Message:
    if isinstance(value, Message):
        return replace(value, role="tool", call_id=call.id, name=call.name)
    mixed = isinstance(value, list | tuple) and any(isinstance(piece, Media) for piece in value)
    pieces: Iterable[object] = value if mixed else [value]  # type: ignore[assignment]
    parts: list[Part] = [piece if isinstance(piece, Media) else Text(_as_text(piece)) for piece in pieces]
    return replace(result(call, *parts, is_error=is_error), name=call.name)


def _streamed(call: ToolCall, pieces: Iterator[object], session: Session, preview: int) -> Message:
    """A long stream goes to a file as it comes. If the tool fails on the way, what came before is kept."""
    failures: list[str] = []

    def texts() -> Iterator[str]:
        try:
            yield from (piece if isinstance(piece, str) else f"{_as_text(piece)}\n" for piece in pieces)
        except Pause:
            raise
        except Exception as error:
            failures.append(_describe(error))
            yield f"\n{failures[0]}"

    blocks = _blocks(texts())
    head = [block for _, block in zip(range(2), blocks, strict=False)]
    if len(head) < 2:
        return as_result(call, "".join(head), is_error=bool(failures))
    try:
        path, sketch = session.attachments.save_text(map(session.redact or str, chain(head, blocks)), call.name)
    except StorageError as error:
        return as_result(call, f"The tool ran, but its output could not be stored: {error}", is_error=True)
    return as_result(call, result(call, Text(sketch.preview(path, preview), path), is_error=bool(failures)))


def _blocks(pieces: Iterator[str]) -> Iterator[str]:
    """The same text in large blocks that end with a line, so that redaction sees whole lines."""
    held: list[str] = []
    size = 0
    for piece in pieces:
        check_cancelled()
        held.append(piece)
        if (size := size + len(piece)) > INLINE_CHARACTERS:
            text = "".join(held)
            end = text.rfind("\n", -INLINE_CHARACTERS // 2) + 1 or len(text)
            yield text[:end]
            held, size = [text[end:]], len(text) - end
    if size:
        yield "".join(held)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    from pydantic_core import to_json

    try:
        return "Done." if value is None else to_json(value, fallback=str).decode()
    except ValueError:  # the tool did its work, and an error would have the model ask for it again
        return repr(value)


def _describe(error: Exception) -> str:
    if isinstance(error, HoldallError):
        return f"Error: {error}"
    logger.debug("A tool failed", exc_info=error)
    return f"Error: {type(error).__name__}: {error}"
