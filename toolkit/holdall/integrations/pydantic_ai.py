"""Holdall as a capability of a Pydantic AI agent."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from holdall.concurrency import await_sync, entered_in_thread, in_thread
from holdall.errors import needs_extra
from holdall.integrations.frameworks.adapter import Conversation, FrameworkAdapter, HostCall
from holdall.integrations.frameworks.pydantic_messages import DIALECT, give_distinct_ids, joined
from holdall.integrations.frameworks.pydantic_results import ResultKeeper, value_or_failure
from holdall.messages import ToolCall
from holdall.request import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, RetryModelRequest, RunContext, Tool
    from pydantic_ai import messages as own
    from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
    from pydantic_ai.toolsets import FunctionToolset

_lists: WeakKeyDictionary[Conversation, list[own.ModelMessage]] = WeakKeyDictionary()
"""The messages of each run under way. `wrap_run` is not shown them, and only they have the calls that failed."""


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

    dialect = DIALECT

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return CombinedCapability([ResultKeeper(self._current), self])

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
        messages = joined(fitted.messages)
        return replace(request_context, messages=messages, model_request_parameters=parameters, model_settings=settings)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: own.ModelResponse
    ) -> own.ModelResponse:
        give_distinct_ids(response)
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
            return value_or_failure(self._current(ctx).context.call(call))

        return Tool.from_schema(run, spec.name, spec.description, dict(spec.parameters), takes_ctx=True, strict=False)
