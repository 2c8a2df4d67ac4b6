"""Where each coding agent keeps its settings and logs."""

import os
from pathlib import Path

from holdall.errors import InvalidInput

TITLES = {
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "opencode": "OpenCode",
    "claude": "Claude Code",
}


def require_known(client: str) -> None:
    if client not in TITLES:
        raise InvalidInput(f"There is no client {client!r}. The clients are: {', '.join(TITLES)}.")


def codex_home() -> Path:
    return _client_folder("CODEX_HOME", ".codex")


def gemini_home() -> Path:
    return _client_folder("GEMINI_CLI_HOME", "") / ".gemini"


def claude_home() -> Path:
    return _client_folder("CLAUDE_CONFIG_DIR", ".claude")


def claude_state() -> Path:
    """The file in which Claude Code lists its MCP servers."""
    return _client_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def opencode_home() -> Path:
    return _xdg_folder("XDG_CONFIG_HOME", ".config") / "opencode"


def opencode_data() -> Path:
    return _xdg_folder("XDG_DATA_HOME", ".local/share") / "opencode"


def connections_folder() -> Path:
    """Where Holdall notes what it has connected."""
    return _xdg_folder("XDG_CONFIG_HOME", ".config") / "holdall" / "connections"


def _client_folder(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / in_home).absolute()


def _xdg_folder(variable: str, in_home: str) -> Path:
    """The standard says to ignore a relative path."""
    named = Path(os.environ.get(variable, ""))
    if named.is_absolute():
        return named
    return Path.home() / in_home
