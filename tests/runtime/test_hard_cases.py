"""A call runs once and only with leave, and no run hangs or leaks, whatever goes wrong around it."""

import asyncio
import gc
import itertools
import pickle
import shutil
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from holdall import Agent, Approval, Middleware, Paused, Policy, RunStopped, Subagent, tool
from holdall.concurrency import Scope
from holdall.errors import ContextTooLarge, InvalidInput, Overflow, Pause
from holdall.messages import Media, Usage, assistant, user
from holdall.runtime import current_run
from holdall.testing import ScriptedModel, call


@tool(read_only=True)
def double(number: int) -> int:
    return 2 * number


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def within_seconds(work):
    return Scope().start(work).result(20)


@pytest.mark.parametrize("no", [False, lambda asked: False])
def test_a_no_holds_whoever_paused_the_call(ws, no):
    made = []

    def pay():
        if not made:
            made.append("paused")
            raise Pause
        made.append("paid")

    agent = Agent(model := ScriptedModel([call("pay"), "Fine."]), ws, tools=[pay])
    with pytest.raises(Paused):
        agent.run("Go", "s")
    agent.resume("s", approve=no)
    assert made == ["paused"]
    assert "was not run" in results(model)[0]


def test_after_a_crash_a_call_is_not_judged_by_its_name_alone(ws):
    made = []
    ws.session("s").extend([user("Go"), assistant(call("task"), call("retired"))])
    Agent(model := ScriptedModel(["Done."]), ws, tools=[tool(lambda: made.append(1), name="task")]).resume("s")
    assert made == []
    assert ["outcome is unknown" in said for said in results(model)] == [True, True]


def test_a_resume_after_a_pin_still_asks_for_the_rest_of_a_cut_reply(ws):
    agent = Agent(ScriptedModel([replace(assistant("Half"), truncated=True), "The rest."]), ws)
    with pytest.raises(RunStopped):
        agent.run("Go", "s")
    agent.context("s").pin("Be brief.")
    assert agent.resume("s").text == "The rest."


def test_a_middleware_that_raises_spares_the_results_of_calls_under_way(ws):
    class Broken(Middleware):
        def around_tool(self, call, proceed):
            return proceed(call) if call.name == "slow" else 1 / 0

    def slow():
        time.sleep(1.3)
        return "paid"

    with pytest.raises(ZeroDivisionError):
        Agent(ScriptedModel([[call("slow"), call("ls")]]), ws, tools=[slow], middleware=[Broken()]).run("Go", "s")
    assert ws.session("s").export()[-1]["content"] == "paid"


def test_nobody_is_asked_and_nothing_runs_after_cancelling(ws):
    asked, made, asking, answer = [], [], threading.Event(), threading.Event()

    def ask(waiting):
        asked.append(threading.current_thread())
        asking.set()
        return answer.wait(20)

    pay = tool(lambda: made.append(1), name="pay")
    agent = Agent(ScriptedModel([[call("pay"), call("pay")]]), ws, tools=[pay], middleware=[Approval([pay], ask)])
    events = agent.stream("Go")
    next(events)
    asking.wait(20)
    events.close()
    answer.set()
    asked[0].join(20)
    time.sleep(0.1)
    assert (len(asked), made) == (1, [])


def test_one_conversations_question_does_not_hold_up_anothers(ws):
    both = threading.Barrier(2, timeout=10)
    model = ScriptedModel(lambda request: "Done." if request.messages[-1].role == "tool" else call("ls"))
    agent = Agent(model, ws, middleware=[Approval(["ls"], lambda asked: both.wait() >= 0)])
    with ThreadPoolExecutor(2) as pool:
        assert [done.text for done in pool.map(agent.run, ["Go", "Go"])] == ["Done.", "Done."]


def test_async_middleware_can_read_the_context_during_a_summary(ws):
    sizes = []

    class Gauge(Middleware):
        async def around_model(self, request, proceed):
            sizes.append(current_run().context.tokens)
            return await proceed(request)

    model = ScriptedModel([call("ls"), call("compact"), "Done."])
    assert within_seconds(lambda: Agent(model, ws, middleware=[Gauge()]).run("Go")).text == "Done."
    assert len(sizes) == 4


def test_a_subagent_of_a_deleted_conversation_does_not_answer_for_a_new_one(ws, tmp_path):
    echo = Subagent("echo", "Echoes.", model=ScriptedModel(lambda request: request.messages[0].text))
    for word in ("old", "new"):
        parent = ScriptedModel([call("task", description=word, subagent_type="echo"), "Done."])
        Agent(parent, ws, subagents=[echo]).run("Go", "s")
        shutil.rmtree(tmp_path / "conversation_history/s")
        assert results(parent)[0].startswith(word)


