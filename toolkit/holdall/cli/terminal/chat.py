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
    from holdall.cli.agents.reporting import DAMAGE_FOUND, DAMAGED, DamageWatch
    from holdall.cli.agents.turns import Turns, choose_session, start_from
    from holdall.cli.terminal.conversation import Conversation
    from holdall.cli.terminal.loop import talk

    turns = Turns()
    damage = DamageWatch()
    agent = build_agent(approve=turns.approve, middleware=[turns, damage], on_event=damage.on_event)
    conversation = Conversation(agent, choose_session(agent.workspace, session, go_on), turns, damage)
    if source:
        start_from(agent, conversation.name, source, conversation.show)
    talk(conversation)

    if agent.workspace.session(conversation.name).exists():
        say(f"To go on, use --continue or --session {shlex.quote(conversation.name)}")
    if damage.found:
        say(f"Error: {DAMAGE_FOUND}", err=True)
        sys.exit(DAMAGED.exit_code)
