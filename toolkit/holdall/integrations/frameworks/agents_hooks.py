"""The hooks of an agent in the OpenAI Agents SDK. They see each result after its guardrails, MCP tools' too."""

from collections.abc import Callable
from functools import partial
from typing import Any

from holdall.concurrency import in_thread
from holdall.errors import InvalidInput, needs_extra
from holdall.integrations.frameworks.adapter import Conversation
from holdall.integrations.frameworks.agents_items import text_output
from holdall.integrations.frameworks.callers import variable_of_caller
from holdall.integrations.frameworks.values import is_plain
from holdall.messages import ToolCall

with needs_extra("openai-agents"):
    import agents
    from agents.lifecycle import AgentHooksBase
    from openai.types.responses import ResponseFunctionToolCall

_NAMES_OF_CALLS = {
    agents.ShellTool: "shell",
    agents.LocalShellTool: "local_shell",
    agents.ApplyPatchTool: "apply_patch",
}


class Hooks(AgentHooksBase[Any, Any]):
    """Holdall's hooks, around the agent's `own`."""

    def __init__(self, own: Any, model: agents.Model, current: Callable[[], Conversation]) -> None:
        if isinstance(own, Hooks):  # The agent is attached for a second time.
            own = own._own
        self._own: Any = own or AgentHooksBase()
        self._model = model
        self._current = current
        for name in vars(AgentHooksBase):
            if name.startswith("on_") and name not in vars(Hooks):
                setattr(self, name, getattr(self._own, name))

    @property
    def on_llm_start(self) -> Any:
        """The SDK shows no hook the run's config. But the code that has it looks this up before each model call."""
        model = getattr(variable_of_caller("agents", "run_config"), "model", None)
        if model is not None and model is not self._model:
            return _refuse_other_model
        return self._own.on_llm_start

    async def on_tool_end(self, context: Any, agent: Any, tool: agents.Tool, result: object) -> None:
        await in_thread(partial(self._keep, context, tool, result))
        await self._own.on_tool_end(context, agent, tool, result)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        """A run that goes on after an approval may end without having used its model."""
        await in_thread(lambda: self._current().finish())
        await self._own.on_end(context, agent, output)

    def _keep(self, context: Any, tool: agents.Tool, result: object) -> None:
        conversation = self._current()
        if isinstance(tool, agents.FunctionTool):
            _keep_value(conversation, tool, context.tool_call_id, result)
        elif isinstance(tool, agents.CustomTool):
            call_id = context.tool_call_id
            conversation.returned(call_id, text_output("custom_tool_call", call_id, str(result)))
        else:
            _keep_text(conversation, tool, str(result))


def _keep_value(conversation: Conversation, tool: agents.FunctionTool, call_id: str, value: object) -> None:
    call = ResponseFunctionToolCall(type="function_call", call_id=call_id, name=tool.name, arguments="")
    listed = agents.ItemHelpers.tool_call_output_item(call, value)
    whole = None
    if not tool.output_json_schema and not is_plain(value):
        whole = conversation.whole_result(ToolCall(call_id, tool.name, ""), value)
    conversation.returned(call_id, listed, whole)


def _keep_text(conversation: Conversation, tool: agents.Tool, text: str) -> None:
    """The SDK does not say which call this answers. It runs them in order, but skips those that were not approved."""
    name = next((name for kind, name in _NAMES_OF_CALLS.items() if isinstance(tool, kind)), None)
    pending = conversation.context.view.pending
    calls = [call for call in pending if call.name == name and call.id not in conversation.waiting]
    if len(calls) == 1 or (calls and not getattr(tool, "needs_approval", False)):
        conversation.returned(calls[0].id, text_output(f"{name}_call", calls[0].id, text))


async def _refuse_other_model(*_: object) -> None:
    raise InvalidInput(
        "RunConfig(model=...) would replace the agent's model, and Holdall with it. Leave it out, and set the model "
        "on the agent, as in attach(agent.clone(model=...), session)."
    )
