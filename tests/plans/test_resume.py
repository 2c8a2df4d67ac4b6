import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from holdall import Approval, HoldallError, Paused, RunStopped, Workspace, tool
from holdall.errors import Conflict, HistoryError, ModelError, NotFound
from holdall.plans import progress, resume_plan, run_plan, runner
from holdall.testing import call
from holdall.upkeep import delete
from tests.support.s3 import *  # noqa: F403

TWO = [{"step": "a"}, {"step": "b"}]


@pytest.fixture
def pay():
    made = tool(lambda who="all": paid.append(who), name="pay")
    paid = made.function.paid = []
    return made


def killed(location, ledger, seed):
    command = [sys.executable, Path(__file__).with_name("killing.py"), location, ledger, str(seed)]
    kills = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    ws = Workspace(location)
    paths = [*progress(ws, "r").artefacts.values(), *(info.path for info in ws.files.walk("/files"))]
    assert ledger.read_text().split() == [*"abcde"]  # each once
    return kills, {path: ws.files.read(path) for path in paths}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("place", ["disk", "minio"])
def test_a_plan_killed_at_random_ends_with_the_same_artefacts(request, tmp_path, place):
    location = tmp_path / "killed" if place == "disk" else request.getfixturevalue(place)
    _, undisturbed = killed(tmp_path / "calm", tmp_path / "calm.txt", 0)
    kills, artefacts = killed(location, tmp_path / "killed.txt", 1)
    assert kills >= 3 and len(artefacts) == 13
    assert artefacts == undisturbed


def test_a_failure_is_resumed_where_it_came(agent, ws, pay):
    with pytest.raises(ModelError):
        run_plan(TWO, agent({"b": [call("pay"), ModelError("Down.")]}, tools=[pay]), "r")
    assert progress(ws, "r").position == "b"
    again = agent(tools=[pay])
    assert resume_plan("r", again).text == resume_plan("r", again).text == "Answer of b."
    assert len(again.model.requests) == len(pay.function.paid) == 1
    with pytest.raises(Conflict, match="Resume it"):
        run_plan(TWO, again, "r")
    with pytest.raises(NotFound):
        resume_plan("other", again)


def test_a_pause_resumes_and_a_yes_counts_once(agent, ws, pay):
    worker = agent(
        {"a": [call("pay", who="Ann")], "b": [call("pay", who="Bo")]}, tools=[pay], middleware=[Approval([pay])]
    )
    with pytest.raises(Paused, match=r"Step a: .* The run 'r' is kept"):
        run_plan(TWO, worker, "r")
    with pytest.raises(Paused, match="Step b") as raised:
        resume_plan("r", worker, approve=True)
    assert progress(ws, raised.value.result.session).waiting == raised.value.calls
    resume_plan("r", worker, approve=False)
    assert pay.function.paid == ["Ann"] and not progress(ws, "r").waiting


def test_fetching_an_input_needs_approval_too(agent, pay):
    needs = [{"type": "tool_result", "id": "pay", "arguments": {"who": who}, "freshness": "current"} for who in "xy"]
    worker = agent(tools=[pay], middleware=[Approval([pay])])
    with pytest.raises(Paused):
        run_plan({"step": "a", "requires": needs}, worker, "r")
    with pytest.raises(Paused):
        resume_plan("r", worker, approve=True)
    assert pay.function.paid == ["x"] and not worker.model.requests
    resume_plan("r", worker, approve=True)
    assert pay.function.paid == ["x", "y"]


def test_a_limit_stops_the_run_and_names_it(agent):
    worker = agent({"a": [call("ls"), call("ls", path="/files")]}, max_steps=2)
    with pytest.raises(RunStopped, match=r"Step a: .*steps.* The run 'r'"):
        run_plan(TWO, worker, "r")
    assert resume_plan("r", worker).text == "Answer of b."


def test_the_limit_of_tokens_is_for_the_whole_plan(agent):
    with pytest.raises(RunStopped, match=r"Step b: .* limit of tokens"):
        run_plan(TWO, worker := agent(max_tokens=100), "r")
    assert resume_plan("r", worker).usage.input == sum(request.tokens for request in worker.model.requests)


