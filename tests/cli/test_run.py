import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from holdall import Workspace
from holdall.testing import call
from tests.support.pdfs import make_pdf
from tests.support.provider import Failure, Reply

TOOLS = '''
from os.path import join
from holdall import tool
from beside import FACTOR

print("loading")

def scale(n: int) -> int:
    """Multiply."""
    print("scaling")
    return n * FACTOR

@tool(read_only=True)
async def peek() -> str:
    return "seen"

def _private(): ...
'''


def test_only_the_answer_goes_to_standard_output(holdall, serve, folder):
    (folder / "json.py").write_text(TOOLS)
    (folder / "beside.py").write_text("FACTOR = 3")
    provider = serve([["Let me see.", call("scale", n=14)], "It is 42.\x1b]52;c;eA==\x07"])
    done = holdall("run", "What", "is", "it?", "--tools", "json.py")
    assert (done.exit_code, done.stdout) == (0, "It is 42.\ufffd]52;c;eA==\ufffd\n")
    assert "● scale 14" in done.stderr and "scaling" in done.stderr and "2 steps" in done.stderr
    first, second = provider.requests
    assert (first.last_user, second.last_result) == ("What is it?", "42")
    assert {"scale", "peek"} <= {*first.tool_names} and not {"join", "tool", "_private", "execute"} & {
        *first.tool_names
    }
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("code", "message"),
    [("x = 1\n1 / 0", "t.py:2: ZeroDivisionError"), ("def f(:", "SyntaxError"), ("x = 1", "no public function")],
)
def test_a_broken_tools_file(holdall, serve, folder, code, message):
    serve()
    (folder / "t.py").write_text(code)
    done = holdall("run", "Go", "--tools", "t.py")
    assert done.exit_code == 2 and message in done.stderr


def test_json_has_the_exact_text(holdall, serve):
    serve(["a\x1b[2J\x9b"])
    done = holdall("run", "Go", "--json", "-q", "-s", "one")
    outcome = json.loads(done.stdout)
    assert (outcome["status"], outcome["text"], outcome["session"]) == ("answered", "a\x1b[2J\x9b", "one")
    assert outcome["usage"]["cost"] > 0 and "\x9b" not in done.stdout and not done.stderr


def test_standard_input_is_attached(holdall, serve):
    provider = serve()
    holdall("run", "Sum up", input="\ufeffa,b\n".encode())
    holdall("run", input="Only this")
    holdall("run", "Look", input=b"\x89PNG\r\n\x1a\n" + bytes(20))
    first, second, third = provider.requests
    assert first.last_user.split() == ["Sum", "up", "Standard", "input:", "a,b"]
    assert (second.last_user, third.media) == ("Only this", ["image/png"])
    assert holdall("run", input=" \n").exit_code == 2


@pytest.mark.parametrize(
    ("data", "name", "shown"),
    [
        ("name,sum\nMüller,3\nZoë,4\n".encode("cp1252"), "stdin.", "Müller"),
        ("name,sum\nMüller,3\nZoë,4\n".encode("utf-16"), "stdin.", "Müller"),
        (b"name,sum\n" + b"Smith,1\n" * 40_000 + "Müller,3\n".encode("cp1252"), "stdin.", "Smith"),
        (b"\0\1\2", "stdin.bin", "not text"),
    ],
    ids=["legacy", "utf-16", "legacy-only-at-the-end", "binary"],
)
def test_input_that_is_not_utf8_is_a_named_file_with_its_own_bytes(holdall, serve, folder, data, name, shown):
    provider = serve()
    assert holdall("run", "Look", "-s", "one", input=data).exit_code == 0
    assert provider.requests[0].shows(f"Attached file {name}") and provider.requests[0].shows(shown)
    assert next(Workspace(folder).session("one").messages()).media[0].data == data


def test_a_pdf_that_is_too_long_for_the_window_comes_as_a_preview(holdall, serve):
    provider = serve(window=8_000)
    report = make_pdf([f"Page {number} of the audit" for number in range(70)])
    assert holdall("run", "Sum up", "--window", 8_000, input=report).exit_code == 0
    seen = provider.requests[0]
    assert seen.shows("Sum up") and seen.shows("Attached file stdin.pdf") and seen.shows("70 pages")


def test_only_utf8_text_may_be_larger_than_an_attachment(holdall, serve, folder, monkeypatch):
    monkeypatch.setattr("holdall.cli.agents.attaching.MAX_ATTACHMENT", 300_000)
    serve()
    text = "größe\n" * 60_000
    assert holdall("run", "-s", "one", input=text.encode()).exit_code == 0
    assert Workspace(folder).session("one").export()[0]["content"] == text
    for data in (text.encode() + b"\xfc", text.encode("cp1252")):
        refused = holdall("run", "Look", input=data)
        assert refused.exit_code == 2 and "300,000 bytes" in refused.stderr


@pytest.mark.parametrize("piped", [None, "More"])
def test_damage_is_shown_once_and_the_answer_comes_with_an_error_code(holdall, serve, damaged, piped):
    serve()
    done = holdall("run", "Go", "-s", damaged, "-q", "--json", input=piped)
    outcome = json.loads(done.stdout)
    assert (done.exit_code, outcome["status"], outcome["text"]) == (9, "damaged", "Done.")
    assert done.stderr.count(f"Damaged: {outcome['damage'][0]}") == 1


