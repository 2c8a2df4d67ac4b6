"""Every test has a scratch HOME and an otherwise empty environment.

So none can see the user's keys, settings or caches, or the settings and logs of a coding agent.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_KEPT = re.compile(
    r"(HOLDALL_TEST|PYTEST|COVERAGE)_.*"  # the settings of the test run
    r"|PATH|LD_LIBRARY_PATH|PYTHONPATH|PYTHONPYCACHEPREFIX|LANG|TMPDIR"  # what a program needs to start
    r"|SYSTEMROOT|COMSPEC|PATHEXT|TEMP|TMP|WINE.*"  # the same on Windows, and under Wine
)


def _start_afresh(home):
    for name in list(os.environ):
        if not _KEPT.fullmatch(name):
            del os.environ[name]
    os.environ["HOME"] = str(home)
    os.environ["USERPROFILE"] = str(home)
    os.environ["XDG_DATA_HOME"] = str(home / "data")
    os.environ["XDG_CACHE_HOME"] = str(home / "cache")
    os.environ["XDG_CONFIG_HOME"] = str(home / "config")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


# This home is for what runs outside a test: imports, and the fixtures that several tests share.
_shared_home = tempfile.TemporaryDirectory(prefix="holdall-home-", ignore_cleanup_errors=True)
_start_afresh(Path(_shared_home.name))


def pytest_unconfigure():
    _shared_home.cleanup()


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory):
    _start_afresh(tmp_path_factory.mktemp("home"))
    yield
    _start_afresh(Path(_shared_home.name))


@pytest.fixture
def ws(tmp_path):
    from holdall import Workspace

    return Workspace(tmp_path)


@pytest.fixture
def loop():
    """An event loop for this test alone, since an async client stays with the one that first ran it."""
    with asyncio.Runner() as runner:
        yield runner.get_loop()
