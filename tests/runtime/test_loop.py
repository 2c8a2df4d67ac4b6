import asyncio
import threading
from dataclasses import dataclass, replace

import pytest
from pydantic import BaseModel

from holdall import Agent, Media, Middleware, Result, RunStopped, ToolError, Workspace, tool
from holdall.errors import AuthError, Conflict, ContextTooLarge, InvalidInput, InvalidRequest, Overflow, Unavailable
from holdall.events import Cleared, HandedOff, Offloaded, Replied, Retrying, TextDelta, ToolCalled, ToolReturned
from holdall.messages import ToolCall, Usage, assistant, user
from holdall.models import OpenAIChat
from holdall.testing import ScriptedModel, call
from tests.support.conversations import read_back, shown, text, true_size
from tests.support.provider import Provider


def fetch(number: int, lines: int = 100) -> str:
    """Return a document."""
    return text("english", lines, number)


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def test_a_long_run_stays_in_its_window_and_goes_on_in_a_new_agent(tmp_path):
    script = [[text("english", 20, n), call("fetch", number=n, lines=[80, 900][n % 9 == 0])] for n in range(50)]
    with Provider([*script, "All read.", "Yes."], window=12_000) as provider:
        model = OpenAIChat("test", base_url=f"{provider.url}/v1", api_key="key")
        events = list(Agent(model, tmp_path, tools=[fetch], window=12_000).stream("Read them all.", "s"))
        assert Agent(model, tmp_path, window=12_000).run("Sure?", "s").text == "Yes."
    assert not provider.refused
    assert provider.requests[-1].shows("All read.")
    kinds = {type(event) for event in events}
    assert kinds == {TextDelta, Replied, ToolCalled, ToolReturned, Offloaded, Cleared, HandedOff, Result}
    assert (events[-1].text, events[-1].steps) == ("All read.", 51)
    assert events[-1].usage.input == sum(seen.tokens for seen in provider.requests[:-1])
    assert len(Workspace(tmp_path).session("s").export()) == 104


def test_the_fixed_prompt_is_small(ws):
    Agent(model := ScriptedModel(["Hi."]), ws).run("Hello")
    assert true_size(model.requests[0]) < 2_000


def test_calls_run_in_parallel_and_are_shown_in_order(ws):
    together, first_done = threading.Barrier(3, timeout=20), threading.Event()

    def meet(name: str) -> str:
        together.wait()
        first_done.set() if name == "c" else first_done.wait()
        return name

    model = ScriptedModel([[ToolCall("", "meet", f'{{"name": "{name}"}}') for name in "abc"], "Done."])
    Agent(model, ws, tools=[meet]).run("Go")
    assert results(model) == ["a", "b", "c"]


def test_edits_to_one_file_run_in_order(ws):
    edits = [call("edit_file", file_path="/files/./a", old_string=f"<{n}>", new_string=f"<{n + 1}>") for n in range(9)]
    Agent(ScriptedModel([[call("write_file", file_path="/files/a", content="<0>"), *edits], "Done."]), ws).run("Go")
    assert ws.files.read("/files/a") == b"<9>"


def test_whatever_goes_wrong_in_a_tool_is_a_result(ws):
    def divide(a: int, b: int) -> float:
        return a / b

    calls = [call("divide", a=1, b=0), call("divide", a="x"), ToolCall("z", "divide", "{"), call("nothing")]
    Agent(model := ScriptedModel([calls, "Done."]), ws, tools=[divide]).run("Go")
    causes = ["ZeroDivisionError", "Bad arguments", "not valid JSON", "no tool 'nothing'"]
    assert all(cause in result for cause, result in zip(causes, results(model), strict=True))


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("value", "seen"), [(None, "Done."), ({"é": Point(1)}, '{"é":{"x":1}}'), ("\ud83d", "\ufffd"), (iter("abc"), "abc")]
)
def test_any_value_is_a_result(ws, value, seen):
    Agent(model := ScriptedModel([call("get"), "Done."]), ws, tools=[tool(lambda: value, name="get")]).run("Go")
    assert results(model) == [seen]