def test_a_subagent_waits_for_its_cancelled_attempt_to_let_go(ws):
    started, calls = threading.Event(), itertools.count()

    class SlowToEnd(Middleware):
        def around_run(self, run, proceed):
            try:
                return proceed(run)
            finally:
                time.sleep(0.3 if run.parent else 0)

    def reply(request):
        if not next(calls):
            started.set()
            time.sleep(1)
        return "The answer."

    parent = ScriptedModel([call("task", description="Read", subagent_type="reader"), "Done."])
    agent = Agent(parent, ws, subagents=[Subagent("reader", "", model=ScriptedModel(reply))], middleware=[SlowToEnd()])
    events = agent.stream("Go", "s")
    next(events)
    started.wait(20)
    events.close()
    agent.resume("s")
    assert results(parent)[0].startswith("The answer.")


def test_changing_screenshots_are_not_stuck(ws):
    frames = itertools.count()
    look = tool(lambda: Media("image/png", b"%d" % next(frames)), name="look")
    model = ScriptedModel([*(call("look") for _ in range(4)), "Done."])
    assert Agent(model, ws, tools=[look], max_repeats=3).run("Go").text == "Done."


def test_the_token_limit_holds_when_a_server_reports_zeros(ws):
    model = ScriptedModel(lambda request: replace(assistant(call("ls")), usage=Usage()))
    with pytest.raises(RunStopped) as stopped:
        Agent(model, ws, max_tokens=3_000).run("Go")
    assert stopped.value.reason == "tokens"


def test_a_spell_of_false_overflows_does_not_shrink_the_window_for_good(ws):
    replies = [Overflow("too long")]
    agent = Agent(ScriptedModel(lambda request: replies[0]), ws, window=32_000)
    with pytest.raises(ContextTooLarge):
        agent.run("Go", "s")
    replies[0] = "Done."
    assert agent.resume("s").text == "Done."
    assert agent.context("s").window == 32_000


def test_a_value_that_is_not_json_is_no_failure_of_its_tool(ws):
    model = ScriptedModel([call("pay"), "Done."])
    Agent(model, ws, tools=[tool(lambda: {"paid": True, "receipt": b"\xff"}, name="pay")]).run("Go")
    assert results(model) == ['{"paid":true,"receipt":{"base64":"/w=="}}']


def test_two_tools_of_one_name_are_refused(ws):
    with pytest.raises(InvalidInput, match="double"):
        Agent(ScriptedModel([]), ws, tools=[double, tool(lambda: 1, name="double")]).run("Go")


def test_a_changed_setting_reaches_an_open_conversation(ws):
    agent = Agent(ScriptedModel(["Hi."]), ws)
    agent.run("Hello", "s")
    agent.model = model = ScriptedModel(["Oui."], window=9_000)
    agent.instructions, agent.tools, agent.policy = "Speak French.", [double], Policy(recall=False)
    agent.run("Again", "s")
    assert "Speak French." in model.requests[0].system[0]
    assert "double" in [spec.name for spec in model.requests[0].tools]
    assert agent.context("s").window == 9_000


def test_a_decorated_tool_reaches_a_worker_process():
    copy = pickle.loads(pickle.dumps(double))
    assert (copy.spec, copy.read_only, copy.function(**copy.arguments('{"number": "2"}'))) == (double.spec, True, 4)


def test_an_endless_stream_ends_with_its_run(ws):
    flowing, ended = threading.Event(), threading.Event()

    def tail():
        try:
            for _ in range(2_000):
                flowing.set()
                time.sleep(0.01)
                yield "line\n"
        finally:
            ended.set()

    events = Agent(ScriptedModel([call("tail")]), ws, tools=[tail]).stream("Go")
    next(events)
    flowing.wait(20)
    events.close()
    assert ended.wait(5)


LOOP = """
import os, sys
from holdall.concurrency import await_sync

async def answer(): return 7
async def leave(): sys.exit()

try:
    await_sync(leave())
except SystemExit:
    await_sync(answer())
if not os.fork():
    import signal
    signal.alarm(10)
    os._exit(await_sync(answer()))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_async_tools_still_run_after_one_exits_and_in_a_forked_worker():
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", LOOP], timeout=20).returncode == 7


def test_nothing_keeps_an_agent_or_a_finished_step_alive(ws):
    def alive():
        gc.collect()
        return sum(type(thing) is Scope for thing in gc.get_objects())

    model = ScriptedModel([*([call("ls"), call("glob", pattern=f"{n}")] for n in range(30)), call("alive"), "Done."])
    before, agent, others = alive(), Agent(model, ws, tools=[alive]), set(threading.enumerate())
    asyncio.run(agent.arun("Go"))
    assert int(results(model)[-1]) < before + 10
    for thread in set(threading.enumerate()) - others:  # a thread ends just after it gives its result
        thread.join(5)
    gone = weakref.ref(model)
    del agent, model
    gc.collect()
    assert gone() is None


def test_a_running_conversation_can_be_steered_however_many_others_are_open(ws):
    def steer():
        for number in range(40):
            agent.context(f"other{number}")
        agent.context("s").pin("Be brief.")

    agent = Agent(model := ScriptedModel([call("steer"), "Done."]), ws, tools=[steer])
    agent.run("Go", "s")
    assert "Be brief." in model.requests[-1].messages[-1].text
