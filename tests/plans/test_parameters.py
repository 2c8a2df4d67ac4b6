"""Values for one run: parameters, a user, and arguments that `redact` masks."""

import re

import pytest

from holdall import Workspace, current_run
from holdall.errors import InvalidInput, ModelError
from holdall.plans import check_plan, progress, resume_plan, run_plan
from holdall.testing import call

PLAN = """
parameters: {order: , count: 2}
goal: Settle order $order for $5, and keep $$order and $HOME.
steps:
  - step: a
    requires:
      - {type: artefact, id: order_$order}
      - type: tool_result
        id: lookup
        arguments: {count: $count, note: "${count}x"}
"""


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plan.yaml").write_text(PLAN)
    return tmp_path / "plan.yaml"


def lookup(count: int, note: str) -> str:
    return f"Looked up {count!r} with {note}."


def test_values_reach_texts_inputs_and_arguments_and_a_resumed_run(agent, put, plan):
    put("/files/order_12.md", "One kettle.")
    with pytest.raises(ModelError):
        run_plan(plan, agent({"a": [ModelError("Down.")]}, tools=[lookup]), "r", parameters={"order": 12})
    worker = agent(tools=[lookup])
    resume_plan("r", worker)
    shown = worker.model.shown("a")
    assert "Settle order 12 for $5, and keep $order and $HOME." in shown
    assert "One kettle." in shown
    assert "Looked up 2 with 2x." in shown


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "needs a value .*: order"),
        ({"order": 1, "cuont": 1}, "no parameter 'cuont'. It declares order, count"),
        ({"order": object()}, "JSON data"),
        ({"order": "1/../../memories/AGENTS"}, "leads out of its folder"),
        ({"order": "$count"}, r"no file /files/order_\$count"),
    ],
)
def test_wrong_values_are_refused_before_any_call(agent, plan, parameters, message):
    with pytest.raises(InvalidInput, match=message):
        check_plan(plan, agent(tools=[lookup]), parameters=parameters)


def test_a_misspelled_placeholder_is_refused_only_in_a_plan_with_parameters(agent):
    steps = [{"step": "a", "task": "Print ${oder}."}]
    check_plan(steps, agent())
    with pytest.raises(InvalidInput, match=r"\$\{oder\}, which is no parameter"):
        check_plan({"parameters": "order", "steps": steps}, agent(), parameters={"order": 1})


def test_a_value_in_an_exclude_is_no_wildcard(agent, put):
    put("/files/a*", "hidden")
    put("/files/ab", "shown")
    worker = agent({"a": [call("ls", path="/files")]})
    run_plan({"parameters": "name", "steps": {"step": "a", "excludes": "$name"}}, worker, parameters={"name": "a*"})
    assert re.findall(r"/files/\S+", worker.model.results("a")[0]) == ["/files/ab"]


def test_a_users_run_has_only_their_files(agent, ws):
    for name in ("ann", "bo"):
        ws.user(name).files.write("/files/order.md", f"The order of {name}.".encode())
    steps = {"step": "a", "requires": {"type": "artefact", "id": "order"}, "excludes": "*.csv"}
    worker = agent({"a": [call("grep", pattern="The order of", path="/")]})
    run_plan(steps, worker, "r", user="ann")
    assert "order of ann" in worker.model.shown("a")
    assert "order of bo" not in worker.model.shown("a", -1)
    assert progress(ws.user("ann"), "r").position is None
    assert ws.sessions() == ws.user("bo").sessions() == []
    with pytest.raises(InvalidInput, match="names none"):
        run_plan(steps, worker)


@pytest.fixture
def mailing(agent, tmp_path):
    def find(address: str) -> str:
        asked.append(address)
        return "Found."

    asked = []
    masking = Workspace(tmp_path, redact=lambda text: re.sub(r"\w+@[\w.]+\w", "[email]", text))
    return asked, lambda scripts=None: agent(scripts, workspace=masking, tools=[find])


def test_a_resumed_run_never_calls_a_tool_with_masked_arguments(mailing, tmp_path):
    asked, make = mailing
    need = {"type": "tool_result", "id": "find", "arguments": {"address": "a@example.com"}}
    steps = [{"step": "a"}, {"step": "b", "requires": need}]
    with pytest.raises(ModelError):
        run_plan(steps, make({"a": [ModelError("Down.")]}), "r")
    with pytest.raises(InvalidInput, match=r"Step b .* stored masked"):
        resume_plan("r", make())
    with pytest.raises(InvalidInput, match="not the plan"):
        resume_plan("r", make(), plan=steps[:1])
    resume_plan("r", make(), plan=steps)
    assert asked == ["a@example.com"]
    assert not any(b"a@example.com" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_resumed_run_never_calls_a_tool_with_erased_arguments(mailing):
    asked, make = mailing
    need = {"type": "tool_result", "id": "find", "arguments": {"address": "12 Acacia Avenue"}}
    with pytest.raises(ModelError):
        run_plan([{"step": "a"}, {"step": "b", "requires": need}], make({"a": [ModelError("Down.")]}), "r")
    make().workspace.erase("Acacia Avenue")
    with pytest.raises(InvalidInput, match=r"Step b .* erased"):
        resume_plan("r", make())
    assert asked == []


def test_the_models_own_call_is_repeated_as_made_or_not_at_all(mailing):
    asked, make = mailing
    again = {"step": "c", "requires": {"type": "tool_result", "id": "find", "freshness": "current"}}
    steps = [{"step": "a"}, {"step": "b"}, again]
    run_plan(steps, make({"a": [call("find", address="a@example.com")]}))
    assert asked == ["a@example.com"] * 2
    with pytest.raises(ModelError):
        run_plan(steps, make({"a": [call("find", address="b@example.com")], "b": [ModelError("Down.")]}), "r")
    with pytest.raises(InvalidInput, match="stored masked"):
        resume_plan("r", make())
    assert asked[2:] == ["b@example.com"]


def test_deps_reach_the_fetch_of_an_input_and_a_resumed_steps_tools(agent, ws):
    def whoami() -> str:
        seen.append(current_run().deps["name"])
        return "Known."

    def instructions(run) -> str:
        return f"The tier is {run.deps['tier']}."

    seen = []
    settings = {"tools": [whoami], "instructions": instructions}
    steps = {"step": "a", "requires": {"type": "tool_result", "id": "whoami"}}
    with pytest.raises(ModelError):
        run_plan(steps, agent({"a": [ModelError("Down.")]}, **settings), "r", deps={"name": "first", "tier": 1})
    resume_plan("r", agent({"a": [call("whoami")]}, **settings), deps={"name": "second", "tier": 1})
    assert seen == ["first", "second"]
