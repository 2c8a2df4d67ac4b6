import asyncio
import subprocess
import sys

import pytest

from holdall import Agent, Approval, Paused, Workspace
from holdall.context import past_calls, past_request
from holdall.errors import NotFound
from holdall.testing import ScriptedModel, call

CRASH = """
import os, signal, sys, time
from holdall import Agent, tool
from holdall.testing import ScriptedModel, call

def quick(): return "quick is done"
def pay(): time.sleep(60)
def look(): time.sleep(60)
def die(event):
    if type(event).__name__ == "ToolReturned":
        os.kill(os.getpid(), signal.SIGKILL)

model = ScriptedModel([[call("quick"), call("pay"), call("look")]])
Agent(model, sys.argv[1], tools=[quick, pay, tool(look, read_only=True)], on_event=die).run("Go", "s")
"""


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


@pytest.fixture
def made():
    return []


@pytest.fixture
def tools(made):
    from holdall import tool

    def recorder(name, **options):
        return tool(lambda to="": made.append(name + to) or f"{name} ran", name=name, **options)

    return [recorder("quick"), recorder("pay"), recorder("look", read_only=True)]


def test_after_a_kill_only_harmless_calls_run_again(tmp_path, tools, made):
    assert subprocess.run([sys.executable, "-c", CRASH, tmp_path]).returncode == -9
    agent = Agent(model := ScriptedModel(["Done."]), tmp_path, tools=tools)
    assert agent.resume("s").text == "Done."
    assert made == ["look"]
    first, second, third = results(model)
    assert (first, third) == ("quick is done", "look ran")
    assert "outcome is unknown" in second
    assert second in [message["content"] for message in Workspace(tmp_path).session("s").export()]
    assert (agent.resume("s").text, len(model.requests)) == ("Done.", 1)


def test_a_pause_for_approval_resumes_in_another_agent(tmp_path, tools, made):
    def agent(*script):
        return Agent(ScriptedModel(script), tmp_path, tools=tools, middleware=[Approval(["pay"])])

    with pytest.raises(Paused) as paused:
        agent([call("quick"), call("pay", to=" A"), call("pay", to=" B")]).run("Go", "s")
    assert sorted(asked.arguments for asked in paused.value.calls) == ['{"to": " A"}', '{"to": " B"}']
    with pytest.raises(Paused):
        agent().resume("s")
    with pytest.raises(Paused):  # a yes is for the calls that waited, and not for later ones
        (second := agent(call("pay", to=" C"))).resume("s", approve=lambda asked: "A" in asked.arguments)
    assert "did not approve" in results(second.model)[2]
    assert (third := agent("Fine.")).run("Never mind.", "s").text == "Fine."
    assert "was not run" in results(third.model)[3]
    assert made == ["quick", "pay A"]


def test_a_pause_resumes_under_an_event_loop(ws, tools, made):
    agent = Agent(ScriptedModel([call("pay"), "Paid."]), ws, tools=tools, middleware=[Approval(["pay"])])
    with pytest.raises(Paused):
        asyncio.run(agent.arun("Go", "s"))
    assert asyncio.run(agent.aresume("s", approve=True)).text == "Paid."
    assert made == ["pay"]


def test_approval_can_ask(ws, tools, made):
    model = ScriptedModel([[call("pay", to=" A"), call("pay", to=" B")], "Done."])
    Agent(model, ws, tools=tools, middleware=[Approval(tools[1:2], lambda asked: "B" in asked.arguments)]).run("Go")
    assert made == ["pay B"]


def test_resuming_nothing_is_an_error(ws):
    with pytest.raises(NotFound, match="no conversation 'typo'"):
        Agent(ScriptedModel([]), ws).resume("typo")
    assert ws.sessions() == []


def test_a_past_request_has_the_memory_of_its_time(ws):
    model = ScriptedModel([call("remember", fact="Use yen."), call("remember", replaces="Use yen."), "Done."])
    Agent(model, ws).run("Go", "s")
    assert [past.request() for past in past_calls(ws.session("s"))] == model.requests
    assert ["Use yen." in "".join(past_request(ws.session("s"), n).system) for n in (1, 2, 3)] == [False, True, False]
