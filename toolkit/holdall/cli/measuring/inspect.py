"""holdall inspect"""

import json
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.common import (
    COUNT,
    brief,
    command_line,
    counted,
    json_option,
    literal,
    open_workspace,
    say,
    say_json,
    say_table,
    workspace_option,
)
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.inspection.timeline import Step, Timeline
    from holdall.request import Request

_ROWS = 40


def _check_page(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {literal(str(path.parent))}.")
    if path and path.suffix.lower() not in (".html", ".htm") and path.is_file() and path.stat().st_size:
        raise click.BadParameter(f"{literal(str(path))} exists and is not an .html file, so it is left as it is.")
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_page,
    help="Also write a page with a chart and every step's contents.",
)


@click.command()
@click.argument("session", required=False)
@click.option("--step", **COUNT, help="Show what the model saw at this step, and why.")
@click.option("--full", is_flag=True, help="With --step: print the request itself.")
@html_option
@json_option
@workspace_option
def inspect(session: str | None, step: int | None, full: bool, html: Path | None, as_json: bool) -> None:
    """Show what the model saw at each step of SESSION, by default the latest, and why. A step is one model call."""
    from holdall.cli.agents.turns import choose_session
    from holdall.context import past_request
    from holdall.inspection import trace

    if full and not step:
        raise click.UsageError("--full prints one request. Choose it with --step N.")
    workspace = open_workspace()
    session = session or choose_session(workspace, None, go_on=True)
    timeline = trace(workspace, session, until=None if html else step)
    if step and step > len(timeline.steps):
        raise InvalidInput(f"The conversation {session!r} has {len(timeline.steps):,} steps, so no step {step}.")
    if step and full:
        _show_request(past_request(workspace.session(session), step), as_json)
    elif step:
        _show_step(timeline, timeline.steps[step - 1], as_json)
    elif as_json:
        say_json(_summary(timeline))
    else:
        _show_overview(timeline)
    if html:
        save_page(html, timeline)


def save_page(path: Path, *timelines: "Timeline") -> None:
    from holdall.inspection import write_page

    write_page(path, *timelines)
    say(f"\nWrote {path}. It holds the conversation's text: take care whom you give it to.", err=True)


def gauge(tokens: int, window: int) -> str:
    return ("█" * min(round(10 * tokens / window), 10)).ljust(10, "·")


def _summary(timeline: "Timeline") -> dict[str, Any]:
    return {
        "session": timeline.name,
        "started_at": timeline.started_at,
        "totals": timeline.totals(),
        "steps": [step.facts() for step in timeline.steps],
        "subagents": [_summary(child) for child in timeline.subagents],
    }


def _show_overview(timeline: "Timeline") -> None:
    totals, steps, name = timeline.totals(), timeline.steps, literal(timeline.name)
    if not steps:
        say(f"{name} has no steps of its own.\n" if timeline.subagents else f"{name}: no model has replied yet.")
        _show_subagents(timeline)
        return
    window = f"window {totals['window']:,}" if totals["window"] else "imported, so its requests are not on record"
    say(", ".join([f"{name}: {counted(len(steps), 'step')}", *map(literal, totals["models"]), window]) + "\n")
    if len(steps) > _ROWS:
        steps = [step for step in steps if step.marks or step.number in (1, totals["steps"])][-_ROWS:]
        say(f"The latest {len(steps)} steps where something happened; --json and --html have them all.")
    rows = ([s.number, s.tokens, gauge(s.tokens, s.window or totals["largest"] or 1), _story(s)] for s in steps)
    say_table(["step", "tokens", "window" if totals["window"] else "size", "what happened"], rows)
    cached, cost = totals["cache_share"], totals["cost"]
    budget = timeline.steps[-1].budget
    lines = {
        "Budget": budget and f"requests up to {budget.limit:,}; full at {budget.full:,}",
        "Sizes": f"{totals['reported']:,} reported by the provider, {totals['steps'] - totals['reported']:,} estimated",
        "Sent": f"largest {totals['largest']:,}; in all {totals['sent']:,}",
        "Without Holdall": totals["window"]
        and f"largest {totals['largest_without']:,}; in all {totals['sent_without']:,}",
        "Moved out": ", ".join(f"{totals[key]:,} {key}" for key in ("offloaded", "cleared", "cut")),
        **{
            title: counts["made"] and f"{counts['found']:,} of {counts['made']:,} succeeded"
            for title, counts in zip(("Restores", "Searches"), totals["lookups"].values(), strict=True)
        },
        "Read from cache": cached is not None and f"{cached:.0%}",
        "Cost": cost is not None and f"${cost:.4f}",
    }
    say("\n" + "\n".join(f"{title + ':':17}{line}" for title, line in lines.items() if line) + "\n")
    _show_subagents(timeline)
    say(f"One step: {command_line()} inspect {quote(timeline.name)} --step {totals['steps']}")


