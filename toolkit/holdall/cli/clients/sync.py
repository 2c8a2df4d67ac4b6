"""`holdall sessions sync`, and the part of `holdall sessions import` that takes a coding agent's log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from holdall.cli.clients.common import (
    CLIENT,
    absolute_patterns,
    exclude_option,
    history_place,
    open_for_client,
    stored_connection,
)
from holdall.cli.common import config_option, counted, json_option, open_workspace, say, say_json, workspace_option
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.clients.syncing import Progress, SyncReport
    from holdall.workspace import Workspace


@click.command()
@click.option("--client", "clients", type=CLIENT, multiple=True, help="Only this client's. May be repeated.")
@exclude_option
@click.option("--hook", type=CLIENT, hidden=True)
@json_option
@config_option
@workspace_option
def sync(clients: tuple[str, ...], exclude: tuple[str, ...], hook: str | None, as_json: bool) -> None:
    """Archive what is new in the logs of Codex, Gemini CLI, OpenCode and Claude Code."""
    from holdall.clients import syncing
    from holdall.clients.connection import connections

    if hook:
        workspace = _open_for_hook(hook)
        clients = (hook,)
    else:
        workspace = open_workspace().for_user(None)
    excluded = absolute_patterns(exclude)
    for connection in connections():
        if connection.workspace == workspace.root.url:
            excluded += connection.exclude
    with _progress_bar() as progress:
        report = syncing.sync(workspace, clients or CLIENT.choices, exclude=excluded, progress=progress)
    if as_json:
        say_json(vars(report))
    else:
        say(_summary(report))
        _say_faults(report)
    sys.exit(1 if report.failures else 0)


def import_log(path: Path, name: str | None) -> bool:
    """Import a file if it is a coding agent's log, and say whether it was."""
    from holdall.clients.logs import recognise
    from holdall.clients.syncing import import_logs

    logs = recognise(path) if path.is_file() else None
    if logs is None:
        return False
    workspace = open_workspace().for_user(None)
    if name and workspace.session(name).exists():
        raise InvalidInput(f"A conversation named {name!r} exists. Delete it, or choose another --name.")
    report = import_logs(workspace, logs, name)
    _say_faults(report)
    if not report.added:
        raise InvalidInput(f"{path} holds no messages.")
    for each, count in report.added.items():
        if count:
            say(f"Imported {each}: {counted(count, 'message')}")
        else:
            say(f"Nothing is new in {each}. To import all of it again, give a --name.")
    return True


def _open_for_hook(client: str) -> "Workspace":
    connection = stored_connection(client)
    workspace = open_for_client(connection)
    place, _ = history_place(workspace)
    if place != connection.history_place:
        raise InvalidInput(f"History is now kept in {place}. Run `holdall connect {client}` to agree to that.")
    return workspace


def _summary(report: "SyncReport") -> str:
    gains = +report.added
    if gains:
        sentences = [f"Archived {counted(gains.total(), 'message')} in {counted(len(gains), 'conversation')}."]
    elif report.added or report.unchanged or report.left_out or report.failures:
        sentences = ["Nothing is new."]
    else:
        sentences = ["No coding agent's conversations were found."]
    if report.unchanged:
        sentences.append(f"Unchanged: {counted(report.unchanged, 'log')}.")
    if report.left_out:
        sentences.append(f"Left out: {counted(report.left_out, 'log')}.")
    return " ".join(sentences)


def _say_faults(report: "SyncReport") -> None:
    if report.skipped:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in report.skipped.most_common())
        say(f"Skipped {counted(report.skipped.total(), 'record')} of an unknown kind or shape. {kinds}")
    for failure in report.failures:
        say(failure, err=True)


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    columns = ("Archiving", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
