"""`holdall plan`."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.agents.approval import ask_to_run
from holdall.cli.agents.options import agent_options, build_agent
from holdall.cli.common import json_option, literal, open_workspace, say, say_json, say_table, workspace_option
from holdall.errors import HoldallError, InvalidInput

if TYPE_CHECKING:
    from holdall.messages import ToolCall
    from holdall.plans import Plan, PlanResult, Progress
    from holdall.runtime import Agent

_ANY_WINDOW = 10**9
"""With no model named, `check` cannot know the window, and so finds nothing too large for it."""

_parameter_option = click.option(
    "--param", "given", multiple=True, metavar="NAME=VALUE", help="A value for a parameter of the plan. Repeatable."
)


@click.group()
@workspace_option
def plan() -> None:
    """Check, run and resume plans of phases and steps."""


@plan.command()
@click.argument("file")
@_parameter_option
@agent_options
def check(file: str, given: Sequence[str]) -> None:
    """Check a plan and that its inputs exist. It calls no model and no tool."""
    from holdall.plans import check_plan, load_plan
    from holdall.plans.loading import plan_for_run
    from holdall.testing import ScriptedModel

    loaded = load_plan(file)
    filled_in = plan_for_run(loaded, _parameters(given, loaded))
    check_plan(filled_in, build_agent(approve=_approve, default_model=ScriptedModel([], window=_ANY_WINDOW)))

    rows = []
    for phase in filled_in.phases:
        for step in phase.steps:
            needs = [f"{need.type} {need.label}".strip() for need in step.requires]
            rows.append((phase.phase, step.step, ", ".join(needs) or "-"))
    say_table(("Phase", "Step", "Requires"), rows)
    say("The plan is in order, and no input is missing.", err=True)


@plan.command()
@click.argument("file")
@click.option("--name", help="Of the run. By default a new one.")
@_parameter_option
@json_option
@agent_options
def run(file: str, name: str | None, given: Sequence[str], as_json: bool) -> None:
    """Run a plan, and print its last step's answer."""
    from holdall.plans import load_plan, run_plan

    def start(agent: "Agent") -> "PlanResult":
        loaded = load_plan(file)
        parameters = _parameters(given, loaded)
        run_name = agent.workspace.session(name).name
        say(f"Run {run_name}", err=True)
        return run_plan(loaded, agent, run_name, parameters=parameters)

    _carry_out(start, as_json)


@plan.command()
@click.argument("name")
@click.option("--approve/--deny", default=None, help="Decide the calls that wait, which `status` shows.")
@json_option
@agent_options
def resume(name: str, approve: bool | None, as_json: bool) -> None:
    """Go on with a run that was killed, failed or paused."""
    from holdall.plans import resume_plan

    _carry_out(lambda agent: resume_plan(name, agent, approve=approve), as_json)


@plan.command()
@click.argument("name")
@json_option
@workspace_option
def status(name: str, as_json: bool) -> None:
    """Show where a run stands, and what each step was given."""
    from holdall.plans import progress

    state = progress(open_workspace(), name)
    stages = {step: _stage(step, state) for step in state.plan.names}
    if as_json:
        say_json(
            {
                "run": name,
                "position": state.position,
                "steps": stages,
                "artefacts": state.artefacts,
                "consumed": {step: [used.model_dump() for used in given] for step, given in state.consumed.items()},
                "waiting": [asdict(call) for call in state.waiting],
                "usage": asdict(state.usage),
            }
        )
        return

    for step, stage in stages.items():
        say(f"{step}: {stage}  {state.artefacts.get(step, '')}".rstrip())
        for used in state.consumed.get(step, ()):
            form = used.form.replace("_", " ")
            size = f", {used.tokens:,} tokens" if used.tokens else ""
            say(literal(f"    {form:9}{used.type} {used.id} ({used.why}{size})"))
    _show_waiting(state.waiting)


def _parameters(given: Sequence[str], declaring: "Plan") -> dict[str, Any]:
    """A value is text, so that 007 stays 007. Where the plan's default is of another type, it is read as JSON."""
    values: dict[str, Any] = {}
    for option in given:
        name, sign, text = option.partition("=")
        if not sign:
            raise InvalidInput(f"--param takes NAME=VALUE, not {option!r:.80}.")
        if name in values:
            raise InvalidInput(f"--param gives {name} twice.")
        default = declaring.parameters.get(name)
        if default is None or isinstance(default, str):
            values[name] = text
            continue
        try:
            values[name] = json.loads(text)
        except ValueError:
            raise InvalidInput(f"{name} takes JSON, such as {json.dumps(default)}, not {text!r:.80}.") from None
    return values


def _carry_out(work: Callable[["Agent"], "PlanResult"], as_json: bool) -> None:
    """Do `work` with the command's agent, and print its result or exit as `holdall run` does."""
    from holdall.cli.agents import reporting
    from holdall.runtime import Paused

    progress = reporting.Progress()
    try:
        with redirect_stdout(sys.stderr):  # What a tool prints is not the answer.
            result = work(build_agent(approve=_approve, middleware=[progress], on_event=progress.print))
    except (HoldallError, KeyboardInterrupt) as error:
        if isinstance(error, Paused):
            _show_waiting(error.calls, err=True)
        problem = str(error) or "Interrupted. Go on with `holdall plan resume`."
        say(f"Error: {problem}", err=True)
        sys.exit(reporting.outcome_of(error).exit_code)

    if as_json:
        say_json(asdict(result))
    else:
        say(result.text)
    if progress.found:
        say(f"Error: {reporting.DAMAGE_FOUND}", err=True)
        sys.exit(reporting.DAMAGED.exit_code)


def _approve(command: str) -> bool:
    """What --approve or --deny said of this command, or else the user's answer now."""
    from holdall.runtime.run import decision

    decided = decision.get()
    if isinstance(decided, bool):
        return decided
    return ask_to_run(command)


def _stage(step: str, state: "Progress") -> str:
    if step in state.artefacts:
        return "done"
    if step in state.consumed:
        return "begun"
    return "to do"


def _show_waiting(calls: "list[ToolCall]", err: bool = False) -> None:
    for call in calls:
        say(literal(f"Waits for resume --approve or --deny: {call.name}({call.arguments})"), err=err)
