import asyncio
import copy
import threading
from contextlib import suppress
from contextvars import Context

import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    before_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from holdall import Agent, Workspace
from holdall.integrations.langchain import HoldallMiddleware
from holdall.testing import call
from tests.support.frameworks import chat_model, numbered, pay_and_fail, said, stored
from tests.support.journey import Journey, fetch_report
from tests.support.provider import Provider

THREAD = {"configurable": {"thread_id": "monday"}}


def ask(agent, prompt, config=THREAD):
    return agent.invoke({"messages": [("user", prompt)]}, config)


def test_five_windows_then_a_restart_and_edits(tmp_path, ws):
    saver = InMemorySaver()

    def process(provider):
        middleware = HoldallMiddleware(Workspace(tmp_path), window=16_000)
        return create_agent(chat_model(provider), [fetch_report], middleware=[middleware], checkpointer=saver)

    with Journey(tmp_path) as journey:
        messages = ask(process(journey), journey.prompt)["messages"]
    journey.check(messages[-1].text)
    assert messages[2].text == fetch_report(0), "the framework's own list stays whole"
    with Provider(lambda seen: "Noted." if seen.is_summary else numbered(seen), window=16_000) as provider:
        agent = process(provider)
        mistake = ask(agent, "A mistake.")["messages"][-2:]
        agent.update_state(THREAD, {"messages": [RemoveMessage(message.id) for message in mistake]})
        ask(agent, "Thanks.")
        assert len(provider.requests) == 2, "an edit in view needs no new handoff"
        assert not provider.requests[-1].shows("A mistake.") and provider.requests[-1].shows("# Handoff")
        agent.update_state(THREAD, {"messages": [HumanMessage("Another task.", id=messages[0].id)]})
        ask(agent, "Go on.")
    assert provider.requests[-1].shows("Another task.") and not provider.requests[-1].shows(journey.prompt)
    assert not provider.refused
    assert len(stored(ws)) == len(messages) + 7


def test_a_reply_that_other_middleware_rejects_leaves_the_window(ws):
    @wrap_model_call
    def second_opinion(request, handler):
        handler(request)
        return handler(request)

    with Provider(numbered) as provider:
        agent = create_agent(chat_model(provider), middleware=[second_opinion, HoldallMiddleware(ws)])
        for _ in range(2):
            ask(agent, "yes")
    assert said(provider.requests[-1]) == ["yes", "reply 2", "yes"]
    assert stored(ws) == ["yes", "reply 1", "reply 2", "yes", "reply 3", "reply 4"]


def test_one_message_object_can_be_sent_as_many_turns(ws):
    with Provider(numbered) as provider:
        agent, again = create_agent(chat_model(provider), middleware=[HoldallMiddleware(ws)]), HumanMessage("yes")
        for _ in range(3):
            agent.invoke({"messages": [again]}, THREAD)
    assert said(provider.requests[-1]) == ["yes", "reply 1", "yes", "reply 2", "yes"]


def test_a_call_edited_by_a_person_in_another_process(ws, tmp_path):
    saver = InMemorySaver()

    def process():
        layers = [HoldallMiddleware(Workspace(tmp_path)), HumanInTheLoopMiddleware({"write_file": True})]
        return create_agent(chat_model(provider), middleware=layers, checkpointer=saver)

    edited = {"name": "write_file", "args": {"file_path": "/files/b", "content": "right"}}
    with Provider([call("write_file", file_path="/files/a", content="wrong"), "done"]) as provider:
        assert "__interrupt__" in ask(process(), "Write.")
        process().invoke(Command(resume={"decisions": [{"type": "edit", "edited_action": edited}]}), THREAD)
    assert [info.path for info in ws.files.list("/files")] == ["/files/b"]
    assert "Wrote /files/b." in provider.requests[-1].last_result and not provider.refused


def test_a_run_that_ends_on_a_tool_keeps_its_result(ws):
    direct = tool(fetch_report, return_direct=True)
    with Provider([call("fetch_report", number=1)]) as provider:
        ask(create_agent(chat_model(provider), [direct], middleware=[HoldallMiddleware(ws)]), "Fetch.")
    assert stored(ws) == ["Fetch.", "", fetch_report(1)]


class Total(BaseModel):
    crates: int


