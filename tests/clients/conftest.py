from pathlib import Path

import pytest
from click.testing import CliRunner

from holdall.cli import main


@pytest.fixture(autouse=True)
def home(isolated, tmp_path, monkeypatch):
    """The scratch HOME, with each client's files in their usual place under it."""
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return Path.home()


@pytest.fixture
def ws(tmp_path):
    from holdall import Workspace

    return Workspace(tmp_path / "ws")


@pytest.fixture
def holdall(tmp_path):
    """Runs a command on `ws`, unless it names another workspace."""

    def invoke(*arguments, input=None):
        words = ["-w", tmp_path / "ws", *arguments]
        return CliRunner().invoke(main, [str(word) for word in words], input=input, catch_exceptions=False)

    return invoke
