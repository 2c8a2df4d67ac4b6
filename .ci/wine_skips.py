"""A pytest plugin that skips, with the reason, each test that needs what is missing under Wine."""

import _winapi
import os
import subprocess

import pytest

MISSING_PROGRAMS = ("git",)
POSIX_ONLY = ("mkfifo", "fork", "geteuid", "chown")
NOT_INSTALLED = ("moto", "boto3", "s3fs", "resource", "pty", "termios", "fcntl", "openai", "anthropic", "pandas")
POSIX_TESTS = {
    "the execute tool needs a POSIX shell": (
        "test_the_example_runs_pauses_and_resumes",
        "test_exit_codes[reply6",
        "test_a_command_waits_without_a_terminal",
    ),
    "it expects POSIX line endings or wording of paths": (
        "test_imported_text_never_drives_the_terminal",
        "test_a_file_in_the_way_is_named_and_kept",
        "test_a_mistake_is_one_line[workspace",
    ),
}

del _winapi.CopyFile2  # Wine 8 lacks it. Without it, shutil copies files itself.


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, names in POSIX_TESTS.items():
            if item.name.startswith(names):
                item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(autouse=True)
def without_links_or_git(monkeypatch):
    def no_links(target, link, *arguments, **options):
        if str(link).endswith("current"):  # pytest's own link to its newest temporary folder
            raise OSError("no links")
        pytest.skip("Wine makes no symbolic links")

    def start(self, args, *more, **options):
        if not isinstance(args, str) and args[0] in MISSING_PROGRAMS:
            pytest.skip(f"{args[0]} is not installed in Wine")
        real_start(self, args, *more, **options)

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
