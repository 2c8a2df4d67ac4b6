"""`holdall gc`."""

import re
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.common import counted, json_option, open_workspace, say, say_json, say_table, workspace_option

if TYPE_CHECKING:
    from holdall.upkeep.garbage import Garbage

_AGE = re.compile(r"(?P<number>\d{1,7}) ?(?P<unit>s|seconds?|h|hours?|d|days?|w|weeks?)")
_SECONDS = {"s": 1, "h": 3600, "d": 86400, "w": 7 * 86400}  # There is no "m": some read it as minutes, some as months.


def _age(context: click.Context, parameter: click.Parameter, value: str) -> timedelta:
    age = _AGE.fullmatch(value.strip().lower())
    if not age:
        raise click.BadParameter("Give a number and one of s, h, d and w, as in 12h or 30d.")
    return timedelta(seconds=int(age["number"]) * _SECONDS[age["unit"][0]])


@click.command()
@click.option("--older-than", metavar="AGE", required=True, callback=_age, help="As in 12h, 30d or 8w.")
@click.option("-y", "--yes", is_flag=True, help="Remove without asking.")
@json_option
@workspace_option
def gc(older_than: timedelta, yes: bool, as_json: bool) -> None:
    """Show the conversations that were last written to before AGE, and remove them if you agree.

    One stays if a conversation that is kept, or memory, points into it.
    """
    from holdall.upkeep import collect, find_garbage

    ws = open_workspace()
    garbage = find_garbage(ws, older_than)
    if as_json:
        if yes:
            garbage = collect(ws, garbage)
        say_json({"removed": yes, **_as_json(garbage)})
        return
    _show(garbage)
    if _totals(garbage) == (0, 0):
        say("Nothing to remove.")
    elif yes or (sys.stdin.isatty() and click.confirm("Remove these for good?")):
        conversations, strays = _totals(collect(ws, garbage))
        say(f"Removed {counted(conversations, 'conversation')} and {counted(strays, 'stray file')}.")
    else:
        say("Nothing was removed. Add --yes to remove these.")


def _show(garbage: "Garbage") -> None:
    from holdall.history.records import stamp

    for name, reason in garbage.spared.items():
        say(f"Keeping {name}: {reason}.")
    if garbage.conversations:
        rows = [(stamp(each.updated or 0), each.size, each.name) for each in garbage.conversations]
        say_table(("Updated", "Bytes", "Name"), rows)
    for path in garbage.strays:
        say(f"Left by an interrupted write: {path}")
    for user, theirs in garbage.users.items():
        if theirs.conversations or theirs.strays or theirs.spared:
            say(f"\nUser {user}:")
            _show(theirs)


def _as_json(garbage: "Garbage") -> dict[str, Any]:
    report: dict[str, Any] = {
        "conversations": [conversation.name for conversation in garbage.conversations],
        "strays": garbage.strays,
        "kept": garbage.spared,
    }
    if garbage.users:
        report["users"] = {user: _as_json(theirs) for user, theirs in garbage.users.items()}
    return report


def _totals(garbage: "Garbage") -> tuple[int, int]:
    """How many conversations and stray files there are, with all users'."""
    spaces = [garbage, *garbage.users.values()]
    return sum(len(space.conversations) for space in spaces), sum(len(space.strays) for space in spaces)
