"""holdall inspect"""

import json
from collections.abc import Iterable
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
from holdall.cli.measuring.showing import ROWS, gauge, html_option, save_page, steps_to_list
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.inspection.timeline import Form, Mark, Piece, Step, Timeline
    from holdall.request import Request

_GLIMPSE = 44
_LOOKUP_TITLES = {"restore": "Restores", "search": "Searches", "query": "Queries"}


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
        say_json(_as_json(timeline))
    else:
        _show_overview(timeline)
    if html:
        save_page(html, timeline)


# A whole conversation


def _as_json(timeline: "Timeline") -> dict[str, Any]:
    return {
        "session": timeline.name,
        "started_at": timeline.started_at,
        "totals": timeline.totals(),
        "steps": [step.facts() for step in timeline.steps],
        "subagents": [_as_json(child) for child in timeline.subagents],
    }


def _show_overview(timeline: "Timeline") -> None:
    name = literal(timeline.name)
    if not timeline.steps and not timeline.subagents:
        say(f"{name}: no model has replied yet.")
        return
    if not timeline.steps:
        say(f"{name} has no steps of its own.\n")
        _show_subagents(timeline, "conversation")
        return

    totals = timeline.totals()
    window = f"window {totals['window']:,}" if totals["window"] else "imported, so its requests are not on record"
    say(", ".join([f"{name}: {counted(totals['steps'], 'step')}", *map(literal, totals["models"]), window]) + "\n")
    _show_steps(timeline.steps, totals)
    say()
    for title, line in _total_lines(timeline, totals).items():
        say(f"{title + ':':17}{line}")
    say()
    if timeline.subagents:
        _show_subagents(timeline, "subagent")
    say(f"One step: {command_line()} inspect {quote(timeline.name)} --step {totals['steps']}")


def _show_steps(steps: "list[Step]", totals: dict[str, Any]) -> None:
    listed = steps_to_list(steps, lambda step: bool(step.marks))
    largest = max(totals["largest"], 1)
    rows = [[step.number, step.tokens, gauge(step.tokens, step.window or largest), _story(step)] for step in listed]
    say_table(["step", "tokens", "window" if totals["window"] else "size", "what happened"], rows)


def _total_lines(timeline: "Timeline", totals: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if budget := timeline.steps[-1].budget:
        lines["Budget"] = f"requests up to {budget.limit:,}; full at {budget.full:,}"
    estimated = totals["steps"] - totals["reported"]
    lines["Sizes"] = f"{totals['reported']:,} reported by the provider, {estimated:,} estimated"
    largest = max(timeline.steps, key=lambda step: step.tokens)
    lines["Sent"] = f"largest {largest.tokens:,}, at step {largest.number:,}; in all {totals['sent']:,}"
    if totals["window"]:
        lines["Without Holdall"] = f"largest {totals['largest_without']:,}; in all {totals['sent_without']:,}"
        lines["Moved out"] = ", ".join(f"{totals[state]:,} {state}" for state in ("offloaded", "cleared", "cut"))
    if totals["repeated"] or totals["tidied"]:
        lines["Shortened"] = f"{counted(totals['repeated'], 'repeat')} sent once, {totals['tidied']:,} without noise"
    for kind, counts in totals["lookups"].items():
        if counts["made"]:
            lines[_LOOKUP_TITLES[kind]] = f"{counts['found']:,} of {counts['made']:,} succeeded"
    if totals["cache_share"] is not None:
        lines["Read from cache"] = f"{totals['cache_share']:.0%}"
    if totals["cost"] is not None:
        lines["Cost"] = f"${totals['cost']:.4f}"
    return lines


def _show_subagents(timeline: "Timeline", title: str) -> None:
    rows = [
        [child.name, child.started_at or "", len(child.steps), child.totals()["sent"], brief(child.task, _GLIMPSE)]
        for child in timeline.subagents
    ]
    say_table([title, "from step", "steps", "tokens", "task"], rows)
    say()


def _story(step: "Step") -> str:
    return "; ".join(map(_describe, step.marks))


def _describe(mark: "Mark") -> str:
    if not mark.ok:
        return f"{mark.text} (no success)"
    if mark.saved is not None:
        return f"{mark.text} ({mark.before:,} to {mark.after:,} tokens)"
    return mark.text


# One step


def _show_step(timeline: "Timeline", step: "Step", as_json: bool) -> None:
    contents = timeline.contents(step)
    if as_json:
        say_json({"session": timeline.name, **step.facts(), "contents": [_row_as_json(*pair) for pair in contents]})
        return

    room = f"in a window of {step.window:,}" if step.window else "imported, so these are all the messages before it"
    say(f"Step {step.number} of {literal(timeline.name)}: {step.tokens:,} tokens ({step.source}), {room}")
    if step.marks:
        say(f"Just before it: {literal(_story(step))}")
    not_listed = sum(form.state == "cut" for _, form in contents) - ROWS
    if not_listed > 0:
        say(f"{not_listed:,} messages that were cut earlier are not listed; --json has them all.")
        contents = contents[not_listed:]

    say()
    rows = [
        [piece.record or "-", piece.who, round(form.tokens), _state(form), _file_name(piece), _glimpse(piece, form)]
        for piece, form in contents
    ]
    say_table(["record", "message", "tokens", "state", "stored in", "starts with"], rows)
    forms = sorted((form for _, form in contents if form.why), key=lambda form: form.step)
    _show_list("Why", [f"{_state(form)}: {form.why}" for form in forms])
    _show_list("The files are in", [piece.place.removesuffix(_file_name(piece)) for piece, _ in contents])
    say(f"\nReply: {brief(step.reply, 110)}")


def _row_as_json(piece: "Piece", form: "Form") -> dict[str, Any]:
    return {
        "record": piece.record,
        "who": piece.who,
        "state": form.state,
        "since": form.step,
        "why": form.why,
        "kind": form.kind,
        "tokens": round(form.tokens),
        "stored": piece.place,
        "start": _glimpse(piece, form),
    }


def _glimpse(piece: "Piece", form: "Form") -> str:
    has_arguments = piece.about not in ("", "{}")
    return brief(piece.about if has_arguments else piece.original or form.text, _GLIMPSE)


def _file_name(piece: "Piece") -> str:
    return piece.place.rpartition("/")[2]


def _state(form: "Form") -> str:
    if form.state != "whole":
        return f"{form.state} at step {form.step}"
    return f"whole since step {form.step}" if form.why else "whole"


def _show_list(title: str, lines: Iterable[str]) -> None:
    distinct = [literal(line) for line in dict.fromkeys(lines)]
    if distinct:
        say("\n  ".join([f"\n{title}:", *distinct]))


def _show_request(request: "Request", as_json: bool) -> None:
    from holdall.formats import openai
    from holdall.inspection.describing import as_text

    if as_json:
        tools = [asdict(spec) for spec in request.tools]
        messages = [openai.dump(message) for message in request.messages]
        say_json({"system": request.system, "tools": tools, "messages": messages})
        return
    for spec in request.tools:
        _show_part(f"tool definition {spec.name}", f"{spec.description}\n{json.dumps(spec.parameters)}")
    for text in request.system:
        _show_part("system", text)
    for message in request.messages:
        _show_part(f"{message.role} {message.call_id or ''}".strip(), as_text(message))


def _show_part(heading: str, text: str) -> None:
    """The indent keeps a message's text from passing for a heading."""
    say(f"{literal(heading)}\n{indent(text, '    ')}\n")
