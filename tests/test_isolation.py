"""The suite itself: nothing of the user's environment reaches a test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROBE = """
import os
from pathlib import Path

import pytest

def look():
    return str(Path.home()), dict(os.environ)

AT_IMPORT = look()

@pytest.fixture(scope="session")
def in_a_shared_fixture():
    return look()

@pytest.mark.parametrize("turn", [1, 2])
def test_probe(in_a_shared_fixture, turn):
    for home, variables in (AT_IMPORT, in_a_shared_fixture, look()):
        assert "the-users-own" not in f"{home} {variables}"
        assert variables["HOLDALL_TEST_SETTING"] == "kept"
    assert not any(Path.home().iterdir())
    (Path.home() / "left-behind").touch()
    os.environ["LEFT_BEHIND"] = "the-users-own"
"""


def test_no_variable_or_home_of_the_users_reaches_an_import_a_fixture_or_a_test(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_probe.py").write_text(PROBE)
    names = ("HOME", "USERPROFILE", "APPDATA", "CODEX_HOME", "AWS_PROFILE", "HOLDALL_MODEL", "ANY_OTHER")
    variables = os.environ | dict.fromkeys(names, str(tmp_path / "the-users-own"))
    variables |= {"HOLDALL_TEST_SETTING": "kept", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert "2 passed" in ran.stdout, ran.stdout
