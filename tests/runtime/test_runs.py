"""What belongs to one run: its settings, its end, and what it leaves behind when it is cut short."""

import asyncio
import inspect
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import FrozenInstanceError

import pytest

from holdall import (
    Agent,
    Approval,
    Context,
    Media,
    Message,
    Middleware,
    Paused,
    Result,
    RunStopped,
    Workspace,
    current_run,
    errors,
    tool,
)
from holdall.errors import HoldallError, Overflow
from holdall.messages import Opaque, Usage, assistant, user
from holdall.testing import ScriptedModel, call


def mask_addresses(text):
    return text.replace("a@example.com", "[email]")


def test_a_changed_setting_does_not_reach_a_run_under_way(ws):
    def switch() -> str:
        agent.model = ScriptedModel(["From the second model."])
        agent.max_steps = 1
        agent.tools.clear()
        agent.context("s").pin("Be brief.")
        return "Switched."

    first = ScriptedModel([call("switch"), "From the first model."])
    agent = Agent(first, ws, tools=[switch])
    assert agent.run("Go.", "s").text == "From the first model."
    assert "Be brief." in first.requests[-1].messages[-1].text
    assert agent.run("Again.", "s").text == "From the second model."


@pytest.mark.parametrize("same_agent", [True, False])
def test_a_run_can_follow_a_stream_that_was_left_early(ws, same_agent):
    async def main():
        for number in range(15):
            model = ScriptedModel(lambda request: "Done." if request.messages[-1].text == "Stop." else call("ls"))
            agent = Agent(model, ws, max_repeats=None)
            async for _ in agent.astream("Go.", f"s{number}"):
                break
            follower = agent if same_agent else Agent(model, ws)
            assert (await follower.arun("Stop.", f"s{number}")).text == "Done."

    asyncio.run(main())


def test_cancelling_does_not_wait_for_storage_that_has_stalled(ws, monkeypatch):
    monkeypatch.setattr("holdall.concurrency.WIND_DOWN_SECONDS", 0.05)
    stalled = threading.Event()
    recovered = threading.Event()
    backend = ws.storage.backend("/conversation_history")
    append = backend.append

    def stalling_append(*arguments):
        stalled.set()
        assert recovered.wait(30)
        return append(*arguments)

    def pay() -> str:
        monkeypatch.setattr(backend, "append", stalling_append)
        return "Paid."

    async def main():
        run = asyncio.ensure_future(agent.arun("Go.", "s"))
        assert await asyncio.to_thread(stalled.wait, 30)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    model = ScriptedModel([call("pay"), "Done."])
    agent = Agent(model, ws, tools=[pay])
    asyncio.run(main())
    monkeypatch.undo()
    recovered.set()
    assert agent.resume("s").text == "Done."
    assert [message.text for message in ws.session("s").messages()] == ["Go.", "", "Paid.", "Done."]


def test_a_run_is_cancelled_through_another_agent(ws, tmp_path):
    async def wait() -> str:
        assert Agent(ScriptedModel([]), Workspace(tmp_path)).cancel("s")
        await asyncio.sleep(60)

    agent = Agent(ScriptedModel([call("wait"), "Done."]), ws, tools=[wait])
    with pytest.raises(RunStopped) as stopped:
        agent.run("Go.", "s")
    assert stopped.value.reason == "cancelled"
    assert not agent.cancel("s")
    assert agent.resume("s").text == "Done."


def stop_early(folder):
    Agent(ScriptedModel([call("ls"), "Done."]), folder, max_steps=1).run("Go.", "s")


def test_a_stopped_run_comes_back_from_a_process_pool(tmp_path):
    with ProcessPoolExecutor(1) as pool, pytest.raises(RunStopped) as stopped:
        pool.submit(stop_early, tmp_path).result()
    assert (stopped.value.reason, stopped.value.result.steps) == ("steps", 1)


def test_every_error_can_be_pickled():
    plain = [kind("Why.") for _, kind in inspect.getmembers(errors, inspect.isclass) if issubclass(kind, HoldallError)]
    paused = Paused([call("pay")], Result("", "s", Usage(), 1))
    for error in [*plain, paused, Overflow("Too long.", 8_000, 9_000, media=True)]:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_a_message_cannot_be_changed():
    extra = {"tags": ["a"]}
    message = Message("assistant", [Opaque("m", {"steps": [1]})], extra=extra)
    extra["tags"].append("b")
    assert message.extra == {"tags": ["a"]}
    for change in (message.extra.clear, message.extra["tags"].pop, message.parts[0].data["steps"].clear):
        with pytest.raises(TypeError):
            change()
    with pytest.raises(FrozenInstanceError):
        message.role = "user"
    assert pickle.loads(pickle.dumps(message)) == message


@tool(read_only=True)
def count_crates(shop: str, *, spare: int = 2) -> int:
    """Count the crates."""
    return len(shop) + spare


def test_pickling_a_tool_leaves_its_function_as_it_was():
    assert pickle.loads(pickle.dumps(count_crates)).function(shop="Oslo") == 6
    assert count_crates.function.__qualname__ == "count_crates"


@pytest.mark.parametrize("pages", [90, 9_000])
@pytest.mark.parametrize("is_stuck", [True, False])
def test_a_cancelled_stream_keeps_the_pages_that_came(ws, pages, is_stuck):
    came = threading.Event()
    released = threading.Event()

    def crawl():
        for number in range(pages):
            yield f"Page {number} of the catalogue, with its prices and its stock.\n"
        came.set()
        while not released.wait(30 if is_stuck else 0.01):
            yield ""

    async def main():
        run = asyncio.ensure_future(Agent(ScriptedModel([call("crawl")]), ws, tools=[crawl]).arun("Go.", "s"))
        assert await asyncio.to_thread(came.wait, 30)
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)

    asyncio.run(main())
    released.set()
    result = list(ws.session("s").messages())[-1]
    assert result.is_error
    assert result.text.count("of the catalogue") == pages
    assert result.text.endswith("not complete.]")


