import json
import os
import re

import pytest
from click.testing import CliRunner

from holdall import Agent, Policy, Workspace
from holdall.cli import main
from holdall.formats import openai
from holdall.testing import ScriptedModel
from tests.support.inspected import HOSTILE, LARGE, busy_run


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    return folder, busy_run(Workspace(folder))


def inspect(folder, *arguments):
    arguments = ["inspect", "-w", *map(str, (folder, *arguments))]
    return CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)


def test_overview(busy):
    shown = inspect(busy[0], "busy").output
    assert shown.startswith("busy: 22 steps, scripted, window 12,000")
    for line in (r"Restores: +1 of 2", r"Searches: +1 of 2", r"cache: 80%", r"busy~\S+ +19 +2 .*Count the ships"):
        assert re.search(line, shown)


def test_a_step_says_what_why_when_and_where(busy):
    folder, _ = busy
    step = json.loads(inspect(folder, "busy", "--step", 20, "--json").stdout)
    offloaded = next(row for row in step["contents"] if row["stored"].startswith("/large_tool_results/"))
    assert (folder / offloaded["stored"][1:]).read_text() == LARGE
    assert sum(row["tokens"] for row in step["contents"]) + step["unassigned"] == pytest.approx(step["tokens"], abs=20)

    cleared = next(row for row in step["contents"] if row["state"] == "cleared")
    assert f"cleared at step {cleared['since']}: {cleared['why']}" in inspect(folder, "busy", "--step", 20).output
    assert "previewed at step 2: too large to show whole" in inspect(folder, "busy", "--step", 2).output
    assert "cut at step 21: a handoff was asked for" in inspect(folder, "busy", "--step", 22).output


@pytest.mark.parametrize("step", [1, 3, 15])
def test_full_is_the_request_that_was_sent(busy, step):
    folder, model = busy
    sent = [request for request in model.requests if request.use_tools][step - 1]
    shown = json.loads(inspect(folder, "busy", "--step", step, "--full", "--json").stdout)
    assert shown["messages"] == [openai.dump(message) for message in sent.messages]
    assert shown["system"] == list(sent.system) and len(shown["tools"]) == len(sent.tools)
    assert "user\n    Report on the harbour." in inspect(folder, "busy", "--step", step, "--full").output


@pytest.mark.parametrize("options", ["", "--json", "--step 2", "--step 2 --json", "--step 2 --full"])
def test_imported_text_never_drives_the_terminal(ws, tmp_path, options):
    code = "\x1b]0;x\x07\x9b2J\r"
    name = "old\x1b[2J"
    calls = [{"id": code, "type": "function", "function": {"name": code, "arguments": code}}]
    ws.session(name).extend(
        [
            {"role": "user", "content": code + HOSTILE},
            {"role": "assistant", "content": code, "tool_calls": calls},
            {"role": "tool", "tool_call_id": code, "content": code},
            {"role": "assistant", "content": code, "timestamp": code},
        ]
    )
    shown = inspect(tmp_path, name, *options.split())
    assert shown.exit_code == 0 and shown.output and not re.search(b"[\x1b\x07\r]|\xc2\x9b", shown.stdout_bytes)


def test_mistakes(busy):
    for arguments, cause in {
        "idle": "no conversation",
        "busy --step 23": "has 22 steps",
        "busy --full": "--step N",
    }.items():
        failed = inspect(busy[0], *arguments.split())
        assert failed.exit_code and cause in failed.output


def test_no_reply_yet(ws, tmp_path):
    ws.session("new").extend([{"role": "user", "content": "Hello?"}])
    assert "no model has replied" in inspect(tmp_path, "new").output


def test_a_run_that_has_only_its_steps_conversations(ws, tmp_path):
    ws.session("draft", parent="run").extend(
        [{"role": "user", "content": "Draft it."}, {"role": "assistant", "content": "Done."}]
    )
    assert re.search(r"draft +1 .*Draft it", inspect(tmp_path, "run").output)


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX permissions.")
def test_the_page_is_private_also_over_an_older_one(busy, tmp_path):
    older = tmp_path / "older.html"
    older.write_text("x" * 2_000_000)
    older.chmod(0o644)
    for page in (older, tmp_path / "new.html"):
        assert json.loads(inspect(busy[0], "busy", "--html", page, "--json").stdout)["totals"]["steps"] == 22
        assert page.stat().st_mode & 0o777 == 0o600 and page.read_bytes().endswith(b"</html>\n")


def test_the_latest_by_default_with_its_budget(ws, tmp_path):
    Agent(ScriptedModel(["Hello."]), ws, window=16_000).run("Hello?", "talk")
    limits = Policy().limits(16_000, 0)
    assert f"requests up to {limits.limit:,}; full at {limits.full:,}" in inspect(tmp_path).output


def test_a_recorded_budget_wins(ws, tmp_path):
    Agent(ScriptedModel(["Hello."]), ws, window=16_000).run("Hello?", "talk")
    part = tmp_path / "conversation_history/talk/0001.md"
    part.write_text(re.sub(r'("call":\{[^}]*)', r'\1,"limit":9000,"full":7000', part.read_text()))
    assert "requests up to 9,000; full at 7,000\n" in inspect(tmp_path).output


def test_a_long_conversation_is_listed_from_start_to_end(ws, tmp_path):
    ws.session("long").extend([{"role": role, "content": "Yes."} for role in ["user", "assistant"] * 200])
    listed = [int(number) for number in re.findall(r"^ *(\d+) +[\d,]+  [█·]", inspect(tmp_path).output, re.MULTILINE)]
    assert listed == [*range(1, 200, 20), 200]
