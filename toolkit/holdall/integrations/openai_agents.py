"""Holdall for the OpenAI Agents SDK: a model that wraps the agent's own, and tools."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, groupby
from typing import Any

from holdall.concurrency import await_sync, in_thread
from holdall.errors import InvalidInput, needs_extra
from holdall.formats import responses
from holdall.integrations.frameworks.adapter import Conversation, Hosted
from holdall.integrations.frameworks.originals import Dialect, Listed
from holdall.messages import Opaque, Text, ToolCall, Usage
from holdall.models import catalog
from holdall.request import ToolSpec

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, ItemHelpers, Model, ModelProvider, ModelResponse
    from agents.result import RunResultBase

_OTHER_CALLS = ("computer_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")
_DELEGATED = (
    "get_default_model_settings", "get_retry_advice", "close",
    "_get_request_settings", "_cleanup_on_run_end", "_supports_default_prompt_cache_key",
)  # fmt: skip


def _read(items: Sequence[Any]) -> Iterator[Listed]:
    """The items of one reply make one message."""
    for is_reply, run in groupby(items, key=_in_reply):
        for group in [list(run)] if is_reply else ([item] for item in run):
            (message,) = responses.parse(map(_as_function, group))
            parts = [part for part in message.parts if not (is_reply and isinstance(part, Opaque))]
            parts = [Text(json.dumps(part.data)) if isinstance(part, Opaque) else part for part in parts]
            yield Listed(replace(message, parts=tuple(parts)), partial(list, group))


def _in_reply(item: Any) -> bool:
    is_output = _as_function(item).get("type") == "function_call_output"
    return not is_output and item.get("role") in (None, "assistant")


def _as_function(item: Any) -> Any:
    """Other kinds of call are paired with their outputs like a function's. Having no text, they are never shortened."""
    kind = item.get("type", "")
    if kind in (*_OTHER_CALLS, "mcp_approval_request"):
        return {"type": "function_call", "call_id": item.get("call_id") or item["id"], "name": kind, "arguments": "{}"}
    if kind.removesuffix("_output") in (*_OTHER_CALLS, "mcp_approval_response"):
        call_id = item.get("call_id") or item.get("approval_request_id") or item["id"]
        return {"type": "function_call_output", "call_id": call_id, "output": ""}
    return item


class Holdall(Hosted):
    dialect = Dialect("openai-agents", _read, list, responses.dump)

    def attach(self, agent: Agent[Any], session: str, provider: ModelProvider | None = None) -> Agent[Any]:
        """A copy of `agent` for one conversation: inside its window, with skills, memory and the tools it lacks."""
        if isinstance(agent.model, Model):
            model = agent.model
        elif provider:
            model = provider.get_model(agent.model)
        else:  # the run's own provider is not known here, and a guess could send the conversation to another company
            raise InvalidInput(f"Say who serves {agent.name}'s model, as in attach(agent, session, OpenAIProvider()).")
        taken = {tool.name for tool in agent.tools}
        tools = [self._tool(spec, session) for name, spec in self.specs.items() if name not in taken]
        return agent.clone(model=_Fitted(model, self, session), tools=[*agent.tools, *tools])

    async def finish(self, result: RunResultBase, session: str) -> None:
        """Store the results of a run that ended on a tool. Other runs need no such call."""
        await in_thread(lambda: self.conversation(session).finish(result.to_input_list()))

    def _tool(self, spec: ToolSpec, session: str) -> FunctionTool:
        async def run(context: Any, arguments: str) -> Any:
            call = ToolCall(context.tool_call_id, spec.name, arguments)
            output = responses.dump(await in_thread(lambda: self.conversation(session).context.call(call)))[0]["output"]
            if isinstance(output, str):
                return output
            return [{**part, "type": part["type"].removeprefix("input_")} for part in output]

        return FunctionTool(spec.name, spec.description, dict(spec.parameters), run, strict_json_schema=False)


@dataclass(eq=False)
class _Fitted(Model):
    inner: Model
    holdall: Holdall
    session: str

    def __post_init__(self) -> None:
        vars(self).update({name: getattr(self.inner, name) for name in _DELEGATED if hasattr(self.inner, name)})

    async def get_response(self, *values: Any, **named: Any) -> ModelResponse:
        conversation, call = self._begin(values, named)
        for attempt in count(1):
            fitted = await in_thread(lambda: self._fit(conversation, call))
            try:
                response = await self.inner.get_response(**fitted)
                break
            except Exception as error:
                if not await in_thread(partial(conversation.shrinks, error, attempt)):
                    raise
        await self._store(conversation, response.to_input_items(), response.usage)
        return response

    async def stream_response(self, *values: Any, **named: Any) -> AsyncIterator[Any]:
        conversation, call = self._begin(values, named)
        for attempt in count(1):
            fitted, started = await in_thread(lambda: self._fit(conversation, call)), False
            try:
                async for event in self.inner.stream_response(**fitted):
                    started = started or event.type not in ("response.created", "response.in_progress")
                    if event.type in ("response.completed", "response.incomplete"):
                        items = [item.model_dump(exclude_unset=True) for item in event.response.output]
                        await self._store(conversation, items, event.response.usage)
                    yield event
                return
            except Exception as error:
                if started or not await in_thread(partial(conversation.shrinks, error, attempt)):
                    raise

    def _begin(self, values: Sequence[Any], named: dict[str, Any]) -> tuple[Conversation, dict[str, Any]]:
        if named.get("previous_response_id") or named.get("conversation_id"):
            raise InvalidInput(
                "With previous_response_id or conversation_id the server holds the window, and Holdall cannot "
                "keep it small. Leave them out: Holdall remembers the conversation."
            )
        names = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
        return self.holdall.conversation(self.session), dict(zip(names, values, strict=False)) | named

    def _fit(self, conversation: Conversation, call: dict[str, Any]) -> dict[str, Any]:
        def ask(text: str) -> list[Any]:
            settings = replace(call["model_settings"], tool_choice=None, parallel_tool_calls=None)
            bare: dict[str, Any] = call | {"input": text, "model_settings": settings, "tools": [], "handoffs": []}
            bare |= dict.fromkeys(("system_instructions", "output_schema", "prompt"))
            asked: Any = self.inner.get_response(**bare)
            return list(await_sync(asked).to_input_items())

        tools = [
            ToolSpec(t.name, getattr(t, "description", ""), getattr(t, "params_json_schema", {})) for t in call["tools"]
        ]
        tools += [ToolSpec(h.tool_name, h.tool_description, h.input_json_schema) for h in call["handoffs"]]
        items = call["input"] if isinstance(call["input"], list) else ItemHelpers.input_to_new_input_list(call["input"])
        own, name = call["system_instructions"] or "", str(getattr(self.inner, "model", ""))
        window = catalog.window(name, "", "openai")
        system, groups = conversation.prepare(items, own, tools, ask, window)
        return call | {"system_instructions": f"{own}\n\n{system}".lstrip(), "input": [i for g in groups for i in g]}

    async def _store(self, conversation: Conversation, items: list[Any], used: Any) -> None:
        usage = used and Usage(used.input_tokens, used.input_tokens_details.cached_tokens or 0, 0, used.output_tokens)
        await in_thread(lambda: conversation.replied(items, usage))
