"""Running shell commands, such as a skill's scripts, with a person's approval. It is not a sandbox."""

import inspect
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from holdall.concurrency import current
from holdall.errors import InvalidInput, ToolError
from holdall.skills.catalog import contents
from holdall.storage.fetch import check_size
from holdall.storage.paths import FILES, normalise, within
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace

MAX_OUTPUT = 2 * 1024**3

_PIECE = 1024 * 1024
# Only these are passed on: a list of what to withhold would miss the next provider's key.
_INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "VIRTUAL_ENV", "SSL_CERT_FILE")


def execute_tool(
    workspace: Workspace,
    *,
    approve: Callable[[str], bool],
    timeout: float = 120.0,
    env: Mapping[str, str] | None = None,
) -> Tool:
    """A tool that runs shell commands as you. An agent has it only if you add it.

    Args:
        workspace: Where the command's folder and input are.
        approve: Is shown each command, after a line for its folder and input if it has any. Only True lets it run.
        timeout: Seconds after which the command is killed, with its process group.
        env: More environment variables for the command.
    """
    if not callable(approve) or inspect.iscoroutinefunction(approve):
        raise InvalidInput("approve must be a plain function that takes the command and returns True to allow it.")
    if not timeout > 0:
        raise InvalidInput("timeout must be a number of seconds above 0.")
    if sys.platform == "win32":
        raise InvalidInput("The execute tool needs a POSIX shell. On Windows, use WSL.")

    def execute(command: str, cwd: str = FILES, stdin: str | None = None) -> Iterator[str]:
        """Run a shell command in the workspace folder cwd (a skill's, for its scripts). Workspace paths do not exist \
in the shell: use relative ones, $FILES for /files, or name a workspace file as stdin."""
        cwd, stdin = normalise(cwd), normalise(stdin) if stdin else None
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.")
        variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        variables |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        if files := workspace.files.local_path(FILES):
            os.makedirs(files, exist_ok=True)
            variables["FILES"] = files
        elif re.search(r"\$\{?FILES\b", command):
            raise ToolError(f"{FILES} is not on this machine's disk. Give a file as stdin instead.")
        with ExitStack() as stack:
            folder = _folder(workspace, cwd, stack)
            feed = stack.enter_context(_input(workspace, stdin)) if stdin else subprocess.DEVNULL
            setup = f"cd {shlex.quote(cwd)}\n" if cwd != FILES else ""
            setup += f"exec < {shlex.quote(stdin)}\n" if stdin else ""
            if approve(setup + command) is not True:
                raise ToolError("The user did not approve this command. Do not try to get the same effect another way.")
            output = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="")  # noqa: SIM115
            process = subprocess.Popen(
                command,
                shell=True,
                cwd=folder,
                env=variables,
                stdin=feed,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            return _pieces(output, _wait(process, output, timeout))

    return tool(execute, order_by=lambda _: "execute")


def _folder(workspace: Workspace, cwd: str, stack: ExitStack) -> str:
    """The real folder, or a passing copy if it belongs to a skill that is stored elsewhere."""
    skills, files = workspace.skills.list(manual=True), workspace.files
    if place := files.local_path(cwd):
        if not os.path.isdir(place):
            raise ToolError(f"{cwd} is not a folder that a command can run in.")
        return place
    if not (home := next((skill.folder for skill in skills if within(cwd, skill.folder)), None)):
        raise ToolError(f"{cwd} is not on this machine's disk. Commands can run in a skill's folder, given as cwd.")
    infos, copy = [*contents(files, home)], Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="holdall-")))
    check_size(len(infos), sum(info.size for info in infos), home)
    for info in infos:
        (target := copy / info.path[len(home) + 1 :]).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(files.read(info.path))
        target.chmod(0o700)
    if not (inner := copy / cwd[len(home) + 1 :]).is_dir():
        raise ToolError(f"{cwd} is not a folder.")
    return str(inner)


@contextmanager
def _input(workspace: Workspace, path: str) -> Iterator[IO[bytes]]:
    """A copy, so that the command cannot write to the file through its descriptor."""
    with tempfile.TemporaryFile() as copy:
        while piece := workspace.files.read(path, copy.tell(), copy.tell() + 8 * _PIECE):
            copy.write(piece)
        copy.seek(0)
        yield copy


def _wait(process: "subprocess.Popen[bytes]", output: IO[str], timeout: float) -> str:
    """How the command ended. Nothing in its process group outlives this call."""
    deadline = time.monotonic() + timeout

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    if scope := current.get():  # an interrupt does not reach this thread, or the command's session
        scope.on_cancel(lambda: kill() if process.returncode is None else None)
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return f"Exit code {process.wait(0.05)}."
            if os.fstat(output.fileno()).st_size > MAX_OUTPUT:
                return f"Killed: the output passed {MAX_OUTPUT >> 20:,} MB."
        return f"Killed: the time limit of {timeout:g} seconds passed."
    finally:
        kill()
        process.wait()


def _pieces(output: IO[str], ending: str) -> Iterator[str]:
    with output:
        output.seek(0)
        last = "\n"
        while piece := output.read(_PIECE):
            yield (last := piece)
        yield f"[{ending}]" if last.endswith("\n") else f"\n[{ending}]"
