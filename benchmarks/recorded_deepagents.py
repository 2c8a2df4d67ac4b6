"""Plays a recorded run through Deep Agents' own loop, with its default settings. For recorded.py."""

import json
from collections import deque
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from holdall.context.items import arguments_of
from holdall.messages import Message, Text, ToolCall
from holdall.request import Request, ToolSpec

_ROLES = {"ai": "assistant", "human": "user"}


class Recording(AgentMiddleware):
    """Stands in for the tools and the user, and holds the replies that the model has yet to give."""

    def __init__(self, messages, provider, window):
        self.rest = deque(messages)
        self.provider = provider
        self.window = window
        self._calls = {}  # The recorded calls, by the ids that the loop knows.
        self._results = {}
        self._was_refused = False

    def reply(self, messages, tools):
        request = self.as_request(messages, tools)
        if self.provider.bill.size(request) > self.window and not self._was_refused:
            self._was_refused = True  # A second try is always served, and is counted if it is still too large.
            raise ContextOverflowError("The request is larger than the window.")
        self._was_refused = False
        self.provider.step(request)

        reply = self.rest.popleft()
        results = {}
        while self.rest and self.rest[0].role == "tool":
            result = self.rest.popleft()
            results[result.call_id] = result.text
        calls = []
        for call in reply.calls:
            unique_id = f"call_{len(self._calls)}"
            self._calls[unique_id] = call
            self._results[unique_id] = results.get(call.id, "")
            calls.append({"id": unique_id, "name": call.name, "args": arguments_of(call)})
        sent = self.provider.sizes[-1]
        usage = {"input_tokens": sent, "output_tokens": 0, "total_tokens": sent}
        # Deep Agents trusts reported usage only from the provider that its model names.
        metadata = {"model_provider": "recordedmodel"}
        return AIMessage(reply.text, tool_calls=calls, usage_metadata=usage, response_metadata=metadata)

    def as_request(self, messages, tools=()):
        return Request((), tuple(map(self._as_message, messages)), tools)

    def wrap_tool_call(self, request, handler):
        call = request.tool_call
        return ToolMessage(self._results[call["id"]], tool_call_id=call["id"], name=call["name"])

    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        if not self.rest:
            return {"jump_to": "end"}
        said = []
        while self.rest[0].role != "assistant":
            said.append(HumanMessage(self.rest.popleft().text))
        return {"messages": said} if said else None

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state, runtime):
        """After an answer, the user's next message starts the loop again."""
        return {"jump_to": "model"} if self.rest else None

    def _as_message(self, message):
        calls = [self._as_call(call) for call in getattr(message, "tool_calls", ())]
        return Message(_ROLES.get(message.type, message.type), (Text(str(message.text)), *calls))

    def _as_call(self, call):
        """Arguments that were not changed keep the recorded spelling, so that no product pays for its JSON."""
        recorded = self._calls[call["id"]]
        with suppress(ValueError):
            if json.loads(recorded.arguments) != call["args"]:
                return ToolCall(recorded.id, recorded.name, json.dumps(call["args"], ensure_ascii=False))
        return recorded


class RecordedModel(BaseChatModel):
    recording: Any
    specs: dict[str, Any]

    @property
    def _llm_type(self):
        return "recorded"

    def bind_tools(self, tools, **options):
        for tool in tools:
            if tool.name not in self.specs:
                self.specs[tool.name] = ToolSpec(**convert_to_openai_tool(tool)["function"])
        return self.bind(tool_names=[tool.name for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tool_names=None, **options):
        if tool_names is None:  # Only a summary is asked for without tools.
            reply = AIMessage(self.recording.provider.summarise(self.recording.as_request(messages)))
        else:
            reply = self.recording.reply(messages, tuple(self.specs[name] for name in tool_names))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def play(messages, provider, told, window):
    """`told` is the window that Deep Agents is told of, and `window` the one past which a request is refused."""
    has_system = messages[0].role == "system"
    system = messages[0].text if has_system else None
    recording = Recording(messages[1:] if has_system else messages, provider, window)
    model = RecordedModel(recording=recording, specs={}, profile={"max_input_tokens": told})
    with TemporaryDirectory() as folder:
        backend = FilesystemBackend(root_dir=folder, virtual_mode=True)
        agent = create_deep_agent(model, system_prompt=system or None, backend=backend, middleware=[recording])
        agent.invoke({"messages": []}, {"recursion_limit": 10**6})
