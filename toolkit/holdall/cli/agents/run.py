"""`holdall run`: one prompt, for pipes and scripts."""

import signal
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import click

from holdall.cli.agents.approval import ask_to_run
from holdall.cli.agents.options import agent_options, build_agent, session_options
from holdall.cli.common import counted, json_option, say, say_json
from holdall.errors import HoldallError, InvalidInput

if TYPE_CHECKING:
    from holdall.cli.agents.turns import Turns


@click.command()
@click.argument("prompt", nargs=-1)
@session_options
@click.option("--resume", is_flag=True, help="Go on with a run that stopped: --session's, or the latest.")
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on standard error.")
@agent_options
def run(
    prompt: tuple[str, ...],
    session: str | None,
    go_on: bool,
    source: str | None,
    resume: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run an agent on PROMPT and standard input. The answer goes to standard output, progress to standard error.

    Exit codes: 0 answered, 1 failed, 2 bad input or settings, 3 missing or wrong key, 4 try again later, 5 refused
    by the provider, 6 too large for the window, 7 stopped by a limit, 8 waiting for approval, 9 answered from a
    damaged conversation, 130 interrupted.
    """
    from holdall.cli.agents.attaching import message_with_input
    from holdall.cli.agents.reporting import ANSWERED, DAMAGE_FOUND, DAMAGED, Progress, note, outcome_of
    from holdall.cli.agents.turns import Turns, choose_session, start_from
    from holdall.runtime import Paused, RunStopped

    _treat_sigterm_as_ctrl_c()
    turns = Turns()
    progress = Progress(quiet)
    outcome = ANSWERED
    answer = ""
    problem = None
    waiting = []
    try:
        if resume and (prompt or source):
            raise InvalidInput("--resume takes no prompt and no --from. To add a message, use --continue.")
        with redirect_stdout(sys.stderr):  # What a tool prints is not the answer.
            agent = build_agent(approve=turns.approve, middleware=[turns, progress], on_event=progress.on_event)
            session = choose_session(agent.workspace, session, go_on or resume)
            message = None
            if not resume:
                message = message_with_input(" ".join(prompt), agent.context(session))
            if source:
                start_from(agent, session, source, progress.print)
            answer = turns.take(agent, message, session, progress.print, ask_to_run).text
        if progress.found:
            outcome = DAMAGED
            problem = DAMAGE_FOUND
    except (HoldallError, KeyboardInterrupt, click.Abort) as error:
        outcome = outcome_of(error)
        problem = _explain(error, can_resume=turns.began)
        if isinstance(error, RunStopped):
            answer = error.result.text
        if isinstance(error, Paused):
            waiting = [{"name": call.name, "arguments": call.arguments} for call in error.calls]
            problem += " Resume it on a terminal, or with --unattended."

    if as_json:
        say_json(
            {
                "status": outcome.status,
                "text": answer,
                "error": problem,
                "session": session,
                "steps": turns.steps,
                "usage": asdict(turns.usage),
                "waiting": waiting,
                "damage": progress.found,
            }
        )
    elif answer:
        say(answer.removesuffix("\n"))
    if problem:
        say(f"Error: {problem}", err=True)
    if turns.began and not quiet:
        note(" · ".join([*_totals(turns), f"session {session}"]), dim=True)
    sys.exit(outcome.exit_code)


def _treat_sigterm_as_ctrl_c() -> None:
    """Then a run that is told to end stores what it has finished."""
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(partial(signal.signal, signal.SIGTERM, earlier_handler))


def _explain(error: BaseException, *, can_resume: bool) -> str:
    if isinstance(error, HoldallError):
        return str(error)
    if can_resume:
        return "Interrupted. Go on with --resume."
    return "Interrupted."


def _totals(turns: "Turns") -> list[str]:
    from holdall.cli.agents.reporting import spending

    if not turns.steps:
        return []
    usage = turns.usage
    return [counted(turns.steps, "step"), counted(usage.input + usage.output, "token"), *spending(usage)]
