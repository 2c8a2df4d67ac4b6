import os
from pathlib import Path

import pytest


@pytest.fixture
def stored_bytes(tmp_path):
    """A function that gives every byte of the workspace and of this machine's cache."""

    def read():
        folders = [tmp_path, Path(os.environ["XDG_CACHE_HOME"])]
        return b"".join(path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file())

    return read