def test_an_interrupt_keeps_the_pages_that_came(ws):
    def crawl():
        yield "Page 1.\n"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Agent(ScriptedModel([call("crawl")]), ws, tools=[crawl]).run("Go.", "s")
    assert ws.session("s").export()[-1]["content"].startswith("Page 1.\n")


@pytest.mark.parametrize("gap", ["", "\n"])
def test_no_secret_survives_between_the_pieces_of_a_stream(tmp_path, gap):
    secret = f"BEGIN{gap}hunter2{gap}END"
    whole = f"{secret}, " * 60_000

    def export():
        yield from (whole[start : start + 4_099] for start in range(0, len(whole), 4_099))

    workspace = Workspace(tmp_path, redact=lambda text: text.replace(secret, "[key]"))
    Agent(ScriptedModel([call("export"), "Done."]), workspace, tools=[export]).run("Go.", "s")
    assert workspace.session("s").export()[2]["content"] == "[key], " * 60_000


@pytest.mark.parametrize("login", ["postgresql://shop:hunter2", "amqp://shop:12345/hunter2"])
def test_a_tools_exception_shows_no_password(ws, login):
    def connect() -> str:
        raise ConnectionError(f"no route to {login}@db.example.com/orders")

    model = ScriptedModel([call("connect"), "Done."])
    Agent(model, ws, tools=[connect]).run("Go.")
    shown = model.requests[-1].messages[-1].text
    assert "db.example.com" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("same_process", [True, False])
def test_an_approved_call_runs_as_approved_or_not_at_all(tmp_path, same_process):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "Sent."

    def make():
        return Agent(model, Workspace(tmp_path, redact=mask_addresses), tools=[send], middleware=[Approval(["send"])])

    model = ScriptedModel([[call("send", to="a@example.com"), call("send", to="the desk")], "Done."])
    agent = make()
    with pytest.raises(Paused):
        agent.run("Go.", "s")
    (agent if same_process else make()).resume("s", approve=True)
    assert sorted(sent) == (["a@example.com", "the desk"] if same_process else ["the desk"])
    assert ("was not run" in model.requests[-1].messages[-2].text) != same_process


def test_a_marker_that_the_model_imitates_is_not_written_to_a_file(ws):
    marker = "[Cleared: /conversation_history/s/0001.md offset=12 limit=40]"
    assert Context(ws).call(call("write_file", file_path="/files/a.md", content=marker)).is_error
    assert not ws.files.stat("/files/a.md")


def test_a_retry_gives_a_new_answer_and_keeps_a_permission_that_was_revoked_since(ws):
    model = ScriptedModel(["One.", call("pin", note="Mine."), "Two.", "Deux."])
    agent = Agent(model, ws)
    agent.context("s").set_state("mail", "granted")
    agent.run("First?", "s")
    agent.run("Second?", "s")
    agent.context("s").compact()
    agent.context("s").set_state("mail", "revoked")
    assert agent.retry("s").text == "Deux."
    said = [message.text for message in model.requests[-1].messages]
    assert said[1:] == ["First?", "One.", "Second?", '[State] mail: "revoked"']
    assert "Two." in [message.text for message in ws.session("s").messages()]
    assert agent.context("s").view.state.pins == {}


def test_undo_takes_back_whole_turns(ws):
    context = Context(ws, "s")
    for number in range(3):
        context.add(user(f"Ask {number}."), assistant(f"Answer {number}."))
    context.undo(2)
    assert [message.text for message in Context(ws, "s").prepare().messages] == ["Ask 0.", "Answer 0."]


def test_values_for_one_run_reach_only_that_run(ws, tmp_path):
    def balance() -> str:
        return str(len(current_run().deps))

    model = ScriptedModel([call("balance"), "Done.", "Plain."])
    other = ScriptedModel(["From the other model."])
    agent = Agent(model, ws, tools=[balance], instructions=lambda run: f"You serve {run.user}.")
    agent.run("Go.", "s", user="u17", deps="hunter2", instructions="Be brief.")
    assert agent.run("Again.", "s", user="u17", model=other).text == "From the other model."
    agent.run("Once more.", "s", user="u17")
    assert model.requests[0].system[0].startswith("You serve u17.\n\nBe brief.")
    assert model.requests[1].messages[-1].text == "7"
    assert "Be brief." not in model.requests[2].system[0]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_async_middleware_may_set_state_while_a_summary_is_written(ws):
    class Counting(Middleware):
        async def around_model(self, request, proceed):
            reply = await proceed(request)
            current_run().context.set_state("calls", len(model.requests))
            return reply

    model = ScriptedModel([call("ls"), call("ls"), call("compact"), "Done."])
    assert Agent(model, ws, middleware=[Counting()]).run("Go.", "s").text == "Done."
    assert model.requests[-1].messages[-1].text == "[State] calls: 4"


def test_a_retry_still_shows_the_preview_of_an_attachment(ws):
    model = ScriptedModel(["One.", "Two."])
    agent = Agent(model, ws)
    agent.run(["Sum it.", Media("text/csv", b"day,total\nMonday,20\n", name="sales.csv")], "s")
    agent.retry("s")
    assert model.requests[1].messages == model.requests[0].messages
    assert "sales.csv" in model.requests[1].messages[0].text
