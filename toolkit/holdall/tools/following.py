"""Following a running command: its output as it comes, and how it ends."""

import codecs
import os
import signal
import subprocess
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import IO

from holdall.concurrency import current

MAX_OUTPUT = 2 * 1024**3

_PIECE = 1024 * 1024
_POLL_SECONDS = 0.02


class Output:
    """Reads the file that a command is still writing to."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        self._position = 0
        self._ends_with_line = True
        # Bytes that are not UTF-8 come back as \xNN, so that none is lost.
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def next_piece(self) -> str:
        data = os.pread(self._descriptor, _PIECE, self._position)  # `read` would move the command's position too.
        self._position += len(data)
        if data:
            self._ends_with_line = data.endswith(b"\n")
        return self._decoder.decode(data)

    def rest(self, last_line: str) -> Iterator[str]:
        """What is left once the command has ended, and then `last_line`."""
        size = self.size  # A process that escaped the kill may still add to the file, or shorten it.
        while self._position < min(size, self.size):
            yield self.next_piece()
        yield self._decoder.decode(b"", final=True)
        yield last_line if self._ends_with_line else f"\n{last_line}"


def follow(process: "subprocess.Popen[bytes]", output: Output, timeout: float) -> Generator[str, None, str]:
    """Yield output while the command runs, and return how it ended. Nothing in its process group outlives this."""
    deadline = time.monotonic() + timeout

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def kill_if_running() -> None:
        if process.returncode is None:
            kill()

    if scope := current.get():  # An interrupt reaches neither this thread nor the command's session.
        scope.on_cancel(kill_if_running)
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return f"Exit code {process.wait(_POLL_SECONDS)}."
            yield output.next_piece()
            if output.size > MAX_OUTPUT:
                return f"Killed: the output passed {MAX_OUTPUT >> 20:,} MB."
        return f"Killed: the time limit of {timeout:g} seconds passed."
    except KeyboardInterrupt:
        kill()
        yield output.next_piece()
        raise
    finally:
        kill()
        process.wait()
