"""What holds for one run alone: deps, instructions and the model."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import pytest

from holdall import Agent, Approval, Middleware, Paused, current_run
from holdall.errors import InvalidInput
from holdall.testing import ScriptedModel, call

PASSWORD = "correct-horse-battery"


def check_deps() -> str:
    run = current_run()
    return f"{run.user} has {len(run.deps['password'])} letters"


async def check_deps_later() -> str:
    return check_deps()


def delegating(request):
    if len(request.messages) > 1:
        return request.messages[-1].text
    if request.messages[0].text == "outer":
        return call("task", description="inner")
    return [call("check_deps"), call("check_deps_later")]


class RequiresDeps(Middleware):
    def around_model(self, request, proceed):
        assert current_run().deps == {"password": PASSWORD}
        return proceed(request)


class Delegating:
    """A model that a worker process can unpickle."""

    name = "delegating"

    def complete(self, request, on_text=None):
        return ScriptedModel(delegating).complete(request)


@pytest.mark.parametrize("pool", [nullcontext, ThreadPoolExecutor, "processes"])
def test_deps_reach_tools_middleware_and_subagents_and_are_never_stored(ws, pool, stored_bytes):
    if pool == "processes":
        if "fork" not in multiprocessing.get_all_start_methods():
            pytest.skip("needs fork")
        pool = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("fork"))
    with pool() as executor:
        tools = [check_deps, check_deps_later]
        agent = Agent(Delegating(), ws, tools=tools, middleware=[RequiresDeps()], executor=executor)
        result = agent.run("outer", user="ann", deps={"password": PASSWORD})
    assert result.text.startswith("ann has 21 letters")
    assert PASSWORD.encode() not in stored_bytes()


def test_deps_that_cannot_go_to_another_process_fail_only_that_call(ws):
    with ProcessPoolExecutor(1) as executor:
        result = Agent(Delegating(), ws, executor=executor).run("outer", deps=threading.Lock())
    assert "pickle" in result.text


def test_a_resumed_call_gets_the_deps_of_the_run_that_resumes_it(ws):
    model = ScriptedModel([call("check_deps"), "Done."])
    agent = Agent(model, ws, tools=[check_deps], middleware=[Approval(["check_deps"])])
    with pytest.raises(Paused):
        agent.run("Go", "chat", user="ann", deps={"password": "old"})
    agent.resume("chat", user="ann", approve=True, deps={"password": PASSWORD})
    assert model.requests[-1].messages[-1].text == "ann has 21 letters"


def plain_instructions(run):
    return f"You serve {run.user} on the {run.deps} plan."


async def async_instructions(run):
    return plain_instructions(run)


@pytest.mark.parametrize("instructions", [plain_instructions, async_instructions])
def test_instructions_are_a_function_of_each_run_also_for_subagents(ws, instructions):
    model = ScriptedModel([call("task", description="inner"), "Found.", "Done.", "Done."])
    agent = Agent(model, ws, instructions=instructions)
    asyncio.run(agent.arun("Go", "chat", user="ann", deps="free"))
    agent.run("Again", "chat", user="ann", deps="paid")
    first_lines = [request.system[0].partition("\n")[0] for request in model.requests]
    assert first_lines == ["You serve ann on the free plan."] * 3 + ["You serve ann on the paid plan."]


def test_instructions_that_are_no_text_are_refused_with_nothing_stored(ws):
    agent = Agent(ScriptedModel(["Done."]), ws, instructions=lambda run: None)
    for more in ("", "Be brief."):
        with pytest.raises(InvalidInput):
            agent.run("Go", "chat", instructions=more)
    assert not ws.sessions()


def test_extra_instructions_and_another_model_hold_for_one_run(ws):
    usual = ScriptedModel(lambda _: "Usual.", window=100_000)
    other = ScriptedModel(lambda _: "Other.", window=20_000, name="other")
    agent = Agent(usual, ws, instructions="Be kind.")
    agent.run("One", "chat")
    assert agent.retry("chat", model=other, instructions="Be brief.").text == "Other."
    agent.run("Two", "chat")
    assert "Be kind.\n\nBe brief." in other.requests[0].system[0]
    assert "Be brief." not in "".join(usual.requests[-1].system)
    assert [message.text for message in usual.requests[-1].messages] == ["One", "Other.", "Two"]
    assert agent.context("chat").window == 100_000