def test_a_step_must_leave_what_it_produces(agent):
    worker = agent({"a": ["Done.", "Really.", call("write_file", file_path="/files/out.md", content="The draft.")]})
    plan = [{"step": "a", "produces": "/files/out.md"}, {"step": "b", "requires": {"type": "artefact", "id": "out"}}]
    with pytest.raises(HoldallError, match=r"Step a did not write /files/out\.md"):
        run_plan(plan, worker, "r")
    resume_plan("r", worker)
    assert "The draft." in worker.model.shown("b")


@pytest.mark.parametrize("place", ["disk", "moto"])
def test_a_second_runner_is_turned_away(agent, request, tmp_path, place):
    def meanwhile() -> None:
        with pytest.raises(Conflict, match="Another runner"):
            resume_plan("r", second)
        tried.append(progress(second.workspace, "r").position)

    location, tried = tmp_path if place == "disk" else request.getfixturevalue(place), []
    if place == "moto":  # With a client of its own, as on another machine, only the lease can tell.
        second = agent(workspace=Workspace(location, storage_options={"max_concurrency": 9}))
    else:
        second = agent(workspace=location)
    assert run_plan(TWO, agent({"a": [call("meanwhile")]}, workspace=location, tools=[meanwhile]), "r").text
    assert tried == ["a"] and not second.model.requests
    assert resume_plan("r", second).text == "Answer of b."


def test_with_no_lock_at_all_one_of_two_runners_stops(agent, monkeypatch, pay):
    monkeypatch.setattr(runner, "sole_runner", lambda _: nullcontext())

    def overtake(event):
        if getattr(event, "text", "") == "Step b":
            resume_plan("r", agent({"b": [call("pay")]}, tools=[pay]))

    with pytest.raises(Conflict, match="Another runner"):
        run_plan(TWO, agent({"b": [call("pay")]}, tools=[pay], on_event=overtake), "r")
    assert pay.function.paid == ["all"]


FORMAT_1 = [
    {
        "event": "started",
        "plan": {
            "phases": [
                {
                    "phase": "p",
                    "summary": False,
                    "steps": [{"step": "a"}, {"step": "b", "requires": [{"type": "tool_result", "id": "pay"}]}],
                }
            ]
        },
    },
    {
        "event": "fetched",
        "step": "a",
        "results": [
            {
                "call": {"id": "1", "name": "pay", "arguments": "{}"},
                "path": "/large_tool_results/r~a/x.txt",
                "step": "a",
                "time": 1.5,
            }
        ],
    },
    {"event": "began", "step": "a", "consumed": [{"type": "plan", "id": "all", "form": "whole", "why": "required"}]},
    {"event": "finished", "step": "a", "artefact": "/large_tool_results/r/a.md", "usage": {"input": 5}, "later": 1},
]


def test_stored_checkpoints_open(agent, put, ws, pay):
    for number, checkpoint in enumerate(FORMAT_1, 1):
        put(f"/conversation_history/r/.plan/{number:04}.json", json.dumps({"format": 1, **checkpoint}))
    put("/large_tool_results/r/a.md", "An old answer.")
    put("/large_tool_results/r~a/x.txt", "An old result.")
    resume_plan("r", worker := agent(tools=[pay]))
    assert "An old answer." in worker.model.shown("b") and "An old result." in worker.model.shown("b")
    for text, message in (('{"format": 2}', "Upgrade"), ("{", r"0002\.json is missing or damaged")):
        put("/conversation_history/r/.plan/0002.json", text)
        with pytest.raises(HistoryError, match=message):
            progress(ws, "r")


def test_steps_belong_to_their_run_and_go_with_it(agent, ws):
    run_plan([{"step": "First"}, {"step": "b", "excludes": "*.csv"}], agent(), "Run")
    assert [ws.session(f"Run~{step}").parent for step in ("First", "b")] == ["Run", "Run"]
    assert ws.conversations() == []
    delete(ws, "Run")
    assert ws.sessions() == []
    assert [info.path for info in ws.storage.walk("/") if not info.path.endswith(".gitignore")] == []
