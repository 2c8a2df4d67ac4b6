import asyncio

import pytest
from agents import Agent, Runner, SQLiteSession, function_tool

from holdall.errors import InvalidInput
from holdall.integrations.openai_agents import Holdall
from holdall.testing import call
from tests.support.frameworks import agents_model, numbered, said, stored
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