def test_a_stream_goes_to_a_file_and_survives_its_tools_failure(ws):
    async def export():
        for number in range(200):
            yield f"row {number}\n" * 500
        raise OSError("the line dropped")

    agent = Agent(model := ScriptedModel([call("export"), "Done."]), ws, tools=[export])
    agent.run("Go", "s")
    whole = read_back(agent.context("s"), results(model)[0])
    assert whole == "".join(f"row {n}\n" * 500 for n in range(200)) + "\nError: OSError: the line dropped"
    assert ws.session("s").export()[2]["content"] == whole


def test_async_tools_run_on_the_callers_loop_and_run_works_under_a_loop(ws):
    loops = []

    async def where():
        loops.append(asyncio.get_running_loop())

    async def nested():
        return Agent(ScriptedModel([call("where"), "Inner."]), ws, tools=[where]).run("Go").text

    async def main():
        model = ScriptedModel([call("where"), "One.", call("nested"), "Two.", "Three."])
        agent = Agent(model, ws, tools=[where, nested])
        assert (await agent.arun("Go")).text == "One."
        assert loops == [asyncio.get_running_loop()]
        assert agent.run("Go").text == "Two."
        assert results(model) == ["Inner."]
        assert [event async for event in agent.astream("Go")][-1].text == "Three."

    asyncio.run(main())


def test_cancelling_stops_the_tool_and_frees_the_conversation(ws):
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def slow():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        agent = Agent(model := ScriptedModel([call("slow"), "Back."]), ws, tools=[slow])
        run = asyncio.ensure_future(agent.arun("Go", "s"))
        await started.wait()
        with pytest.raises(Conflict, match="in use"):
            await agent.arun("Me too", "s")
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        await cancelled.wait()
        assert (await agent.arun("Again", "s")).text == "Back."
        assert "outcome is unknown" in results(model)[0]

    asyncio.run(main())


def test_closing_a_stream_stores_nothing_partial(ws):
    release = threading.Event()

    class Slow:
        name = "slow"

        def complete(self, request, on_text):
            on_text("Half")
            release.wait(20)
            return assistant("Half and the rest")

    stream = Agent(Slow(), ws).stream("Go", "s")
    assert next(stream) == TextDelta("Half")
    stream.close()
    release.set()
    assert ws.session("s").export() == [{"role": "user", "content": "Go"}]


@pytest.mark.parametrize(
    ("limit", "reason", "steps"),
    [({"max_steps": 3}, "steps", 3), ({"max_tokens": 250}, "tokens", 3), ({}, "stuck", 10)],
)
def test_limits_stop_a_run_that_can_be_resumed(ws, limit, reason, steps):
    model = ScriptedModel(lambda _: replace(assistant(call("ls")), usage=Usage(input=90, output=10)))
    with pytest.raises(RunStopped) as stopped:
        Agent(model, ws, **limit).run("Go", "s")
    assert (stopped.value.reason, stopped.value.result.steps) == (reason, steps)
    assert Agent(ScriptedModel(["Done."]), ws).resume("s").text == "Done."


def test_polling_with_changing_results_is_not_stuck(ws):
    ticks = iter(range(99))
    status = tool(lambda: next(ticks), name="status")
    assert (
        Agent(ScriptedModel([*(call("status") for _ in range(30)), "Done."]), ws, tools=[status]).run("Go").steps == 31
    )


def test_a_cut_reply_is_not_taken_for_a_finished_one(ws):
    cut_call = replace(assistant(call("write_file", file_path="/files/a", content="hal")), truncated=True)
    agent = Agent(model := ScriptedModel([cut_call, replace(assistant("The ans"), truncated=True), "wer."]), ws)
    with pytest.raises(RunStopped, match="output limit") as stopped:
        agent.run("Go", "s")
    assert stopped.value.result.text == "The ans"
    assert ws.files.stat("/files/a") is None
    assert agent.resume("s").text == "wer."
    assert "Go on from where it stopped" in model.requests[-1].messages[-1].text


@pytest.mark.parametrize("named", [True, False])
def test_overflow_shrinks_the_request(ws, named):
    def reply(request):
        if (size := true_size(request)) > 9_000:
            refused.append(size)
            return Overflow("too long", *([9_000, size] if named else []))
        return next(script)

    refused, script = [], iter([*(call("fetch", number=n) for n in range(30)), "Done."])
    assert Agent(ScriptedModel(reply, window=200_000), ws, tools=[fetch]).run("Go").text == "Done."
    assert 1 <= len(refused) <= (1 if named else 3)


