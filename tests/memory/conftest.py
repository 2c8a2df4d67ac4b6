import pytest

from tests.support.s3 import *  # noqa: F403


@pytest.fixture
def save(tmp_path):
    """Write a file of the workspace by hand."""

    def save(content, name="memories/AGENTS.md"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
