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
