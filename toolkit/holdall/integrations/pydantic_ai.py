"""Holdall as a capability of a Pydantic AI agent."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from holdall.concurrency import await_sync, in_thread
from holdall.errors import needs_extra
from holdall.integrations.frameworks.adapter import Conversation, Hosted
from holdall.integrations.frameworks.originals import Dialect, Listed
from holdall.messages import Media, Message, Text, ToolCall, Usage
from holdall.request import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic import TypeAdapter
    from pydantic_ai import AgentRunResult, RetryModelRequest, RunContext, Tool
    from pydantic_ai import messages as own
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
    from pydantic_ai.toolsets import FunctionToolset

_REQUESTS, _REPLIES = TypeAdapter(own.ModelRequest), TypeAdapter(own.ModelResponse)


def _read(messages: Sequence[Any]) -> Iterator[Listed]:
    for message in messages:
        if isinstance(message, own.ModelResponse):
            yield Listed(_reply(message), partial(_REPLIES.dump_python, message, mode="json", exclude={"usage"}))
            continue
        # Nothing may come between a call and its result.
        for part in sorted(message.parts, key=lambda part: not isinstance(part, own.ToolReturnPart)):
            read = _request(part)
            said = f"{part.timestamp.timestamp()} {read.text}" if isinstance(part, own.UserPromptPart) else None
            yield Listed(read, partial(_REQUESTS.dump_python, own.ModelRequest([part]), mode="json"), said)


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
        parts = _content(
            part.content_items(mode="str", wrap_if_error=False)
            if part.files
            else [part.model_response_str(wrap_if_error=False)]
        )
        return Message("tool", parts, part.tool_name, call_id=part.tool_call_id, is_error=part.outcome != "success")
    if isinstance(part, own.UserPromptPart):
        return Message("user", _content([part.content] if isinstance(part.content, str) else part.content))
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
        calls = [own.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
        return own.ModelResponse([*([own.TextPart(message.text)] if message.text else []), *calls])
    part: own.ModelRequestPart
    if message.role == "tool":
        outcome: Any = "failed" if message.is_error else "success"
        part = own.ToolReturnPart(message.name or "tool", _value(message), message.call_id or "", outcome=outcome)
    else:
        part = own.UserPromptPart(_value(message)) if message.role == "user" else own.SystemPromptPart(message.text)
    return own.ModelRequest([part])


def _value(message: Message) -> Any:
    media = [
        (own.ImageUrl if m.mime.startswith("image/") else own.DocumentUrl)(m.url)
        if m.url
        else own.BinaryContent(m.data, media_type=m.mime)
        for m in message.media
    ]
    return [*filter(None, [message.text]), *media] if media else message.text


class HoldallCapability(Hosted, AbstractCapability[Any]):
    """Keeps each `conversation_id` inside its window, and adds skills, memory and the built-in tools."""

    dialect = Dialect("pydantic-ai", _read, _load, _plain)

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(spec) for spec in self.specs.values()], id="holdall")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, parameters = request_context.model, request_context.model_request_parameters
        instructions = parameters.instruction_parts or []
        shown = [*parameters.function_tools, *parameters.output_tools]
        tools = [ToolSpec(t.name, t.description or "", t.parameters_json_schema) for t in shown if not t.defer_loading]

        def ask(text: str) -> list[own.ModelResponse]:
            asked: Any = model.request([own.ModelRequest.user_text_prompt(text)], None, ModelRequestParameters())
            reply = await_sync(asked)
            ctx.usage.incr(reply.usage)
            return [reply]

        theirs = "\n\n".join(part.content for part in instructions)
        system, pieces = await in_thread(
            lambda: self._current(ctx).prepare(request_context.messages, theirs, tools, ask, model.context_window)
        )
        messages: list[own.ModelMessage] = []
        for piece in pieces:  # the parts between two replies make one request
            if messages and piece.kind == messages[-1].kind == "request":
                piece = own.ModelRequest([*messages.pop().parts, *piece.parts])
            messages.append(piece)
        parameters = replace(parameters, instruction_parts=[*instructions, own.InstructionPart(system, dynamic=True)])
        return replace(request_context, messages=messages, model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: own.ModelResponse
    ) -> own.ModelResponse:
        await in_thread(lambda: self._current(ctx).replied([response]))
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> own.ModelResponse:
        if await in_thread(lambda: self._current(ctx).shrinks(error, request_context.attempt)):
            raise RetryModelRequest from error
        raise error

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        await in_thread(lambda: self._current(ctx).finish(result.all_messages()))
        return result

    def _current(self, ctx: RunContext[Any]) -> Conversation:
        assert ctx.conversation_id is not None  # a run that is given none makes one
        return self.conversation(ctx.conversation_id)

    def _tool(self, spec: ToolSpec) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> Any:
            result = self._current(ctx).context.call(ToolCall(ctx.tool_call_id or "", spec.name, json.dumps(arguments)))
            if result.is_error:
                raise ToolFailed(result.text)
            return _value(result)

        return Tool.from_schema(run, spec.name, spec.description, dict(spec.parameters), takes_ctx=True, strict=False)
