"""`holdall mcp`."""

import click

from holdall.cli.common import can_ask, config_option, open_workspace, say, settings, workspace_option


@click.command()
@click.option("--read-only", is_flag=True, help="Offer no tool that writes.")
@config_option
@workspace_option
def mcp(read_only: bool) -> None:
    """Serve the workspace's memory, skills and files to an MCP client, on standard input and output."""
    from holdall.integrations.mcp.server import serve

    settings(look_here=False)  # the client chooses the folder, and one project must not change what all are served
    workspace = open_workspace()
    if can_ask():
        say("Waiting for an MCP client, which should start this command itself. Ctrl-D ends it.", err=True)
    serve(workspace, read_only=read_only)
