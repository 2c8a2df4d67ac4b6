"""Whether each connection still works, and what the user must still do."""

import os
from collections.abc import Iterator

from holdall.clients import hooks, places
from holdall.clients.connection import Connection, read_text
from holdall.clients.delivery import offered_skills
from holdall.clients.links import is_taken
from holdall.clients.setup.additions import Container, Hook, read_json, read_toml, value_at
from holdall.clients.setup.changes import stored_additions
from holdall.errors import HoldallError
from holdall.upkeep.doctor import Finding, Level
from holdall.workspace import Workspace

_Check = Iterator[tuple[Level, str]]


def examine_connections(workspace: Workspace) -> Iterator[Finding]:
    """It changes nothing."""
    for client in places.TITLES:
        try:
            if connection := Connection.load(client):
                for level, text in check(workspace, connection):
                    yield Finding(level, client, text)
        except (HoldallError, OSError) as error:
            text = str(error).removeprefix("Error: ").removesuffix(" Nothing was changed.")
            yield Finding("error", client, text)


def check(workspace: Workspace, connection: Connection) -> _Check:
    is_this_workspace = connection.workspace == workspace.root.url
    faults = list(_faults(connection))
    for fault in faults:
        yield "error", f"{fault} Run `holdall connect {connection.client}` again."
    if not faults:
        if not is_this_workspace:  # this one has just been opened
            hooks.check(connection)
        where = "" if is_this_workspace else f" to another workspace, {connection.workspace}"
        archiving = "on" if connection.history else "off"
        yield "ok", f"{connection.title} is connected{where}, with archiving {archiving}"
    for task in _tasks(connection):
        yield "warning", task
    if is_this_workspace:
        yield from _hidden_skills(workspace, connection)


def _hidden_skills(workspace: Workspace, connection: Connection) -> _Check:
    for name, skill in offered_skills(workspace, connection).items():
        folder = workspace.files.local_path(skill.folder) or ""
        in_client = os.path.realpath(os.path.join(connection.skill_folders[0], name))
        if name not in connection.links and in_client != folder and is_taken(connection, name, folder):
            yield "warning", f"{connection.title} has a skill of its own named {name}, and uses that one."


def _faults(connection: Connection) -> Iterator[str]:
    if not os.access(connection.program[0], os.X_OK):
        yield f"{connection.title} starts {connection.program[0]}, which is gone."
    if connection.workspace_is_gone():
        yield f"The workspace {connection.workspace} is gone."
    for addition in stored_additions(connection):
        if not isinstance(addition, Container) and not addition.is_in(read_text(addition.file)):
            yield f"{addition.file} has lost Holdall's {'.'.join(addition.path) or 'text'}."


def _tasks(connection: Connection) -> Iterator[str]:
    if connection.client == "codex":
        yield from _codex_tasks(connection)
    elif connection.client == "gemini":
        settings = _settings(connection.folder / "settings.json")
        if value_at(settings, ["hooksConfig", "enabled"]) is False and connection.history:
            yield "Hooks are switched off in Gemini CLI, so only `holdall sessions sync` archives its conversations."
        allowed = value_at(settings, ["mcp", "allowed"]) or ["holdall"]
        if "holdall" not in allowed or "holdall" in (value_at(settings, ["mcp", "excluded"]) or ()):
            yield "Gemini CLI's settings keep the server out. Allow holdall in mcp.allowed and mcp.excluded."
    elif connection.client == "claude" and _settings(connection.folder / "settings.json").get("disableAllHooks"):
        yield "Claude Code gets no memory while disableAllHooks is set. Remove that setting."


def _codex_tasks(connection: Connection) -> Iterator[str]:
    file = str(connection.folder / "config.toml")
    config = read_toml(read_text(file), file)
    if value_at(config, ["features", "hooks"]) is False:
        if connection.history:
            yield "Hooks are switched off in Codex, so only `holdall sessions sync` archives its conversations."
        return
    states = value_at(config, ["hooks", "state"]) or {}
    trusted = [key for key, state in states.items() if value_at(state, ["trusted_hash"])]
    for hook in stored_additions(connection):
        if not isinstance(hook, Hook) or not (place := hook.place_in(read_text(hook.file))):
            continue
        event = {"SessionStart": "session_start", "Stop": "stop"}[hook.path[-1]]
        if not any(f"hooks.json:{event}:{place[0]}:" in key for key in trusted):
            waiting = " Its conversations are not archived until then." if connection.history else ""
            yield f"Open /hooks in Codex, and trust Holdall's hooks. Memory and skills work without that.{waiting}"
            return


def _settings(path: os.PathLike[str]) -> dict[str, object]:
    return read_json(read_text(os.fspath(path)), os.fspath(path))
