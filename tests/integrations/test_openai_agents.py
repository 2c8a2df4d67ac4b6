import asyncio
import json
from contextlib import suppress

import agents
import pandas as pd
import pytest
from agents import Agent, CustomTool, Model, ModelResponse, OpenAIProvider, Runner, SQLiteSession, Usage, function_tool
from openai.types.responses import ResponseCustomToolCall, ResponseOutputItem, ResponseOutputMessage
from pydantic import TypeAdapter

from holdall import Workspace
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
    table = pd.DataFrame({"order": range(100), "total": range(100)})
    seen = []

    def export():
        """Export the orders."""
        return table

    class Own(agents.AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

        async def on_llm_start(self, *_):
            seen.append("asked")

    holdall = Holdall(ws)
    with Provider([call("export")]) as provider:
        options = {"tools": [function_tool(export)], "tool_use_behavior": "stop_on_first_tool", "hooks": Own()}
        agent = holdall.attach(Agent("clerk", model=agents_model(provider), **options), "monday")
        result = asyncio.run(Runner.run(agent, "Fetch."))
    expected = ["Fetch.", "", table.to_csv(index=False, lineterminator="\n")]
    assert stored(ws) == expected
    assert seen[0] == "asked" and seen[1] is result.new_items[-1].output is table
    asyncio.run(holdall.finish(result, "monday"))
    assert stored(ws) == expected


def test_a_guardrail_sees_the_whole_value_and_what_it_rejects_is_not_stored(ws):
    @agents.tool_output_guardrail
    def no_secrets(data):
        if "hunter2" in str(data.output):
            return agents.ToolGuardrailFunctionOutput.reject_content("Withheld.")
        return agents.ToolGuardrailFunctionOutput.allow()

    @function_tool(tool_output_guardrails=[no_secrets])
    def export():
        """Export the logins."""
        return pd.DataFrame({"login": range(101), "word": ["none"] * 50 + ["hunter2"] + ["none"] * 50})

    with Provider([call("export")]) as provider, pytest.raises(agents.MaxTurnsExceeded):
        agent = Holdall(ws).attach(Agent("clerk", model=agents_model(provider), tools=[export]), "monday")
        asyncio.run(Runner.run(agent, "Fetch.", max_turns=1))
    assert stored(ws) == ["Fetch.", "", "Withheld."]


def test_a_run_that_paused_for_approval_stores_each_result_once(ws):
    async def run(agent):
        paused = await Runner.run(agent, "Fetch.")
        assert stored(ws) == ["Fetch.", "", fetch_report(2)]
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        await Runner.run(agent, state)

    tools = [function_tool(fetch_report, name_override="guarded", needs_approval=True), function_tool(fetch_report)]
    with Provider([[call("guarded", number=1), call("fetch_report", number=2)], "Done."]) as provider:
        agent = Agent("clerk", model=agents_model(provider), tools=tools)
        asyncio.run(run(Holdall(ws, window=128_000).attach(agent, "monday")))
    assert stored(ws) == ["Fetch.", "", fetch_report(2), fetch_report(1), "Done."]


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_in_the_runs_config_is_refused(ws, stream):
    async def run(agent, config):
        if not stream:
            await Runner.run(agent, "Hello.", run_config=config)
        async for _ in Runner.run_streamed(agent, "Hello.", run_config=config).stream_events():
            pass

    with Provider() as provider, pytest.raises(InvalidInput, match="RunConfig"):
        agent = Holdall(ws).attach(Agent("clerk", model=agents_model(provider)), "monday")
        asyncio.run(run(agent.clone(name="copy"), agents.RunConfig(model=agents_model(provider))))
    assert not provider.requests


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


class Editor:
    def create_file(self, operation):
        return f"Made {operation.path}."


class Replaying(Model):
    """Gives each list of items as a reply, and then says that it is done."""

    stream_response = None

    def __init__(self, *replies):
        self.replies = list(replies)
        self.sent = []

    async def get_response(self, input, **_):
        self.sent.append(input)
        text = [{"type": "output_text", "text": "Done.", "annotations": []}]
        done = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": text}
        items = self.replies.pop(0) if self.replies else [done]
        return ModelResponse(TypeAdapter(list[ResponseOutputItem]).validate_python(items), Usage(), None)


def other_kinds(model, log):
    outcome = agents.ShellCallOutcome("exit", exit_code=2)
    shell = agents.ShellTool(executor=lambda _: agents.ShellResult([agents.ShellCommandOutput(log, "Oh.", outcome)]))
    tools = [CustomTool("sql", "Query.", lambda context, text: log), shell, agents.ApplyPatchTool(editor=Editor())]
    return Agent("clerk", model=model, tools=tools)


PATCH = {"type": "create_file", "path": "a.txt", "diff": "+hello\n"}
OTHER_CALLS = [
    {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Ask hunter2."}]},
    {"type": "custom_tool_call", "id": "i1", "call_id": "c1", "name": "sql", "input": "select 4711"},
    {"type": "shell_call", "id": "i2", "call_id": "c2", "status": "completed", "action": {"commands": ["make"]}},
    {"type": "apply_patch_call", "id": "i3", "call_id": "c3", "status": "completed", "operation": PATCH},
]


@pytest.mark.parametrize("turns", [1, 2])
def test_other_kinds_of_tool_are_exported_with_their_arguments_and_results(ws, turns):
    agent = Holdall(ws).attach(other_kinds(Replaying(OTHER_CALLS), "One row."), "monday")
    with suppress(agents.MaxTurnsExceeded):
        asyncio.run(Runner.run(agent, "Go.", max_turns=turns))
    _, reply, *rest = ws.session("monday").export()
    arguments = {made["function"]["name"]: made["function"]["arguments"] for made in reply["tool_calls"]}
    assert arguments["sql"] == "select 4711"
    assert json.loads(arguments["shell"]) == {"commands": ["make"]}
    assert json.loads(arguments["apply_patch"]) == PATCH
    results = {message["tool_call_id"]: str(message["content"]) for message in rest[:3]}
    assert results["c1"] == "One row."
    assert all(text in results["c2"] for text in ("One row.", "Oh.", "2"))
    assert results["c3"] == "Made a.txt."


def test_other_kinds_of_tool_keep_their_kind_when_offloaded_or_without_reasoning(tmp_path):
    ws = Workspace(tmp_path, redact=lambda text: text.replace("hunter2", "[gone]"))
    model = Replaying(OTHER_CALLS)
    log = "".join(f"line {number}\n" for number in range(20_000))
    asyncio.run(Runner.run(Holdall(ws).attach(other_kinds(model, log), "monday"), "Go."))
    _, *items = model.sent[-1]
    assert items[:3] == [{key: value for key, value in made.items() if key != "id"} for made in OTHER_CALLS[1:]]
    custom, shell, patch = items[3:]
    assert [custom["type"], patch["type"]] == ["custom_tool_call_output", "apply_patch_call_output"]
    assert "/large_tool_results/monday/" in custom["output"]
    assert "/large_tool_results/monday/" in shell["output"][0]["stdout"]
    assert shell["output"][0]["outcome"] == {"type": "exit", "exit_code": 2}
    assert len(json.dumps(items)) < len(log) / 10
    assert (tmp_path / "conversation_history/monday/0001.md").stat().st_size < len(log) / 10


def test_a_call_of_another_kind_that_never_ran_gets_an_output_of_its_kind(ws):
    holdall = Holdall(ws)
    model = Replaying(OTHER_CALLS[1:2])
    agent = Agent("clerk", model=model, tools=[CustomTool("sql", "Query.", lambda *_: "", needs_approval=True)])
    for prompt in ("Go.", "Never mind."):
        asyncio.run(Runner.run(holdall.attach(agent, "monday"), prompt))
    assert [item.get("type") for item in model.sent[-1]] == [None, "custom_tool_call", "custom_tool_call_output", None]


def test_a_runs_last_agent_can_be_attached_to_another_users_conversation(ws):
    def pages():
        """Give the pages."""
        return iter(["a", "b"])

    async def run(agent):
        for user in ("ann", "bob", "bob"):
            result = await Runner.run(holdall.attach(agent, "monday", user=user), f"I am {user}.")
            agent = result.last_agent

    holdall = Holdall(ws)
    step = [[call("pages"), call("read_file", file_path="/conversation_history/monday/0001.md")], "Done."]
    with Provider(step * 3) as provider:
        asyncio.run(run(Agent("clerk", model=agents_model(provider), tools=[function_tool(pages)])))
    assert not provider.requests[-1].shows("I am ann.")
    assert len(stored(ws.user("ann"))) == 5
    assert len(stored(ws.user("bob"))) == 10


def test_a_generator_is_read_once_for_the_model_and_the_programs_hooks(ws):
    seen = []

    def pages():
        """Give the pages."""
        return iter(["one ", "two"])

    class Logging(agents.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append("".join(result))

    with Provider([call("pages"), "Done."]) as provider:
        agent = Holdall(ws).attach(Agent("clerk", model=agents_model(provider), tools=[function_tool(pages)]), "monday")
        asyncio.run(Runner.run(agent, "Go.", hooks=Logging()))
    assert seen == provider.requests[-1].results == ["one two"]


def test_two_agents_may_have_one_name(ws):
    holdall = Holdall(ws)
    with Provider([call("research", input="Look."), "Found.", "Done."]) as provider:
        clerk = Agent("clerk", model=agents_model(provider))
        research = holdall.attach(clerk, "monday~research").as_tool("research", "Research.")
        asyncio.run(Runner.run(holdall.attach(clerk.clone(tools=[research]), "monday"), "Go."))
    assert stored(ws) == ["Go.", "", "Found.", "Done."]
    assert stored(ws, "monday~research") == ["Look.", "Found."]
