import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall.cli import main
from holdall.formats import openai
from tests.support.conversations import text
from tests.support.inspected import fetching

EXAMPLE = Path(__file__).parents[2] / "examples/competitors.json"
LARGE = text("english", 1_500)
OPENAI = [
    {"role": "user", "content": "Fetch it."},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": LARGE},
    {"role": "assistant", "content": "Done."},
]
ANTHROPIC = [
    OPENAI[0],
    {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "fetch", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": LARGE}]},
    OPENAI[3],
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": "Fetch it."}]},
    {"type": "function_call", "call_id": "a", "name": "fetch", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": LARGE},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)


def replay(content, *arguments, name="talk.json"):
    data = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return run("replay", f"./{name}", *arguments)


def lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


SHAPES = {
    "list": (OPENAI, 1),
    "request body": ({"model": "m", "messages": OPENAI}, 1),
    "Anthropic list": (ANTHROPIC, 1),
    "Anthropic body": ({"system": "Be brief.", "messages": ANTHROPIC}, 1),
    "a message a line": (lines(OPENAI), 1),
    "saved on Windows": ("\ufeff" + lines(OPENAI).replace("\n", "\r\n\r\n"), 1),
    "a conversation a line": (lines([{"messages": OPENAI}, {"messages": ANTHROPIC}]), 2),
    "Responses body": ({"model": "m", "input": RESPONSES}, 1),
    "list of lists": ([OPENAI] * 3, 3),
}


@pytest.mark.parametrize(("content", "conversations"), SHAPES.values(), ids=SHAPES)
def test_each_shape(ws, content, conversations):
    reports = json.loads(replay(content, "--json", "--html", "page.html").stdout)
    assert len(reports) == conversations
    for report in reports:
        first, second = report["steps"]
        assert not first["events"] and [event["kind"] for event in second["events"]] == ["offloaded"]
        assert second["with"] < 4_000 < 16_000 < second["without"]
        assert ws.session(report["session"]).export()[-2]["content"] == LARGE
        assert f'"name":"{report["session"]}"' in Path("page.html").read_text(encoding="utf-8")


def test_the_example_fits_and_inspect_agrees(ws):
    (report,) = json.loads(run("replay", EXAMPLE, "--window", 16_000, "--json").stdout)
    steps = report["steps"]
    inspected = json.loads(run("inspect", "competitors", "--json").stdout)
    assert max(step["with"] for step in steps) < 16_000 < steps[-1]["without"]
    assert [(s["step"], s["with"], s["without"]) for s in steps] == [
        (s["step"], s["tokens"], s["without"]) for s in inspected["steps"]
    ]
    for kind in ("offloaded", "cleared", "cut"):
        moved = sum(event.get("count", 1) for step in steps for event in step["events"] if event["kind"] == kind)
        assert inspected["totals"][kind] == moved > 0
    assert ws.session("competitors").export() == json.loads(EXAMPLE.read_bytes())


def test_it_reports_the_bill_and_what_stayed_in_view():
    (report,) = json.loads(run("replay", EXAMPLE, "--window", 16_000, "--json").stdout)
    shown = run("replay", EXAMPLE, "--window", 16_000, "-w", "other").output
    assert re.search(rf"Tokens billed, with a cache +{report['billed_without']:,} +{report['billed']:,}", shown)
    assert f"{report['cost']:.0%} of that with no management" in shown
    assert f"{report['in_view']:.1%} of the {report['used']} names" in shown


def test_a_smaller_budget_sends_less():
    recording = [openai.dump(message) for message in fetching(text("english", 60, seed) for seed in range(14))]
    (usual,) = json.loads(replay(recording, "--json").stdout)
    (small,) = json.loads(replay(recording, "--json", "--budget", 2_000).stdout)
    assert small["steps"][-1]["with"] < usual["steps"][-1]["with"]


def test_a_stored_conversation_is_replayed_by_name_and_not_copied(ws):
    ws.session("monday").extend(OPENAI)
    assert "Moved out:  1 offloaded" in run("replay", "monday", "--html", "page.html").output
    assert ws.sessions() == ["monday"]
    assert '"name":"monday"' in Path("page.html").read_text(encoding="utf-8")

    run("replay", "monday", "--session", "copy")
    assert ws.session("copy").export() == OPENAI
    assert "no file and no stored conversation named 'tuesday'" in run("replay", "tuesday").output


def test_a_coding_agents_log_is_measured_by_its_own_usage():
    def record(number, role, content, **more):
        message = {"role": role, "content": content, **more}
        ids = {"sessionId": "s1", "uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
        return {"type": role, "message": message, "cwd": "/project", "timestamp": "2026-03-01T09:00:00Z", **ids}

    usage = {"input_tokens": 10, "cache_read_input_tokens": 40_000, "output_tokens": 5}
    log = [
        record(0, "user", "Hello?"),
        record(1, "assistant", [{"type": "text", "text": "Hello."}], id="m1", model="claude", usage=usage),
    ]
    (report,) = json.loads(replay(lines(log), "--json", name="s1.jsonl").stdout)
    assert report["window"] == 128_000
    assert report["calibration"]["unrecorded"] == pytest.approx(40_000, abs=20)


def test_a_workspace_with_users_needs_one_named(ws):
    ws.user("u1").session("a").extend(OPENAI[:1])
    assert "has users" in replay(OPENAI).output
    assert replay(OPENAI, "--user", "u1").exit_code == 0
    assert ws.user("u1").sessions() == ["a", "talk"]


@pytest.mark.parametrize("name", ["talk.json", "-it's a~talk.json", "-.json"])
def test_the_printed_commands_work(name):
    shown = replay(OPENAI, "-w", "my agent", name=name).output
    commands = [line.partition("  holdall ")[2] for line in shown.splitlines() if "  holdall " in line]
    assert len(commands) == 3
    for command in commands:
        assert "fetch" in run(*shlex.split(command.replace("WORDS", "fetch"))).output


def test_running_twice_leaves_the_first_alone(ws):
    replay(OPENAI)
    replay(OPENAI)
    refused = replay(OPENAI, "-s", "talk")
    assert refused.exit_code == 1 and "already" in refused.output
    assert {name: ws.session(name).export() for name in ws.sessions()} == {"talk": OPENAI, "talk-2": OPENAI}


def test_several_conversations_get_a_line_each():
    shown = replay([OPENAI, ANTHROPIC]).output
    assert "talk.1" in shown and "talk.2" in shown and "Moved out:  2 offloaded" in shown


def test_standard_input(ws):
    assert run("replay", "-", input=json.dumps(OPENAI)).exit_code == 0
    assert ws.session("stdin").export() == OPENAI


def test_steps_are_numbered_as_in_inspect_after_a_greeting():
    (report,) = json.loads(replay([{"role": "assistant", "content": "Hello."}, *OPENAI], "--json").stdout)
    last = report["steps"][-1]
    assert json.loads(run("inspect", "talk", "--step", last["step"], "--json").stdout)["tokens"] == last["with"]


BAD = {
    "empty": ("", "empty"),
    "no messages": ([OPENAI, []], "Conversation 2"),
    "cut short": (json.dumps(OPENAI)[:90], "not valid JSON"),
    "other JSON": ({"name": "x"}, "Expected messages"),
    "unknown role": ([OPENAI, [{"role": "robot\x1b[2J\x1b]0;x\x07", "content": "x"}]], "conversation 2, message 1"),
    "UTF-16": (json.dumps(OPENAI[:1]).encode("utf-16"), "not UTF-8"),
    "deep": ("[" * 100_000, "nested"),
}


@pytest.mark.parametrize(("content", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_is_explained_and_stores_nothing(ws, content, cause):
    failed = replay(content)
    assert failed.exit_code == 1 and cause in failed.output and "\x1b" not in failed.output
    assert ws.sessions() == []


def test_too_small_a_window_stores_nothing(ws):
    replay(OPENAI)
    failed = replay([OPENAI, [{"role": "system", "content": LARGE}, *OPENAI]], "--window", 8_000, name="two.json")
    assert failed.exit_code == 1 and "larger window. Nothing was stored." in failed.output
    assert ws.sessions() == ["talk"]


@pytest.mark.parametrize("page", ["talk.json", "missing/page.html", "."])
def test_a_bad_place_for_the_page_is_refused_first(ws, page):
    assert replay(OPENAI, "--html", page).exit_code == 2
    assert ws.sessions() == [] and json.loads(Path("talk.json").read_text()) == OPENAI