def test_asking_too_much_room_for_the_reply_costs_no_context(ws):
    agent = Agent(model := ScriptedModel([Overflow("input and output", 8_000, 3_000), "Done."]), ws, window=8_000)
    agent.run("Go", "s")
    assert model.requests[1].max_output < 5_000 < model.requests[0].max_output
    assert agent.context("s").window == 8_000


def test_endless_overflow_ends_and_says_that_the_work_is_kept(ws):
    model = ScriptedModel(lambda _: Overflow("too long"))
    with pytest.raises(ContextTooLarge, match="work so far is kept"):
        Agent(model, ws).run(text("english", 200), "s")
    sizes = [request.tokens for request in model.requests]
    assert sizes == sorted(set(sizes), reverse=True)
    assert Agent(ScriptedModel(["Done."]), ws).resume("s").text == "Done."


def test_outages_back_off_and_other_errors_stop_at_once(ws):
    events, busy = [], Unavailable("busy", retry_after=0.001)
    assert Agent(ScriptedModel([busy, busy, "Up."]), ws, on_event=events.append).run("Go").text == "Up."
    assert events.count(Retrying("busy", 0.001)) == 2
    for error, tries in [(busy, 3), (InvalidRequest("bad"), 1), (AuthError("key"), 1), (Unavailable("quota", 9e4), 1)]:
        model = ScriptedModel([error] * 9)
        with pytest.raises(type(error)):
            Agent(model, ws, max_retries=2).run("Go")
        assert len(model.requests) == tries


def test_a_refused_image_does_not_end_the_conversation(ws):
    agent = Agent(ScriptedModel(lambda r: InvalidRequest("Bad image.") if r.messages[0].media else shown(r)), ws)
    answer = agent.run(["What is this?", Media("image/png", b"not an image")], "s").text
    assert "[Cleared: /conversation_history/s/media/" in answer
    assert "refused" in answer


class Verdict(BaseModel):
    rival: str
    stars: float


def test_a_typed_answer_is_validated(ws):
    script = ["In prose.", call("final_result", rival="A", stars="many"), call("final_result", rival="A", stars=4)]
    agent = Agent(ScriptedModel([*script, '```json\n{"rival": "B", "stars": 2}\n```']), ws, output_type=Verdict)
    assert agent.run("Judge A", "s").output == agent.resume("s").output == Verdict(rival="A", stars=4)
    assert agent.run("Judge B", "s").output.rival == "B"
    several = ScriptedModel([call("final_result", result=[{"rival": "C", "stars": 1}])])
    assert Agent(several, ws, output_type=list[Verdict]).run("Judge all").output == [Verdict(rival="C", stars=1)]
    with pytest.raises(RunStopped, match="output type"):
        Agent(ScriptedModel(lambda _: "No."), ws, output_type=Verdict).run("Judge")


def test_middleware_reads_and_changes_what_passes(ws):
    class Sync(Middleware):
        def around_run(self, run, proceed):
            run.messages = [user(run.messages[0].text.upper())]
            return replace(result := proceed(run), text=result.text + "!")

        def around_tool(self, call, proceed):
            if call.name == "ls":
                raise ToolError("Not today.")
            return proceed(call).text[:5]

    class Async:
        async def around_model(self, request, proceed):
            return await proceed(replace(request, system=(*request.system, "Be kind.")))

    model = ScriptedModel([[call("ls"), call("fetch", number=1)], "Done"])
    assert Agent(model, ws, tools=[fetch], middleware=[Sync(), Async()]).run("go").text == "Done!"
    assert results(model) == ["Error: Not today.", fetch(1)[:5]]
    assert (model.requests[0].messages[0].text, model.requests[1].system[-1]) == ("GO", "Be kind.")


@pytest.mark.parametrize("prompt", ["", " \n", [], 7, [{"role": "user"}]])
def test_a_bad_prompt_is_refused(ws, prompt):
    with pytest.raises(InvalidInput, match="prompt"):
        Agent(ScriptedModel([]), ws).run(prompt)
