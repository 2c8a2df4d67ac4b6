"""From a tool call to its result. Whatever goes wrong in the tool becomes a message that the model can act on."""

import logging
from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from holdall.concurrency import await_sync, check_cancelled, iterate
from holdall.context.reducing import has_pointer
from holdall.context.streams import INTERRUPTED, StreamedResult
from holdall.errors import HoldallError, Pause, ToolError
from holdall.history import Session
from holdall.messages import Message, ToolCall, result
from holdall.secrets import mask_secrets
from holdall.tools import Tool, values

_TOOLS_NAMED = 30
_WROTE_A_POINTER = (
    "A [Cleared: ...] marker only stands for text that has left your window. The call was not run. "
    "Make it again with the real text."
)

logger = logging.getLogger("holdall")

OpenStreams = dict[str, StreamedResult]
"""By call id, the results that were still coming when their call was interrupted, or still are."""


def run_call(
    call: ToolCall, tools: Mapping[str, Tool], session: Session, preview: int, streams: OpenStreams | None = None
) -> Message:
    check_cancelled()  # It may have waited long for its turn, or for approval.
    try:
        tool = _find(call.name, tools)
        if not tool.read_only and has_pointer(call):
            raise ToolError(_WROTE_A_POINTER)
        value = await_sync(tool.function(**tool.arguments(call.arguments)))
    except Pause:
        raise
    except Exception as error:
        return failure(call, error)
    if isinstance(value, AsyncIterator):
        value = iterate(value)
    if not values.is_stream(value):
        return as_result(call, value)

    streams = {} if streams is None else streams
    streams[call.id] = StreamedResult(call, session, preview)
    try:
        message = _collect(value, streams[call.id])
    except Pause:
        streams.pop(call.id, None)
        raise
    streams.pop(call.id, None)
    return message


def as_result(call: ToolCall, value: object, *, is_error: bool = False) -> Message:
    """Whatever a tool or middleware returned, as the result of `call`."""
    if isinstance(value, Message):
        return replace(value, role="tool", call_id=call.id, name=call.name)
    try:
        parts = values.to_parts(value)
    except Exception as error:
        return failure(call, error)
    return replace(result(call, *parts, is_error=is_error), name=call.name)


def failure(call: ToolCall, error: Exception) -> Message:
    return as_result(call, _describe(error), is_error=True)


def _find(name: str, tools: Mapping[str, Tool]) -> Tool:
    if name in tools:
        return tools[name]
    if len(tools) <= _TOOLS_NAMED:
        raise ToolError(f"There is no tool {name!r}. The tools are: {', '.join(tools)}.")
    closest = get_close_matches(name, tools, n=5, cutoff=0)
    raise ToolError(f"There is no tool {name!r}. The closest are: {', '.join(closest)}.")


def _collect(pieces: Iterator[object], stream: StreamedResult) -> Message:
    try:
        for text in values.to_texts(pieces):
            stream.add(text)
            check_cancelled()
            if stream.has_failed:
                break
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, Pause):
            return stream.finish(f"\n{_describe(error)}")
        stream.finish(INTERRUPTED)
        raise
    finally:
        if isinstance(pieces, Generator):
            pieces.close()
    return stream.finish()


def _describe(error: Exception) -> str:
    """An exception often quotes what it was given, such as a database's URL with its password."""
    if isinstance(error, HoldallError):
        return mask_secrets(f"Error: {error}")
    logger.debug("A tool failed", exc_info=error)
    return mask_secrets(f"Error: {type(error).__name__}: {error}")
