"""Chat in a real pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from holdall import Workspace
from holdall.testing import call
from tests.support.provider import Reply

pty = pytest.importorskip("pty")
# As a shell does, so that Ctrl-C becomes a signal, also when the tests run in the background.
_LAUNCH = """
import os, signal
os.login_tty(0)
signal.signal(signal.SIGINT, signal.default_int_handler)
from holdall.cli import main
main()
"""
_PROMPT = "\x1b[?2004h"  # pasting is switched on for each prompt
_SLOW = """
import time
from holdall.errors import MissingExtra
from holdall.messages import assistant
from holdall.models import OpenAIResponses as _Model

def _complete(self, request, on_text, calls=[]):
    calls.append(request)
    if len(calls) == 1:
        on_text("Half a reply")
        time.sleep(60)
    return assistant("Asked: " + request.messages[-1].text)

def _window(self):
    if self.model == "broken":
        raise MissingExtra("No SDK")

def unused(): ...

_Model.complete, _Model.window = _complete, property(_window)
"""


class Terminal:
    def __init__(self, arguments, variables):
        self._master, slave = pty.openpty()
        variables = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "COLUMNS": "120"} | variables
        self.process = subprocess.Popen([sys.executable, "-c", _LAUNCH, *arguments], stdin=slave, env=variables)
        os.close(slave)
        self.raw, self._seen = b"", 0

    def expect(self, text):
        """What came up to `text`, without the program's own escape codes."""
        while (found := self.raw.find(text.encode(), self._seen)) < 0:
            assert select.select([self._master], [], [], 60)[0], self.raw[-2000:]
            self.raw += os.read(self._master, 65536)
        start, self._seen = self._seen, found + len(text.encode())
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.raw[start : self._seen].decode())

    def type(self, keys, until=_PROMPT):
        os.write(self._master, keys.encode())
        return self.expect(until)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


@pytest.fixture
def terminal(folder):
    with ExitStack() as stack:

        def start(*arguments, **variables):
            stack.callback((started := Terminal(arguments, variables)).close)
            return started

        yield start


def test_a_conversation(terminal, serve, folder):
    provider = serve(
        [
            ["**Noted** \x1b]0;title\x07 <http://a.b/%1B%5D0;x%07>", call("remember", fact="Likes tea.")],
            *("Saved.", "Folded.", "Hello from the other."),
        ]
    )
    chat = terminal("chat", "-s", "talk", NO_COLOR="1")
    chat.expect(_PROMPT)
    shown = chat.type("\x1b[200~I like\rtea\x1b[201~\r")
    assert "Noted" in shown and "**" not in shown.rpartition("Noted")[2] and "Saved in /memories/AGENTS.md" in shown
    assert re.search(r"gpt-4o · [\d,]+ of 128,000 tokens \(\d%\)", shown)
    assert provider.requests[0].last_user == "I like\ntea"

    (folder / "skills/fold").mkdir(parents=True)
    (folder / "skills/fold/SKILL.md").write_text("---\nname: fold\ndescription: Folds.\n---\nFold $ARGUMENTS twice.")
    assert "New skill: fold" in chat.type("/fold socks\r")
    assert provider.requests[-1].shows("Fold socks twice.")
    for keys, expected in {
        "/pin Use metric": "1. Use metric",
        "/compact": "by the handoff",
        "/context": "handoff and notes",
        "/memory": "- Likes tea.",
        "/skills": "Folds.",
        "/search tea": "0001.md",
        "/modle": "Did you mean /model?",
        "/model nonsense": "provider:name",
        "/model openai:gpt-4.1": "The model is openai:gpt-4.1",
        "/files/a.md is what?": "Hello from the other.",
    }.items():
        assert expected in chat.type(f"{keys}\r")
    assert provider.requests[-1].model == "gpt-4.1" and provider.requests[-1].shows("Use metric")
    chat.type("\x04", "--session talk")
    assert chat.process.wait() == 0 and not provider.refused
    assert b"\x1b]" not in chat.raw and not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", chat.raw)


