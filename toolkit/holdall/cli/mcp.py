"""`holdall mcp`."""

import click

from holdall.cli.common import config_option, open_workspace, workspace_option


@click.command()
@click.option("--read-only", is_flag=True, help="Offer no tool that writes.")
@config_option
@workspace_option
def mcp(read_only: bool) -> None:
    """Serve the workspace's memory, skills and files to an MCP client, on standard input and output."""
    from holdall.integrations.mcp_server import serve

    serve(open_workspace(), read_only=read_only)
