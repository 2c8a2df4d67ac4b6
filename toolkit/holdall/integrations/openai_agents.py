"""Holdall for the OpenAI Agents SDK: a model that wraps the agent's own, and tools."""

import copy
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from holdall.concurrency import await_sync, entered_in_thread, in_thread
from holdall.errors import InvalidInput, needs_extra
from holdall.integrations.frameworks.adapter import Conversation, FrameworkAdapter, HostCall
from holdall.integrations.frameworks.agents_hooks import Hooks
from holdall.integrations.frameworks.agents_items import DIALECT, give_distinct_ids, paired_by_kind, tool_output
from holdall.integrations.frameworks.values import is_plain, whole_result
from holdall.messages import ToolCall, Usage
from holdall.models import catalog
from holdall.request import ToolSpec
from holdall.tools.function import require_distinct
from holdall.workspace import User

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, ItemHelpers, Model, ModelProvider, ModelResponse, Tool
    from agents.result import RunResultBase

_DELEGATED = (
    "get_default_model_settings", "get_retry_advice", "close",
    "_get_request_settings", "_supports_default_prompt_cache_key",
)  # fmt: skip


class Holdall(FrameworkAdapter):
    """Keep one, and `attach` it to an agent for each run."""

    dialect = DIALECT

    def attach(
        self, agent: Agent[Any], session: str, provider: ModelProvider | None = None, *, user: User | None = None
    ) -> Agent[Any]:
        """A copy of `agent` for one conversation: inside its window, with skills, memory and the tools it lacks.

        An agent that is attached already, such as a run's `last_agent`, takes nothing of its old conversation along.
        """
        if isinstance(agent.model, _FittedModel):
            model = agent.model.inner
        elif isinstance(agent.model, Model):
            model = agent.model
        elif provider:
            model = provider.get_model(agent.model)
        else:  # The run's own provider is not known here, and a guess could send the conversation to another company.
            raise InvalidInput(f"Say who serves {agent.name}'s model, as in attach(agent, session, OpenAIProvider()).")
        current = partial(self.conversation, session, user or self.user_of(agent))
        own = [tool for tool in agent.tools if not isinstance(tool, _BuiltInTool)]
        # Tools that can be switched off may share a name on purpose.
        functions = [tool for tool in own if isinstance(tool, FunctionTool) and tool.is_enabled is True]
        require_distinct([tool.qualified_name for tool in functions])
        taken = {tool.name for tool in own}
        built_in = [_built_in_tool(spec, current) for name, spec in self.specs.items() if name not in taken]
        tools = [_holding(tool, current) for tool in (*own, *built_in)]
        fitted = _FittedModel(model, current)
        return agent.clone(model=fitted, tools=tools, hooks=Hooks(agent.hooks, fitted, current))

    async def finish(self, result: RunResultBase, session: str, *, user: User | None = None) -> None:
        """Store the results that a run ended on. An attached agent does so itself, unless its hooks were replaced."""
        user = user or self.user_of(result.last_agent)
        await in_thread(lambda: self.conversation(session, user).finish(result.to_input_list()))


class _BuiltInTool(FunctionTool):
    """One that `attach` added."""


def _built_in_tool(spec: ToolSpec, current: Callable[[], Conversation]) -> FunctionTool:
    async def run(context: Any, arguments: str) -> Any:
        call = ToolCall(context.tool_call_id, spec.name, arguments)
        return tool_output(await in_thread(lambda: current().context.call(call)))

    return _BuiltInTool(spec.name, spec.description, dict(spec.parameters), run, strict_json_schema=False)


def _holding(tool: Tool, current: Callable[[], Conversation]) -> Tool:
    """A copy of a function tool, during whose calls other writers are refused."""
    if not isinstance(tool, FunctionTool):
        return tool
    held = copy.copy(tool)
    invoke = getattr(held.on_invoke_tool, "without_holding", held.on_invoke_tool)

    async def invoke_holding(context: Any, arguments: str) -> Any:
        conversation = await in_thread(current)
        async with entered_in_thread(conversation.context.claim):
            value = await invoke(context, arguments)
            call = ToolCall(context.tool_call_id, tool.name, arguments)
            if tool.output_json_schema:
                return value
            if tool.tool_output_guardrails and not is_plain(value):  # They must be shown all that the model will get.
                return tool_output(await in_thread(lambda: whole_result(call, value, [])))
            if isinstance(value, Iterator | AsyncIterator):  # It can be read only once, and hooks may read it too.
                return tool_output(await in_thread(lambda: conversation.whole_result(call, value)))
            return value

    vars(invoke_holding)["without_holding"] = invoke
    held.on_invoke_tool = invoke_holding
    return held


