"""Reading the logs that coding agents keep."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from holdall.clients.logs import claude, codex, gemini, opencode
from holdall.clients.logs.base import MAX_RECORD_BYTES, Log, is_indented_object

_LINE_LOGS: dict[str, Callable[[Path], Log]] = {
    "codex": codex.CodexLog,
    "gemini": gemini.GeminiLog,
    "claude": claude.ClaudeLog,
}
_FINDERS = {
    "codex": codex.find,
    "gemini": gemini.find,
    "opencode": opencode.find,
    "claude": claude.find,
}
_LINES_TO_RECOGNISE = 200
_CLAUDE_OPENINGS = ("summary", "file-history-snapshot", "queue-operation", "permission-mode")


def find_files(client: str) -> list[Path]:
    """The files in which a client keeps its conversations for this user."""
    return sorted(_FINDERS[client]())


def logs_in(client: str, path: Path) -> list[Log]:
    if client == "opencode":
        return opencode.logs_in(path)
    return [_LINE_LOGS[client](path)]


def recognise(path: Path) -> list[Log] | None:
    """The conversations in a file that one of the clients wrote. None for any other file."""
    if is_indented_object(path):
        return _log_of(path, path.read_bytes())
    with path.open("rb") as file:
        if file.read(16) == b"SQLite format 3\0":
            return opencode.logs_in(path)
        file.seek(0)
        for line in islice(iter(lambda: file.readline(MAX_RECORD_BYTES), b""), _LINES_TO_RECOGNISE):
            if logs := _log_of(path, line):
                return logs
    return None


def _log_of(path: Path, data: bytes) -> list[Log] | None:
    value: Any = None
    with suppress(ValueError, RecursionError):
        value = json.loads(data)
    match value:
        case {"type": "session_meta", "payload": dict()}:
            return [codex.CodexLog(path)]
        case {"sessionId": str(), "projectHash": str()}:
            return [gemini.GeminiLog(path)]
        case {"info": {"id": str()}, "messages": list()}:
            return [opencode.ExportLog(path, value)]
        case {"type": "user" | "assistant", "message": dict()}:
            return [claude.ClaudeLog(path)]
        case {"type": str(kind)} if kind in _CLAUDE_OPENINGS:
            return [claude.ClaudeLog(path)]
    return None
