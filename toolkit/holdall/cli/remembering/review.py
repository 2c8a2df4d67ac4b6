"""`holdall memory review`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from holdall.cli.common import command_line, json_option, literal, open_workspace, say, say_json, workspace_option
from holdall.cli.remembering.changes import say_change
from holdall.errors import HoldallError

if TYPE_CHECKING:
    from holdall.memory import Memory, Proposal

_QUESTION = "[a]ccept, [e]dit, [r]eject, [s]kip or [q]uit"
_ANSWERS = {"a": "accept", "y": "accept", "e": "edit", "r": "reject", "n": "reject", "s": "skip", "q": "quit"}
_COLOURS = {"+": "green", "-": "red"}


@click.command()
@click.option("--accept", "accepted", multiple=True, metavar="ID", help="Accept this one without asking.")
@click.option("--reject", "rejected", multiple=True, metavar="ID", help="Reject this one without asking.")
@json_option
@workspace_option
def review(accepted: tuple[str, ...], rejected: tuple[str, ...], as_json: bool) -> None:
    """Accept, edit or reject unconfirmed facts, and what `learn` proposes."""
    memory = open_workspace().for_user(None).memory
    for proposal_id in accepted:
        say_change(memory.accept(proposal_id))
    for proposal_id in rejected:
        memory.reject(proposal_id)
        say(f"Rejected {proposal_id}.")
    if accepted or rejected:
        return

    waiting = memory.review()
    if as_json:
        say_json([asdict(proposal) | {"diff": memory.diff(proposal)} for proposal in waiting])
    elif waiting:
        _go_through(memory, waiting)
    else:
        say("Nothing waits for review.", err=True)


def _go_through(memory: "Memory", waiting: list["Proposal"]) -> None:
    """When the input ends, as it does at once in a script, the rest are only shown."""
    has_input = True
    for number, proposal in enumerate(waiting, 1):
        say(f"{number} of {len(waiting)}: {proposal.kind} {proposal.id}")
        _show(memory, proposal)
        if has_input:
            answer = _ask()
            if answer == "quit":
                return
            has_input = answer is not None
            try:
                _carry_out(answer, memory, proposal)
            except HoldallError as error:
                say(f"Left as it is. {error}", err=True)
        say()
    if not has_input:
        say(f"To decide: {command_line()} memory review --accept ID --reject ID", err=True)


def _show(memory: "Memory", proposal: "Proposal") -> None:
    if proposal.reason:
        say(f"Why: {literal(proposal.reason)}")
    if proposal.source:
        say(f"Source: {literal(f'{proposal.source} {proposal.day}')}")
    if proposal.quote:
        say(f"Evidence, from {literal(proposal.speaker)}: {literal(proposal.quote)}")
    for line in memory.diff(proposal).split("\n"):
        click.secho(literal(line.rstrip("\r").expandtabs()), fg=_COLOURS.get(line[:1]))


def _ask() -> str | None:
    """None at the end of the input."""
    while True:
        click.echo(f"{_QUESTION}: ", nl=False, err=True)
        line = sys.stdin.readline()
        if not line:
            click.echo(err=True)
            return None
        letter = line.strip()[:1].lower() or "s"
        if letter in _ANSWERS:
            return _ANSWERS[letter]


def _carry_out(answer: str | None, memory: "Memory", proposal: "Proposal") -> None:
    if answer == "accept":
        say_change(memory.accept(proposal))
    elif answer == "reject":
        memory.reject(proposal)
        say("Rejected.")
    elif answer == "edit":
        text = click.edit(proposal.text + "\n", extension=".md", require_save=False)
        if not text or not text.strip():
            raise HoldallError("The text is empty.")
        say_change(memory.accept(proposal, text))
