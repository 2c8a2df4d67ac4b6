"""Running shell commands, such as a skill's scripts, with a person's approval. It is not a sandbox."""

import inspect
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from holdall import documents
from holdall.documents.kinds import HEAD
from holdall.errors import HoldallError, InvalidInput, ToolError
from holdall.skills.catalog import contents
from holdall.storage import Files
from holdall.storage.fetch import check_size
from holdall.storage.paths import FILES, MEMORIES, normalise, relative, within
from holdall.tools.following import Output, follow
from holdall.tools.function import Tool, calling_session, calling_user, tool
from holdall.tools.listing import find_file
from holdall.tools.memory_guard import MemoryGuard
from holdall.workspace import Workspace

_Start = Callable[..., "subprocess.Popen[Any]"]

_BLOCK_BYTES = 8 * 1024 * 1024
# Only these are passed on: a list of what to withhold would miss the next provider's key.
_INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "VIRTUAL_ENV", "SSL_CERT_FILE")
_SKILL_DIR = "CLAUDE_SKILL_DIR"
_USE_OF_SKILL_DIR = re.compile(rf"""\$\{{?{_SKILL_DIR}\b\}}?["']?(?:/([^\s"';|&<>()]+))?""")


def execute_tool(
    workspace: Workspace,
    *,
    approve: Callable[[str], bool],
    timeout: float = 120.0,
    env: Mapping[str, str] | None = None,
) -> Tool:
    """A tool that runs shell commands as you. An agent has it only if you add it.

    Args:
        workspace: Where the command's folder and input are. In a run for a user, they are in that user's space.
        approve: Is shown each command, after a line each for its folder, skill and input if it has any. Only True lets
            it run.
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
        user = calling_user.get()
        own = workspace if user is None else workspace.user(user)
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.")
        cwd = normalise(cwd)
        if within(cwd, MEMORIES):
            raise ToolError(f"Commands cannot run in {MEMORIES}. Use the file tools, which keep a record of changes.")
        stdin = find_file(own.files, stdin).path if stdin else None
        skill = _skill_named_by(own, command, cwd)
        variables = _variables(own.files, command) | dict(env or {})
        with ExitStack() as stack:
            folders = _Folders(own, stack)
            # With /files stored elsewhere, a skill's script still runs: in its own folder.
            runs_in_skill = skill and cwd == FILES and "FILES" not in variables
            folder = folders.on_disk(skill if skill and runs_in_skill else cwd)
            if skill:
                variables[_SKILL_DIR] = folders.on_disk(skill)
            feed = stack.enter_context(_input(own.files, stdin)) if stdin else subprocess.DEVNULL
            if approve(_for_approval(command, cwd, skill, stdin)) is not True:
                raise ToolError("The user did not approve this command. Do not try to get the same effect another way.")
            start = partial(subprocess.Popen, command, shell=True, cwd=folder, env=variables, stdin=feed)
            return run(start, MemoryGuard(own, calling_session.get()), folders, stack.pop_all())

    def run(start: _Start, guard: MemoryGuard, folders: "_Folders", resources: ExitStack) -> Iterator[str]:
        """The output is passed on as it comes, so that it is kept if the run is interrupted."""
        with resources, tempfile.TemporaryFile() as file:
            output = Output(file)
            process = start(stdout=file, stderr=file, start_new_session=True)
            try:
                ending = yield from follow(process, output, timeout)
            finally:
                held_back = guard.judge_changes()
            yield from output.rest(f"[{ending}{folders.note_on_changes()}{held_back}]")

    return tool(execute, order_by=lambda _: "execute")


def _for_approval(command: str, cwd: str, skill: str | None, stdin: str | None) -> str:
    lines = []
    if cwd != FILES:
        lines.append(f"cd {shlex.quote(cwd)}")
    if skill:
        lines.append(f"{_SKILL_DIR}={shlex.quote(skill)}")
    if stdin:
        lines.append(f"exec < {shlex.quote(stdin)}")
    return "\n".join([*lines, command])


def _variables(files: Files, command: str) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    variables |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    if folder := files.local_path(FILES):
        os.makedirs(folder, exist_ok=True)
        variables["FILES"] = folder
    elif re.search(r"\$\{?FILES\b", command):
        raise ToolError(f"{FILES} is not on this machine's disk. Give a file as stdin instead.")
    return variables


def _skill_named_by(workspace: Workspace, command: str, cwd: str) -> str | None:
    """The skill that the command means by $CLAUDE_SKILL_DIR: the one that it runs in, or that has the file it names."""
    uses = _USE_OF_SKILL_DIR.findall(command)
    if not uses:
        return None
    if home := _skill_at(workspace, cwd):
        return home
    named = next((name for name in uses if name), "")
    owners = [
        skill.folder for skill in workspace.skills.list(manual=True) if _has(workspace.files, skill.folder, named)
    ]
    if len(owners) != 1:
        choices = f" It could be {' or '.join(owners[:5])}." if owners else ""
        raise ToolError(f"It is not clear which skill ${_SKILL_DIR} means.{choices} Give the skill's folder as cwd.")
    return owners[0]


def _skill_at(workspace: Workspace, path: str) -> str | None:
    around = [skill.folder for skill in workspace.skills.list(manual=True) if within(path, skill.folder)]
    return max(around, key=len, default=None)


def _has(files: Files, folder: str, name: str) -> bool:
    try:
        return files.stat(f"{folder}/{name}") is not None
    except HoldallError:
        return False


@dataclass(frozen=True, slots=True)
class _Copy:
    folder: Path
    before: dict[Path, int]


class _Folders:
    """Real folders for workspace paths. A skill that is stored elsewhere is copied, for the time of one command."""

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        self._workspace = workspace
        self._stack = stack
        self._copies: dict[str, _Copy] = {}

    def on_disk(self, path: str) -> str:
        if place := self._workspace.files.local_path(path):
            if not os.path.isdir(place):
                raise ToolError(f"{path} is not a folder that a command can run in.")
            return place
        home = _skill_at(self._workspace, path)
        if not home:
            raise ToolError(
                f"{path} is not on this machine's disk. Commands can run in a skill's folder, given as cwd."
            )
        if home not in self._copies:
            self._copies[home] = self._copy(home)
        inner = self._copies[home].folder / relative(path, home)
        if not inner.is_dir():
            raise ToolError(f"{path} is not a folder.")
        return str(inner)

    def note_on_changes(self) -> str:
        if all(_times_of_files(copy.folder) == copy.before for copy in self._copies.values()):
            return ""
        return " It ran in a copy of the skill, so the files that it wrote there are gone. Print what must be kept."

    def _copy(self, home: str) -> _Copy:
        files = self._workspace.files
        infos = list(contents(files, home))
        check_size(len(infos), sum(info.size for info in infos), home)
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="holdall-")))
        for info in infos:
            target = folder / relative(info.path, home)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(files.read(info.path))
            target.chmod(0o700)
        return _Copy(folder, _times_of_files(folder))


def _times_of_files(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@contextmanager
def _input(files: Files, path: str) -> Iterator[IO[bytes]]:
    """A copy, so that the command cannot write to the file through its descriptor."""
    with tempfile.TemporaryFile() as copy:
        if files.pdf_as_text and documents.kind_of(path, files.read(path, 0, HEAD)) == documents.PDF:
            copy.write(documents.pdf_text(files.read(path)).encode())
        else:
            while piece := files.read(path, copy.tell(), copy.tell() + _BLOCK_BYTES):
                copy.write(piece)
        copy.seek(0)
        yield copy
