"""Holdall as a capability of a Pydantic AI agent."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from holdall.concurrency import await_sync, entered_in_thread, in_thread
from holdall.context.exchange import distinct_ids
from holdall.errors import needs_extra
from holdall.integrations.frameworks.adapter import Conversation, FrameworkAdapter, HostCall, with_time_to_finish
from holdall.integrations.frameworks.originals import Dialect, HostMessage
from holdall.integrations.frameworks.values import is_plain
from holdall.messages import Media, Message, Text, ToolCall, Usage
from holdall.request import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic import TypeAdapter
    from pydantic_ai import AgentRunResult, RetryModelRequest, RunContext, Tool, ToolDefinition
    from pydantic_ai import messages as own
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
    from pydantic_ai.toolsets import FunctionToolset

_REQUESTS = TypeAdapter(own.ModelRequest)
_REPLIES = TypeAdapter(own.ModelResponse)
_FILES = (own.BinaryContent, own.FileUrl, own.UploadedFile)
_FROM_A_TOOL = "holdall:tool"

_lists: WeakKeyDictionary[Conversation, list[own.ModelMessage]] = WeakKeyDictionary()
"""The messages of each run under way. `wrap_run` is not shown them, and only they have the calls that failed."""


def _read(messages: Sequence[Any]) -> Iterator[HostMessage]:
    for message in messages:
        if isinstance(message, own.ModelResponse):
            yield HostMessage(_reply(message), partial(_REPLIES.dump_python, message, mode="json", exclude={"usage"}))
            continue
        # Nothing may come between a call and its result.
        for part in sorted(message.parts, key=lambda part: not isinstance(part, own.ToolReturnPart)):
            read = _request(part)
            said = f"{part.timestamp.timestamp()} {read.text}" if isinstance(part, own.UserPromptPart) else None
            original = partial(_REQUESTS.dump_python, own.ModelRequest([part]), mode="json")
            yield HostMessage(read, original, said, is_stand_in=getattr(part, "outcome", None) == "interrupted")


def _reply(reply: own.ModelResponse) -> Message:
    parts = [
        Text(part.content) if isinstance(part, own.TextPart) else _call(part)
        for part in reply.parts
        if isinstance(part, own.TextPart | own.ToolCallPart)
    ]
    used = reply.usage
    usage = Usage(used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens)
    return Message("assistant", tuple(parts), model=reply.model_name, usage=usage if usage.input else None)


def _call(call: own.ToolCallPart) -> ToolCall:
    arguments = call.args if isinstance(call.args, str) else call.args_as_json_str()
    return ToolCall(call.tool_call_id, call.tool_name, arguments)


def _request(part: Any) -> Message:
    if isinstance(part, own.ToolReturnPart):
        if part.files:
            parts = _content(part.content_items(mode="str", wrap_if_error=False))
        else:
            parts = _content([part.model_response_str(wrap_if_error=False)])
        return Message("tool", parts, part.tool_name, call_id=part.tool_call_id, is_error=part.outcome != "success")
    if isinstance(part, own.UserPromptPart):
        pieces = [part.content] if isinstance(part.content, str) else part.content
        is_a_tools = any(isinstance(piece, own.TextContent) and piece.metadata == _FROM_A_TOOL for piece in pieces)
        return Message("user", _content(pieces), synthetic=is_a_tools)
    if isinstance(part, own.SystemPromptPart):
        return Message("system", (Text(part.content),))
    text = part.model_response() if hasattr(part, "model_response") else f"[{part.part_kind}]"
    return Message("user", (Text(text),), synthetic=True)


def _content(pieces: Sequence[Any]) -> tuple[Text | Media, ...]:
    parts: list[Text | Media] = []
    for piece in pieces:
        if isinstance(piece, own.BinaryContent):
            parts.append(Media(piece.media_type, piece.data))
        elif isinstance(piece, own.FileUrl):
            parts.append(Media("image/*" if isinstance(piece, own.ImageUrl) else "application/*", url=piece.url))
        elif not isinstance(piece, own.CachePoint):
            text = getattr(piece, "content", piece)
            parts.append(Text(text if isinstance(text, str) else repr(text)))
    return tuple(parts)


def _load(data: dict[str, Any]) -> own.ModelMessage:
    return (_REPLIES if data["kind"] == "response" else _REQUESTS).validate_json(json.dumps(data))


def _plain(message: Message) -> own.ModelMessage:
    if message.role == "assistant":
        texts = [own.TextPart(message.text)] if message.text else []
        calls = [own.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
        return own.ModelResponse([*texts, *calls])
    if message.role == "tool":
        outcome: Any = "failed" if message.is_error else "success"
        result = own.ToolReturnPart(message.name or "tool", _value(message), message.call_id or "", outcome=outcome)
        return own.ModelRequest([result])
    if message.role == "user":
        return own.ModelRequest([own.UserPromptPart(_value(message))])
    return own.ModelRequest([own.SystemPromptPart(message.text)])


def _value(message: Message) -> Any:
    if not message.media:
        return message.text
    texts = [message.text] if message.text else []
    return [*texts, *map(_file, message.media)]


def _file(media: Media) -> own.BinaryContent | own.FileUrl:
    if not media.url:
        return own.BinaryContent(media.data, media_type=media.mime)
    if media.mime.startswith("image/"):
        return own.ImageUrl(media.url)
    return own.DocumentUrl(media.url)


def _joined(pieces: Sequence[own.ModelMessage]) -> list[own.ModelMessage]:
    """The parts between two replies make one request."""
    messages: list[own.ModelMessage] = []
    for piece in pieces:
        if messages and isinstance(piece, own.ModelRequest) and isinstance(last := messages[-1], own.ModelRequest):
            messages[-1] = own.ModelRequest([*last.parts, *piece.parts])
        else:
            messages.append(piece)
    return messages


def _give_distinct_ids(reply: own.ModelResponse) -> None:
    calls = [part for part in reply.parts if isinstance(part, own.ToolCallPart)]
    for call, call_id in zip(calls, distinct_ids([call.tool_call_id for call in calls]), strict=True):
        call.tool_call_id = call_id


async def _with_whole_value(conversation: Conversation, call: own.ToolCallPart, result: Any) -> Any:
    """What a tool returned, in a form that Pydantic AI can write whole."""
    if isinstance(result, own.ToolReturn):
        value = await _with_whole_value(conversation, call, result.return_value)
        return replace(result, return_value=value, content=_marked_as_a_tools(result.content))
    if is_plain(result, _FILES):
        return result
    return _value_or_failure(await in_thread(lambda: conversation.whole_result(_call(call), result)))


def _marked_as_a_tools(content: Any) -> Any:
    """A `ToolReturn`'s content becomes a message of the user's. Memory must not take it for the user's words."""
    if not content or type(content) not in (str, list, tuple):
        return content
    pieces = [content] if isinstance(content, str) else content
    return [own.TextContent(piece, metadata=_FROM_A_TOOL) if isinstance(piece, str) else piece for piece in pieces]