class _FittedModel(Model):
    """It is no dataclass, since the SDK copies the fields of one to tell apart two agents with the same name."""

    def __init__(self, inner: Model, current: Callable[[], Conversation]) -> None:
        self.inner = inner
        self.current = current
        vars(self).update({name: getattr(self.inner, name) for name in _DELEGATED if hasattr(self.inner, name)})

    async def _cleanup_on_run_end(self, owner: object) -> None:
        """The SDK calls this however a run ends."""
        try:
            await in_thread(lambda: self.current().finish())
        finally:
            await self.inner._cleanup_on_run_end(owner)

    async def get_response(self, *values: Any, **named: Any) -> ModelResponse:
        arguments = _by_name(values, named)
        conversation = await in_thread(self.current)
        async with entered_in_thread(conversation.holding(arguments["input"])):
            while True:
                fitted = await in_thread(partial(self._fit, conversation, arguments))
                try:
                    response = await self.inner.get_response(**fitted)
                    break
                except Exception as error:
                    if not await in_thread(partial(conversation.should_retry, error)):
                        raise
            give_distinct_ids(response.output)
            await _store(conversation, response.to_input_items(), response.usage)
        return response

    async def stream_response(self, *values: Any, **named: Any) -> AsyncIterator[Any]:
        arguments = _by_name(values, named)
        conversation = await in_thread(self.current)
        async with entered_in_thread(conversation.holding(arguments["input"])):
            while True:
                fitted = await in_thread(partial(self._fit, conversation, arguments))
                has_begun = False
                try:
                    async for event in self.inner.stream_response(**fitted):
                        has_begun |= event.type not in ("response.created", "response.in_progress")
                        if event.type in ("response.completed", "response.incomplete"):
                            give_distinct_ids(event.response.output)
                            items = [item.model_dump(exclude_unset=True) for item in event.response.output]
                            await _store(conversation, items, event.response.usage)
                        yield event
                    return
                except Exception as error:
                    if has_begun or not await in_thread(partial(conversation.should_retry, error)):
                        raise

    def _fit(self, conversation: Conversation, arguments: dict[str, Any]) -> dict[str, Any]:
        instructions = arguments["system_instructions"] or ""
        own_tools = [tool for tool in arguments["tools"] if not isinstance(tool, _BuiltInTool)]
        functions = [tool for tool in own_tools if isinstance(tool, FunctionTool)]
        specs = [ToolSpec(tool.name, tool.description, tool.params_json_schema) for tool in functions]
        handoffs = [ToolSpec(to.tool_name, to.tool_description, to.input_json_schema) for to in arguments["handoffs"]]
        call = HostCall(
            messages=arguments["input"],
            instructions=instructions,
            tools=specs + handoffs,
            always={*(spec.name for spec in handoffs), str(arguments["model_settings"].tool_choice)},
            ask=partial(self._ask, arguments),
            window=catalog.window(str(getattr(self.inner, "model", "")), "", "openai"),
        )
        fitted = conversation.prepare(call)
        tools = [tool for tool in arguments["tools"] if tool.name in fitted.tools or not isinstance(tool, FunctionTool)]
        return arguments | {
            "system_instructions": f"{instructions}\n\n{fitted.system}".lstrip(),
            "input": list(paired_by_kind(item for group in fitted.messages for item in group)),
            "tools": tools,
        }

    def _ask(self, arguments: dict[str, Any], text: str) -> list[Any]:
        settings = replace(arguments["model_settings"], tool_choice=None, parallel_tool_calls=None)
        bare: dict[str, Any] = arguments | {"input": text, "model_settings": settings, "tools": [], "handoffs": []}
        bare |= dict.fromkeys(("system_instructions", "output_schema", "prompt"))
        asked: Any = self.inner.get_response(**bare)
        return list(await_sync(asked).to_input_items())


def _by_name(values: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a model call as keywords, with the input as a list."""
    if named.get("previous_response_id") or named.get("conversation_id"):
        raise InvalidInput(
            "With previous_response_id or conversation_id the server holds the window, and Holdall cannot "
            "keep it small. Leave them out: Holdall remembers the conversation."
        )
    names = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
    arguments = dict(zip(names, values, strict=False)) | named
    if not isinstance(arguments["input"], list):
        arguments["input"] = ItemHelpers.input_to_new_input_list(arguments["input"])
    return arguments


async def _store(conversation: Conversation, items: list[Any], used: Any) -> None:
    usage = None
    if used:
        usage = Usage(used.input_tokens, used.input_tokens_details.cached_tokens or 0, output=used.output_tokens)
    await in_thread(lambda: conversation.replied(items, usage))
