import shlex

import pytest
from click.testing import CliRunner

from holdall import Context, Workspace
from holdall.cli import main


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def test_a_new_workspace_is_healthy(tmp_path):
    assert "Next: holdall chat" in run("init").output
    assert {"files", "memories", "skills"} <= {path.name for path in tmp_path.iterdir()}
    assert run("doctor").exit_code == 0


@pytest.mark.parametrize("arguments", [["init", "my {agents}/one"], ["-w", "my {agents}/one", "init"]])
def test_the_suggested_command_reaches_the_new_workspace(tmp_path, arguments):
    suggested = run(*arguments).output.partition("or: holdall")[2].splitlines()[0]
    assert run(*shlex.split(suggested.replace("NAME", "notes")), input="Takes notes in meetings.\n").exit_code == 0
    assert (tmp_path / "my {agents}/one/skills/notes/SKILL.md").exists()


@pytest.mark.parametrize("name", ["AGENTS.md", "agents.md"])
def test_memory_that_is_there_stays_and_is_used(tmp_path, name):
    (tmp_path / "memories").mkdir()
    (tmp_path / "memories" / name).write_bytes(b"- Use metres.\r\n")
    assert [run("init").exit_code, run("init").exit_code] == [0, 0]
    assert {path.name: path.read_bytes() for path in (tmp_path / "memories").iterdir()} == {name: b"- Use metres.\r\n"}
    assert "Use metres." in "".join(Context(Workspace(tmp_path)).prepare().system)


def test_a_url(tmp_path):
    assert run("init", url := f"memory://{tmp_path.name}").exit_code == 0
    assert "Preferences" in Workspace(url).memory.read()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "location"), [("skills", "."), ("memories", "."), ("a", "a"), ("a", "a/b")])
def test_a_file_in_the_way_is_named_and_kept(tmp_path, name, location):
    (tmp_path / name).write_text("mine")
    failed = run("init", location)
    assert failed.exit_code == 1 and str(tmp_path / name) in failed.output
    assert (tmp_path / name).read_text() == "mine"
