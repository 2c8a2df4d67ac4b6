import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall.cli import main
from holdall.tools.remember import remember_tool


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **options: CliRunner().invoke(
        main, ["memory", *arguments, "-w", str(tmp_path)], **options
    )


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


@pytest.mark.parametrize("typed", ["Design token: accent-600", "The wifi password: hunter22"])
def test_what_a_person_types_is_stored_as_typed(run, ws, typed):
    added = run("add", typed)
    assert ws.memory.read() == f"## Notes\n\n- {typed}\n"
    assert ("looks like a secret" in added.stderr) == ("password" in typed)
    assert run("undo").exit_code == 0
    assert ws.memory.read() == ""


def test_list_gives_each_facts_date_and_source(run, ws):
    remember_tool(ws, "monday").function(fact="Remembered.")
    run("add", "Away.", "--until", "2020-01-01")
    listed = run("list").stdout
    assert re.search(rf"{ws.memory.today()} +monday .*Remembered", listed)
    assert re.search(rf"{ws.memory.today()} +added directly +2020-01-01 \(expired\) .*Away", listed)


def test_review_confirms_a_fact_and_cannot_be_made_to_drive_the_terminal(run, ws, tmp_path):
    (tmp_path / "memories").mkdir()
    (tmp_path / "memories/unconfirmed.md").write_text("- True.\n- False \x1b[2J\x1b]0;x\x07.\n- Later.\n")
    assert "3 changes to review" in run("show").stderr
    assert "\x1b" not in run("review", input="a\nr\nq\n").output
    assert ws.memory.read() == "## Notes\n\n- True.\n"
    assert [proposal.text for proposal in ws.memory.review()] == ["Later."]
