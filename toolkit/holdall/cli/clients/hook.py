"""`holdall hook`."""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import click

from holdall.cli.clients.common import CLIENT, open_for_client, stored_connection
from holdall.cli.common import config_option, printable, workspace_option
from holdall.errors import HoldallError


@click.command()
@click.argument("moment", type=click.Choice(["start", "end"]))
@click.argument("client", type=CLIENT)
@click.option("--copy", is_flag=True, hidden=True)
@click.option("--check", is_flag=True, hidden=True)
@config_option
@workspace_option
def hook(moment: str, client: str, copy: bool, check: bool) -> None:
    """Refresh a connected CLIENT's memory and skills as it starts, or archive its conversations as it ends.

    `holdall connect` sets this up. It prints JSON for the client, and never fails.
    """
    # The hidden flags are for the processes that `holdall.clients.hooks` starts. Those fail with an exit code.
    if check:
        open_for_client(stored_connection(client))
        return
    if copy:
        _refresh_local_copy(client)
        return
    threading.Thread(target=_discard_input, daemon=True).start()
    try:
        output = _start(client) if moment == "start" else _end(client)
    except (HoldallError, OSError) as error:
        output = {"systemMessage": printable(f"Holdall: {error}")}
    click.echo(json.dumps(output))


def _start(client: str) -> dict[str, Any]:
    from holdall.clients import hooks

    connection = stored_connection(client)
    delivery = hooks.start(connection, lambda: open_for_client(connection))
    output: dict[str, Any] = {}
    if delivery.text:
        output["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": delivery.text}
    if delivery.warnings:
        output["systemMessage"] = printable("\n".join(delivery.warnings))
    return output


def _end(client: str) -> dict[str, Any]:
    from holdall.clients import hooks

    hooks.end(stored_connection(client))
    return {}


def _refresh_local_copy(client: str) -> None:
    from holdall.clients.delivery import read

    connection = stored_connection(client)
    read(open_for_client(connection), connection)


def _discard_input() -> None:
    """The client describes the event on standard input, and takes it for a failure if nobody reads that."""
    with suppress(OSError, ValueError):
        while not sys.stdin.isatty() and os.read(sys.stdin.fileno(), 65536):
            pass
