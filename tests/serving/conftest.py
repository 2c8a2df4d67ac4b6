import os

import pytest

from tests.support.client_files import all_bytes


@pytest.fixture
def stored_bytes(tmp_path):
    """A function that gives every byte of the workspace and of this machine's cache."""

    def read():
        return all_bytes(tmp_path) + all_bytes(os.environ["XDG_CACHE_HOME"])

    return read