def _value_or_failure(result: Message) -> Any:
    if result.is_error:
        raise ToolFailed(result.text)
    return _value(result)


def _is_from_model(call: own.ToolCallPart, messages: Sequence[own.ModelMessage]) -> bool:
    """A tool may call others through the same hooks, and it needs their values as they are."""
    reply = next((message for message in reversed(messages) if isinstance(message, own.ModelResponse)), None)
    return reply is not None and any(asked.tool_call_id == call.tool_call_id for asked in reply.tool_calls)


def _runs_in_thread(ctx: RunContext[Any], name: str) -> bool:
    tool: Any = ctx.tool_manager and (ctx.tool_manager.tools or {}).get(name)
    while hasattr(tool, "source_tool"):  # Each combination of toolsets wraps it once more.
        tool = tool.source_tool
    return not getattr(tool, "is_async", True)


def _without_thinking(request: ModelRequestContext) -> Any:
    """Anthropic's thinking is asked for in its own words, or with the setting that all providers share."""
    settings: dict[str, Any] = {**(request.model.settings or {}), **(request.model_settings or {})}
    if "budget_tokens" in settings.get("anthropic_thinking", {}):
        settings["anthropic_thinking"] = {"type": "disabled"}
    if request.model.system == "anthropic" and settings.get("thinking"):
        settings["thinking"] = False
    return settings


