"""A pytest plugin that skips, with the reason, each test that needs what is missing under Wine."""

import _winapi
import os
import subprocess

import pytest

MISSING_PROGRAMS = ("git",)
POSIX_ONLY = ("mkfifo", "fork", "geteuid", "chown")
NOT_INSTALLED = ("moto", "boto3", "s3fs", "resource", "pty", "termios", "fcntl", "openai", "anthropic", "pandas")

del _winapi.CopyFile2  # Wine 8 lacks it. Without it, shutil copies files itself.


@pytest.fixture(autouse=True)
def without_links_or_git(monkeypatch):
    def no_links(target, link, *arguments, **options):
        if str(link).endswith("current"):  # pytest's own link to its newest temporary folder
            raise OSError("no links")
        pytest.skip("Wine makes no symbolic links")

    def start(self, command, *arguments, **options):
        if not isinstance(command, str) and command[0] in MISSING_PROGRAMS:
            pytest.skip(f"{command[0]} is not installed in Wine")
        real_start(self, command, *arguments, **options)

    real_start = subprocess.Popen.__init__
    monkeypatch.setattr(os, "symlink", no_links)
    monkeypatch.setattr(subprocess.Popen, "__init__", start)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_what_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_what_is_missing())


def _skipping_what_is_missing():
    """Only where a test's own code asks for it. The same error in Holdall's code is a failure."""
    try:
        return (yield)
    except (ModuleNotFoundError, AttributeError) as error:
        if error.name in (*NOT_INSTALLED, *POSIX_ONLY) and _raised_by_a_test(error):
            pytest.skip(f"{error.name} is not available in Wine")
        raise


def _raised_by_a_test(error):
    traceback = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    return f"{os.sep}tests{os.sep}" in traceback.tb_frame.f_code.co_filename
