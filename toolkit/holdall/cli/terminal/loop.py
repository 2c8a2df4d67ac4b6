"""Chat's loop: read a line, and run it as a command, a skill or a message."""

import re
from difflib import get_close_matches

from holdall.cli.agents.reporting import FAILURE, WARNING
from holdall.cli.terminal.commands import COMMANDS
from holdall.cli.terminal.conversation import Conversation
from holdall.cli.terminal.input import prompt_session
from holdall.errors import HoldallError, InvalidInput, ModelError
from holdall.runtime import RunStopped

# A path such as /files/a.md does not match, and so is sent as a message.
_COMMAND = re.compile(r"/(?P<name>[\w:-]*)(?:\s+(?P<rest>.*))?", re.DOTALL)
_OTHER_NAMES = {"": "help", "exit": "quit"}


def talk(chat: Conversation) -> None:
    """Go on until the user leaves."""
    screen = chat.screen
    workspace = chat.agent.workspace
    screen.say(f"Holdall in {workspace.root.url}", "bold")
    screen.say(f"Conversation {chat.name}. /help lists the commands and keys.", "dim")
    chat.recap()
    prompt = prompt_session(workspace, chat.name, lambda: _menu(chat), chat.status)
    while True:
        try:
            screen.space()
            line = prompt.prompt()
            if line.strip():
                _answer(chat, line)
        except KeyboardInterrupt:
            if not prompt.default_buffer.text:
                screen.say("Ctrl-D or /quit leaves.", "dim")
        except EOFError:
            return


def _answer(chat: Conversation, line: str) -> None:
    screen = chat.screen
    screen.say()
    try:
        try:
            _dispatch(chat, line)
        finally:
            chat.context()  # For the status line.
    except KeyboardInterrupt:
        screen.say("Stopped. All is kept but an unfinished reply. Type on, or /resume.", WARNING)
    except HoldallError as error:
        screen.say(str(error), FAILURE)
        if isinstance(error, RunStopped | ModelError):
            screen.say("/resume goes on from there.", "dim")


def _dispatch(chat: Conversation, line: str) -> None:
    typed = _COMMAND.fullmatch(line.rstrip())
    if not typed:
        chat.send(line)
        return
    name = typed["name"].lower()
    name = _OTHER_NAMES.get(name, name)
    rest = typed["rest"] or ""
    if name in COMMANDS:
        COMMANDS[name].run(chat, rest)
        return

    known = [other.lower() for other in _menu(chat)]
    if name not in known:
        near = get_close_matches(name, known, 1)
        hint = f" Did you mean /{near[0]}?" if near else ""
        raise InvalidInput(f"There is no command or skill /{name}.{hint} To send it as text, start with a space.")
    chat.send(chat.agent.workspace.skills.prompt(name, rest))


def _menu(chat: Conversation) -> dict[str, str]:
    """What each command and skill does, by name. A command hides a skill of the same name."""
    menu = {name: command.does for name, command in COMMANDS.items()}
    for skill in chat.agent.workspace.skills.list(manual=True):
        if skill.name.lower() not in COMMANDS:
            menu[skill.name] = skill.description
    return menu
