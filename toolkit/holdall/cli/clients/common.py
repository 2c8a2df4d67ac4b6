"""What the commands for coding agents share."""

import os
from typing import TYPE_CHECKING

import click

from holdall.cli.common import can_ask, literal, open_workspace, say, settings
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.clients.connection import Connection
    from holdall.clients.setup.changes import Changes
    from holdall.workspace import Workspace

CLIENT = click.Choice(["codex", "gemini", "opencode", "claude"], case_sensitive=False)

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask before changing the client's files.")
exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="FOLDER",
    help="Leave out the conversations of this project: a folder, or a shell pattern. May be repeated.",
)


def confirm(yes: bool) -> None:
    if yes:
        return
    if not can_ask():
        raise InvalidInput("Nothing was changed. Run this in a terminal, or add --yes.")
    if not click.confirm("Go ahead?", err=True):
        raise InvalidInput("Nothing was changed.")


def stored_connection(client: str) -> "Connection":
    from holdall.clients.connection import Connection

    connection = Connection.load(client)
    if connection is None:
        raise InvalidInput(f"{client} is not connected. Run `holdall connect {client}`.")
    return connection


def open_for_client(connection: "Connection | None" = None) -> "Workspace":
    """The workspace, whatever folder the client runs in: one project must not change what all are served."""
    if connection and connection.workspace_is_gone():  # or it would be made anew, and seem empty
        raise InvalidInput(f"The workspace {connection.workspace} is gone. Run `holdall doctor`.")
    folder = connection and connection.settings_folder
    if folder:
        os.chdir(folder)
    settings(look_here=bool(folder))
    return open_workspace()


def refresh_connected(workspace: "Workspace") -> None:
    """Bring the copies of memory that this workspace's clients hold up to date now, and not at their next start."""
    from holdall.clients.connection import connections
    from holdall.clients.delivery import refresh

    workspace.refresh()
    for connection in connections():
        if connection.workspace == workspace.root.url:
            refresh(workspace, connection)


def absolute_patterns(patterns: tuple[str, ...]) -> list[str]:
    """A folder that exists is named in full. Anything else stays a pattern."""
    return [os.path.abspath(pattern) if os.path.isdir(pattern) else pattern for pattern in patterns]


def history_place(workspace: "Workspace") -> tuple[str, bool]:
    """Where conversations go, and whether any of their text leaves this machine."""
    from holdall.storage.paths import HISTORY, RESULTS

    backends = [workspace.storage.backend(folder) for folder in (HISTORY, RESULTS)]
    for backend in backends:
        if not backend.local_path(""):
            return backend.url, True
    return backends[0].url, False


def show_additions(changes: "Changes") -> None:
    lines: dict[str, list[str]] = {}
    for sign, additions in (("-", changes.removed), ("+", changes.added)):
        for addition in additions:
            lines.setdefault(addition.file, []).append(f"  {sign} {addition.describe()}")
    for file, own in lines.items():
        say("\n".join(map(literal, [file, *own])))
