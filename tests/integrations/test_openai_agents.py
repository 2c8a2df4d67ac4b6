import asyncio

import pytest
from agents import Agent, CustomTool, Model, ModelResponse, OpenAIProvider, Runner, SQLiteSession, Usage, function_tool
from openai.types.responses import ResponseCustomToolCall, ResponseOutputMessage

from holdall.errors import InvalidInput
from holdall.integrations.openai_agents import Holdall
from holdall.testing import call
from tests.support.frameworks import agents_model, numbered, openai_client, said, stored
from tests.support.journey import Journey, fetch_report
from tests.support.provider import Provider


def test_five_windows_on_chat_completions_with_the_sdks_session(tmp_path, ws):
    with Journey(tmp_path) as journey:
        agent = Agent("clerk", model=agents_model(journey, "chat"), tools=[function_tool(fetch_report)])
        agent = Holdall(ws, window=journey.window).attach(agent, "monday")
        result = asyncio.run(Runner.run(agent, journey.prompt, max_turns=100, session=SQLiteSession("monday")))
    journey.check(result.final_output)


def test_the_sdks_session_is_not_stored_twice(ws):
    async def run(agent, session):
        for _ in range(3):
            await Runner.run(Holdall(ws).attach(agent, "monday"), "yes", session=session)

    with Provider(numbered, reasoning=True) as provider:
        asyncio.run(
            run(
                Agent(
                    "clerk",
                    model=agents_model(provider),
                    model_settings={"response_include": ["reasoning.encrypted_content"]},
                ),
                SQLiteSession("monday"),
            )
        )
    assert stored(ws) == ["yes", "reply 1", "yes", "reply 2", "yes", "reply 3"]


def test_agents_that_hand_over_share_a_conversation(ws):
    holdall = Holdall(ws)
    with Provider([call("transfer_to_auditor"), "Checked."]) as provider:
        auditor = holdall.attach(Agent("auditor", instructions="You audit.", model=agents_model(provider)), "monday")
        clerk = Agent("clerk", instructions="You file.", model=agents_model(provider), handoffs=[auditor])
        asyncio.run(Runner.run(holdall.attach(clerk, "monday"), "Check."))
    last = provider.requests[-1]
    assert "You audit." in last.system and "You file." not in last.system
    assert stored(ws) == [*said(last), "Checked."]


def test_a_run_that_ends_on_a_tool(ws):
    async def run(agent, holdall):
        await holdall.finish(await Runner.run(holdall.attach(agent, "monday"), "Fetch."), "monday")

    with Provider([call("fetch_report", number=1)]) as provider:
        options = {"tools": [function_tool(fetch_report)], "tool_use_behavior": "stop_on_first_tool"}
        asyncio.run(run(Agent("clerk", model=agents_model(provider), **options), Holdall(ws)))
    assert stored(ws) == ["Fetch.", "", fetch_report(1)]


def test_a_conversation_held_by_the_server_is_refused(ws):
    with Provider() as provider, pytest.raises(InvalidInput, match="previous_response_id"):
        agent = Holdall(ws).attach(Agent("clerk", model=agents_model(provider)), "monday")
        asyncio.run(Runner.run(agent, "Hello.", previous_response_id="resp_1"))
    assert not provider.requests


def test_a_model_given_by_name_needs_its_provider(ws):
    agent = Agent("clerk", model="gpt-4o")
    with pytest.raises(InvalidInput, match="OpenAIProvider"):
        Holdall(ws).attach(agent, "monday")
    with Provider() as provider:
        holdall, source = Holdall(ws), OpenAIProvider(openai_client=openai_client(provider))
        asyncio.run(Runner.run(holdall.attach(agent, "monday", source), "Hello."))
    assert provider.requests[0].model == "gpt-4o" and holdall.conversation("monday").context.window == 128_000


def test_other_kinds_of_tool_keep_their_items(ws):
    class Scripted(Model):
        stream_response = None

        async def get_response(self, input, **_):
            sent.append(input)
            if len(input) < 5:
                item = ResponseCustomToolCall(type="custom_tool_call", call_id=f"c{len(input)}", name="sql", input="1")
            else:
                text = [{"type": "output_text", "text": "done", "annotations": []}]
                item = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=text)
            return ModelResponse([item], Usage(), None)

    sent = []
    agent = Agent("clerk", model=Scripted(), tools=[CustomTool("sql", "Query.", lambda context, text: "one row")])
    result = asyncio.run(Runner.run(Holdall(ws).attach(agent, "monday"), "Query."))
    asyncio.run(Runner.run(Holdall(ws).attach(agent, "monday"), "Thanks."))
    assert sent[-1][:-1] == result.to_input_list() and sent[-1][2]["output"] == "one row"
    assert len(stored(ws)) == 8
