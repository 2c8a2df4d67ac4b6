"""`holdall doctor`."""

import sys

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, workspace_option


@click.command()
@json_option
@workspace_option
def doctor(as_json: bool) -> None:
    """Check access, conditional writes, skills, memory and history. Exit with 1 if there is an error."""
    from holdall.upkeep import examine

    findings = []
    for finding in examine(open_workspace()):
        findings.append(finding)
        if not as_json:
            say(f"{finding.level:<8} {finding.subject:<22} {finding.text}")
    if as_json:
        say_json([finding._asdict() for finding in findings])
    sys.exit(1 if any(finding.level == "error" for finding in findings) else 0)
