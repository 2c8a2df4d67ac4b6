import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from holdall import Workspace
from holdall.cli import main
from tests.support.provider import Provider


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with room for other folders beside it."""
    (here := tmp_path / "project").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.delenv("HOLDALL_CONFIG", raising=False)
    monkeypatch.setattr("sys.path", [*sys.path])
    return here


@pytest.fixture
def holdall(folder):
    def invoke(*arguments, input=None):
        return CliRunner().invoke(main, [*map(str, arguments)], input=input, catch_exceptions=False)

    return invoke


@pytest.fixture
def serve(monkeypatch):
    """Starts a loopback provider, and makes it the default model."""
    with ExitStack() as stack:

        def start(script=None, **options):
            provider = stack.enter_context(Provider(script, **options))
            for name, value in {**provider.env, "HOLDALL_MODEL": "openai-chat:gpt-4o"}.items():
                monkeypatch.setenv(name, value)
            return provider

        yield start


@pytest.fixture
def damaged(folder):
    """The name of a conversation that has lost a part from its middle."""
    session = Workspace(folder).session("torn")
    parts = folder / "conversation_history/torn"
    while not (parts / "0003.md").exists():
        session.extend([{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "word " * 8_000}])
    (parts / "0002.md").unlink()
    return session.name
