"""The engine for a loop of your own on the OpenAI or Anthropic SDK, in that SDK's shapes."""

import json
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from holdall.context import Context, Exchange
from holdall.errors import InvalidInput, InvalidRequest, ModelError
from holdall.formats import anthropic, openai, responses
from holdall.messages import Json, Message, ToolCall, assistant, user
from holdall.models import Anthropic, OpenAIChat, OpenAIResponses, failures, from_reply, is_paused, resolve, to_params
from holdall.request import Request, ToolSpec
from holdall.runtime.calls import run_calls
from holdall.storage import Location
from holdall.tools import Tool
from holdall.tools.function import Function, same_name
from holdall.workspace import Workspace, as_workspace

_UNSTREAMED_OUTPUT = 8_192
"""The most that Anthropic's SDK lets every model write without streaming."""
_PARALLEL_CALLS = 16


class Loop:
    """One conversation, whose model calls you make yourself.

    From `params` until the model's answer is added, it is the conversation's only writer.

    Args:
        client: The SDK's synchronous client. Holdall uses it for summaries, and to ask for the model's window.
        model: `openai:NAME` for Responses, `openai-chat:NAME` or `anthropic:NAME`.
        tools: Functions, which `run_tools` runs, and definitions in the SDK's shape, which it leaves to you.
        settings: Further arguments for `create`, such as `max_tokens`.
        options: `Context`'s: `session`, `user`, `window`, `instructions`, `policy`, `exclude_tools`, `on_event`.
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
        self._model = _adapter(client, model, settings or {})
        given = list(tools)
        functions = [tool for tool in given if not isinstance(tool, dict)]
        self._definitions = _by_name(tool for tool in given if isinstance(tool, dict))
        # The engine only measures these, and decides which to offer.
        named = [definition for definition in self._definitions.values() if "name" in _function(definition)]
        described = [Tool(_spec(definition), _not_ours, always=not _schema(definition)) for definition in named]
        self.context = Context(as_workspace(workspace), model=self._model, tools=[*functions, *described], **options)
        self._exchange = Exchange(self.context)
        self._request = Request((), ())
        weakref.finalize(self, self.context.claim.let_go)

    @property
    def done(self) -> bool:
        """Whether the last message is a finished reply that calls no tool."""
        last = self.context.view.last_message
        return last is not None and last.role == "assistant" and not last.calls and not is_paused(last)

    def params(self) -> dict[str, Any]:
        """The arguments for the SDK's `create` or `stream`. They fit the window."""
        with self._holding():
            self._request = self._exchange.prepare()
            self.context.claim.keep()
        params = to_params(self._request, self._model)
        if self._definitions:
            offered = [self._definitions.get(_name(tool), tool) for tool in params.get("tools", ())]
            unnamed = [tool for tool in self._definitions.values() if "name" not in _function(tool)]
            params["tools"] = offered + unnamed
        return params

    def add(self, *messages: Any) -> None:
        """Store the user's text, a whole reply, or messages and tool results as the SDK takes them."""
        parsed = [message for given in messages for message in self._parse(given)]
        with self._holding():
            self._exchange.add_all(parsed)
        if self.done:
            self.close()

    def run_tools(self) -> list[Any]:
        """Run the last reply's calls and store their results. Return those that are yours, as the SDK's objects."""
        if not self.context.view.pending:
            return []
        exchange = self._exchange
        tools = {tool.name: tool for tool in self.context.tools}
        with self._holding():
            ours = [call for call in exchange.calls_to_run() if call.name not in self._definitions]
            with closing(run_calls(ours, tools, self.context.call, _PARALLEL_CALLS)) as batches:
                for batch in batches:
                    exchange.add_results(outcome for _, outcome in batch if isinstance(outcome, Message))
            return [self._native(call) for call in exchange.calls_to_run()]

    def recover(self, error: Exception) -> None:
        """Change the next request if `error` says how, as an overflow or a refused image does. Or raise it again."""
        model = self._model
        cause = error if isinstance(error, ModelError) else failures.from_exception(model.name, model.url, error)
        if isinstance(cause, InvalidRequest) and model.learn(str(cause), self._request):
            return
        with self._holding():
            if not self._exchange.should_retry(cause):
                raise error

    def close(self) -> None:
        """Let other writers have the conversation before the model has answered. The loop can still go on later."""
        self.context.claim.let_go()

    @contextmanager
    def _holding(self) -> Iterator[None]:
        try:
            with self._exchange:
                yield
        except BaseException:
            self.close()
            raise

    def _parse(self, given: Any) -> list[Message]:
        if isinstance(given, Message):
            return [given]
        if isinstance(given, str):
            return [user(given)]
        data = json.loads(json.dumps(given, default=_as_data))
        match data:
            case {"choices": _} | {"object": "response"} | {"stop_reason": _}:
                return [from_reply(data, self._model)]
            case {"type": "tool_result"}:
                data = {"role": "user", "content": [data]}
            case [{"type": "tool_result"}, *_]:
                data = {"role": "user", "content": data}
        items = data if isinstance(data, list) else [data]
        if isinstance(self._model, OpenAIChat):
            return [openai.parse(item) for item in items]
        if isinstance(self._model, Anthropic):
            return anthropic.parse(items, self._model.name)
        return responses.parse(items, self._model.name)

    def _native(self, call: ToolCall) -> Any:
        if isinstance(self._model, Anthropic):
            from anthropic.types import ToolUseBlock

            return ToolUseBlock.model_validate(anthropic.dump_block(call))
        from openai.types.chat import ChatCompletionMessageFunctionToolCall
        from openai.types.responses import ResponseFunctionToolCall

        if isinstance(self._model, OpenAIChat):
            return ChatCompletionMessageFunctionToolCall.model_validate(openai.dump(assistant(call))["tool_calls"][0])
        return ResponseFunctionToolCall.model_validate(responses.dump(assistant(call))[0])


