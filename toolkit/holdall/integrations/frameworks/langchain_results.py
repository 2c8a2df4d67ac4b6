"""The results of a LangChain agent's tools: their whole values, and keeping them when a run ends early."""

from collections.abc import Collection, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple
from uuid import UUID

from holdall.concurrency import in_thread
from holdall.errors import HoldallError, needs_extra
from holdall.integrations.frameworks.adapter import Conversation
from holdall.integrations.frameworks.langchain_messages import is_stand_in, plain
from holdall.integrations.frameworks.values import is_plain
from holdall.messages import ToolCall

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
    from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages.tool import ToolMessage, ToolOutputMixin
    from langchain_core.tools import BaseTool
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.config import get_config
    from langgraph.errors import ParentCommand
    from langgraph.types import Command


def with_whole_values(tool: BaseTool, conversation: Conversation, call_id: str) -> BaseTool:
    """A copy of `tool` for one call. Only `_run` and `_arun`, which every tool implements, see what it returns."""

    def split(response: Any) -> tuple[Any, tuple[Any, ...]]:
        if tool.response_format == "content_and_artifact" and isinstance(response, tuple) and response:
            return response[0], response[1:]
        return response, ()

    def needs_writing(response: Any) -> bool:
        return not is_plain(split(response)[0], (ToolOutputMixin,))

    def written(response: Any) -> Any:
        value, artifact = split(response)
        message = plain(conversation.whole_result(ToolCall(call_id, tool.name, ""), value))
        if artifact:
            return message.model_copy(update={"artifact": artifact[0]}), *artifact
        return message

    @wraps(tool._run)
    def run(*values: Any, **named: Any) -> Any:
        response = tool._run(*values, **named)
        return written(response) if needs_writing(response) else response

    @wraps(tool._arun)
    async def arun(*values: Any, **named: Any) -> Any:
        response = await tool._arun(*values, **named)
        return await in_thread(lambda: written(response)) if needs_writing(response) else response

    return tool.model_copy(update={"_run": run, "_arun": arun})


def runs_in_thread(tool: BaseTool | None) -> bool:
    """Whether LangChain gives this tool a thread in an async run. With None, it is one of Holdall's."""
    if tool is None or type(tool)._arun is BaseTool._arun:
        return True
    return hasattr(tool, "coroutine") and tool.coroutine is None


def wraps_tool_calls(layer: AgentMiddleware) -> bool:
    """Whether this middleware may mask or refuse a tool's result. Approvals and Deep Agents' own do neither."""
    kind = type(layer)
    if kind is HumanInTheLoopMiddleware or kind.__module__.startswith("deepagents."):
        return False
    hooks = (kind.wrap_tool_call, kind.awrap_tool_call)
    return hooks != (AgentMiddleware.wrap_tool_call, AgentMiddleware.awrap_tool_call)


class _Call(NamedTuple):
    conversation: Conversation
    id: str
    is_guarded: bool


# LangChain calls each node and each graph a run. These are by the id of a run that is under way. They are not kept in
# the callback, since that is part of every config in the process, and programs copy their configs.
_tool_nodes: dict[UUID, _Call] = {}
_model_nodes: set[UUID] = set()
_graphs: dict[UUID | None, Conversation] = {}


def watch(conversation: Conversation, call_id: str, *, is_guarded: bool) -> None:
    """Keep this call's result however the run ends. If it is guarded, keep it only once all middleware has seen it."""
    if node := getattr(get_config().get("callbacks"), "parent_run_id", None):
        _tool_nodes[node] = _Call(conversation, call_id, is_guarded)


def note_results(conversation: Conversation, output: Any, call_ids: Collection[str]) -> None:
    """A `Command` or a node may give the whole list of messages. Ids can repeat, and the last result is the newest."""
    newest = {message.tool_call_id: message for message in _results_in(output)}
    for call_id in call_ids:
        if call_id in newest and not is_stand_in(newest[call_id]):
            conversation.returned(call_id, newest[call_id])


class _ResultKeeper(BaseCallbackHandler):
    """No middleware is told when a run fails, is cancelled or reaches its step limit, but a callback is.

    It follows each result from its tool's node towards the model, and stores the last version when the graph ends.
    """

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chain_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **details: Any) -> None:
        name = details.get("name") or ""
        if parent_run_id in _graphs and (name == "model" or name.endswith(".before_model")):
            _model_nodes.add(run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> None:
        if call := _tool_nodes.pop(run_id, None):
            note_results(call.conversation, outputs, [call.id])
            if parent_run_id:
                _graphs[parent_run_id] = call.conversation
        elif run_id in _model_nodes:
            _model_nodes.remove(run_id)
            if conversation := _graphs.get(parent_run_id):
                note_results(conversation, outputs, conversation.waiting)
        elif (conversation := _graphs.pop(run_id, None)) and conversation.waiting:
            conversation.finish_after_failure()

    def on_chain_error(
        self, error: BaseException, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        outputs = None
        if isinstance(error, ParentCommand):  # This is how a node hands over to another agent.
            outputs = error.args[0]
        elif call := _tool_nodes.get(run_id):
            if call.is_guarded:
                call.conversation.forget(call.id)
        elif run_id in _model_nodes and _may_be_a_refusal(error) and (conversation := _graphs.get(parent_run_id)):
            for call_id in conversation.waiting:
                conversation.forget(call_id)
        self.on_chain_end(outputs, run_id=run_id, parent_run_id=parent_run_id)


def _may_be_a_refusal(error: BaseException) -> bool:
    """Middleware keeps a result from the model by raising an error of its own."""
    return isinstance(error, Exception) and not isinstance(error, HoldallError | ModelCallLimitExceededError)


def _results_in(output: Any) -> Iterator[ToolMessage]:
    match output:
        case ToolMessage():
            yield output
        case Command():
            yield from _results_in(output.update)
        case {"messages": messages}:
            yield from _results_in(messages)
        case list():
            for member in output:
                yield from _results_in(member)


register_configure_hook(ContextVar("holdall_result_keeper", default=_ResultKeeper()), inheritable=True)  # noqa: B039
