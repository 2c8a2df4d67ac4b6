"""`holdall memory`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, say_table, workspace_option
from holdall.errors import HoldallError

if TYPE_CHECKING:
    from holdall.memory import Change

heading_option = click.option("--heading", metavar="TEXT", help="The heading that the fact is under.")


@click.group()
@workspace_option
def memory() -> None:
    """Show and change memory, and undo changes."""


@memory.command()
@click.option("--prompt", "budget", type=click.IntRange(0), metavar="TOKENS", help="As a model sees it in this budget.")
@json_option
@workspace_option
def show(budget: int | None, as_json: bool) -> None:
    """Print memories/AGENTS.md."""
    kept = open_workspace().memory
    text, warnings = (kept.read(), ()) if budget is None else kept.prompt(budget)
    if as_json:
        return say_json({"path": kept.path, "text": text, "warnings": warnings})
    for warning in warnings:
        say(warning, err=True)
    if not text and not warnings:
        return say("Memory is empty. Try: holdall memory add 'A fact.'", err=True)
    return say(text.rstrip())


@memory.command()
@click.argument("fact", nargs=-1, required=True)
@heading_option
@workspace_option
def add(fact: tuple[str, ...], heading: str | None) -> None:
    """Add one fact."""
    _report(open_workspace().memory.add(" ".join(fact), heading))


@memory.command()
@click.argument("fact")
@heading_option
@workspace_option
def remove(fact: str, heading: str | None) -> None:
    """Remove one fact, given its whole text."""
    _report(open_workspace().memory.remove(fact, heading))


@memory.command()
@workspace_option
def edit() -> None:
    """Edit memories/AGENTS.md in $EDITOR, on any backend. Facts added meanwhile stay."""
    import os
    import tempfile
    from pathlib import Path

    from holdall.memory import Change

    workspace = open_workspace()
    path = workspace.memory.path
    opened = workspace.files.read(path) if workspace.files.stat(path) else b""
    descriptor, draft = tempfile.mkstemp(".md", "AGENTS-")
    with os.fdopen(descriptor, "wb") as file:
        file.write(opened)
    click.edit(filename=draft)
    typed = Path(draft).read_bytes()

    def merged(now: bytes | None) -> bytes | None:
        # Undoing the step from `now` back to `opened`, in the typed text, brings in what others did meanwhile.
        return Change.between(path, now or b"", opened, None, None).revert(typed)

    try:
        _report(workspace.memory.update(path, merged, verbatim=True) if typed != opened else None)
    except HoldallError as error:
        raise HoldallError(f"Nothing was saved, and your text is in {draft}. {error}") from error
    os.unlink(draft)


@memory.command()
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to show.")
@json_option
@workspace_option
def log(limit: int, as_json: bool) -> None:
    """List the recorded changes, newest first."""
    changes = open_workspace().memory.log(limit)
    if as_json:
        return say_json([asdict(change) for change in changes])
    rows = [(c.id, c.at[:19].replace("T", " "), c.session or "-", c.path, _summary(c)) for c in changes]
    return say_table(("ID", "UTC", "CONVERSATION", "FILE", "CHANGE"), rows) if rows else say("No changes.", err=True)


@memory.command()
@click.argument("change", metavar="[ID]", required=False)
@workspace_option
def undo(change: str | None) -> None:
    """Take back one change, by default the newest. Later edits stay."""
    _report(open_workspace().memory.undo(change))


def _report(change: "Change | None") -> None:
    say(f"{change.id}  {change.path}  {_summary(change)}" if change else "Nothing changed.")


def _summary(change: "Change") -> str:
    removed = [f"-[{line.strip(' -')[:60]}]" for hunk in change.hunks for line in hunk.removed if line.strip()]
    added = [f"+[{line.strip(' -')[:60]}]" for hunk in change.hunks for line in hunk.added if line.strip()]
    more = len(removed[2:]) + len(added[2:])
    words = [f"undoes {change.undoes}:" if change.undoes else f"{change.action}:", *removed[:2], *added[:2]]
    return " ".join(words) + f" and {more:,} more lines" * bool(more)
