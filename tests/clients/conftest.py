import os

import pytest
from click.testing import CliRunner

from holdall.cli import main

_KEPT = ("HOLDALL_TEST_", "PYTEST_", "SYSTEMROOT", "COVERAGE_")


@pytest.fixture(autouse=True)
def home(isolated, tmp_path, monkeypatch):
    """A scratch HOME and an otherwise empty environment, so that no test can find a real client's settings or logs."""
    for name in list(os.environ):
        if not name.startswith(_KEPT):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return home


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
