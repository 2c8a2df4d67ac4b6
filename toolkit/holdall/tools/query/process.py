"""Running a query in a child process, since only a process can be held to a time and a size whatever its SQL does."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from holdall import documents
from holdall.concurrency import check_cancelled
from holdall.documents.kinds import HEAD
from holdall.errors import InvalidInput, ToolError
from holdall.history import markdown
from holdall.history.reading import is_part
from holdall.messages import Text
from holdall.storage import Files, Info
from holdall.storage.forks import after_fork
from holdall.tools.listing import find_file, size
from holdall.tools.query.job import MAX_MEMORY, MAX_SECONDS, MAX_SQL, Job

_POLL_SECONDS = 0.01
_COPY_BYTES = 16 << 20
_POINTER = re.compile(r"(?P<path>/\S+\.md) offset=(?P<offset>\d{1,9})( limit=\d+)?")
_MAX_AT_ONCE = 4
_running = threading.BoundedSemaphore(_MAX_AT_ONCE)


def _forget_running() -> None:
    global _running
    _running = threading.BoundedSemaphore(_MAX_AT_ONCE)


after_fork(_forget_running)


def query(
    files: Files, path: str, sql: str, *, budget: int, offset: int | None = None, seconds: float = MAX_SECONDS
) -> str:
    """The answer as CSV, within `budget` tokens. In a history part, `offset` picks the message to query."""
    if not 0 < len(sql.strip()) <= MAX_SQL:
        raise InvalidInput(f"sql must have 1 to {MAX_SQL:,} characters, as in: SELECT count(*) FROM data")
    if pointer := _POINTER.fullmatch(path):
        path = pointer["path"]
        offset = int(pointer["offset"])
    info = find_file(files, path)
    with _running, tempfile.TemporaryDirectory(prefix="holdall-query-") as scratch:
        clock = _Clock(seconds)
        folder = Path(scratch)
        if offset:
            source = folder / "source"
            source.write_bytes(_message_at(files, info, offset))
            name = f"{info.path} offset={offset}"
        else:
            source = _on_disk(files, info, folder / "source", clock)
            name = info.path
        return _run(Job(str(source), name, sql, budget, seconds), folder, clock)


class _Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds

    def check(self) -> None:
        check_cancelled()
        if time.monotonic() > self._deadline:
            raise ToolError(f"The query was stopped at its time limit of {self._seconds:g} seconds. Ask for less.")


def _message_at(files: Files, info: Info, offset: int) -> bytes:
    """The exact text of the message that a pointer's offset leads to."""
    if not is_part(info.path):
        raise InvalidInput("offset is only for a cleared result in the history. To skip rows, use OFFSET in the SQL.")
    for record in markdown.parse(files.read(info.path), info.path, lambda damage: None):
        if record.message and record.line - 1 <= offset <= record.end:
            for part in record.message.parts:
                if isinstance(part, Text) and part.path:
                    return files.read(part.path)
            return record.message.text.encode("utf-8", "surrogatepass")
    raise InvalidInput(f"There is no message at offset {offset} of {info.path}. Give the offset from its pointer.")


def _on_disk(files: Files, info: Info, copy: Path, clock: _Clock) -> Path:
    """The file itself, or a copy if it is stored elsewhere. Reading its start applies the rules of reach."""
    head = files.read(info.path, 0, min(HEAD, info.size)) if info.size else b""
    if documents.kind_of(info.path, head) != documents.PDF and (local := files.local_path(info.path)):
        return Path(local)
    with copy.open("wb") as target:
        for start in range(0, info.size, _COPY_BYTES):
            clock.check()
            target.write(files.read(info.path, start, min(start + _COPY_BYTES, info.size)))
    return copy


def _run(job: Job, folder: Path, clock: _Clock) -> str:
    (folder / "job.json").write_text(json.dumps(job._asdict()))
    with (folder / "log").open("wb") as log:
        child = subprocess.Popen(
            [_python(), "-P", "-m", "holdall.tools.query.worker"],
            cwd=folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        _watch(child, clock)
    finally:
        child.kill()
        child.wait()
    if child.returncode:
        last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2][:200]
        raise ToolError(f"The query's process ended with code {child.returncode}. {last_words}")
    outcome = json.loads((folder / "outcome.json").read_text())
    if "error" in outcome:
        raise ToolError(outcome["error"])
    return str(outcome["answer"])


def _watch(child: "subprocess.Popen[bytes]", clock: _Clock) -> None:
    """Wait for the child. DuckDB's own limit on memory does not cover all that it allocates."""
    while child.poll() is None:
        clock.check()
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(child.pid).memory_info().rss > MAX_MEMORY:
                raise ToolError(f"The query was stopped at its memory limit of {size(MAX_MEMORY)}. Ask for less.")
        time.sleep(_POLL_SECONDS)


def _python() -> str:
    if sys.platform == "win32":  # A virtual environment's python.exe only starts the real one, which must be watched.
        return str(getattr(sys, "_base_executable", sys.executable))
    return sys.executable


def _environment() -> dict[str, str]:
    """What Python needs to start and to find its packages, and no keys."""
    needed = ("PATH", "SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH")
    variables = {name: os.environ[name] for name in needed if name in os.environ}
    variables["PYTHONPATH"] = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    variables["PYTHONUTF8"] = "1"
    return variables
