"""`holdall learn`."""

from typing import TYPE_CHECKING

import click

from holdall.cli.agents.options import model_named
from holdall.cli.common import (
    COUNT,
    brief,
    can_ask,
    command_line,
    config_option,
    counted,
    open_workspace,
    say,
    settings,
    workspace_option,
)
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.learning import Learnt
    from holdall.messages import Usage


@click.command()
@click.option("-m", "--model", envvar="HOLDALL_MODEL", metavar="PROVIDER:NAME", help="By default HOLDALL_MODEL.")
@click.option("--window", envvar="HOLDALL_WINDOW", **COUNT, help="Tokens. By default HOLDALL_WINDOW, or as known.")
@click.option("--again", is_flag=True, help="Also read the conversations that were learnt from.")
@click.option("--dry-run", is_flag=True, help="Only say what it would cost.")
@click.option("-y", "--yes", is_flag=True, help="Start without asking.")
@config_option
@workspace_option
def learn(model: str | None, window: int | None, again: bool, dry_run: bool, yes: bool) -> None:
    """Propose facts and skills from past conversations. Nothing changes until `memory review` accepts it."""
    from holdall.context import Policy
    from holdall.learning import Learner

    file = settings(for_agent=True)
    model = model or file.get("model")
    if not model:
        raise InvalidInput("Name a model as provider:name, with --model, HOLDALL_MODEL or `model` in holdall.toml.")
    policy = file.get("policy") or Policy()
    window = window or file.get("window")
    learner = Learner(open_workspace(), model_named(model), window=window, budget=policy.memory, again=again)

    estimate = learner.estimate()
    if not estimate.requests:
        say("There is nothing new to learn from.")
        return
    work = f"{counted(estimate.conversations, 'conversation')} in {counted(estimate.requests, 'request')}"
    say(f"{model} will read {work}: about {_price(estimate.usage)}.")
    if dry_run:
        return
    if not yes and can_ask():
        click.confirm("Go on?", default=True, abort=True, err=True)

    def show_progress(learnt: "Learnt") -> None:
        say(f"{learnt.requests} of {estimate.requests} read, {counted(len(learnt.proposals), 'proposal')}", err=True)

    learnt = learner.run(show_progress)
    for dropped in learnt.dropped:
        say(f"Dropped: {brief(dropped.text, 60)} ({brief(dropped.why, 120)})", err=True)
    if learnt.usage.input:
        say(f"Used {_price(learnt.usage)}.")
    if learnt.proposals:
        say(f"{counted(len(learnt.proposals), 'proposal')} to review: {command_line()} memory review")
    else:
        say("Nothing to propose.")


def _price(usage: "Usage") -> str:
    tokens = f"{usage.input + usage.output:,} tokens"
    if usage.cost is None:
        return f"{tokens}, at a price that is not known"
    return f"{tokens}, ${max(usage.cost, 0.01):,.2f}"
