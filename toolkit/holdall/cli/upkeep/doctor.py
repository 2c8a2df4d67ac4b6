"""`holdall doctor`."""

import sys
from itertools import chain

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, workspace_option


@click.command()
@json_option
@workspace_option
def doctor(as_json: bool) -> None:
    """Check storage, skills, memory, history and connected coding agents. Exit with 1 on an error."""
    from holdall.clients.checks import examine_connections
    from holdall.upkeep import examine

    ws = open_workspace()
    findings = []
    for finding in chain(examine(ws), examine_connections(ws)):
        findings.append(finding)
        if not as_json:
            say(f"{finding.level:<8} {finding.subject:<22} {finding.text}")
    if as_json:
        say_json([finding._asdict() for finding in findings])
    sys.exit(1 if any(finding.level == "error" for finding in findings) else 0)
