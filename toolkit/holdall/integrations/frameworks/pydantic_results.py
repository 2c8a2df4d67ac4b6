"""The results of a Pydantic AI agent's tools: their whole values, and keeping them when a run ends early."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from holdall.concurrency import in_thread
from holdall.errors import needs_extra
from holdall.integrations.frameworks.adapter import Conversation, with_time_to_finish
from holdall.integrations.frameworks.pydantic_messages import FROM_A_TOOL, tool_call, value_of
from holdall.integrations.frameworks.values import is_plain
from holdall.messages import Message

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext, ToolDefinition
    from pydantic_ai import messages as own
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, WrapperToolset

_FILES = (own.BinaryContent, own.FileUrl, own.UploadedFile)


@dataclass
class _NotingStarts(WrapperToolset[Any]):
    """Other capabilities may make a call wait. If it is cancelled meanwhile, it must not get the time to begin."""

    begun: set[str | None]

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any) -> Any:
        self.begun.add(ctx.tool_call_id)
        return await super().call_tool(name, tool_args, ctx, tool)


class ResultKeeper(AbstractCapability[Any]):
    """It goes around the agent's other capabilities, so that they convert, mask or refuse a result first."""

    def __init__(self, current: Callable[[RunContext[Any]], Conversation]) -> None:
        self._current = current
        self._begun: set[str | None] = set()

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _NotingStarts(toolset, self._begun)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: own.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        if not _is_from_model(call, ctx.messages):
            return await handler(args)
        conversation = self._current(ctx)  # The run holds it open, so this does no I/O.

        async def execute() -> Any:
            result = await _with_whole_value(conversation, call, await handler(args))
            value = result.return_value if isinstance(result, own.ToolReturn) else result
            part = own.ToolReturnPart(call.tool_name, value, call.tool_call_id)
            conversation.returned(call.tool_call_id, own.ModelRequest([part]))
            return result

        try:
            if _runs_in_thread(ctx, call.tool_name):
                return await with_time_to_finish(execute(), lambda: call.tool_call_id in self._begun)
            return await execute()
        finally:
            self._begun.discard(call.tool_call_id)


async def _with_whole_value(conversation: Conversation, call: own.ToolCallPart, result: Any) -> Any:
    """What a tool returned, in a form that Pydantic AI can write whole."""
    if isinstance(result, own.ToolReturn):
        value = await _with_whole_value(conversation, call, result.return_value)
        return replace(result, return_value=value, content=_marked_as_a_tools(result.content))
    if is_plain(result, _FILES):
        return result
    if isinstance(result, list | tuple) and any(isinstance(member, _FILES) for member in result):
        return [await _with_whole_value(conversation, call, member) for member in result]
    return value_or_failure(await in_thread(lambda: conversation.whole_result(tool_call(call), result)))


def _marked_as_a_tools(content: Any) -> Any:
    """A `ToolReturn`'s content becomes a message of the user's. Memory must not take it for the user's words."""
    if not content or type(content) not in (str, list, tuple):
        return content
    pieces = [content] if isinstance(content, str) else content
    return [own.TextContent(piece, metadata=FROM_A_TOOL) if isinstance(piece, str) else piece for piece in pieces]


def value_or_failure(result: Message) -> Any:
    if result.is_error:
        raise ToolFailed(result.text)
    return value_of(result)


def _is_from_model(call: own.ToolCallPart, messages: Sequence[own.ModelMessage]) -> bool:
    """A tool may call others through the same hooks, and it needs their values as they are."""
    reply = next((message for message in reversed(messages) if isinstance(message, own.ModelResponse)), None)
    return reply is not None and any(asked.tool_call_id == call.tool_call_id for asked in reply.tool_calls)


def _runs_in_thread(ctx: RunContext[Any], name: str) -> bool:
    tool: Any = ctx.tool_manager and (ctx.tool_manager.tools or {}).get(name)
    while hasattr(tool, "source_tool"):  # Each combination of toolsets wraps it once more.
        tool = tool.source_tool
    return not getattr(tool, "is_async", True)
