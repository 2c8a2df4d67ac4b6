"""The results of a LangChain agent's tools: their whole values, and keeping them when a run ends early."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any
from uuid import UUID

from holdall.concurrency import in_thread
from holdall.errors import needs_extra
from holdall.integrations.frameworks.adapter import Conversation
from holdall.integrations.frameworks.langchain_messages import is_stand_in, plain
from holdall.integrations.frameworks.values import is_plain
from holdall.messages import ToolCall

with needs_extra("langchain"):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages.tool import ToolMessage, ToolOutputMixin
    from langchain_core.tools import BaseTool
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.config import get_config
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


class ResultKeeper(BaseCallbackHandler):
    """No middleware is told when a run fails, is cancelled or reaches its step limit, but a callback is.

    LangChain calls each node and each graph a run. A conversation is handed from its tool's node to the runs around
    it as they end, and is finished when one of them fails, or the outermost ends.
    """

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._tool_nodes: dict[UUID, tuple[Conversation, str]] = {}
        self._open: dict[UUID, set[Conversation]] = {}

    def watch(self, conversation: Conversation, call_id: str) -> None:
        """Call this inside the node that makes the call."""
        if node := getattr(get_config().get("callbacks"), "parent_run_id", None):
            self._tool_nodes[node] = (conversation, call_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> None:
        conversations = self._open.pop(run_id, set())
        if run_id in self._tool_nodes:
            conversation, _call_id = self._tool_nodes.pop(run_id)
            note_results(conversation, outputs)  # Middleware around ours may have masked them since.
            conversations.add(conversation)
        if parent_run_id is None:
            _finish(conversations)
        elif conversations:
            self._open.setdefault(parent_run_id, set()).update(conversations)

    def on_chain_error(
        self, error: BaseException, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        _finish(self._open.pop(run_id, set()))
        if run_id in self._tool_nodes and isinstance(error, Exception):
            conversation, call_id = self._tool_nodes.pop(run_id)
            conversation.forget(call_id)  # If it has a result, middleware around ours has refused that.
        elif run_id in self._tool_nodes:  # It was cancelled, perhaps just after its tool returned.
            self.on_chain_end(None, run_id=run_id, parent_run_id=parent_run_id)


def _finish(conversations: set[Conversation]) -> None:
    for conversation in conversations:
        if conversation.waiting:
            conversation.finish_after_failure()


def note_results(conversation: Conversation, output: Any) -> None:
    for message in _results_in(output):
        if not is_stand_in(message):
            conversation.returned(message.tool_call_id, message)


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


RESULT_KEEPER = ResultKeeper()
register_configure_hook(ContextVar("holdall_result_keeper", default=RESULT_KEEPER), inheritable=True)
