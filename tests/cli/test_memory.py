import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall.cli import main


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: CliRunner().invoke(main, ["memory", *arguments, "-w", str(tmp_path)])


@pytest.fixture
def editor(monkeypatch, tmp_path):
    """An editor that turns Red to Blue, while `meanwhile` happens to the stored memory."""

    def install(meanwhile):
        code = (
            "import sys, pathlib, holdall; draft = pathlib.Path(sys.argv[2]);"
            "draft.write_bytes(draft.read_bytes().replace(b'Red', b'Blue'));"
            f"holdall.Workspace(sys.argv[1]).memory.{meanwhile}"
        )
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", code, str(tmp_path)]))

    return install


def test_add_show_log_undo_remove(run):
    assert "empty" in run("show").stderr
    first = run("add", "One.", "--heading", "Style").stdout.split()[0]
    run("add", "Two.", "--heading", "Style")
    assert re.search(rf"{first} .* /memories/AGENTS.md .*One", run("log").stdout)
    assert run("undo", first).exit_code == 0
    assert run("show").stdout == "## Style\n\n- Two.\n"
    assert '<memory path="/memories/AGENTS.md">' in run("show", "--prompt", "500").stdout
    assert json.loads(run("log", "--json", "-n", "1").stdout)[0]["undoes"] == first
    run("remove", "Two.")
    assert json.loads(run("show", "--json").stdout)["text"] == "## Style\n\n"


def test_a_failure_is_one_line(run):
    result = run("undo", "nope")
    assert (result.exit_code, result.stderr) == (1, "Error: Memory has no change 'nope'.\n")


def test_memory_cannot_drive_the_terminal(run, ws):
    ws.memory.write("/memories/AGENTS.md", b"\x1b]0;title\x07", None, "\x1b[2J")
    assert not re.search("[\x1b\x07]", run("show").output + run("log").output)


def test_edit_keeps_a_fact_added_meanwhile(run, ws, editor):
    ws.memory.add("Red.")
    editor("add('Meanwhile.')")
    assert run("edit").exit_code == 0
    assert ws.memory.read() == "## Notes\n\n- Blue.\n- Meanwhile.\n"


def test_an_edit_that_clashes_loses_neither_side(run, ws, editor):
    ws.memory.add("Red.")
    editor("change('Red.', 'Green.')")
    draft = Path(re.search(r"your text is in (\S+\.md)", run("edit").stderr)[1])
    assert "Blue." in draft.read_text()
    assert "Green." in ws.memory.read()
    draft.unlink()
