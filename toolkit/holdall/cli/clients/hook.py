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

SYNC_PATIENCE_SECONDS = 2.5
"""How long the end hook waits for its sync. A longer one goes on by itself."""


@click.command()
@click.argument("moment", type=click.Choice(["start", "end"]))
@click.argument("client", type=CLIENT)
@config_option
@workspace_option
def hook(moment: str, client: str) -> None:
    """Refresh a connected CLIENT's memory and skills as it starts, or archive its conversations as it ends.

    `holdall connect` sets this up. It prints JSON for the client, and never fails.
    """
    threading.Thread(target=_discard_input, daemon=True).start()
    try:
        output = _start(client) if moment == "start" else _end(client)
    except (HoldallError, OSError) as error:
        output = {"systemMessage": printable(f"Holdall: {error}")}
    click.echo(json.dumps(output))


def _start(client: str) -> dict[str, Any]:
    from holdall.clients.delivery import deliver

    connection = stored_connection(client)
    delivery = deliver(open_for_client(connection), connection)
    output: dict[str, Any] = {}
    if delivery.text:
        output["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": delivery.text}
    if delivery.warnings:
        output["systemMessage"] = printable("\n".join(delivery.warnings))
    return output


def _end(client: str) -> dict[str, Any]:
    import subprocess
    import tempfile

    connection = stored_connection(client)
    if not connection.history:
        return {}
    with tempfile.TemporaryFile() as errors:
        syncing = subprocess.Popen(
            connection.command("sessions", "sync", "--hook", client),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        with suppress(subprocess.TimeoutExpired):
            if syncing.wait(SYNC_PATIENCE_SECONDS):
                errors.seek(0)
                raise HoldallError(f"Not all was archived. {errors.read(1000).decode(errors='replace').strip()}")
    return {}


def _discard_input() -> None:
    """The client describes the event on standard input, and takes it for a failure if nobody reads that."""
    with suppress(OSError, ValueError):
        while not sys.stdin.isatty() and os.read(sys.stdin.fileno(), 65536):
            pass
