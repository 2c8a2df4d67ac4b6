"""Three real frameworks behind one face, so that each scenario is written once.

`Host(provider, workspace)` stands for one process. With no workspace it is the bare framework. `turn` gives the answer
and the framework's message list, which the next turn may send back.
"""

import asyncio
import os
import threading

os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

import agents
import pydantic_ai
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from holdall.integrations.langchain import HoldallMiddleware
from holdall.integrations.openai_agents import Holdall
from holdall.integrations.pydantic_ai import HoldallCapability
from tests.support.provider import KEY

agents.set_tracing_disabled(True)
INSTRUCTIONS = "You keep the books."
_PROFILE = {"openai_supports_encrypted_reasoning_content": True, "openai_supports_reasoning": True}
_CLOSE = {"Connection": "close"}  # or a client would close its connections on a later test's loop
_REASONING = ["reasoning.encrypted_content"]


def chat_model(provider, wire="chat"):
    if wire == "anthropic":
        return ChatAnthropic(model="test", base_url=provider.url, api_key=KEY, max_tokens=1000, max_retries=0)
    options = {"base_url": f"{provider.url}/v1", "api_key": KEY, "max_retries": 0, "stream_usage": True}
    return ChatOpenAI(
        model="test", **options | ({"use_responses_api": True, "include": _REASONING} if wire == "responses" else {})
    )


def said(seen):
    return [turn.text for turn in seen.messages if turn.role not in ("system", "developer")]


def stored(ws, session="monday"):
    return [message.text for message in ws.session(session).messages()]


def numbered(seen):
    return f"reply {seen.number}"


def pay_and_fail(receipt):
    """Two tools to call at once: `fail` raises while `pay` is still at work."""
    has_begun = threading.Event()

    def pay() -> str:
        """Pay the bill."""
        has_begun.set()
        threading.Event().wait(0.2)
        return receipt

    def fail() -> str:
        """Fail."""
        has_begun.wait(10)
        raise ValueError("No.")

    return [pay, fail]


def pydantic_model(provider, wire="chat"):
    if wire == "anthropic":
        source = AnthropicProvider(
            anthropic_client=AsyncAnthropic(base_url=provider.url, api_key=KEY, default_headers=_CLOSE)
        )
        return AnthropicModel("test", provider=source, settings={"max_tokens": 1000})
    kind = OpenAIChatModel if wire == "chat" else OpenAIResponsesModel
    return kind("test", provider=OpenAIProvider(openai_client=openai_client(provider)), profile=_PROFILE)


def agents_model(provider, wire="responses"):
    kind = agents.OpenAIChatCompletionsModel if wire == "chat" else agents.OpenAIResponsesModel
    return kind("test", openai_client(provider))


def openai_client(provider):
    return AsyncOpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=0, default_headers=_CLOSE)


class Host:
    def turn(self, *values, **named):
        return asyncio.get_event_loop().run_until_complete(self.aturn(*values, **named))


class LangChain(Host):
    def __init__(self, provider, ws, tools=(), wire="chat", instructions=INSTRUCTIONS, **options):
        middleware = [HoldallMiddleware(ws, **options)] if ws else []
        self.model = chat_model(provider, wire)
        self.agent = create_agent(self.model, tools, system_prompt=instructions, middleware=middleware)

    def turn(self, prompt, history=(), session="monday", stream=False):
        if stream:
            return super().turn(prompt, history, session, stream)
        messages = self.agent.invoke(*self._input(prompt, history, session))["messages"]
        return messages[-1].text, messages

    async def aturn(self, prompt, history=(), session="monday", stream=False):
        text, modes = "", ["values", "messages"] if stream else ["values"]
        async for mode, piece in self.agent.astream(*self._input(prompt, history, session), stream_mode=modes):
            if mode == "values":
                messages = piece["messages"]
            elif piece[0].type != "tool":
                text += piece[0].text
        return text if stream else messages[-1].text, messages

    def _input(self, prompt, history, session):
        config = {"configurable": {"thread_id": session}, "recursion_limit": 10_000}
        return {"messages": [*history, HumanMessage(prompt)]}, config

    @staticmethod
    def reword(message, text):
        message.content = text

    @staticmethod
    def picture(data, url):
        return [
            {"type": "text", "text": "What is this?"},
            {"type": "image_url", "image_url": {"url": url, "detail": "low"}},
        ]


class PydanticAI(Host):
    def __init__(self, provider, ws, tools=(), wire="chat", instructions=INSTRUCTIONS, **options):
        model = pydantic_model(provider, wire)
        capabilities = [HoldallCapability(ws, **options)] if ws else []
        self.agent = pydantic_ai.Agent(model, tools=tools, system_prompt=instructions, capabilities=capabilities)

    async def aturn(self, prompt, history=(), session="monday", stream=False):
        pieces = []

        async def listen(ctx, events):
            async for event in events:
                match event:
                    case pydantic_ai.PartStartEvent(part=pydantic_ai.TextPart(content=text)):
                        pieces.append(text)
                    case pydantic_ai.PartDeltaEvent(delta=pydantic_ai.TextPartDelta(content_delta=text)):
                        pieces.append(text)

        result = await self.agent.run(
            prompt,
            message_history=list(history),
            conversation_id=session,
            usage_limits=pydantic_ai.UsageLimits(request_limit=None),
            event_stream_handler=listen if stream else None,
        )
        return "".join(pieces) if stream else result.output, result.all_messages()

    @staticmethod
    def reword(message, text):
        message.parts[-1].content = text

    @staticmethod
    def picture(data, url):
        return [
            "What is this?",
            pydantic_ai.BinaryContent(data, media_type="image/png", vendor_metadata={"detail": "low"}),
        ]


class OpenAIAgents(Host):
    def __init__(self, provider, ws, tools=(), wire="responses", instructions=INSTRUCTIONS, **options):
        self.holdall = Holdall(ws, **options) if ws else None
        self.agent = agents.Agent(
            "clerk",
            instructions=instructions,
            model=agents_model(provider, wire),
            model_settings=agents.ModelSettings(response_include=_REASONING),
            tools=[agents.function_tool(function) for function in tools],
        )

    async def aturn(self, prompt, history=(), session="monday", stream=False):
        agent = self.holdall.attach(self.agent, session) if self.holdall else self.agent
        items = [*history, {"role": "user", "content": prompt}]
        if not stream:
            result = await agents.Runner.run(agent, items, max_turns=10_000)
            return result.final_output, result.to_input_list()
        result, text = agents.Runner.run_streamed(agent, items, max_turns=10_000), ""
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                text += event.data.delta
        return text, result.to_input_list()

    @staticmethod
    def reword(message, text):
        message["content"] = text

    @staticmethod
    def picture(data, url):
        return [
            {"type": "input_text", "text": "What is this?"},
            {"type": "input_image", "image_url": url, "detail": "low"},
        ]


HOSTS = [LangChain, PydanticAI, OpenAIAgents]
