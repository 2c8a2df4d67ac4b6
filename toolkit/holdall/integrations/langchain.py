"""Holdall as a middleware for LangChain's `create_agent`, and for Deep Agents."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import count
from typing import Any

from holdall.concurrency import await_sync, in_thread
from holdall.errors import needs_extra
from holdall.formats import openai
from holdall.formats.arguments import as_object
from holdall.integrations.frameworks.adapter import Conversation, Hosted
from holdall.integrations.frameworks.originals import Dialect, Listed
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


def _read(messages: Sequence[Any]) -> Iterator[Listed]:
    for own in messages:
        role = _ROLES.get(getattr(own, "role", "ai" if isinstance(own, AIMessage) else own.type), "user")
        blocks = [own.content] if isinstance(own.content, str) else own.content
        parts = [part for block in blocks if (part := _part(block, role))]
        # Where the content repeats a call, that is the spelling that the provider gets back.
        spelled = {b.get("call_id"): b["arguments"] for b in blocks if isinstance(b, dict) and "arguments" in b}
        for call in [*getattr(own, "tool_calls", ()), *getattr(own, "invalid_tool_calls", ())]:
            arguments = spelled.get(call["id"]) or call["args"]
            parts.append(ToolCall(call["id"] or "", call["name"] or "", _text(arguments)))
        usage = None
        if used := getattr(own, "usage_metadata", None):
            cache = used.get("input_token_details", {})
            cached, written = cache.get("cache_read") or 0, cache.get("cache_creation") or 0
            usage = Usage(used["input_tokens"], cached, written, used["output_tokens"])
        failed, call_id = getattr(own, "status", None) == "error", getattr(own, "tool_call_id", None)
        message = Message(role, tuple(parts), own.name, call_id=call_id, is_error=failed, usage=usage)
        yield Listed(message, partial(_original, own), own.id)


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
    content = [_block(part) for part in message.parts if isinstance(part, Text | Media)] if message.media else None
    data: dict[str, Any] = {"role": message.role, "content": content or message.text}
    if message.role == "tool":
        data |= {
            "tool_call_id": message.call_id,
            "name": message.name,
            "status": "error" if message.is_error else "success",
        }
    if message.calls:
        data["tool_calls"] = [{"id": c.id, "name": c.name, "args": as_object(c.arguments)} for c in message.calls]
    return convert_to_messages([data])[0]


def _block(part: Text | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"url": part.url} if part.url else {"base64": base64.b64encode(part.data).decode(), "mime_type": part.mime}
    return (
        {"type": "image", **source}
        if part.mime.startswith("image/")
        else {"type": "file", "filename": part.name or "document.pdf", **source}
    )


class HoldallMiddleware(Hosted, AgentMiddleware):
    """Keeps each thread inside its window, and adds skills, memory and whichever built-in tools the agent lacks."""

    dialect = Dialect("langchain", _read, lambda data: messages_from_dict([data])[0], _plain)
    _described: tuple[list[Any], list[ToolSpec]] = ([], [])

    @property
    def name(self) -> str:
        """By this name it takes the place of Deep Agents' summariser, in its general-purpose subagent too."""
        return "SummarizationMiddleware"

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        conversation, theirs = self._current(request.state), self._describe(request.tools)
        ours = [spec for name, spec in self.specs.items() if all(name != other.name for other in theirs)]
        tools = [*request.tools, *map(asdict, ours)]
        own, model = request.system_message, request.model
        for attempt in count(1):
            system, messages = conversation.prepare(
                request.messages,
                own.text if own else "",
                theirs + ours,
                lambda text: [model.invoke(text, {"tags": [TAG_NOSTREAM]})],
                (getattr(model, "profile", None) or {}).get("max_input_tokens"),
                get_config()["configurable"]["checkpoint_ns"],
            )
            try:
                response = handler(request.override(messages=messages, system_message=_with(own, system), tools=tools))
                break
            except Exception as error:
                if not conversation.shrinks(error, attempt):
                    raise
        conversation.replied(response.result)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return handler(self._with_tool(request))

    def after_agent(self, state: Any, runtime: Any) -> None:
        if state["messages"] and state["messages"][-1].type == "tool":
            self._current(state).finish(state["messages"])

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await in_thread(lambda: self.wrap_model_call(request, lambda fitted: await_sync(handler(fitted))))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return await handler(self._with_tool(request))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await in_thread(lambda: self.after_agent(state, runtime))

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """The agent's own tools win, except for reading this conversation's files, which they may not reach."""
        name, call_id = request.tool_call["name"], request.tool_call["id"] or ""
        if name not in self.specs:
            return request
        context = self._current(request.state).context
        path = posixpath.normpath(str(request.tool_call["args"].get("file_path")))
        is_record = within(path, context.session.folder) or within(path, context.session.results)
        if request.tool and not (name == "read_file" and is_record):
            return request

        def run(**arguments: Any) -> BaseMessage:
            known = {*request.tool_call["args"], *self.specs[name].parameters["properties"]}  # others are injected
            written = json.dumps({key: value for key, value in arguments.items() if key in known})
            return _plain(context.call(ToolCall(call_id, name, written)))

        # It runs at the end of the chain, so that other middleware can still edit or refuse the call.
        return request.override(tool=StructuredTool(name=name, description="", args_schema={}, func=run))

    def _current(self, state: Any) -> Conversation:
        """A thread is a conversation. An agent inside another graph has one for each first message."""
        settings = get_config()["configurable"]
        thread, outer = settings.get("thread_id"), settings.get("checkpoint_ns", "").rpartition("|")[0]
        if thread is not None and not outer:
            return self.conversation(str(thread))
        # A node's task id changes at each turn. A tool's tells apart the subagents that run at once.
        place = re.sub(r"(?<!\btools):[^|]*", "", outer)
        first = next((message.id for message in state["messages"] if message.type != "system"), None)
        tag = hashlib.sha256(f"{place}|{first or settings['checkpoint_ns']}".encode()).hexdigest()[:16]
        return self.conversation(tag if thread is None else f"{thread}~{tag}")

    def _describe(self, tools: list[Any]) -> list[ToolSpec]:
        described, specs = self._described
        if tools != described:
            schemas = [convert_to_openai_tool(tool) for tool in tools]
            schemas = [
                schema.get("function") or {"name": schema.get("name", ""), "parameters": schema} for schema in schemas
            ]
            specs = [ToolSpec(s["name"], s.get("description", ""), s.get("parameters", {})) for s in schemas]
            self._described = list(tools), specs
        return specs


def _with(own: SystemMessage | None, text: str) -> SystemMessage:
    if not own:
        return SystemMessage(text)
    more = f"\n\n{text}" if isinstance(own.content, str) else [{"type": "text", "text": f"\n\n{text}"}]
    return own.model_copy(update={"content": own.content + more})  # type: ignore[operator]
