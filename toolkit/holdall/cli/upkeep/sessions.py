"""`holdall sessions`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from holdall.cli.clients.sync import import_log, sync
from holdall.cli.common import json_option, open_workspace, say, say_json, say_table, workspace_option
from holdall.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from holdall.history import Record, Session

_TITLE_COLUMN = 50


@click.group()
@workspace_option
def sessions() -> None:
    """List, show, export, import, branch and delete conversations."""


sessions.add_command(sync)


@sessions.command("list")
@click.option("-n", "--limit", type=click.IntRange(min=1), help="Only this many.")
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Pass over this many first.")
@click.option("-a", "--all", "children", is_flag=True, help="Also subagents' and plan steps'.")
@json_option
@workspace_option
def list_(limit: int | None, offset: int, children: bool, as_json: bool) -> None:
    """List conversations, the latest first."""
    from dataclasses import asdict

    from holdall.history import catalog
    from holdall.history.titles import shortened

    ws = open_workspace(to_read=True)
    page = catalog.recent(ws.storage, limit, offset, children=children, plans=True)
    if as_json:
        rows = [asdict(overview) for overview in page]
        for row in rows:
            row["bytes"] = row.pop("size")
        say_json(rows)
    elif page:
        table = [(each.updated, each.size, shortened(each.title, _TITLE_COLUMN), each.name) for each in page]
        say_table(("Updated", "Bytes", "Title", "Name"), table)
    elif ws.users():
        say("No conversations outside the users' own. Name a user with --user.", err=True)
    else:
        say("No conversations.", err=True)


@sessions.command()
@click.argument("name")
@click.option("-n", "--last", type=click.IntRange(min=1), help="Only this many records, from the end.")
@workspace_option
def show(name: str, last: int | None) -> None:
    """Print a conversation, with previews of offloaded text. Exit with 1 if it is damaged."""
    from collections import deque
    from textwrap import indent

    log = _stored(name).log
    records = (record for path in log.look() for record in log.read(path))
    for record in deque(records, last) if last else records:
        say(f"{record.number} {_speaker(record)} {record.at}")
        say(indent(_content(record), "    ") + "\n")
    _exit_if_damaged(log.take_damage())


@sessions.command()
@click.argument("name")
@click.option("--format", "form", type=click.Choice(["openai", "anthropic"]), default="openai", show_default=True)
@workspace_option
def export(name: str, form: str) -> None:
    """Print a conversation as JSON: whole, whatever was offloaded or cleared.

    If it is damaged, print what is left, say what is not, and exit with 1.
    """
    from holdall.formats.recorded import dump_conversation

    session = _stored(name)
    say_json(dump_conversation(session.messages(partial=True), form))
    _exit_if_damaged([damage.text for damage in session.check() if damage.is_error])


@sessions.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="By default the file's. Several conversations are numbered: NAME-1, NAME-2.")
@workspace_option
def import_(file: BinaryIO, name: str | None) -> None:
    """Store the conversations in FILE, or with - in standard input.

    It is a coding agent's log, or JSON or JSON Lines in Anthropic's format or in OpenAI's for Chat Completions or
    Responses.
    """
    from holdall.formats.recorded import read_conversations

    source = getattr(file, "name", "<stdin>")
    if import_log(Path(source), name):
        return
    try:
        found = read_conversations(file.read().decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput(f"The file is not UTF-8 text ({error}). Save it as UTF-8.") from None
    ws = open_workspace().for_user(None)
    if not name:
        name = ws.session().name if source == "<stdin>" else Path(source).stem
    names = _numbered(name, len(found))
    for taken in sorted(set(names) & set(ws.sessions())):
        if ws.session(taken).exists():
            raise InvalidInput(f"A conversation named {taken!r} exists. Delete it, or choose another --name.")
    for each, messages in zip(names, found, strict=True):
        ws.session(each).extend(messages)
        say(f"Imported {each}: {len(messages):,} messages")


@sessions.command()
@click.argument("name")
@click.argument("new_name")
@click.option("--turns", type=click.IntRange(min=0), help="Only the first so many of the user's turns.")
@workspace_option
def branch(name: str, new_name: str, turns: int | None) -> None:
    """Start the conversation NEW_NAME as a copy of NAME."""
    say(f"Made {_stored(name).branch(new_name, turns).name}")


@sessions.command()
@click.argument("name")
@click.argument("new_name")
@workspace_option
def rename(name: str, new_name: str) -> None:
    """Give a conversation another name. Paths into it, in memory and in other conversations, follow."""
    _stored(name).rename(new_name)
    say(f"Renamed {name} to {new_name}")


@sessions.command()
@click.argument("name")
@click.argument("text", required=False)
@workspace_option
def title(name: str, text: str | None) -> None:
    """Print a conversation's title, or set it to TEXT."""
    session = _stored(name)
    if text is not None:
        session.title = text
    say(session.title)


@sessions.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Even if memory or another conversation points into one.")
@workspace_option
def delete(names: tuple[str, ...], force: bool) -> None:
    """Delete conversations for good, with their results, media, subagents' conversations and index entries."""
    from holdall import upkeep

    ws = open_workspace()
    for name in upkeep.delete(ws, *names, force=force):
        say(f"Deleted {name}")
        session = ws.session(name)
        for folder in (session.folder, session.results):
            for info in ws.storage.walk(folder):
                say(f"Kept {info.path}: Holdall did not write it.", err=True)


def _stored(name: str) -> "Session":
    from holdall.history.parts import list_parts

    session = open_workspace(to_read=True).session(name)
    if not list_parts(session.files, session.folder):
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")
    return session


def _exit_if_damaged(damage: list[str]) -> None:
    for text in damage:
        say(f"Damaged: {text}", err=True)
    if damage:
        sys.exit(1)


def _speaker(record: "Record") -> str:
    message = record.message
    if message is None:
        assert record.note
        return f"({record.note.kind})"
    if message.synthetic:
        return "holdall"
    return "error" if message.is_error else message.role


def _content(record: "Record") -> str:
    lines = [record.entry.text]
    if record.message:
        lines += [f"{call.name}({call.arguments})" for call in record.message.calls]
        lines += [f"[{media.mime}: {media.path or media.url}]" for media in record.message.media]
    return "\n".join(line for line in lines if line)


def _numbered(name: str, count: int) -> list[str]:
    if count == 1:
        return [name]
    digits = len(str(count))
    return [f"{name}-{number:0{digits}}" for number in range(1, count + 1)]
