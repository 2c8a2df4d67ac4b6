"""`holdall mcp`."""

import click

from holdall.cli.clients.common import CLIENT, open_for_client, stored_connection
from holdall.cli.common import can_ask, config_option, say, workspace_option
from holdall.errors import HoldallError

CONNECTED_TOOLS = ("remember", "search", "read_file")
"""A connected client has memory and skills already, and tools of its own for files."""


@click.command()
@click.option("--read-only", is_flag=True, help="Offer no tool that writes.")
@click.option("--client", type=CLIENT, help="Serve this connected client. `holdall connect` adds it.")
@config_option
@workspace_option
def mcp(read_only: bool, client: str | None) -> None:
    """Serve the workspace's memory, skills and files to an MCP client, on standard input and output."""
    from holdall.integrations.mcp.server import serve

    if can_ask():
        say("Waiting for an MCP client, which should start this command itself. Ctrl-D ends it.", err=True)
    if client:
        _serve_connected(client, read_only)
    else:
        serve(open_for_client(), read_only=read_only)


def _serve_connected(client: str, read_only: bool) -> None:
    from holdall.clients.hooks import start
    from holdall.integrations.mcp.server import serve, serve_nothing

    try:
        connection = stored_connection(client)
        workspace = open_for_client(connection)
    except (HoldallError, OSError) as error:
        say(str(error), err=True)
        serve_nothing(f"Holdall is not available. Tell the user to run `holdall doctor`. {error}")
        return
    # Codex and Gemini CLI read their instructions once their servers have started, so this needs no trusted hook.
    if client in ("codex", "gemini"):
        try:
            warnings = start(connection, lambda: workspace).warnings
        except (HoldallError, OSError) as error:
            warnings = [str(error)]
        for warning in warnings:
            say(warning, err=True)
    serve(workspace, read_only=read_only, tools=CONNECTED_TOOLS, client=connection.title)
