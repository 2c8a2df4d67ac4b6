"""`holdall memory`."""

from dataclasses import asdict
from datetime import datetime

import click

from holdall.cli.common import (
    command_line,
    counted,
    json_option,
    open_workspace,
    say,
    say_json,
    say_table,
    workspace_option,
)
from holdall.cli.remembering.changes import say_change, summary
from holdall.cli.remembering.review import review
from holdall.errors import HoldallError

_EMPTY = "Memory is empty. Try: holdall memory add 'A fact.'"

heading_option = click.option("--heading", metavar="TEXT", help="The heading that the fact is under.")


@click.group()
@workspace_option
def memory() -> None:
    """Show, change and review memory, and undo changes."""


memory.add_command(review)


@memory.command()
@click.option("--prompt", "budget", type=click.IntRange(0), metavar="TOKENS", help="As a model sees it in this budget.")
@json_option
@workspace_option
def show(budget: int | None, as_json: bool) -> None:
    """Print memories/AGENTS.md."""
    kept = open_workspace(to_read=True).memory
    warnings: tuple[str, ...] = ()
    if budget is None:
        text = kept.read()
    else:
        text, warnings = kept.prompt(budget)
    if as_json:
        say_json({"path": kept.path, "text": text, "warnings": warnings})
        return
    for warning in warnings:
        say(warning, err=True)
    if text or warnings:
        say(text.rstrip())
    else:
        say(_EMPTY, err=True)
    waiting = len(kept.review())
    if waiting:
        say(f"{counted(waiting, 'change')} to review: {command_line()} memory review", err=True)


@memory.command("list")
@json_option
@workspace_option
def list_facts(as_json: bool) -> None:
    """List the facts, each with its date and source."""
    kept = open_workspace(to_read=True).memory
    facts = kept.facts(dated=True)
    if as_json:
        say_json([{"text": fact.text, "heading": fact.heading, **fact.stamp._asdict()} for fact in facts])
        return
    if not facts:
        say(_EMPTY, err=True)
        return
    rows = []
    for fact in facts:
        stamp = fact.stamp
        source = stamp.place or ("added directly" if stamp.noted else "by hand")
        if stamp.via:
            source += f" via {stamp.via}"
        until = f"{stamp.until} (expired)" if stamp.has_expired(kept.today()) else stamp.until
        rows.append((stamp.noted or "-", source, until or "-", fact.heading or "-", fact.text))
    say_table(("DATE", "SOURCE", "UNTIL", "HEADING", "FACT"), rows)


@memory.command()
@click.argument("fact", nargs=-1, required=True)
@heading_option
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="The last day that it holds.")
@workspace_option
def add(fact: tuple[str, ...], heading: str | None, until: datetime | None) -> None:
    """Add one fact, as it is typed."""
    from holdall.memory import Stamp
    from holdall.secrets import mask_secrets

    text = " ".join(fact)
    stamp = Stamp(until=until.date() if until else None)
    change = open_workspace().for_user(None).memory.add(text, heading, stamp=stamp, verbatim=True)
    say_change(change)
    if change and mask_secrets(text) != text:
        undo = f"{command_line()} memory undo {change.id}"
        say(
            f"That looks like a secret. It is stored as typed, and every model will get it. Take it back: {undo}",
            err=True,
        )


@memory.command()
@click.argument("fact")
@heading_option
@workspace_option
def remove(fact: str, heading: str | None) -> None:
    """Remove one fact, given its whole text."""
    say_change(open_workspace().for_user(None).memory.remove(fact, heading))


@memory.command()
@workspace_option
def edit() -> None:
    """Edit memories/AGENTS.md in $EDITOR, on any backend. Facts added meanwhile stay."""
    import os
    import tempfile
    from pathlib import Path

    from holdall.memory import Change

    workspace = open_workspace().for_user(None)
    path = workspace.memory.path
    opened = workspace.files.read(path) if workspace.files.stat(path) else b""
    descriptor, draft = tempfile.mkstemp(".md", "AGENTS-")
    with os.fdopen(descriptor, "wb") as file:
        file.write(opened)
    click.edit(filename=draft)
    typed = Path(draft).read_bytes()

    def merged(now: bytes | None) -> bytes | None:
        # Undoing the step from `now` back to `opened`, in the typed text, brings in what others did meanwhile.
        return Change.between(path, now or b"", opened).revert(typed)

    try:
        say_change(workspace.memory.update(path, merged, verbatim=True) if typed != opened else None)
    except HoldallError as error:
        raise HoldallError(f"Nothing was saved, and your text is in {draft}. {error}") from error
    os.unlink(draft)


@memory.command()
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to show.")
@json_option
@workspace_option
def log(limit: int, as_json: bool) -> None:
    """List the recorded changes, newest first."""
    changes = open_workspace(to_read=True).memory.log(limit)
    if as_json:
        say_json([asdict(change) for change in changes])
        return
    rows = []
    for change in changes:
        when = f"{datetime.fromisoformat(change.at):%Y-%m-%d %H:%M:%S}"
        rows.append((change.id, when, change.session or "-", change.path, summary(change)))
    if rows:
        say_table(("ID", "UTC", "CONVERSATION", "FILE", "CHANGE"), rows)
    else:
        say("No changes.", err=True)


@memory.command()
@click.argument("change", metavar="[ID]", required=False)
@workspace_option
def undo(change: str | None) -> None:
    """Take back one change, by default the newest. Later edits stay."""
    say_change(open_workspace().for_user(None).memory.undo(change))
