"""A change to memory on one line."""

from typing import TYPE_CHECKING

from holdall.cli.common import brief, counted, say

if TYPE_CHECKING:
    from holdall.memory import Change

_LINES_SHOWN = 2
_LINE_WIDTH = 60


def say_change(change: "Change | None") -> None:
    if change:
        say(f"{change.id}  {change.path}  {summary(change)}")
    else:
        say("Nothing changed.")


def summary(change: "Change") -> str:
    from holdall.memory.stamps import without_stamp

    words = [f"undoes {change.undoes}:" if change.undoes else f"{change.action}:"]
    left_out = 0
    for sign, lines in (("-", change.removed), ("+", change.added)):
        for line in lines[:_LINES_SHOWN]:
            words.append(f"{sign}[{brief(without_stamp(line).strip(' -'), _LINE_WIDTH)}]")
        left_out += len(lines[_LINES_SHOWN:])
    if left_out:
        words.append(f"and {counted(left_out, 'more line')}")
    return " ".join(words)
