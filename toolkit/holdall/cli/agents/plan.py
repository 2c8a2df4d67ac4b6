"""`holdall plan`."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from holdall.cli.agents.options import agent_options, ask_to_run, build_agent
from holdall.cli.common import (
    json_option,
    literal,
    open_workspace,
    say,
    say_json,
    say_table,
    settings,
    workspace_option,
)
from holdall.errors import HoldallError

if TYPE_CHECKING:
    from holdall.messages import ToolCall
    from holdall.plans import PlanResult
    from holdall.runtime import Agent


@click.group()
@workspace_option
def plan() -> None:
    """Check, run and resume plans of phases and steps."""


@plan.command()
@click.argument("file")
@agent_options
def check(file: str) -> None:
    """Check a plan and that its inputs exist. It calls no model and no tool."""
    from holdall.plans import check_plan, load_plan
    from holdall.testing import ScriptedModel

    loaded, named = load_plan(file), (settings(for_agent=True) | click.get_current_context().meta).get("model")
    check_plan(loaded, build_agent(model=named or ScriptedModel([], window=10**9)))
    rows = [
        (phase.phase, step.step, ", ".join(f"{need.type} {need.label}".strip() for need in step.requires) or "-")
        for phase in loaded.phases
        for step in phase.steps
    ]
    say_table(("Phase", "Step", "Requires"), rows)
    say("The plan is in order, and no input is missing.", err=True)


@plan.command()
@click.argument("file")
@click.option("--name", help="Of the run. By default a new one.")
@json_option
@agent_options
def run(file: str, name: str | None, as_json: bool) -> None:
    """Run a plan, and print its last step's answer."""
    from holdall.plans import load_plan, run_plan

    def start(agent: "Agent") -> "PlanResult":
        loaded, chosen = load_plan(file), agent.workspace.session(name).name
        say(f"Run {chosen}", err=True)
        return run_plan(loaded, agent, chosen)

    _finish(start, as_json)


@plan.command()
@click.argument("name")
@click.option("--approve/--deny", default=None, help="Decide the calls that wait, which `status` shows.")
@json_option
@agent_options
def resume(name: str, approve: bool | None, as_json: bool) -> None:
    """Go on with a run that was killed, failed or paused."""
    from holdall.plans import resume_plan

    _finish(lambda agent: resume_plan(name, agent, approve=approve), as_json)


@plan.command()
@click.argument("name")
@json_option
@workspace_option
def status(name: str, as_json: bool) -> None:
    """Show where a run stands, and what each step was given."""
    from holdall.plans import progress

    state = progress(open_workspace(), name)
    steps = {
        step: "done" if step in state.artefacts else "begun" if step in state.consumed else "to do"
        for step in state.plan.names
    }
    if as_json:
        consumed = {step: [used.model_dump() for used in given] for step, given in state.consumed.items()}
        about = {"run": name, "position": state.position, "steps": steps, "artefacts": state.artefacts}
        say_json(about | {"consumed": consumed, "waiting": [*map(asdict, state.waiting)], "usage": asdict(state.usage)})
        return
    for step, stage in steps.items():
        say(f"{step}: {stage}  {state.artefacts.get(step, '')}".rstrip())
        for used in state.consumed.get(step, ()):
            size = f", {used.tokens:,} tokens" if used.tokens else ""
            say(literal(f"    {used.form.replace('_', ' '):9}{used.type} {used.id} ({used.why}{size})"))
    _show_waiting(state.waiting)


def _finish(work: Callable[["Agent"], "PlanResult"], as_json: bool) -> None:
    from holdall.cli.agents.turns import outcome, show_progress
    from holdall.runtime import Paused

    try:
        with redirect_stdout(sys.stderr):  # what a tool prints is not the answer
            result = work(build_agent(approve=_approve, on_event=show_progress))
    except (HoldallError, KeyboardInterrupt) as error:
        _show_waiting(error.calls if isinstance(error, Paused) else [], err=True)
        say(f"Error: {str(error) or 'Interrupted. Go on with `holdall plan resume`.'}", err=True)
        sys.exit(outcome(error)[1])
    if as_json:
        say_json(asdict(result))
    else:
        say(result.text)


def _approve(command: str) -> bool:
    from holdall.runtime.run import decision

    return told if isinstance(told := decision.get(), bool) else ask_to_run(command)


def _show_waiting(calls: "list[ToolCall]", err: bool = False) -> None:
    for call in calls:
        say(literal(f"Waits for resume --approve or --deny: {call.name}({call.arguments})"), err=err)
