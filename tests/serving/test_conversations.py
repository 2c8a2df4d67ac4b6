"""Retry, edit, branch and cancel, as the workers of a chat service use them."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall import Agent, RunStopped, Workspace
from holdall.errors import Conflict, InvalidInput
from holdall.testing import SUMMARY, ScriptedModel, call


@pytest.fixture
def model():
    model = ScriptedModel(lambda _: f"Answer {len(model.requests)}", window=16_000)
    return model


@pytest.fixture
def agent(ws, model):
    """Its conversation has a handoff, then two turns, a pin, and a permission that was revoked last of all."""
    agent = Agent(model, ws.user("ann"))
    context = agent.context("chat")
    context.set_state("may_refund", "granted")
    for question in ("First", "Second"):
        agent.run(question, "chat")
    context.compact()
    context.pin("Use metric units.")
    for question in ("Third", "Fourth"):
        agent.run(question, "chat")
    context.set_state("may_refund", "revoked")
    return agent


def questions(session):
    return [message.text for message in session.transcript() if message.role == "user"]


def another_worker(agent):
    return Agent(agent.model, Workspace(agent.workspace.root.url))


def retry(agent):
    agent.retry("chat")
    return "chat"


def edit(agent):
    agent.context("chat").undo()
    agent.run("Fourth, edited", "chat")
    return "chat"


def branch(agent):
    agent.workspace.session("chat").branch("other")
    agent.workspace.storage.delete(agent.workspace.session("chat").folder)
    return "other"


def rename(agent):
    return agent.workspace.session("chat").rename("other").name


@pytest.mark.parametrize("change", [retry, edit, branch, rename])
def test_a_change_by_another_worker_keeps_pins_state_handoff_and_times(agent, model, change):
    before = [
        (record.at, record.message.text) for record in agent.workspace.session("chat").records() if record.message
    ]
    name = change(another_worker(agent))
    agent.run("Fifth", name)
    sent = repr(model.requests[-1])
    assert "Use metric units." in sent and SUMMARY in sent and sent.rindex("revoked") > sent.rfind("granted")
    assert (before[-1][1] in sent) == (change in (branch, rename))
    after = [(record.at, record.message.text) for record in agent.workspace.session(name).records() if record.message]
    assert after[: len(before)] == before


@pytest.mark.parametrize(("turns", "left"), [(2, ["First", "Second"]), (3, ["First"]), (4, [])])
def test_undo_goes_back_through_a_handoff(agent, model, turns, left):
    agent.context("chat").undo(turns)
    agent.run("Instead", "chat")
    sent = repr(model.requests[-1])
    assert [question for question in ("First", "Second", "Third", "Fourth") if question in sent] == left
    assert "Use metric units." in sent and "revoked" in sent
    assert questions(agent.workspace.session("chat")) == [*left, "Instead"]


def test_undo_goes_back_to_an_earlier_handoff(agent):
    context = agent.context("chat")
    context.compact()
    agent.run("Fifth", "chat")
    context.undo(3)
    agent.run("Instead", "chat")
    session = agent.workspace.session("chat")
    assert questions(session) == questions(session.branch(turns=3)) == ["First", "Second", "Instead"]
    assert len(session.transcript()) == 6


def test_the_last_answer_can_be_retried_after_a_handoff(agent, model):
    agent.context("chat").compact()
    agent.retry("chat")
    assert [message.text for message in model.requests[-1].messages if not message.synthetic][-1] == "Fourth"


def test_a_long_turn_that_was_handed_off_can_be_retried(ws):
    def page(number: int) -> str:
        return f"Page {number}. " + "Some words. " * 300

    model = ScriptedModel([*(["Reading on. " * 200, call("page", number=n)] for n in range(30)), "Old.", "New."])
    agent = Agent(model, ws, tools=[page], window=8_000)
    agent.run("Read it all.", "chat")
    assert agent.context("chat").view.handoff
    assert agent.retry("chat").text == "New."
    assert [message.text for message in model.requests[-1].messages] == ["Read it all."]
    assert [message.text for message in ws.session("chat").transcript()] == ["Read it all.", "New."]


def test_undoing_more_turns_than_there_are_changes_nothing(agent, model):
    with pytest.raises(InvalidInput):
        agent.context("chat").undo(9)
    agent.run("Fifth", "chat")
    assert "Fourth" in repr(model.requests[-1])


def test_an_edited_message_does_not_recall_its_old_form(ws):
    model = ScriptedModel(["FX-2291 is a kettle.", "Welcome.", "FX-2291 is refunded in full.", "Done."], window=16_000)
    agent = Agent(model, ws)
    agent.run("What was my last order?", "chat")
    agent.run("Thanks.", "chat")
    agent.context("chat").compact()
    agent.run("Refund FX-2291 in full.", "chat")
    agent.context("chat").undo()
    agent.run("Refund half of FX-2291.", "chat")
    sent = repr(model.requests[-1])
    assert sent.count("is a kettle") == 1 and "in full" not in sent


@pytest.fixture
def waiting(ws):
    """An agent whose run for ann waits in a tool, and the future of that run."""
    has_begun = threading.Event()
    may_end = threading.Event()

    def wait():
        has_begun.set()
        may_end.wait(60)

    agent = Agent(ScriptedModel([call("wait"), "Went on."]), ws, tools=[wait])
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(list, agent.stream("Go", "chat", user="ann"))
        assert has_begun.wait(60)
        yield agent, run
        may_end.set()


def test_another_process_cancels_only_the_run_of_the_user_that_it_names(waiting, tmp_path):
    agent, run = waiting
    code = (
        "import sys, holdall; agent = holdall.Agent('openai:test', sys.argv[1]);"
        "print([agent.cancel('chat', user=user) for user in ('bob', 'ann')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "[False, True]"
    assert isinstance(run.exception(60), RunStopped) and run.exception().reason == "cancelled"
    assert agent.resume("chat", user="ann").text == "Went on."


def test_a_turn_cannot_be_taken_back_while_it_runs(waiting):
    agent, _ = waiting
    with pytest.raises(Conflict):
        agent.retry("chat", user="ann")
    with pytest.raises(Conflict):
        agent.context("chat", user="ann").undo()
    with pytest.raises(Conflict):
        agent.context("chat", user="ann").undo_answer()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_forked_during_a_run_is_another_writer(waiting):
    agent, run = waiting

    def worker():
        assert agent.cancel("chat", user="ann")
        has_ended.wait(30)
        assert agent.run("Next", "chat", user="ann").text == "Went on."

    forking = multiprocessing.get_context("fork")
    has_ended = forking.Event()
    child = forking.Process(target=worker, daemon=True)
    child.start()
    assert run.exception(30).reason == "cancelled"
    has_ended.set()
    child.join(30)
    assert child.exitcode == 0
