"""`holdall erase`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from holdall.cli.clients.common import refresh_connected
from holdall.cli.common import counted, json_option, open_workspace, say, say_json, say_table, workspace_option

if TYPE_CHECKING:
    from holdall.erasure import Erased
    from holdall.workspace import Workspace

_WORDS_SHOWN = 20


@click.command()
@click.argument("text")
@click.option("-y", "--yes", is_flag=True, help="Erase without asking.")
@json_option
@workspace_option
def erase(text: str, yes: bool, as_json: bool) -> None:
    """Show where TEXT is stored, and put [erased] in its place if you agree. It cannot be undone.

    This covers memory and its change records, histories, stored prompts, offloaded files, what the agent wrote
    under /files, and this machine's search index. Give - as TEXT to read it from standard input, which keeps it out
    of your shell's history.
    """
    if text == "-":
        text = sys.stdin.read()
    ws = open_workspace(to_read=True)
    found = _erase(ws, text) if yes else ws.erase(text, dry_run=True)
    if as_json:
        say_json({"erased": yes, **asdict(found)})
        sys.exit(1 if yes and _remains(found) else 0)
    _show(found)
    if not yes and found.places:
        if not _agrees():
            say("Nothing was erased. Add --yes to erase it.", err=True)
            sys.exit(1)
        found = _erase(ws, text)
    if found.places:
        say(f"Erased it in {counted(len(found.places), 'file')}.")
    elif not found.left:
        if not yes:  # So far it was a dry run, and an index may still hold a file that was edited or deleted by hand.
            ws.erase(text)
        say("It is not in memory or in any conversation.")
    sys.exit(1 if _remains(found) else 0)


def _remains(found: "Erased") -> bool:
    return bool(found.left or found.yours)


def _erase(ws: "Workspace", text: str) -> "Erased":
    erased = ws.erase(text)
    refresh_connected(ws)
    return erased


def _show(found: "Erased") -> None:
    if found.places:
        say_table(("Times", "File"), [(count, path) for path, count in found.places.items()])
    for path in found.yours:
        say(f"It is also in {path}. That file is yours, so edit it yourself.")
    if found.longer_words:
        words = ", ".join(found.longer_words[:_WORDS_SHOWN])
        say(f"It is also part of {counted(len(found.longer_words), 'longer word')}, which will stay: {words}")
    for path, reason in found.left.items():
        say(f"It stays in {path}: {reason}.", err=True)


def _agrees() -> bool:
    try:
        return click.confirm("Erase it there for good?")
    except click.Abort:  # There is nobody to ask.
        return False
