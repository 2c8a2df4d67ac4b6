"""Telling how a run goes, and how it ended."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from holdall import errors, events
from holdall.cli.common import brief, counted, printable
from holdall.context.items import arguments_of
from holdall.messages import ToolCall, Usage
from holdall.runtime import Middleware, Paused, RunStopped

CALL = "cyan"
FAILURE = "red"
DECISION = "magenta"
WARNING = "yellow"
"""The colours of lines of progress."""

_ARGUMENT_CHARACTERS = 60
_CALL_CHARACTERS = 160
_DETAIL_CHARACTERS = 200
_NOTICE_CHARACTERS = 1000


class Line(NamedTuple):
    text: str
    colour: str


class Outcome(NamedTuple):
    status: str
    exit_code: int


ANSWERED = Outcome("answered", 0)
DAMAGED = Outcome("damaged", 9)
DAMAGE_FOUND = "A stored conversation is damaged, and the model saw only what is left. `holdall doctor` says more."
_FAILURES: list[tuple[tuple[type[BaseException], ...], Outcome]] = [
    ((errors.InvalidInput, errors.MissingExtra, errors.NotFound), Outcome("invalid", 2)),
    ((errors.AuthError,), Outcome("auth", 3)),
    ((errors.Unavailable, errors.Conflict), Outcome("unavailable", 4)),
    ((errors.ModelError,), Outcome("refused", 5)),
    ((errors.ContextTooLarge,), Outcome("too_large", 6)),
    ((KeyboardInterrupt, click.Abort), Outcome("interrupted", 130)),
]


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, Paused):
        return Outcome(error.reason, 8)
    if isinstance(error, RunStopped):
        return Outcome(error.reason, 7)
    for kinds, outcome in _FAILURES:
        if isinstance(error, kinds):
            return outcome
    return Outcome("failed", 1)


def note(text: str, **style: Any) -> None:
    """Print a line on standard error."""
    use_colour = False if os.environ.get("NO_COLOR") else None
    click.secho(printable(text), **style, err=True, color=use_colour)


def _note_line(line: Line) -> None:
    note(line.text, fg=line.colour)


class DamageWatch(Middleware):
    """Shows each piece of damage to a stored conversation once, and keeps it for the exit code.

    Give it to the agent twice. As middleware it hears subagents, and as `on_event` what is found between runs.
    """

    def __init__(self) -> None:
        self.found: list[str] = []
        self.show: Callable[[Line], None] = _note_line

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Damaged) and event.text not in self.found:
            self.found.append(event.text)
            self.show(Line(f"Damaged: {event.text}", FAILURE))


class Progress(DamageWatch):
    """Prints a run's events on standard error, for commands that have no screen."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet

    def print(self, event: events.Event) -> None:
        self.on_event(event)
        line = describe(event)
        if line and (line.colour == WARNING or not self._quiet):
            self.show(line)


def describe(event: events.Event) -> Line | None:
    """An event's line of progress, if it is worth one."""
    match event:
        case events.ToolCalled(call):
            return Line(f"● {call.name} {_arguments(call)}".rstrip(), CALL)
        case events.ToolReturned(call, result) if result.is_error:
            return Line(f"  {call.name}: {brief(result.text, _DETAIL_CHARACTERS)}", FAILURE)
        case events.ToolReturned(call, result) if call.name == "remember":
            return Line(f"  {brief(result.text, _DETAIL_CHARACTERS)}", DECISION)
        case events.Offloaded(path, tokens) if tokens:
            return Line(f"  Offloaded {tokens:,} tokens to {path}", DECISION)
        case events.Offloaded(path):
            return Line(f"  Offloaded to {path}", DECISION)
        case events.Cleared(count, tokens):
            return Line(f"  Cleared {counted(count, 'old result')} ({tokens:,} tokens), kept in the history", DECISION)
        case events.HandedOff(count, _, path):
            return Line(f"  Replaced {counted(count, 'message')} by the handoff {path}", DECISION)
        case events.Recalled(paths):
            return Line(f"  Recalled {counted(len(paths), 'passage')} from earlier", DECISION)
        case events.Retrying(reason, wait):
            when = f" in {wait:.0f} s" if wait >= 1 else ""
            return Line(f"  Trying again{when}: {brief(reason, _DETAIL_CHARACTERS)}", WARNING)
        case events.Damaged():
            return None  # `DamageWatch` shows it.
        case events.Notice(text, warning):
            return Line(f"  {brief(text, _NOTICE_CHARACTERS)}", WARNING if warning else DECISION)
    return None


def spending(usage: Usage) -> list[str]:
    """The cached share of the input and the cost, where they are known."""
    facts = []
    if usage.input:
        facts.append(f"{usage.cached / usage.input:.0%} cached")
    if usage.cost is not None:
        decimals = 2 if usage.cost >= 1 else 4
        facts.append(f"${usage.cost:,.{decimals}f}")
    return facts


def _arguments(call: ToolCall) -> str:
    """The first argument is usually plain from the tool's name, so only the others are named."""
    shown: list[str] = []
    for name, value in arguments_of(call).items():
        text = brief(str(value), _ARGUMENT_CHARACTERS)
        shown.append(f"{name}={text}" if shown else text)
    return brief(" ".join(shown), _CALL_CHARACTERS)