def _adapter(client: Any, model: str, settings: Json) -> OpenAIResponses | OpenAIChat | Anthropic:
    named = resolve(model)
    sdks = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    if not (isinstance(named, OpenAIResponses | OpenAIChat | Anthropic) and named.vendor in sdks):
        raise InvalidInput("Give an OpenAI client with openai: or openai-chat:, or Anthropic's with anthropic:.")
    if type(client).__name__.startswith("Async"):
        raise InvalidInput("Give Loop a synchronous client, for handoffs. Your own calls may use the async one.")
    if isinstance(named, Anthropic):
        settings = {"max_tokens": _UNSTREAMED_OUTPUT, **settings}
    return type(named)(named.model, client=client, settings=settings)


def _by_name(definitions: Iterable[Json]) -> dict[str, Json]:
    named: dict[str, Json] = {}
    for given in definitions:
        # A request has room for four cache markers, and Holdall places all of them.
        definition = {key: value for key, value in given.items() if key != "cache_control"}
        if named.setdefault(_name(definition), definition) != definition:
            raise same_name(_name(definition))
    return named


def _as_data(value: Any) -> Any:
    if not hasattr(value, "to_dict"):
        raise InvalidInput(f"A {type(value).__name__} is not a message. Of a stream, add the final reply.")
    return value.to_dict(mode="json", warnings=False)


def _function(definition: Json) -> Json:
    """Chat Completions nests a tool's name and schema, and the other formats do not."""
    function: Json = definition.get("function", definition)
    return function


def _name(definition: Json) -> str:
    """The provider's own tools, such as web search, may have no name."""
    return str(_function(definition).get("name") or definition)


def _schema(definition: Json) -> Json:
    function = _function(definition)
    return function.get("parameters") or function.get("input_schema") or {}


def _spec(definition: Json) -> ToolSpec:
    function = _function(definition)
    return ToolSpec(function["name"], function.get("description") or "", _schema(definition))


def _not_ours(**_: object) -> None:
    raise InvalidInput("This tool is only a definition: the caller's own code runs it.")
