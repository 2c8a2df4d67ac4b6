"""What `holdall replay` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from holdall.cli.common import counted, say, say_table
from holdall.cli.measuring.showing import gauge, percent, steps_to_list
from holdall.events import Cleared, Event, HandedOff, Notice, Offloaded

if TYPE_CHECKING:
    from holdall.inspection.replaying import Replay, ReplayedStep


def as_json(report: "Replay", folder: str | None) -> dict[str, Any]:
    return {
        "session": report.session,
        "folder": folder,
        "window": report.window,
        "billed": round(report.billed),
        "billed_without": round(report.billed_without),
        "cost": report.cost,
        "summaries": report.summaries,
        "in_view": report.in_view,
        "lines_in_view": report.lines_in_view,
        **asdict(report.visibility),
        "calibration": asdict(report.calibration),
        "steps": [_step_as_json(step) for step in report.steps],
    }


def show(reports: "Sequence[Replay]") -> None:
    if len(reports) == 1:
        _show_steps(reports[0])
    else:
        _show_conversations(reports)
    steps = [step for report in reports for step in report.steps]
    if not steps:
        say("\nNo request was made: the recording has nothing for a model to answer.")
        return
    say()
    _show_comparison(reports, steps)
    say()
    _show_findings(reports, steps)


def _step_as_json(step: "ReplayedStep") -> dict[str, Any]:
    return {
        "step": step.number,
        "without": step.without,
        "with": step.tokens,
        "cached": step.cached,
        "missed": step.missed,
        "events": [{"kind": _kind(event), **asdict(event)} for event in step.events],
    }


def _show_steps(report: "Replay") -> None:
    steps = steps_to_list(report.steps, lambda step: bool(step.events))
    rows = [[step.number, step.without, step.tokens, gauge(step.tokens, report.window), _story(step)] for step in steps]
    say_table(["step", "without", "with Holdall", "window", "what happened"], rows)


def _show_conversations(reports: "Sequence[Replay]") -> None:
    rows = []
    for report in reports:
        peak_without = max((step.without for step in report.steps), default=0)
        peak = max((step.tokens for step in report.steps), default=0)
        figures = [percent(report.cost), percent(report.in_view, digits=1), _tally(report.steps)]
        rows.append([report.session, len(report.steps), peak_without, peak, *figures])
    say_table(["conversation", "steps", "peak without", "peak with", "bill", "in view", "moved out"], rows)


def _show_comparison(reports: "Sequence[Replay]", steps: "Sequence[ReplayedStep]") -> None:
    window = reports[0].window
    sizes = [step.tokens for step in steps]
    sizes_without = [step.without for step in steps]
    over = sum(size > window for size in sizes)
    over_without = sum(size > window for size in sizes_without)
    billed = sum(report.billed for report in reports)
    billed_without = sum(report.billed_without for report in reports)
    rows = [
        ["Largest request", max(sizes_without), max(sizes)],
        [f"Requests over {window:,}", over_without, over],
        ["Tokens sent", sum(sizes_without), sum(sizes)],
        ["Tokens billed, with a cache", round(billed_without), round(billed)],
    ]
    say_table(["", "no management", "Holdall"], rows)


def _show_findings(reports: "Sequence[Replay]", steps: "Sequence[ReplayedStep]") -> None:
    from holdall.inspection.billing import CACHED, OUTPUT, UNCACHED
    from holdall.inspection.visibility import Visibility

    share = sum(report.billed for report in reports) / sum(report.billed_without for report in reports)
    summaries = sum(report.summaries for report in reports)
    included = ""
    if summaries == 1:
        included = ", 1 summary included"
    elif summaries:
        included = f", {summaries:,} summaries included"
    say(f"Bill:       {share:.0%} of that with no management{included}")

    seen = sum((report.visibility for report in reports), Visibility())
    if seen.used:
        taken = f"{seen.used:,} names, numbers and lines"
        say(f"In view:    {seen.in_view:.1%} of the {taken} that replies took from results")
    else:
        say("In view:    no reply took a name, a number or a line from a result")
    if seen.lines_used:
        say(f"            {seen.lines_in_view:.1%} of the {counted(seen.lines_used, 'whole line')} among them")
    say(f"Moved out:  {_tally(steps)}")

    prices = f"A cached one is billed as {CACHED}, any other as {UNCACHED}, and a summary's output as {OUTPUT:g}."
    say(f"\nTokens are estimates. {prices}")
    unrecorded = max(report.calibration.unrecorded for report in reports)
    if unrecorded:
        say(f"Both bills include about {unrecorded:,} tokens a request that only the recording's usage shows.")


def _kind(event: Event) -> str:
    return "cut" if isinstance(event, HandedOff) else type(event).__name__.lower()


def _story(step: "ReplayedStep") -> str:
    return "; ".join(map(_describe, step.events))


def _describe(event: Event) -> str:
    match event:
        case Offloaded(tokens=None):
            return "offloaded an attachment"
        case Offloaded():
            return f"offloaded {event.tokens:,} tokens"
        case Cleared():
            return f"cleared {event.count:,}"
        case HandedOff():
            return f"cut {counted(event.count, 'message')}"
        case Notice():
            return event.text
    return "recalled earlier text"


def _tally(steps: "Sequence[ReplayedStep]") -> str:
    counts = Counter[str]()
    for step in steps:
        for event in step.events:
            counts[_kind(event)] += event.count if isinstance(event, Cleared | HandedOff) else 1
    moved = [f"{counts[kind]:,} {kind}" for kind in ("offloaded", "cleared", "cut") if counts[kind]]
    return ", ".join(moved) or "nothing"
