"""Holdall as a middleware for LangChain's `create_agent`, and for Deep Agents."""

import hashlib
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import Annotated, Any, NotRequired

from holdall.concurrency import await_sync, entered_in_thread, in_thread
from holdall.errors import needs_extra
from holdall.integrations.frameworks import permissions
from holdall.integrations.frameworks.adapter import (
    Conversation,
    FittedCall,
    FrameworkAdapter,
    HostCall,
    with_time_to_finish,
)
from holdall.integrations.frameworks.callers import variable_of_caller
from holdall.integrations.frameworks.langchain_messages import DIALECT, give_distinct_ids, plain, with_whole_prompts
from holdall.integrations.frameworks.langchain_results import (
    note_results,
    runs_in_thread,
    watch,
    with_whole_values,
    wraps_tool_calls,
)
from holdall.messages import ToolCall
from holdall.request import ToolSpec

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import BaseMessage, SystemMessage
    from langchain_core.tools import StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
    from langgraph.constants import TAG_NOSTREAM


class _State(AgentState[Any]):
    holdall: NotRequired[Annotated[bool, PrivateStateAttr]]
    """It never has a value. That a graph has this key tells `HoldallBackend` that the middleware is there."""


class HoldallMiddleware(FrameworkAdapter, AgentMiddleware):
    """Keeps each thread inside its window, and adds skills, memory and whichever built-in tools the agent lacks.

    A function given as `user` gets the run's `config`.
    """

    dialect = DIALECT
    state_schema = _State
    _described: tuple[list[Any], list[ToolSpec]] = ([], [])
    _has_guards: bool | None = None
    """Whether other middleware wraps the tool calls of an agent that has this one. None until that is known."""

    @property
    def name(self) -> str:
        """By this name it takes the place of Deep Agents' summariser, in its general-purpose subagent too."""
        # `create_agent` asks for the name, and that is the only chance to see the agent's other middleware.
        layers = variable_of_caller("langchain.agents", "middleware")
        if isinstance(layers, Sequence):
            has_guards = any(wraps_tool_calls(layer) for layer in layers if layer is not self)
            self._has_guards = self._has_guards or has_guards
        return "SummarizationMiddleware"

    @property
    def _is_guarded(self) -> bool:
        return self._has_guards is not False

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        conversation = self._current(request.state)
        call = self._host_call(request)
        with conversation.holding(request.messages):
            while True:
                fitted = self._fitted(request, call, conversation.prepare(call))
                try:
                    response = handler(fitted)
                    break
                except Exception as error:
                    if not conversation.should_retry(error):
                        raise
            for message in response.result:
                give_distinct_ids(message)
            conversation.replied(response.result)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        conversation = self._current(request.state)
        call_id = request.tool_call["id"] or ""
        watch(conversation, call_id, is_guarded=self._is_guarded)
        with conversation.context.claim:
            result = handler(self._with_tool(request, conversation))
            note_results(conversation, result, [call_id])
        return result

    def after_agent(self, state: Any, runtime: Any) -> None:
        if any(message.type == "tool" for message in state["messages"][-2:]):
            self._current(state).finish(state["messages"])

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await in_thread(lambda: self.wrap_model_call(request, lambda fitted: await_sync(handler(fitted))))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        conversation = await in_thread(lambda: self._current(request.state))
        call_id = request.tool_call["id"] or ""
        watch(conversation, call_id, is_guarded=self._is_guarded)

        async def call() -> Any:
            result = await handler(self._with_tool(request, conversation))
            note_results(conversation, result, [call_id])
            return result

        async with entered_in_thread(conversation.context.claim):
            if runs_in_thread(request.tool) and not self._is_guarded:
                return await with_time_to_finish(call())
            return await call()

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await in_thread(lambda: self.after_agent(state, runtime))

    def _host_call(self, request: ModelRequest) -> HostCall:
        model = request.model
        specs = self._describe(request.tools)
        # A tool given as a dict is the provider's own, such as web search.
        always = {spec.name for tool, spec in zip(request.tools, specs, strict=True) if isinstance(tool, dict)}
        if isinstance(request.tool_choice, str):
            always.add(request.tool_choice)
        return HostCall(
            messages=with_whole_prompts(request.messages, request.state["messages"]),
            instructions=request.system_message.text if request.system_message else "",
            tools=specs,
            always=always,
            ask=lambda text: [model.invoke(text, {"tags": [TAG_NOSTREAM]})],
            window=(getattr(model, "profile", None) or {}).get("max_input_tokens"),
            step=get_config()["configurable"]["checkpoint_ns"],
        )

    def _fitted(self, request: ModelRequest, call: HostCall, fitted: FittedCall) -> ModelRequest:
        own_names = {spec.name for spec in call.tools}
        own = [tool for tool, spec in zip(request.tools, call.tools, strict=True) if spec.name in fitted.tools]
        built_in = [asdict(spec) for name, spec in self.specs.items() if name in fitted.tools and name not in own_names]
        system = _with_more(request.system_message, fitted.system)
        model = request.model
        if not fitted.may_think and "budget_tokens" in (getattr(model, "thinking", None) or {}):
            model = model.model_copy(update={"thinking": None})
        return request.override(model=model, messages=fitted.messages, system_message=system, tools=[*own, *built_in])

    def _with_tool(self, request: ToolCallRequest, conversation: Conversation) -> ToolCallRequest:
        """The agent's own tools win, except for reading this conversation's files, which they may not reach."""
        name = request.tool_call["name"]
        call_id = request.tool_call["id"] or ""
        context = conversation.context
        path = posixpath.normpath(str(request.tool_call["args"].get("file_path")))
        reads_record = name == "read_file" and permissions.is_own_record(path, context.session)
        if name not in self.specs or (request.tool and not reads_record):
            if request.tool is None:
                return request
            return request.override(tool=with_whole_values(request.tool, conversation, call_id))

        def run(**arguments: Any) -> BaseMessage:
            # LangChain injects further arguments, which the tool does not take.
            known = {*request.tool_call["args"], *self.specs[name].parameters["properties"]}
            written = json.dumps({key: value for key, value in arguments.items() if key in known})
            return plain(permissions.call_within(request.runtime.tools, context, ToolCall(call_id, name, written)))

        # It runs at the end of the chain, so that other middleware can still edit or refuse the call.
        return request.override(tool=StructuredTool(name=name, description="", args_schema={}, func=run))

    def _current(self, state: Any) -> Conversation:
        """A thread is a conversation. An agent inside another graph has one for each first message."""
        config = get_config()
        user = self.user_of(config)
        thread = config["configurable"].get("thread_id")
        namespace = config["configurable"].get("checkpoint_ns", "")
        outer_graph = namespace.rpartition("|")[0]
        if thread is not None and not outer_graph:
            return self.conversation(str(thread), user)
        # A node's task id changes at each turn. A tool's tells apart the subagents that run at once.
        place = re.sub(r"(?<!\btools):[^|]*", "", outer_graph)
        first = next((message.id for message in state["messages"] if message.type != "system"), None)
        tag = hashlib.sha256(f"{place}|{first or namespace}".encode()).hexdigest()[:16]
        if thread is None:
            return self.conversation(tag, user)
        return self.conversation(f"{thread}~{tag}", user, parent=str(thread))

    def _describe(self, tools: list[Any]) -> list[ToolSpec]:
        described, specs = self._described
        if tools != described:
            specs = [_spec(tool) for tool in tools]
            self._described = (list(tools), specs)
        return specs


def _spec(tool: Any) -> ToolSpec:
    schema = convert_to_openai_tool(tool)
    function = schema.get("function") or {"name": schema.get("name", ""), "parameters": schema}
    return ToolSpec(function["name"], function.get("description", ""), function.get("parameters", {}))


def _with_more(own: SystemMessage | None, text: str) -> SystemMessage:
    if not own:
        return SystemMessage(text)
    if isinstance(own.content, str):
        return own.model_copy(update={"content": f"{own.content}\n\n{text}"})
    return own.model_copy(update={"content": [*own.content, {"type": "text", "text": f"\n\n{text}"}]})
