"""Asking the person at the terminal whether a shell command may run."""

import re
import shutil
import sys
from select import select
from threading import Lock

import click

from holdall.cli.common import can_ask, literal, say
from holdall.errors import Pause

_MARGIN_COLUMNS = 8
_LEAST_COLUMNS = 20
_MANY_SPACES = re.compile(" {41,}")
_POLL_SECONDS = 0.1

_asking = Lock()


def ask_to_run(command: str) -> bool:
    """Show a shell command whole, and ask. With no terminal to ask on, or on Ctrl-C, the run pauses."""
    if not can_ask():
        raise Pause
    lines = command.count("\n") + 1
    subject = "this command" if lines == 1 else f"all {lines} lines"
    with _asking:
        try:
            answer = _read_answer(f"{_framed(command)}\nRun {subject}? [y/N]: ")
        except KeyboardInterrupt:
            answer = ""
    if not answer:
        say(err=True)
        raise Pause
    return answer.strip().lower() in ("y", "yes")


def _read_answer(question: str) -> str:
    if sys.platform == "win32":
        click.echo(question, nl=False, err=True)
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
        click.echo(question, nl=False, err=True)
        # A blocking read would miss a Ctrl-C that comes just before it.
        while not select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            pass
    return str(sys.stdin.readline())


def _framed(command: str) -> str:
    """Each row has a margin and is folded here, so that no text can pose as a question or hide in blank space."""
    from rich.cells import chop_cells

    terminal = shutil.get_terminal_size()
    width = max(terminal.columns - _MARGIN_COLUMNS, _LEAST_COLUMNS)
    rows = []
    for number, line in enumerate(command.split("\n"), 1):
        shown = _MANY_SPACES.sub(lambda spaces: f" ‹{len(spaces[0])} spaces› ", literal(line))
        first, *folded = chop_cells(shown, width) or [""]
        rows.append(f"{number:>4} │ {first}")
        rows += [f"     │ {piece}" for piece in folded]
    if len(rows) > terminal.lines - 2:  # The question and the answer need a row each.
        rows.append(f"The command takes {len(rows)} rows. Scroll up to read its start.")
    return "\n".join(rows)