def test_consent_commands_and_interrupts(terminal, serve, folder):
    typed, asked, released = (threading.Event() for _ in range(3))

    def script(seen):
        typed.wait(60)
        if seen.last_user == "Wait" and not released.is_set():
            asked.set()
            released.wait(60)
        if seen.last_user == "Wait" or seen.messages[-1].role == "tool":
            return "Finished."
        return call("execute", command=seen.last_user + " #\r\x1b[2Kls\n" + " " * 500 + "true")

    serve(script)
    (folder / "holdall.toml").write_text("execute = true")
    chat = terminal("chat", "-s", "talk")
    assert "shell commands" in chat.expect("[y/N]")
    chat.type("y\r")
    chat.type("touch no\r", "Ctrl-C stops")
    chat.type("y\r", "Ctrl-C stops")  # before the question, so no answer to it
    typed.set()
    shown = chat.expect("[y/N]")
    assert "1 │ touch no #\\r\\x1b[2Kls" in shown and "2 │  ‹500 spaces› true" in shown
    assert "did not approve" in chat.type("\r")
    assert "Ctrl-D" in chat.type("\x03")
    chat.type("touch yes\r", "[y/N]")
    assert "Waiting for approval" in chat.type("\x03")
    chat.type("/resume\r", "[y/N]")
    chat.type("y\r")
    assert os.listdir(folder / "files") == ["yes"]

    chat.type("Wait\r", "Ctrl-C stops")
    assert asked.wait(60)
    assert "Stopped" in chat.type("\x03")
    released.set()
    assert Workspace(folder).session("talk").export()[-1]["content"] == "Wait"
    chat.type("/quit\r", "To go on")

    again = terminal("chat", "--continue")
    assert "did not finish" in again.expect(_PROMPT)
    assert "Finished." in again.type("/resume\r")


def test_run_does_not_read_a_terminal(terminal, serve):
    serve(["The answer."])
    run = terminal("run", "Go")
    run.expect("The answer.")
    assert run.process.wait() == 0


def test_chat_needs_a_terminal(holdall):
    assert "holdall run" in holdall("chat").stderr


def test_a_stopped_reply_is_not_stored_and_a_model_that_cannot_load_is_not_taken(terminal, folder):
    (folder / "slow.py").write_text(_SLOW)
    chat = terminal("chat", "-s", "talk", "-m", "openai:m", "--tools", "slow.py", "-w", "wrong")
    assert "new and empty" in chat.expect(_PROMPT)
    assert "No SDK" in chat.type("/model openai:broken\r")
    assert "The model is openai:m," in chat.type("/model\r")
    chat.type("Go\r", "Half a")
    chat.type("\x03")
    assert "Asked: Go" in chat.type("/resume\r")
    assert [m["content"] for m in Workspace(folder / "wrong").session("talk").export()] == ["Go", "Asked: Go"]


def test_retry_undo_attach_and_sessions(terminal, serve, folder, damaged):
    provider = serve([Reply("Red.", reasoning="Let me\nthink \x1b]0;x\x07"), "Blue.", "Seven.", "Round."])
    (folder / "my sums.csv").write_bytes("name,sum\nMüller,7\n".encode("cp1252"))
    chat = terminal("chat", "-s", "talk", "-m", "anthropic:test")
    chat.expect(_PROMPT)
    assert "no message" in chat.type("/undo\r")
    assert "think" in chat.type("A colour?\r")
    assert re.search(rb"\x1b\[2;3mLet me", chat.raw) and b"\x1b]" not in chat.raw
    assert "Blue." in chat.type("/retry\r")
    assert not provider.requests[-1].shows("Red.")

    assert "no file" in chat.type("/attach missing.csv\r")
    assert "my sums.csv" in chat.type("/attach my\\ sums.csv\r")
    assert "cannot be read" in chat.type(f"/attach {'x' * 300}\r")
    with Workspace(folder).session("talk").hold():
        assert "in use" in chat.type("The sum?\r")
    chat.type("The sum?\r")
    assert provider.requests[-1].shows("Attached file my sums.csv") and provider.requests[-1].shows("Müller,7")
    assert "fewer than 3" in chat.type("/undo 3\r")
    assert "as in /undo 2" in chat.type("/undo all\r")
    assert "Blue." in chat.type("/undo\r")
    chat.type("A shape?\r")
    assert provider.requests[-1].shows("Blue.") and not provider.requests[-1].shows("sum")

    assert re.search(r"1\. +talk .* A colour\?\s+2\. +torn", chat.type("/sessions\r"))
    assert "no conversation" in chat.type("/sessions 3\r")
    assert chat.type("/sessions 2\r").count("Damaged: ") == 1
    assert "Round." in chat.type("/sessions talk\r")
    chat.type("\x04", "holdall doctor")
    assert chat.process.wait() == 9
    assert "Red." in [message["content"] for message in Workspace(folder).session("talk").export()]