class HoldallCapability(FrameworkAdapter, AbstractCapability[Any]):
    """Keeps each `conversation_id` inside its window, and adds skills, memory and the built-in tools.

    A function given as `user` gets the `RunContext`.
    """

    dialect = Dialect("pydantic-ai", _read, _load, _plain)

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(spec) for spec in self.specs.values()], id="holdall")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> AgentRunResult[Any]:
        conversation = await in_thread(lambda: self._current(ctx))
        async with entered_in_thread(conversation.holding()):
            try:
                result: AgentRunResult[Any] = await handler()
            except BaseException:
                await in_thread(partial(conversation.finish_after_failure, _lists.get(conversation, ())))
                raise
            finally:
                _lists.pop(conversation, None)
            await in_thread(lambda: conversation.finish(result.all_messages()))
            return result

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

        if _runs_in_thread(ctx, call.tool_name):
            return await with_time_to_finish(execute())
        return await execute()

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        call = self._host_call(ctx, request_context)
        fitted = await in_thread(lambda: self._current(ctx).prepare(call))
        parameters = request_context.model_request_parameters
        offered = [tool for tool in parameters.function_tools if tool.name in fitted.tools or tool.defer_loading]
        parameters = replace(
            parameters,
            instruction_parts=[*(parameters.instruction_parts or ()), own.InstructionPart(fitted.system, dynamic=True)],
            function_tools=offered,
        )
        settings = request_context.model_settings
        if not fitted.may_think:
            settings = _without_thinking(request_context)
        messages = _joined(fitted.messages)
        return replace(request_context, messages=messages, model_request_parameters=parameters, model_settings=settings)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: own.ModelResponse
    ) -> own.ModelResponse:
        _give_distinct_ids(response)
        conversation = self._current(ctx)  # The run holds it open, so this does no I/O.
        _lists[conversation] = ctx.messages
        await in_thread(lambda: conversation.replied([response]))
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> own.ModelResponse:
        if await in_thread(lambda: self._current(ctx).should_retry(error)):
            raise RetryModelRequest from error
        raise error

    def _host_call(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> HostCall:
        model = request_context.model
        parameters = request_context.model_request_parameters
        own_tools = [tool for tool in parameters.function_tools if tool.name not in self.specs]
        shown = [tool for tool in (*own_tools, *parameters.output_tools) if not tool.defer_loading]

        def ask(text: str) -> list[own.ModelResponse]:
            asked: Any = model.request([own.ModelRequest.user_text_prompt(text)], None, ModelRequestParameters())
            reply = await_sync(asked)
            ctx.usage.incr(reply.usage)
            return [reply]

        return HostCall(
            messages=request_context.messages,
            instructions="\n\n".join(part.content for part in parameters.instruction_parts or ()),
            tools=[ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema) for tool in shown],
            always={tool.name for tool in parameters.output_tools},
            ask=ask,
            window=model.context_window,
        )

    def _current(self, ctx: RunContext[Any]) -> Conversation:
        assert ctx.conversation_id is not None  # A run that is given none makes one.
        return self.conversation(ctx.conversation_id, self.user_of(ctx))

    def _tool(self, spec: ToolSpec) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> Any:
            call = ToolCall(ctx.tool_call_id or "", spec.name, json.dumps(arguments))
            return _value_or_failure(self._current(ctx).context.call(call))

        return Tool.from_schema(run, spec.name, spec.description, dict(spec.parameters), takes_ctx=True, strict=False)