@pytest.mark.parametrize(
    ("strategy", "reply"), [(ToolStrategy, call("Total", crates=3)), (ProviderStrategy, '{"crates": 3}')]
)
def test_structured_output(strategy, reply, ws):
    with Provider([call("ls"), reply]) as provider:
        agent = create_agent(chat_model(provider), middleware=[HoldallMiddleware(ws)], response_format=strategy(Total))
        assert ask(agent, "Count.")["structured_response"] == Total(crates=3)
    assert "/files/" in provider.requests[-1].last_result


def test_runs_without_a_thread_share_nothing(ws):
    with Provider(numbered) as provider:
        agent = create_agent(chat_model(provider), middleware=[HoldallMiddleware(ws)])
        for _ in range(2):
            ask(agent, "yes", {})
    assert said(provider.requests[-1]) == ["yes"] and len(ws.sessions()) == 2


def test_an_agent_as_a_node_keeps_one_conversation(ws):
    with Provider(numbered) as provider:
        agent = create_agent(chat_model(provider), middleware=[HoldallMiddleware(ws)])
        graph = StateGraph(MessagesState).add_node("clerk", agent).set_entry_point("clerk").compile(InMemorySaver())
        for _ in range(2):
            ask(graph, "yes")
    (name,) = ws.sessions()
    assert name.startswith("monday~") and stored(ws, name) == ["yes", "reply 1", "yes", "reply 2"]


def test_a_conversation_moves_to_and_from_holdalls_own_agent(ws, monkeypatch):
    with Provider(["one", call("ls"), "two", "three"]) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        agent = create_agent(chat_model(provider), middleware=[HoldallMiddleware(ws)])
        ask(agent, "first")
        Agent("openai-chat:test", workspace=ws).run("second", session="monday")
        ask(agent, "third")
    assert [text for text in said(provider.requests[-1]) if text.isalpha()] == [
        "first",
        "one",
        "second",
        "two",
        "third",
    ]
    assert ws.session("monday").export()[0] == {"role": "user", "content": "first"}


def pay() -> str:
    """Pay the bill."""
    return "Paid dana@example.com."


def test_a_result_outlasts_leaving_the_stream(ws):
    with Provider([call("pay")]) as provider:
        agent = create_agent(chat_model(provider), [pay], middleware=[HoldallMiddleware(ws)])
        for update in agent.stream({"messages": [("user", "Go.")]}, THREAD):
            if "tools" in update:
                break
    assert stored(ws) == ["Go.", "", pay()]


@pytest.mark.parametrize("strategy", ["redact", "block"])
@pytest.mark.parametrize("steps", [3, 100])
def test_what_other_middleware_masks_or_blocks_is_never_stored(ws, strategy, steps):
    layers = [PIIMiddleware("email", strategy=strategy, apply_to_tool_results=True), HoldallMiddleware(ws)]
    with Provider([call("pay"), "Done."]) as provider, suppress(GraphRecursionError, PIIDetectionError):
        agent = create_agent(chat_model(provider), [pay], middleware=layers)
        ask(agent, "Go.", THREAD | {"recursion_limit": steps + 1})
    assert "dana" not in str(stored(ws))
    assert ("Paid [REDACTED_EMAIL]." in stored(ws)) == (strategy == "redact")


@pytest.mark.parametrize("is_async", [False, True])
def test_every_kind_of_tool_gives_its_whole_value(ws, is_async):
    table = pd.DataFrame({"order": range(100), "total": range(100)})

    class Counting(BaseTool):
        name: str = "counting"
        description: str = "Count."
        calls: int = 0

        def _run(self, config: RunnableConfig, run_manager=None):
            assert run_manager and config["configurable"]["thread_id"] == "monday"
            self.calls += 1
            return table

    @tool(response_format="content_and_artifact")
    def with_artifact():
        """Give an artifact."""
        return table, "for the program"

    counting = Counting()
    with Provider([[call("counting"), call("with_artifact")], "Done."]) as provider:
        agent = create_agent(chat_model(provider), [counting, with_artifact], middleware=[HoldallMiddleware(ws)])
        given = {"messages": [("user", "Go.")]}
        state = asyncio.run(agent.ainvoke(given, THREAD)) if is_async else agent.invoke(given, THREAD)
    assert stored(ws)[2:4] == [table.to_csv(index=False, lineterminator="\n")] * 2
    assert counting.calls == 1
    assert state["messages"][3].artifact == "for the program"
    assert list(state) == ["messages"]


