"""`holdall connect`."""

import os
import sys
import sysconfig
from typing import TYPE_CHECKING

import click

from holdall.cli.clients.common import (
    CLIENT,
    absolute_patterns,
    confirm,
    exclude_option,
    history_place,
    show_additions,
    yes_option,
)
from holdall.cli.common import (
    can_ask,
    config_option,
    literal,
    open_workspace,
    say,
    settings,
    workspace_location,
    workspace_option,
)
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.clients.connection import Connection
    from holdall.clients.setup.changes import Changes
    from holdall.workspace import Workspace


@click.command()
@click.argument("client", type=CLIENT)
@yes_option
@click.option(
    "--history/--no-history",
    default=None,
    help="Whether to archive the client's conversations. --yes agrees to that only for a workspace on this machine.",
)
@exclude_option
@config_option
@workspace_option
def connect(client: str, yes: bool, history: bool | None, exclude: tuple[str, ...]) -> None:
    """Give CLIENT the workspace's memory and skills, and the tools `remember` and `search`.

    It shows what it will change in the client's settings, and asks. `holdall disconnect` takes it back.
    """
    from holdall.clients.checks import check
    from holdall.clients.connection import Connection
    from holdall.clients.delivery import refresh
    from holdall.clients.setup.changes import Changes

    workspace = open_workspace().for_user(None)
    present = Connection.load(client)
    wanted = Connection(client, workspace.root.url, _program(), _options(workspace), _settings_folder())
    wanted.remote = any(mount.backend.remote for mount in workspace.files.mounts_for("/").values())
    wanted.exclude = absolute_patterns(exclude)
    if present:
        wanted.exclude = list(dict.fromkeys(present.exclude + wanted.exclude))
    Changes(present, wanted)  # so that a file that cannot be parsed is refused before any question
    if history is None:
        history = _offer_history(workspace, wanted, present, yes)
    wanted.history = history
    wanted.history_place = history_place(workspace)[0]
    _show(Changes(present, wanted), workspace)
    confirm(yes)
    changes = Changes(present, wanted)  # anew, since a running client may have written meanwhile
    if folder := workspace.root.local_path(""):
        os.makedirs(folder, exist_ok=True)
    changes.apply()
    assert changes.connection
    for warning in refresh(workspace, changes.connection):
        say(warning, err=True)
    say()
    for _, text in check(workspace, changes.connection):
        say(text if text.endswith(".") else f"{text}.")


def _offer_history(workspace: "Workspace", wanted: "Connection", present: "Connection | None", yes: bool) -> bool:
    place, remote = history_place(workspace)
    if present and present.history_place == place:  # the user has answered this before
        return present.history
    if yes and not remote:
        return True
    if not can_ask():
        return not remote
    say(f"Holdall can archive all that is said in {wanted.title}, with tools' results and earlier conversations.")
    if remote:
        say(f"That text would leave this machine, and anyone who can read {place} could read it.")
    return click.confirm(f"Archive it in {literal(place)}?", default=not remote, err=True)


def _show(changes: "Changes", workspace: "Workspace") -> None:
    from holdall.clients.delivery import instruction_file

    connection = changes.connection
    assert connection
    say(f"Connecting {connection.title} to {literal(connection.workspace)} changes these files:\n")
    show_additions(changes)
    if file := instruction_file(workspace, connection):
        when = ", if it is too large for a hook" if connection.client == "claude" else ""
        say(f"{literal(file)}\n  + a marked copy of memory that is refreshed at each start{when}")
    say(f"{literal(connection.skill_folders[0])}\n  + a link to each skill\n")
    if connection.history:
        say(f"All of its conversations, earlier ones too, are archived in {literal(connection.history_place)}.")
    else:
        say(f"Its conversations are not archived. --history would send them to {literal(connection.history_place)}.")
    if connection.exclude:
        say(f"These projects are left out: {literal(', '.join(connection.exclude))}")


def _program() -> list[str]:
    """Clients have a PATH and a folder of their own, so the command is named in full."""
    script = os.path.join(sysconfig.get_path("scripts"), "holdall.exe" if sys.platform == "win32" else "holdall")
    if os.path.isfile(script):
        return [script]
    return [sys.executable, "-P", "-m", "holdall"]  # without -P, a project's own folder named holdall would be run


def _options(workspace: "Workspace") -> list[str]:
    from holdall.cli.settings.config import is_url, real_path
    from holdall.storage.credentials import bare

    meta = click.get_current_context().meta
    location = workspace_location(settings())
    if not is_url(location):
        location = real_path(location)
    elif bare(location) != location:
        raise InvalidInput("The workspace's URL would put its password in the client's settings. Use holdall.toml.")
    options = ["-w", location]
    if config := meta.get("config") or os.environ.get("HOLDALL_CONFIG"):
        options += ["--config", os.path.abspath(config)]
    if workspace.user_name is not None:
        options.append(f"--user={workspace.user_name}")
    else:  # or else each start would ask the storage whether it has users, and hang in an outage
        options.append("--shared")
    return options


def _settings_folder() -> str | None:
    """This folder, if its holdall.toml is in use. A client runs elsewhere, and would not find that file."""
    return os.getcwd() if os.path.isfile("holdall.toml") else None