def test_each_user_has_their_own_conversations_and_none_may_be_forgotten(holdall, serve):
    provider = serve()
    for user in ("ann", "bob"):
        holdall("run", f"I am {user}", "--user", user)
    holdall("run", "-c", "Who am I?", "--user", "ann")
    assert provider.requests[-1].shows("I am ann") and not provider.requests[-1].shows("bob")
    forgotten = holdall("run", "Go")
    assert forgotten.exit_code == 2 and "--user" in forgotten.stderr
    assert holdall("run", "Go", "--shared").exit_code == 0


@pytest.mark.parametrize("rows", [3_000, 100_000])
def test_large_input_is_offloaded_whole_and_the_prompt_stays(holdall, serve, folder, rows):
    provider = serve(window=8_000)
    prompt, data = "Mind this. " * 200, "".join(f"{n},größe\r\n" for n in range(rows))
    done = holdall("run", prompt, "-s", "big", "--window", 8_000, input=data.encode())
    assert done.exit_code == 0 and done.stderr.count("Offloaded") == 1 and provider.requests[0].shows(prompt)
    assert Workspace(folder).session("big").export()[0]["content"].endswith(f"input:\n{data}")


@pytest.mark.parametrize(
    ("reply", "options", "status", "code"),
    [
        (Failure(401, "Incorrect API key"), [], "auth", 3),
        (Failure(429, "Slow down", {"retry-after": "3600"}), [], "unavailable", 4),
        (Failure(400, "No."), [], "refused", 5),
        ("Done.", ["--window", 300], "too_large", 6),
        (call("ls", path="/"), ["--max-steps", 1], "steps", 7),
        (Reply("Half", truncated=True), [], "truncated", 7),
        (call("execute", command="true"), ["--execute"], "paused", 8),
        ("Done.", ["--model", "gpt"], "invalid", 2),
    ],
)
def test_exit_codes(holdall, serve, reply, options, status, code):
    serve([reply])
    done = holdall("run", "Go", "--json", *options)
    outcome = json.loads(done.stdout)
    assert (outcome["status"], done.exit_code) == (status, code) and outcome["error"] in done.stderr


def test_a_missing_key_or_model_is_one_sentence(holdall):
    assert (
        holdall("run", "Go", "-q", "-m", "openai:gpt-4o").stderr == "Error: Set OPENAI_API_KEY to use openai:gpt-4o.\n"
    )
    assert "--model" in holdall("run", "Go").stderr


def test_a_command_waits_without_a_terminal(holdall, serve, folder):
    serve([call("execute", command="touch made"), "Made."])
    paused = json.loads(holdall("run", "Go", "--execute", "--json", input="y\n").stdout)
    assert "touch made" in paused["waiting"][0]["arguments"] and not (folder / "files/made").exists()
    assert holdall("run", "--resume", "--unattended").stdout == "Made.\n"
    assert (folder / "files/made").exists()


def test_continue_passes_over_subagents(holdall, serve, folder):
    provider = serve()
    assert holdall("run", "-c", "Go").exit_code == 2
    for name in ("z", "a"):
        holdall("run", f"I am {name}", "-s", name)
    Workspace(folder).session("a").child("helper").extend([{"role": "user", "content": "A task"}])
    assert json.loads(holdall("run", "-c", "More", "--json").stdout)["session"] == "a"
    assert provider.requests[-1].shows("I am a")
    assert holdall("run", "-c", "-s", "typo", "Go").exit_code == 2


def test_from_takes_a_current_handoff(holdall, serve):
    provider = serve(lambda seen: f"Summary up to {seen.messages[-3].text}" if seen.is_summary else "Done.")
    holdall("run", "first", "-s", "old")
    assert "too short" in holdall("run", "Go", "--from", "old").stderr
    for step in ("second", "third"):
        holdall("run", step, "-s", "old")
        assert holdall("run", "Go", "--from", "old").exit_code == 0
        assert provider.requests[-1].shows(f"Summary up to {step}")
    assert "has begun" in holdall("run", "Go", "--from", "old", "-s", "old").stderr


def test_mounts(holdall, serve, folder):
    for name in ("docs", "out", "skills"):
        (folder.parent / name).mkdir()
    writes = [call("write_file", file_path=path, content="x") for path in ("/docs/a", "/o/a")]
    serve([writes, "Done."])
    holdall("run", "Go", "--mount", "../docs/", "--mount", "/o=../out:rw")
    assert [*folder.parent.glob("*/a")] == [folder.parent / "out/a"]
    assert "/skills is taken" in holdall("run", "Go", "--mount", "../skills").stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_kills_the_command_and_the_run_resumes(holdall, serve, folder):
    serve([call("execute", command="echo $$ >pid.new; mv pid.new pid; exec sleep 60"), "Went on."])
    command = [sys.executable, "-m", "holdall", "run", "Go", "--unattended"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        while not (folder / "files/pid").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    pid = (folder / "files/pid").read_text().strip()
    if os.path.isdir("/proc"):
        with suppress(FileNotFoundError, ProcessLookupError):
            assert b"sleep" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert holdall("run", "--resume").stdout == "Went on.\n"
