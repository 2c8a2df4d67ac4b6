import asyncio

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter

from holdall.integrations.pydantic_ai import HoldallCapability
from holdall.testing import call
from tests.support.frameworks import numbered, pydantic_model, said, stored
from tests.support.provider import Provider


class Total(BaseModel):
    crates: int


def test_typed_output_with_retries(ws):
    def stock(shop: int) -> Total:
        if shop == 0:
            raise ModelRetry("Shops count from 1.")
        return Total(crates=shop)

    script = [call("stock", shop=0), call("stock", shop=1), "Three.", call("final_result", crates=3)]
    with Provider([*script, *script[-1:]]) as provider:
        options = {"output_type": Total, "instructions": "Be exact.", "retries": 3}
        agent = Agent(pydantic_model(provider), tools=[stock], capabilities=[HoldallCapability(ws)], **options)

        async def run():
            first = await agent.run("Count.")
            before = stored(ws, first.conversation_id)
            saved = ModelMessagesTypeAdapter.validate_json(first.all_messages_json())
            await agent.run("Again.", message_history=saved)
            return first, before

        first, before = asyncio.run(run())
    assert first.output == Total(crates=3) and not provider.refused
    assert stored(ws, first.conversation_id) == [*before, "Again.", *before[-2:]]
    assert provider.requests[-1].system.startswith("Be exact.") and provider.requests[-1].shows("Shops count from 1.")


def test_run_stream_with_a_history_processor(ws):
    async def run(agent):
        history = []
        for number in range(3):
            async with agent.run_stream(f"ask {number}", message_history=history) as result:
                assert await result.get_output() == f"reply {number + 1}"
            history = result.all_messages()

    with Provider(numbered) as provider:
        layers = [ProcessHistory(lambda messages: messages[-3:]), HoldallCapability(ws)]
        asyncio.run(run(Agent(pydantic_model(provider), capabilities=layers)))
    (name,) = ws.sessions()
    assert stored(ws, name) == [*said(provider.requests[-1]), "reply 3"] and len(stored(ws, name)) == 6


def test_runs_without_a_conversation_share_nothing(ws):
    async def run(agent):
        await asyncio.gather(agent.run("yes"), agent.run("yes"))

    with Provider() as provider:
        asyncio.run(run(Agent(pydantic_model(provider), capabilities=[HoldallCapability(ws)])))
    assert [stored(ws, name) for name in ws.sessions()] == [["yes", "Done."]] * 2


def test_a_built_in_tool_can_give_way_to_the_agents_own(ws):
    def search(query: str) -> str:
        return "From the web."

    with Provider([call("search", query="tea"), "done"]) as provider:
        holdall = HoldallCapability(ws, exclude_tools=["search"])
        asyncio.run(Agent(pydantic_model(provider), tools=[search], capabilities=[holdall]).run("Look."))
    assert provider.requests[-1].last_result == "From the web."
