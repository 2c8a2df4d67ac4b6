import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from holdall.cli import main
from tests.cli import reference


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run: python -m tests.cli.reference"


@pytest.mark.parametrize("command", [[], ["run"], ["chat"]])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "holdall", *command, "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Usage:" in done.stdout and "click" in imported
    assert not imported & {"pydantic", "rich", "prompt_toolkit", "fsspec", "openai", "holdall.workspace"}


def test_completion_version_and_typos(holdall):
    words = {"_HOLDALL_COMPLETE": "bash_complete", "COMP_WORDS": "holdall run --mod", "COMP_CWORD": "2"}
    assert CliRunner().invoke(main, prog_name="holdall", env=words).stdout == "plain,--model\n"
    assert "version 0." in holdall("--version").stdout
    assert "Did you mean 'chat'?" in holdall("chta").stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Needs /dev/full.")
def test_a_full_disk_is_no_traceback(folder):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "holdall", "init"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode and "No space left" in done.stderr and "Traceback" not in done.stderr
