"""`holdall chat`."""

import shlex
import sys

import click

from holdall.cli.agents.options import agent_options, build_agent, session_options
from holdall.cli.common import say
from holdall.errors import InvalidInput


@click.command()
@session_options
@agent_options
def chat(session: str | None, go_on: bool, source: str | None) -> None:
    """Talk with an agent. In the chat, /help lists the commands."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise InvalidInput("Chat needs a terminal. In a pipe or a script, use holdall run.")
    from holdall.cli.agents.turns import Turns, choose_session, start_from
    from holdall.cli.terminal.loop import Chat

    turns = Turns()
    agent = build_agent(approve=turns.approve, middleware=[turns])
    talk = Chat(agent, turns, choose_session(agent.workspace, session, go_on))
    if source:
        start_from(agent, talk.session, source, talk.screen.show)
    talk.loop()
    if agent.workspace.session(talk.session).exists():
        say(f"To go on, use --continue or --session {shlex.quote(talk.session)}")