def _show_subagents(timeline: "Timeline") -> None:
    if children := timeline.subagents:
        rows = ([c.name, c.started_at or "", len(c.steps), c.totals()["sent"], brief(c.task, 44)] for c in children)
        say_table(["subagent" if timeline.steps else "conversation", "from step", "steps", "tokens", "task"], rows)
        say()


def _story(step: "Step") -> str:
    return "; ".join(mark.text + " (no success)" * (not mark.ok) for mark in step.marks)


def _show_step(timeline: "Timeline", step: "Step", as_json: bool) -> None:
    contents: list[dict[str, Any]] = [
        {"record": piece.record, "who": piece.who, "state": form.state, "since": form.step, "why": form.why}
        | {"kind": form.kind, "tokens": round(form.tokens * step.scale), "stored": piece.place}
        | {"start": brief(piece.about if len(piece.about) > 2 else piece.forms[0].text, 44)}
        for piece, form in timeline.contents(step)
    ]
    if as_json:
        say_json({"session": timeline.name, **step.facts(), "contents": contents})
        return
    room = f"in a window of {step.window:,}" if step.window else "imported, so these are all the messages before it"
    say(f"Step {step.number} of {literal(timeline.name)}: {step.tokens:,} tokens ({step.source}), {room}")
    if step.marks:
        say(f"Just before it: {literal(_story(step))}")
    if (hidden := sum(row["state"] == "cut" for row in contents) - _ROWS) > 0:
        say(f"{hidden:,} messages that were cut earlier are not listed; --json has them all.")
    listed = contents[max(hidden, 0) :]
    rows = (
        [r["record"] or "-", r["who"], r["tokens"], _state(r), r["stored"].rpartition("/")[2], r["start"]]
        for r in listed
    )
    say()
    say_table(["record", "message", "tokens", "state", "stored in", "starts with"], rows)
    reasons = dict.fromkeys(f"{_state(r)}: {r['why']}" for r in sorted(listed, key=lambda r: r["since"]) if r["why"])
    folders = dict.fromkeys(f"{row['stored'].rpartition('/')[0]}/" for row in listed)
    for title, lines in (("Why", reasons), ("The files are in", folders)):
        if lines:
            say("\n  ".join([f"\n{title}:", *map(literal, lines)]))
    say(f"\nReply: {brief(step.reply, 110)}")


def _state(row: dict[str, Any]) -> str:
    return "whole" if row["state"] == "whole" else f"{row['state']} at step {row['since']}"


def _show_request(request: "Request", as_json: bool) -> None:
    from holdall.formats import openai
    from holdall.inspection.tracing import as_text

    tools = [asdict(spec) for spec in request.tools]
    if as_json:
        say_json({"system": request.system, "tools": tools, "messages": [*map(openai.dump, request.messages)]})
        return
    parts = [
        (f"tool definition {spec.name}", f"{spec.description}\n{json.dumps(spec.parameters)}") for spec in request.tools
    ]
    parts += [("system", text) for text in request.system]
    parts += [(f"{message.role} {message.call_id or ''}".strip(), as_text(message)) for message in request.messages]
    for heading, text in parts:  # the indent keeps text from passing for a heading
        say(f"{literal(heading)}\n{indent(text, '    ')}\n")
