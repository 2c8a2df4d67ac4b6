"""`holdall search`."""

from dataclasses import asdict
from textwrap import indent

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, workspace_option
from holdall.errors import NotFound

_CHARACTERS = 400


@click.command()
@click.argument("query", nargs=-1)
@click.option("-n", "--limit", type=click.IntRange(min=1), default=10, show_default=True, help="The most hits to show.")
@click.option("-s", "--session", metavar="NAME", help="Only this conversation.")
@click.option(
    "-k", "--kind", metavar="KIND", multiple=True, help="history, results, memory, files or skills. Repeatable."
)
@click.option("--since", metavar="DATE", help="From this day, month or year: 2025-03-31, 2025-03, 2025.")
@click.option("--until", metavar="DATE", help="Up to and including this one.")
@click.option("--semantic/--no-semantic", default=None, help="Also use local embeddings. By default HOLDALL_SEMANTIC.")
@json_option
@workspace_option
def search(
    query: tuple[str, ...],
    limit: int,
    session: str | None,
    kind: tuple[str, ...],
    since: str | None,
    until: str | None,
    semantic: bool | None,
    as_json: bool,
) -> None:
    """Search history, results, memory, files and skills, best hit first. A filter alone shows the newest."""
    if not (query or session or kind or since or until):
        raise click.UsageError("Give words to search for, or a filter such as --since.")
    text = " ".join(query)
    workspace = open_workspace(semantic=semantic, to_read=True)
    if workspace.users():
        say("The users' own files are not searched. Name a user with --user.", err=True)
    if session and not workspace.session(session).exists():
        raise NotFound(f"There is no conversation {session!r}. See: holdall sessions list")
    hits = workspace.search(text, limit, session=session, kind=kind, since=since, until=until)
    if as_json:
        say_json([asdict(hit) for hit in hits])
        return
    for hit in hits:
        shown = hit.excerpt(text, _CHARACTERS)
        say(f"{shown.heading}\n{indent(shown.text, '  ')}\n")
    if not hits:
        say("No hits.", err=True)