def test_a_result_that_is_cut_off_before_its_mask_is_not_stored(ws):
    tools = pay_and_fail("Paid dana@example.com.")
    layers = [PIIMiddleware("email", apply_to_tool_results=True), HoldallMiddleware(ws)]
    with Provider([[call("pay"), call("fail")], "Done."]) as provider:
        agent = create_agent(chat_model(provider), tools, middleware=layers)
        with pytest.raises(ValueError, match="No"):
            asyncio.run(agent.ainvoke({"messages": [("user", "Go.")]}, THREAD))
        ask(agent, "Did it work?")
    assert "dana" not in str(stored(ws))
    assert not provider.requests[-1].shows("dana")


def test_what_is_masked_before_the_model_is_stored_masked_at_a_limit(ws):
    @before_model
    def mask(state, runtime):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.text.replace("dana", "someone")})]}

    layers = [mask, ModelCallLimitMiddleware(run_limit=1, exit_behavior="error"), HoldallMiddleware(ws)]
    with Provider([call("pay")]) as provider, pytest.raises(ModelCallLimitExceededError):
        ask(create_agent(chat_model(provider), [pay], middleware=layers), "Go.")
    assert stored(ws) == ["Go.", "", "Paid someone@example.com."]


@pytest.mark.parametrize("hook", ["before", "around"])
def test_what_is_blocked_on_its_way_to_the_model_is_not_stored(ws, hook):
    def check(messages):
        if "dana" in messages[-1].text:
            raise ValueError("Blocked.")

    @before_model
    def before(state, runtime):
        check(state["messages"])

    @wrap_model_call
    def around(request, handler):
        check(request.messages)
        return handler(request)

    layers = [{"before": before, "around": around}[hook], HoldallMiddleware(ws)]
    with Provider([call("pay")]) as provider, pytest.raises(ValueError, match="Blocked"):
        ask(create_agent(chat_model(provider), [pay], middleware=layers), "Go.")
    assert stored(ws) == ["Go.", ""]


def test_a_timeout_in_other_middleware_does_not_wait_for_the_tool(ws):
    has_timed_out = threading.Event()
    in_time = []

    def hang() -> str:
        """Hang."""
        in_time.append(has_timed_out.wait(2))
        return "Too late."

    @wrap_tool_call
    async def timeout(request, handler):
        with suppress(TimeoutError):
            return await asyncio.wait_for(handler(request), 0.1)
        has_timed_out.set()
        return ToolMessage("Timed out.", tool_call_id=request.tool_call["id"])

    with Provider([call("hang"), "Done."]) as provider:
        agent = create_agent(chat_model(provider), [hang], middleware=[timeout, HoldallMiddleware(ws)])
        asyncio.run(agent.ainvoke({"messages": [("user", "Go.")]}, THREAD))
    assert all(in_time)
    assert stored(ws) == ["Go.", "", "Timed out.", "Done."]


def test_a_tool_that_hands_over_to_the_outer_graph_keeps_its_result(ws):
    def hand_over(runtime: ToolRuntime):
        """Hand over."""
        messages = [*runtime.state["messages"], ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)]
        return Command(graph=Command.PARENT, goto="auditor", update={"messages": messages})

    with Provider([call("hand_over")]) as provider:
        clerk = create_agent(chat_model(provider), [hand_over], middleware=[HoldallMiddleware(ws)])
        graph = StateGraph(MessagesState).add_node("clerk", clerk).add_node("auditor", lambda state: {})
        ask(graph.set_entry_point("clerk").compile(), "Go.")
    assert stored(ws, *ws.sessions()) == ["Go.", "", "Handed over."]


def test_a_chain_without_holdall_can_copy_its_config_during_a_run(ws):
    chain = RunnableLambda(lambda text, config: copy.deepcopy(config) and text)

    def meanwhile() -> str:
        """Run a chain that has nothing to do with this agent."""
        return Context().run(chain.invoke, "Copied.")

    with Provider([call("meanwhile"), "Done."]) as provider:
        ask(create_agent(chat_model(provider), [meanwhile], middleware=[HoldallMiddleware(ws)]), "Go.")
    assert provider.requests[-1].last_result == "Copied."
