"""The engine for a loop of your own on the OpenAI or Anthropic SDK, in that SDK's shapes."""

import json
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from holdall.context import Context
from holdall.context.results import as_result
from holdall.errors import InvalidInput, InvalidRequest, ModelError, Overflow, Pause
from holdall.formats import anthropic, openai, responses
from holdall.messages import Json, Message, ToolCall, assistant, user
from holdall.models import Anthropic, OpenAIChat, failures, from_reply, resolve, to_params
from holdall.models.sdk import SDKAdapter
from holdall.request import Request, ToolSpec
from holdall.runtime.calls import run_calls
from holdall.runtime.run import CUT_CALL
from holdall.storage import Location
from holdall.tools import Tool
from holdall.tools.function import Function
from holdall.workspace import Workspace, as_workspace

_UNSTREAMED_OUTPUT = 8_192  # the most that Anthropic's SDK lets every model write without streaming
_PARALLEL = 16


class Loop:
    """One conversation, whose model calls you make yourself.

    Args:
        client: The SDK's synchronous client. Holdall uses it for the narrative of handoffs, and to ask for the window.
        model: `openai:NAME` for Responses, `openai-chat:NAME` or `anthropic:NAME`.
        tools: Functions, which `run_tools` runs, and definitions in the SDK's shape, which it leaves to you.
        settings: Further arguments for `create`, such as `max_tokens`.
        options: `Context`'s: `session`, `window`, `instructions`, `policy`, `exclude_tools`, `on_event`.
    """

    def __init__(
        self,
        client: Any,
        model: str,
        workspace: "Workspace | Location | None" = None,
        *,
        tools: Iterable[Tool | Function | dict[str, Any]] = (),
        settings: Json | None = None,
        **options: Any,
    ) -> None:
        named = resolve(model)
        sdks = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
        if not (isinstance(named, SDKAdapter) and named.vendor in sdks):
            raise InvalidInput("Give an OpenAI client with openai: or openai-chat:, or Anthropic's with anthropic:.")
        if type(client).__name__.startswith("Async"):
            raise InvalidInput("Give Loop a synchronous client, for handoffs. Your own calls may use the async one.")
        defaults = {"max_tokens": _UNSTREAMED_OUTPUT} if isinstance(named, Anthropic) else {}
        self._model = type(named)(named.model, client=client, settings={**defaults, **(settings or {})})
        given = list(tools)
        # A request has room for four cache markers, and Holdall places all of them.
        defined = [{k: v for k, v in tool.items() if k != "cache_control"} for tool in given if isinstance(tool, dict)]
        self._theirs = {_name(definition): definition for definition in defined}
        counted = [Tool(_spec(definition), _not_ours) for definition in defined if "name" in _inner(definition)]
        ours = [tool for tool in given if not isinstance(tool, dict)]
        workspace = as_workspace(workspace)
        self.context = Context(workspace, model=self._model, tools=[*ours, *counted], **options)
        self._request = Request((), ())

    @property
    def done(self) -> bool:
        """Whether the last message is a reply that calls no tool."""
        last = next((item.whole for item in reversed(self.context.view.items) if item.record.message), None)
        return bool(last and last.role == "assistant" and not last.calls)

    def params(self) -> dict[str, Any]:
        """The arguments for the SDK's `create` or `stream`. They fit the window."""
        self._request = self.context.prepare()
        params = to_params(self._request, self._model)
        if self._theirs:
            params["tools"] = [*({_name(tool): tool for tool in params.get("tools", ())} | self._theirs).values()]
        return params

    def add(self, *messages: Any) -> None:
        """Store the user's text, a whole reply, or messages and tool results as the SDK takes them."""
        self.context.add(*(parsed for message in messages for parsed in self._parse(message)))

    def run_tools(self) -> list[Any]:
        """Run the last reply's calls and store their results. Return those that are yours, as the SDK's objects."""
        context, view = self.context, self.context.view
        if view.pending and view.items[view.last_reply].whole.truncated:
            context.add(*(as_result(call, CUT_CALL, is_error=True) for call in view.pending))
        ours = [call for call in context.view.pending if call.name not in self._theirs]
        with closing(run_calls(ours, {tool.name: tool for tool in context.tools}, context.call, _PARALLEL)) as batches:
            for batch in batches:
                context.add(*(result for _, result in batch if not isinstance(result, Pause)))
        return [self._native(call) for call in context.view.pending]

    def recover(self, error: Exception) -> None:
        """Change the next request if `error` says how, as an overflow or stale reasoning does. Or raise it again."""
        model = self._model
        cause = error if isinstance(error, ModelError) else failures.from_exception(model.name, model.url, error)
        if isinstance(cause, InvalidRequest):
            refused = model.body(self._request)
            model.learn(str(cause), self._request)
            if model.body(self._request) != refused:
                return
            if self.context.drop_media("refused"):
                error.add_note("The conversation's images and PDFs are now left out, in case one was the cause.")
        if not isinstance(cause, Overflow):
            raise error
        self.context.overflowed(cause)

    def _parse(self, given: Any) -> list[Message]:
        if isinstance(given, str | Message):
            return [user(given) if isinstance(given, str) else given]
        match data := json.loads(json.dumps(given, default=_plain)):
            case {"choices": _} | {"object": "response"} | {"stop_reason": _}:
                return [from_reply(data, self._model)]
            case {"type": "tool_result"} | [{"type": "tool_result"}, *_]:
                data = {"role": "user", "content": data if isinstance(data, list) else [data]}
        items = data if isinstance(data, list) else [data]
        if isinstance(self._model, OpenAIChat):
            return [*map(openai.parse, items)]
        parse = anthropic.parse if isinstance(self._model, Anthropic) else responses.parse
        return parse(items, self._model.name)

    def _native(self, call: ToolCall) -> Any:
        if isinstance(self._model, Anthropic):
            from anthropic.types import ToolUseBlock

            return ToolUseBlock.model_validate(anthropic.dump_block(call))
        from openai.types.chat import ChatCompletionMessageFunctionToolCall
        from openai.types.responses import ResponseFunctionToolCall

        if isinstance(self._model, OpenAIChat):
            return ChatCompletionMessageFunctionToolCall.model_validate(openai.dump(assistant(call))["tool_calls"][0])
        return ResponseFunctionToolCall.model_validate(responses.dump(assistant(call))[0])


def _plain(value: Any) -> Any:
    if not hasattr(value, "to_dict"):
        raise InvalidInput(f"A {type(value).__name__} is not a message. Of a stream, add the final reply.")
    return value.to_dict(mode="json", warnings=False)


def _inner(definition: Json) -> Json:
    inner: Json = definition.get("function", definition)
    return inner


def _name(definition: Json) -> str:
    """The provider's own tools, such as web search, may have no name."""
    return str(_inner(definition).get("name") or definition)


def _spec(definition: Json) -> ToolSpec:
    inner = _inner(definition)
    schema = inner.get("parameters") or inner.get("input_schema") or {}
    return ToolSpec(inner["name"], inner.get("description") or "", schema)


def _not_ours(**_: object) -> None:
    raise InvalidInput("This tool is only a definition: the caller's own code runs it.")
