"""What each client needs in its settings."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from holdall.clients import places
from holdall.clients.connection import Connection, read_text
from holdall.clients.setup.additions import Addition, Hook, Item, Member, Table, WholeFile, read_json, value_at
from holdall.errors import InvalidInput

SERVER = "holdall"
GRANTED = ("remember", "search")
"""The tools that a client may call without asking the user."""
TIMEOUT_SECONDS = 30

_FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")
_STORAGE_VARIABLES = ("AWS_", "FSSPEC_", "AZURE_STORAGE_", "GOOGLE_APPLICATION_CREDENTIALS")
_USUAL_AWS_VARIABLES = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_GEMINI_POLICY = f"""\
# Lets Gemini CLI call Holdall's `remember` and `search` without asking.
[[rule]]
mcpName = "{SERVER}"
toolName = {json.dumps(GRANTED)}
decision = "allow"
priority = 100
"""


@dataclass
class Recipe:
    additions: list[Addition]
    instruction_files: list[Path]
    skill_folders: list[Path]


def recipe_for(connection: Connection) -> Recipe:
    if connection.client == "codex":
        return _codex(connection)
    if connection.client == "gemini":
        return _gemini(connection)
    if connection.client == "opencode":
        return _opencode(connection)
    return _claude(connection)


def _codex(connection: Connection) -> Recipe:
    home = places.codex_home()
    command, *arguments = _server_command(connection)
    variables = {*_FOLDER_VARIABLES}
    if connection.remote:
        variables.update(_USUAL_AWS_VARIABLES, _PROXY_VARIABLES, _storage_variables())
    server = {
        "command": command,
        "args": arguments,
        "env_vars": sorted(variables),
        # Only for a required server does Codex wait, before it reads the instructions that the server refreshes.
        "required": True,
        "startup_timeout_sec": TIMEOUT_SECONDS,
    }
    hooks = _hooks(connection, home / "hooks.json", ["Stop"], TIMEOUT_SECONDS)
    return Recipe(
        [Table(str(home / "config.toml"), ["mcp_servers", SERVER], server), *hooks],
        [home / "AGENTS.override.md", home / "AGENTS.md"],
        [home / "skills", _shared_skills()],
    )


def _gemini(connection: Connection) -> Recipe:
    home = places.gemini_home()
    settings = home / "settings.json"
    command, *arguments = _server_command(connection)
    for name in re.findall(r"\$\{?(\w+)", " ".join([command, *arguments])):
        if name in os.environ:
            raise InvalidInput(f"Gemini CLI would take ${name} in a path for a variable. Rename that folder.")
    server: dict[str, Any] = {"command": command, "args": arguments}
    if connection.remote and _storage_variables():  # Gemini hides a variable that looks like a key, unless it is named
        server["env"] = {name: f"${name}" for name in _storage_variables()}
    additions = [
        Member(str(settings), ["mcpServers", SERVER], server),
        *_hooks(connection, settings, ["AfterAgent", "SessionEnd"], TIMEOUT_SECONDS * 1000),
        WholeFile(str(home / "policies" / "holdall.toml"), [], _GEMINI_POLICY),
    ]
    return Recipe(additions, [home / _gemini_instructions(settings)], [home / "skills", _shared_skills()])


def _gemini_instructions(settings: Path) -> str:
    match value_at(read_json(read_text(settings), str(settings)), ["context", "fileName"]):
        case str(name) | [str(name), *_]:
            return name
    return "GEMINI.md"


def _opencode(connection: Connection) -> Recipe:
    home = places.opencode_home()
    settings = home / "opencode.jsonc"
    if not settings.exists():
        settings = home / "opencode.json"
    commands = {"start": connection.command("hook", "start", connection.client)}
    if connection.history:
        commands["end"] = connection.command("hook", "end", connection.client)
    plugin = (files(__package__) / "opencode-plugin.js").read_text().replace("__COMMANDS__", json.dumps(commands))
    additions = [
        Member(str(settings), ["mcp", SERVER], {"type": "local", "command": _server_command(connection)}),
        WholeFile(str(home / "plugins" / "holdall.js"), [], plugin),
    ]
    return Recipe(additions, [], [home / "skills", _shared_skills(), places.claude_home() / "skills"])


def _claude(connection: Connection) -> Recipe:
    home = places.claude_home()
    settings = home / "settings.json"
    command, *arguments = _server_command(connection)
    server = {"type": "stdio", "command": command, "args": arguments}
    additions = [
        Member(str(places.claude_state()), ["mcpServers", SERVER], server),
        *(Item(str(settings), ["permissions", "allow"], f"mcp__{SERVER}__{tool}") for tool in GRANTED),
        *_hooks(connection, settings, ["Stop", "SessionEnd"], TIMEOUT_SECONDS),
    ]
    return Recipe(additions, [home / "CLAUDE.md"], [home / "skills"])


def _server_command(connection: Connection) -> list[str]:
    return connection.command("mcp", "--client", connection.client)


def _hooks(connection: Connection, file: Path, end_events: list[str], timeout: int) -> list[Addition]:
    def hook(event: str, moment: str) -> Hook:
        words = connection.command("hook", moment, connection.client)
        command = subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
        return Hook(
            str(file), ["hooks", event], {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}
        )

    hooks: list[Addition] = [hook("SessionStart", "start")]
    if connection.history:
        hooks += [hook(event, "end") for event in end_events]
    return hooks


def _shared_skills() -> Path:
    return Path.home() / ".agents" / "skills"


def _storage_variables() -> list[str]:
    """The names, never the values, of the variables that may hold the way into a bucket."""
    return sorted(name for name in os.environ if name.startswith(_STORAGE_VARIABLES))
