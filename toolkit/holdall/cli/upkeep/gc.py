"""`holdall gc`."""

import re
import sys
from datetime import timedelta

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, say_table, workspace_option

_SECONDS = {"s": 1, "h": 3600, "d": 86400, "w": 7 * 86400}  # no "m": minutes to some, and months to others


def _age(context: click.Context, parameter: click.Parameter, value: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,7}) ?(s|seconds?|h|hours?|d|days?|w|weeks?)", value.strip().lower())):
        raise click.BadParameter("Give a number and one of s, h, d and w, as in 12h or 30d.")
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2][0]])


@click.command()
@click.option("--older-than", metavar="AGE", required=True, callback=_age, help="As in 12h, 30d or 8w.")
@click.option("-y", "--yes", is_flag=True, help="Remove without asking.")
@json_option
@workspace_option
def gc(older_than: timedelta, yes: bool, as_json: bool) -> None:
    """Show the conversations that were last written to before AGE, and remove them if you agree.

    One stays if a conversation that is kept, or memory, points into it.
    """
    from holdall.history.records import stamp
    from holdall.upkeep import collect, find_garbage

    ws = open_workspace()
    garbage = find_garbage(ws, older_than)
    if as_json:
        garbage = collect(ws, garbage) if yes else garbage
        names = [conversation.name for conversation in garbage.conversations]
        say_json({"removed": yes, "conversations": names, "strays": garbage.strays, "kept": garbage.spared})
        return
    for name, reason in garbage.spared.items():
        say(f"Keeping {name}: {reason}.")
    if garbage.conversations:
        say_table(
            ("Updated", "Bytes", "Name"), [(stamp(c.updated or 0), c.size, c.name) for c in garbage.conversations]
        )
    for path in garbage.strays:
        say(f"Left by an interrupted write: {path}")
    if not garbage.conversations and not garbage.strays:
        say("Nothing to remove.")
    elif yes or (sys.stdin.isatty() and click.confirm("Remove these for good?")):
        removed = collect(ws, garbage)
        say(f"Removed {len(removed.conversations):,} conversations and {len(removed.strays):,} stray files.")
    else:
        say("Nothing was removed. Add --yes to remove these.")
