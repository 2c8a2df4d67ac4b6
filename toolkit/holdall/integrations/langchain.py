"""Holdall as a middleware for LangChain's `create_agent`, and for Deep Agents."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from holdall.concurrency import await_sync, entered_in_thread, in_thread
from holdall.context.exchange import distinct_ids
from holdall.errors import needs_extra
from holdall.formats import openai
from holdall.formats.arguments import as_object
from holdall.integrations.frameworks.adapter import Conversation, FittedCall, FrameworkAdapter, HostCall
from holdall.integrations.frameworks.originals import Dialect, HostMessage
from holdall.messages import Media, Message, Part, Role, Text, ToolCall, Usage
from holdall.request import ToolSpec
from holdall.storage.paths import within

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages, messages_from_dict
    from langchain_core.tools import StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
    from langgraph.constants import TAG_NOSTREAM

_ROLES: dict[str, Role] = {"ai": "assistant", "assistant": "assistant", "tool": "tool", "system": "system"}
_NEVER_SENT: Any = {"artifact": True, "usage_metadata": True, "response_metadata": {"token_usage", "usage", "logprobs"}}


def _read(messages: Sequence[Any]) -> Iterator[HostMessage]:
    for own in messages:
        role = _role(own)
        blocks = [own.content] if isinstance(own.content, str) else own.content
        parts = [part for block in blocks if (part := _part(block, role))]
        message = Message(
            role,
            (*parts, *_calls(own, blocks)),
            own.name,
            call_id=getattr(own, "tool_call_id", None),
            is_error=getattr(own, "status", None) == "error",
            usage=_usage(own),
        )
        yield HostMessage(message, partial(_original, own), own.id)


def _role(message: BaseMessage) -> Role:
    kind = "ai" if isinstance(message, AIMessage) else message.type
    return _ROLES.get(getattr(message, "role", kind), "user")


def _calls(message: BaseMessage, blocks: list[Any]) -> list[ToolCall]:
    # Where the content repeats a call, that is the spelling that the provider gets back.
    repeated = [block for block in blocks if isinstance(block, dict) and "arguments" in block]
    spelled = {block.get("call_id"): block["arguments"] for block in repeated}
    calls = []
    for call in [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]:
        arguments = spelled.get(call["id"]) or call["args"]
        calls.append(ToolCall(call["id"] or "", call["name"] or "", _text(arguments)))
    return calls


def _usage(message: BaseMessage) -> Usage | None:
    used = getattr(message, "usage_metadata", None)
    if not used:
        return None
    cache = used.get("input_token_details", {})
    return Usage(
        input=used["input_tokens"],
        cached=cache.get("cache_read") or 0,
        cache_written=cache.get("cache_creation") or 0,
        output=used["output_tokens"],
    )


def _give_distinct_ids(reply: BaseMessage) -> None:
    """LangChain pairs results with calls by id. A reply may spell its calls in three places."""
    if not isinstance(reply, AIMessage):
        return
    blocks = [block for block in reply.content if isinstance(block, dict)]
    spellings: list[tuple[list[Any], str]] = [
        ([*reply.tool_calls, *reply.invalid_tool_calls], "id"),
        (reply.additional_kwargs.get("tool_calls") or [], "id"),
        ([block for block in blocks if block.get("type") in ("tool_use", "tool_call")], "id"),
        ([block for block in blocks if block.get("type") == "function_call"], "call_id"),
    ]
    for calls, key in spellings:
        with_id = [call for call in calls if call.get(key) is not None]
        for call, call_id in zip(with_id, distinct_ids([call[key] for call in with_id]), strict=True):
            call[key] = call_id


def _part(block: Any, role: Role) -> Part | None:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return Text(text) if text else None
        case _ if role == "assistant":
            return None
        case (
            {"base64": str(data), "mime_type": str(mime)}
            | {"data": str(data), "mime_type": str(mime)}
            | {"source": {"type": "base64", "data": str(data), "media_type": str(mime)}}
        ) if found := openai.decode_url(f"data:{mime};base64,{data}"):
            return Media(*found)
        case (
            {"image_url": {"url": str(url)} | str(url)}
            | {"file": {"file_data": str(url)}}
            | {"type": "image", "url": str(url)}
        ):
            return Media(*found) if (found := openai.decode_url(url)) else Media("image/*", url=url)
    return Text(_text(block))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _original(message: BaseMessage) -> dict[str, Any]:
    return {"type": message.type, "data": message.model_dump(exclude=_NEVER_SENT, exclude_defaults=True)}


def _plain(message: Message) -> BaseMessage:
    data: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.media:
        data["content"] = [_block(part) for part in message.parts if isinstance(part, Text | Media)]
    if message.role == "tool":
        data["tool_call_id"] = message.call_id
        data["name"] = message.name
        data["status"] = "error" if message.is_error else "success"
    if message.calls:
        calls = message.calls
        data["tool_calls"] = [{"id": call.id, "name": call.name, "args": as_object(call.arguments)} for call in calls]
    return convert_to_messages([data])[0]


def _block(part: Text | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"url": part.url} if part.url else {"base64": base64.b64encode(part.data).decode(), "mime_type": part.mime}
    if part.mime.startswith("image/"):
        return {"type": "image", **source}
    return {"type": "file", "filename": part.name or "document.pdf", **source}


class HoldallMiddleware(FrameworkAdapter, AgentMiddleware):
    """Keeps each thread inside its window, and adds skills, memory and whichever built-in tools the agent lacks.

    A function given as `user` gets the run's `config`.
    """

    dialect = Dialect("langchain", _read, lambda data: messages_from_dict([data])[0], _plain)
    _described: tuple[list[Any], list[ToolSpec]] = ([], [])

    @property
    def name(self) -> str:
        """By this name it takes the place of Deep Agents' summariser, in its general-purpose subagent too."""
        return "SummarizationMiddleware"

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
                _give_distinct_ids(message)
            conversation.replied(response.result)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        conversation = self._current(request.state)
        with conversation.context.claim:
            return handler(self._with_tool(request, conversation))

    def after_agent(self, state: Any, runtime: Any) -> None:
        if state["messages"] and state["messages"][-1].type == "tool":
            self._current(state).finish(state["messages"])

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await in_thread(lambda: self.wrap_model_call(request, lambda fitted: await_sync(handler(fitted))))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        conversation = await in_thread(lambda: self._current(request.state))
        async with entered_in_thread(conversation.context.claim):
            return await handler(self._with_tool(request, conversation))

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
            messages=request.messages,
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
        return request.override(messages=fitted.messages, system_message=system, tools=[*own, *built_in])

    def _with_tool(self, request: ToolCallRequest, conversation: Conversation) -> ToolCallRequest:
        """The agent's own tools win, except for reading this conversation's files, which they may not reach."""
        name = request.tool_call["name"]
        if name not in self.specs:
            return request
        context = conversation.context
        path = posixpath.normpath(str(request.tool_call["args"].get("file_path")))
        is_record = within(path, context.session.folder) or within(path, context.session.results)
        if request.tool and not (name == "read_file" and is_record):
            return request

        def run(**arguments: Any) -> BaseMessage:
            # LangChain injects further arguments, which the tool does not take.
            known = {*request.tool_call["args"], *self.specs[name].parameters["properties"]}
            written = json.dumps({key: value for key, value in arguments.items() if key in known})
            return _plain(context.call(ToolCall(request.tool_call["id"] or "", name, written)))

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
