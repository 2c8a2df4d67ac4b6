import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall.cli import main
from holdall.testing import call
from tests.support.provider import Provider

AGENT = ("--tools", "tools.py", "--model", "openai-chat:test")


@pytest.fixture
def holdall(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[2] / "examples/returns", tmp_path / "returns"))
    return lambda *arguments, env=None: CliRunner(env=env).invoke(main, arguments)


def test_check_needs_no_model(holdall):
    assert "artefact order_12" in holdall("plan", "check", "plan.yaml", "--tools", "tools.py").stdout
    failed = holdall("plan", "check", "plan.yaml")
    assert failed.exit_code == 1 and "no tool 'stock_lookup'" in failed.stderr


def test_the_example_runs_pauses_and_resumes(holdall):
    write = call("write_file", file_path="/files/reply.md", content="We refund you.")
    script = [call("execute", command="echo hi"), "Refund.", "Refund, by clause 2.", write, "Written."]
    with Provider(script) as provider:
        paused = holdall("plan", "run", "plan.yaml", "--name", "r", "--execute", *AGENT, env=provider.env)
        assert paused.exit_code == 8 and "echo hi" in paused.stderr
        assert json.loads(holdall("plan", "status", "r", "--json").stdout)["position"] == "check_order"
        done = holdall("plan", "resume", "r", "--approve", "--execute", *AGENT, env=provider.env)
    assert done.stdout == "Written.\n" and not provider.refused, done.output
    first, second, *_, last = provider.requests
    assert "within 30 days" in first.system and "margin" in first.text and "kettle K3" in first.text
    assert "hi" in second.last_result.split()
    assert "by clause 2" in last.text and "margin" not in last.text
    assert "whole    policy returns_v2 (required, pinned" in holdall("plan", "status", "r").stdout


def test_a_run_is_copied_and_deleted_with_its_steps(holdall):
    Path("two.yaml").write_text("- step: a\n- step: b")
    with Provider() as provider:
        assert holdall("plan", "run", "two.yaml", "--name", "r", *AGENT, env=provider.env).exit_code == 0
    assert holdall("doctor").exit_code == holdall("copy", ".", "../copy").exit_code == 0
    assert "b: done" in holdall("plan", "status", "r", "-w", "../copy").stdout
    assert holdall("sessions", "delete", "r").exit_code == 0
    assert not [*Path().glob("*/r*")]


def test_exit_codes_are_those_of_run(holdall):
    with Provider(key="right") as provider:
        wrong = provider.env | {"OPENAI_API_KEY": "wrong"}
        assert holdall("plan", "run", "plan.yaml", *AGENT, env=wrong).exit_code == 3
        assert holdall("plan", "run", "missing.yaml", *AGENT, env=wrong).exit_code == 2


def test_parameters_are_text_unless_their_default_is_not(holdall):
    Path("agent.yaml").write_text("parameters: {code: null, tags: [a]}\nsteps:\n- {step: a, task: Find $code $tags}")
    given = ("--param", "code=007=x", "--param", 'tags=["b",2]')
    assert holdall("plan", "check", "agent.yaml", *given).exit_code == 0
    with Provider() as provider:
        done = holdall("plan", "run", "agent.yaml", "--name", "r", "--user", "ann", *given, *AGENT, env=provider.env)
    assert done.exit_code == 0 and provider.requests[0].shows('Find 007=x ["b", 2]')
    assert "a: done" in holdall("plan", "status", "r", "--user", "ann").stdout
    assert holdall("plan", "status", "r", "--user", "bob").exit_code == 1
    assert "--user" in holdall("plan", "check", "agent.yaml", *given).stderr


@pytest.mark.parametrize(
    ("given", "message"),
    [([], "needs a value"), (["code"], "NAME=VALUE"), (["code=1", "code=2"], "twice"), (["n=x"], "such as 3")],
)
def test_wrong_parameters(holdall, given, message):
    Path("agent.yaml").write_text("parameters: {code: null, n: 3}\nsteps:\n- {step: a, task: Find $code}")
    failed = holdall("plan", "check", "agent.yaml", *(f"--param={value}" for value in given))
    assert failed.exit_code == 1 and message in failed.stderr


def test_damage_to_a_step_ends_the_run_with_an_error_code(holdall):
    Path("one.yaml").write_text("- step: a")
    Path("long.py").write_text("def long(): return 'word ' * 100_000")
    options = ("--tools", "long.py", "--model", "openai-chat:test")
    with Provider([call("long"), "Done."]) as provider:
        stopped = holdall("plan", "run", "one.yaml", "--name", "r", "--max-steps", "1", *options, env=provider.env)
        assert stopped.exit_code == 7
        next(Path("large_tool_results").glob("*/*long*")).write_text("word word")
        done = holdall("plan", "resume", "r", *options, env=provider.env)
    assert (done.exit_code, done.stdout) == (9, "Done.\n") and done.stderr.count("Damaged: ") == 1
