"""holdall replay"""

import os
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, NamedTuple

import click

from holdall.cli.common import COUNT, command_line, json_option, open_workspace, say, say_json, workspace_option
from holdall.cli.measuring import replay_report
from holdall.cli.measuring.showing import html_option, save_page
from holdall.errors import ContextTooLarge, InvalidInput, NotFound
from holdall.events import HandedOff, Offloaded

if TYPE_CHECKING:
    from holdall.inspection import Replay
    from holdall.messages import Message
    from holdall.workspace import Workspace


class _Recording(NamedTuple):
    name: str
    conversations: "list[list[Message]]"
    is_stored: bool = False
    """It is a conversation of the workspace."""


@click.command()
@click.argument("source")
@click.option("--window", **COUNT, help="In tokens. By default 32,000, or more if the recording's usage shows more.")
@click.option("--budget", **COUNT, help="Try another working budget: the tokens of old results that may stay in view.")
@click.option("-s", "--session", help="The name to store it under. By default the file's, with a number if taken.")
@html_option
@json_option
@workspace_option
def replay(
    source: str, window: int | None, budget: int | None, session: str | None, html: Path | None, as_json: bool
) -> None:
    """Show what Holdall would have billed for a recorded conversation, and how much would have stayed in view.

    SOURCE is a file of messages in Anthropic's format or either of OpenAI's, a coding agent's log, the name of a
    stored conversation, or - for standard input. No model or tool is called. The replay of a file is stored in the
    workspace.
    """
    from tempfile import TemporaryDirectory

    from holdall.inspection import trace
    from holdall.inspection.calibration import likely_window
    from holdall.workspace import Workspace

    workspace = open_workspace()
    recording = _read(source, workspace)
    window = window or max(map(likely_window, recording.conversations))
    # A second copy of a stored conversation would only come up twice in every search.
    is_kept = bool(session) or not recording.is_stored
    with ExitStack() as stack:
        if is_kept:
            workspace = workspace.for_user(None)
        else:
            workspace = Workspace(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        names = _free_names(workspace, session, recording)
        reports = _replay_all(workspace, dict(zip(names, recording.conversations, strict=True)), window, budget)

        if as_json:
            say_json([replay_report.as_json(report, _folder(workspace, report, is_kept)) for report in reports])
        else:
            replay_report.show(reports)
            if is_kept:
                _show_way_back(workspace, reports[-1])
            else:
                say("\nThis replay was not stored. To inspect it, add --html FILE, or store it with --session NAME.")
        if html:
            save_page(html, *(trace(workspace, name) for name in names))


def _read(source: str, workspace: "Workspace") -> _Recording:
    from holdall.clients import read_log

    if source == "-":
        return _Recording("stdin", _parse(sys.stdin.buffer.read(), "The input"))
    if not os.path.exists(source) or os.path.isdir(source):
        if source not in workspace.sessions():
            raise NotFound(f"There is no file and no stored conversation named {source!r}.")
        messages = list(workspace.session(source).messages())
        if not messages:
            raise InvalidInput(f"The conversation {source!r} has no messages of its own.")
        return _Recording(source, [messages], is_stored=True)

    path = Path(source)
    name = path.stem.strip("-") or "replay"  # A leading dash would read as an option.
    try:
        return _Recording(name, read_log(path) or _parse(path.read_bytes(), source))
    except OSError as error:
        raise InvalidInput(f"{source} could not be read: {error.strerror}.") from None


def _parse(data: bytes, source: str) -> "list[list[Message]]":
    from holdall.formats.recorded import read_conversations

    try:
        conversations = read_conversations(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{source} is not UTF-8 text: {error}") from None
    if [] in conversations:
        raise InvalidInput(f"Conversation {conversations.index([]) + 1} in {source} has no messages.")
    return conversations


def _free_names(workspace: "Workspace", chosen: str | None, recording: _Recording) -> list[str]:
    def names_from(base: str) -> list[str]:
        if len(recording.conversations) == 1:
            return [base]
        return [f"{base}.{number}" for number in range(1, len(recording.conversations) + 1)]

    taken = set(workspace.sessions())
    names = names_from(chosen or recording.name)
    numbers = count(2)
    while not taken.isdisjoint(names):
        if chosen:
            raise InvalidInput(f"There is a conversation {chosen!r} already. Choose another name.")
        names = names_from(f"{recording.name}-{next(numbers)}")
    return names


def _replay_all(
    workspace: "Workspace", conversations: "dict[str, list[Message]]", window: int, budget: int | None
) -> "list[Replay]":
    """If one of them does not fit, none is stored."""
    from holdall import inspection, upkeep
    from holdall.context import Policy

    policy = Policy(working_budget=budget) if budget else Policy()
    reports = []
    started = []
    try:
        for name, messages in conversations.items():
            started.append(name)
            reports.append(inspection.replay(messages, window, policy=policy, workspace=workspace, session=name))
    except ContextTooLarge as error:
        upkeep.delete(workspace, *(name for name in started if workspace.session(name).exists()), force=True)
        cause = str(error).partition(" The work so far")[0]
        raise ContextTooLarge(f"{cause} Nothing was stored.") from None
    return reports


def _folder(workspace: "Workspace", report: "Replay", is_kept: bool) -> str | None:
    return workspace.session(report.session).folder if is_kept else None


def _show_way_back(workspace: "Workspace", report: "Replay") -> None:
    def place(path: str) -> str:
        local = workspace.files.local_path(path) or path
        return local.removeprefix(f"{Path.cwd()}{os.sep}")

    session = workspace.session(report.session)
    events = [event for step in report.steps for event in step.events]
    handoffs = [event for event in events if isinstance(event, HandedOff)]
    ways = {"history": f"{place(session.folder)}/"}
    if any(isinstance(event, Offloaded) for event in events):
        ways["large results"] = f"{place(session.results)}/"
    if handoffs:
        ways["last handoff"] = place(handoffs[-1].path)
    command = command_line()
    name = quote(report.session)
    ways["search"] = f"{command} search WORDS --session {name}"
    ways["any step"] = f"{command} inspect {name}"
    ways["all of it"] = f"{command} sessions export {name}"

    say("\nNothing is lost. The model reads it back with read_file, grep and search; you can too:")
    for label, way in ways.items():
        say(f"  {label:14}{way}")
