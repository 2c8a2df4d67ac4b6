"""`holdall sessions`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from holdall.cli.common import json_option, open_workspace, say, say_json, say_table, workspace_option
from holdall.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from holdall.history import Session


@click.group()
@workspace_option
def sessions() -> None:
    """List, show, export, import and delete conversations."""


@sessions.command("list")
@click.option("-n", "--limit", type=click.IntRange(min=1), help="Only this many.")
@json_option
@workspace_option
def list_(limit: int | None, as_json: bool) -> None:
    """List conversations, the latest first."""
    from holdall.upkeep import conversations

    found = [conversation for conversation in conversations(open_workspace()) if conversation.has_history]
    found.sort(key=lambda conversation: conversation.updated or 0, reverse=True)
    rows = [(stamp(conversation.updated), conversation.size, conversation.name) for conversation in found[:limit]]
    if as_json:
        say_json([{"name": name, "updated": updated, "bytes": size} for updated, size, name in rows])
    elif rows:
        say_table(("Updated", "Bytes", "Name"), rows)
    else:
        say("No conversations.", err=True)


@sessions.command()
@click.argument("name")
@click.option("-n", "--last", type=click.IntRange(min=1), help="Only this many records, from the end.")
@workspace_option
def show(name: str, last: int | None) -> None:
    """Print a conversation, with previews of offloaded text."""
    from collections import deque
    from textwrap import indent

    records = _stored(name).records()
    for record in deque(records, last) if last else records:
        if message := record.message:
            lines = [message.text, *(f"{call.name}({call.arguments})" for call in message.calls)]
            lines += [f"[{media.mime}: {media.path or media.url}]" for media in message.media]
            kind: str = "holdall" if message.synthetic else "error" if message.is_error else message.role
        elif note := record.note:
            lines, kind = [note.text], f"({note.kind})"
        say(f"{record.number} {kind} {record.at}")
        say(indent("\n".join(filter(None, lines)), "    ") + "\n")


@sessions.command()
@click.argument("name")
@click.option("--format", "form", type=click.Choice(["openai", "anthropic"]), default="openai", show_default=True)
@workspace_option
def export(name: str, form: str) -> None:
    """Print a conversation as JSON: whole, whatever was offloaded or cleared."""
    from holdall.formats.recorded import dump_conversation

    say_json(dump_conversation(_stored(name).messages(), form))


@sessions.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="By default the file's. Several conversations are numbered: NAME-1, NAME-2.")
@workspace_option
def import_(file: BinaryIO, name: str | None) -> None:
    """Store the conversations of a JSON or JSON Lines FILE, in OpenAI's or Anthropic's format. - is standard input."""
    from holdall.formats.recorded import read_conversations

    try:
        found = read_conversations(file.read().decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput(f"The file is not UTF-8 text ({error}). Save it as UTF-8.") from None
    ws, source = open_workspace(), getattr(file, "name", "<stdin>")
    name = name or (ws.session().name if source == "<stdin>" else Path(source).stem)
    names = [name] if len(found) == 1 else [f"{name}-{n:0{len(str(len(found)))}}" for n in range(1, len(found) + 1)]
    for taken in sorted({*names} & {*ws.sessions()}):
        if ws.session(taken).exists():
            raise InvalidInput(f"A conversation named {taken!r} exists. Delete it, or choose another --name.")
    for each, messages in zip(names, found, strict=True):
        ws.session(each).extend(messages)
        say(f"Imported {each}: {len(messages):,} messages")


@sessions.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Even if memory or another conversation points into one.")
@workspace_option
def delete(names: tuple[str, ...], force: bool) -> None:
    """Delete conversations for good, with their results, media, subagents' conversations and index entries."""
    from holdall import upkeep

    for deleted in upkeep.delete(open_workspace(), *names, force=force):
        say(f"Deleted {deleted}")


def stamp(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _stored(name: str) -> "Session":
    if not (session := open_workspace().session(name)).exists():
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")
    return session
