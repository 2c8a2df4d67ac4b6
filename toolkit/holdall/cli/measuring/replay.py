"""holdall replay"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from shlex import quote
from typing import IO, TYPE_CHECKING, Any

import click

from holdall.cli.common import (
    COUNT,
    command_line,
    json_option,
    open_workspace,
    say,
    say_json,
    say_table,
    workspace_option,
)
from holdall.cli.measuring.inspect import gauge, html_option, save_page
from holdall.errors import Conflict, ContextTooLarge, InvalidInput
from holdall.events import Event, HandedOff

if TYPE_CHECKING:
    from holdall.messages import Message
    from holdall.workspace import Workspace

_ROWS = 40
Report = dict[str, Any]


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"))
@click.option("--window", **COUNT, default=32_000, show_default=True, help="The window, in tokens.")
@click.option("-s", "--session", help="The name to store it under. By default the file's, with a number if taken.")
@html_option
@json_option
@workspace_option
def replay(file: IO[str], window: int, session: str | None, html: Path | None, as_json: bool) -> None:
    """Put a recorded conversation through the engine, and store it in the workspace. No model or tool is called.

    FILE is a list of messages in OpenAI's or Anthropic's format, a request body, JSON Lines, or several of those.
    """
    from holdall.formats.recorded import read_conversations
    from holdall.history.session import folder_name
    from holdall.inspection import trace
    from holdall.upkeep.conversations import remove

    source = getattr(file, "name", "<stdin>")
    try:
        conversations = read_conversations(file.read())
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{source} is not UTF-8 text: {error}") from None
    if [] in conversations:
        raise InvalidInput(f"Conversation {conversations.index([]) + 1} in {source} has no messages.")
    # A leading dash would read as an option, and a tilde marks a subagent's conversation.
    workspace, stem = open_workspace(), Path(source).stem.replace("~", "-").strip("<>-") or "replay"
    names, reports = _free_names(workspace, session, stem, len(conversations)), list[Report]()
    try:
        for name, messages in zip(names, conversations, strict=True):
            reports.append(_replay(workspace, name, window, messages))
    except ContextTooLarge as error:
        remove(workspace, [[folder_name(name)] for name in names[: len(reports) + 1]])
        cause = str(error).partition(" The work so far")[0]
        raise ContextTooLarge(f"{cause} Nothing was stored.") from None
    if as_json:
        say_json(reports)
    else:
        _show(reports, window)
        _show_way_back(workspace, reports[-1])
    if html:
        save_page(html, *(trace(workspace, name) for name in names))


def _show(reports: Sequence[Report], window: int) -> None:
    steps = listed = [step for report in reports for step in report["steps"]]
    if len(reports) > 1:
        rows = ([r["session"], len(r["steps"]), *_peaks(r["steps"]), _tally(r["steps"])] for r in reports)
        say_table(["conversation", "steps", "peak without", "peak with", "what happened"], rows)
    else:
        if len(steps) > _ROWS:
            say(f"Of {len(steps):,} steps, those where something happened; --json has them all.")
            listed = [step for step in steps if step["events"] or step is steps[0] or step is steps[-1]]
        rows = ([s["step"], s["without"], s["with"], gauge(s["with"], window), _story(s)] for s in listed)
        say_table(["step", "without", "with Holdall", "window", "what happened"], rows)
    say(f"\nEstimated tokens, leaning high. Holdall's include its prompt and tools. Moved out: {_tally(steps)}.")
    for label, key, peak in zip(("Without Holdall", "With Holdall"), ("without", "with"), _peaks(steps), strict=True):
        over, total = sum(step[key] > window for step in steps), sum(step[key] for step in steps)
        say(f"{label + ':':16} {over:,} of {len(steps):,} requests pass {window:,}; largest {peak:,}; in all {total:,}")


def _free_names(workspace: "Workspace", chosen: str | None, stem: str, number: int) -> list[str]:
    taken = set(workspace.sessions())
    for attempt in count(1):
        base = chosen or (stem if attempt == 1 else f"{stem}-{attempt}")
        names = [base] if number == 1 else [f"{base}.{n}" for n in range(1, number + 1)]
        if taken.isdisjoint(names):
            break
        if chosen:
            raise InvalidInput(f"There is a conversation {chosen!r} already. Choose another name.")
    return names


def _replay(workspace: "Workspace", name: str, window: int, messages: "list[Message]") -> Report:
    from holdall.context import Context
    from holdall.context.replay import replay

    context = Context(workspace, name, window)
    if context.session.exists():
        raise Conflict(f"Another writer has just started a conversation {name!r}. Run this again.")
    steps = [
        {"step": s.number, "without": s.without, "with": s.request.tokens, "events": [*map(_as_json, s.events)]}
        for s in replay(context, messages)
    ]
    return {"session": name, "folder": context.session.folder, "window": window, "steps": steps}


def _as_json(event: Event) -> Report:
    return {"kind": "cut" if isinstance(event, HandedOff) else type(event).__name__.lower(), **asdict(event)}


def _describe(event: Report) -> str:
    return {
        "offloaded": f"offloaded {event.get('tokens') or 0:,} tokens",
        "cleared": f"cleared {event.get('count')}",
        "cut": f"cut {event.get('count')} messages",
        "recalled": "recalled earlier text",
    }.get(event["kind"]) or str(event["text"])


def _story(step: Report) -> str:
    return "; ".join(map(_describe, step["events"]))


def _peaks(steps: Sequence[Report]) -> list[int]:
    return [max((step[key] for step in steps), default=0) for key in ("without", "with")]


def _tally(steps: Sequence[Report]) -> str:
    counts = Counter[str]()
    for event in (event for step in steps for event in step["events"]):
        counts[event["kind"]] += event.get("count", 1)
    return (
        ", ".join(f"{counts[kind]:,} {kind}" for kind in ("offloaded", "cleared", "cut") if counts[kind]) or "nothing"
    )


def _show_way_back(workspace: "Workspace", report: Report) -> None:
    def place(path: str) -> str:
        return (workspace.files.local_path(path) or path).removeprefix(f"{Path.cwd()}{os.sep}")

    command, name = command_line(), quote(report["session"])
    paths = {event["kind"]: event.get("path", "") for step in report["steps"] for event in step["events"]}
    say("\nNothing is lost. The model reads it back with read_file, grep and search; you can too:")
    ways = {
        "history": f"{place(report['folder'])}/",
        "large results": "offloaded" in paths and f"{place(paths['offloaded'].rpartition('/')[0])}/",
        "last handoff": "cut" in paths and place(paths["cut"]),
        "search": f"{command} search WORDS --session {name}",
        "any step": f"{command} inspect {name}",
        "all of it": f"{command} sessions export {name}",
    }
    for label, way in ways.items():
        if way:
            say(f"  {label:14}{way}")
