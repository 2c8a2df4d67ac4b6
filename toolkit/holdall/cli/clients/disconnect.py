"""`holdall disconnect`."""

import click

from holdall.cli.clients.common import CLIENT, confirm, show_additions, yes_option
from holdall.cli.common import can_ask, literal, say, workspace_option


@click.command()
@click.argument("client", type=CLIENT)
@yes_option
@workspace_option
def disconnect(client: str, yes: bool) -> None:
    """Take back what `holdall connect` added to CLIENT. The workspace keeps its memory and archived conversations."""
    from holdall.clients.connection import Connection
    from holdall.clients.setup.changes import Changes

    connection = Connection.load(client)
    if connection is None:
        say(f"{client} is not connected.")
        return
    changes = Changes(connection, None)
    say(f"Disconnecting {connection.title} from {literal(connection.workspace)} changes these files:\n")
    show_additions(changes)
    for file in connection.instruction_files[-1:]:
        say(f"{literal(file)}\n  - the marked copy of memory")
    say(f"{literal(connection.skill_folders[0])}\n  - Holdall's links to skills\n")
    confirm(yes or not can_ask())  # it loses nothing, so a script need not say yes
    Changes(connection, None).apply()
    say(f"{connection.title} is disconnected.")
