"""Chat's slash commands. Each is a function of the conversation and of the text that follows the command's name."""

import os
import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from holdall.cli.agents.attaching import attachment_from
from holdall.cli.agents.options import model_named
from holdall.cli.agents.reporting import DECISION, WARNING
from holdall.cli.common import counted
from holdall.cli.terminal.conversation import Conversation
from holdall.context.items import Item
from holdall.errors import InvalidInput, NotFound

_KEYS = "Enter sends, Alt-Enter starts a new line, Ctrl-C stops a turn, Ctrl-D leaves."
_KINDS_BY_ROLE = {"user": "your messages", "assistant": "replies and calls", "tool": "tool results"}
_NAME_COLUMNS = 24
_BAR_COLUMNS = 30
_SESSIONS_LISTED = 20
_HITS_SHOWN = 5
_HIT_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Command:
    run: Callable[[Conversation, str], None]
    takes: str
    does: str


def _retry(chat: Conversation, _: str) -> None:
    chat.context().undo_answer()
    chat.take_turn(None)


def _undo(chat: Conversation, number: str) -> None:
    try:
        turns = int(number or 1)
    except ValueError:
        raise InvalidInput("Give the number of messages to take back, as in /undo 2") from None
    chat.context().undo(turns)
    chat.screen.say(f"Took back {counted(turns, 'turn')}. What tools did is not undone.", DECISION)
    chat.recap()


def _resume(chat: Conversation, _: str) -> None:
    chat.take_turn(None)
    if not chat.turns.steps:
        chat.screen.say("The last turn is finished.")


def _attach(chat: Conversation, typed: str) -> None:
    if typed:
        chat.attachments += [attachment_from(path) for path in _paths(typed)]
    for attachment in chat.attachments:
        size = counted(len(attachment.data), "byte")
        chat.screen.say(f"{attachment.name} ({size}) goes with your next message.", DECISION)
    if not chat.attachments:
        chat.screen.say("Name a file, as in /attach report.pdf")


def _detach(chat: Conversation, _: str) -> None:
    chat.attachments = []
    chat.screen.say("Nothing is attached.")


def _paths(typed: str) -> list[Path]:
    """One path as it was typed, or several with quotes or backslashes, as a terminal pastes files dropped on it."""
    names = [typed.strip('"')]
    if os.name != "nt" and not os.path.exists(os.path.expanduser(typed)):
        with suppress(ValueError):
            names = shlex.split(typed)
    return [Path(os.path.expanduser(name)) for name in names]


def _sessions(chat: Conversation, wanted: str) -> None:
    if wanted:
        _switch(chat, _stored_name(chat, wanted))
        return
    listed = chat.agent.workspace.conversations(limit=_SESSIONS_LISTED)
    for number, overview in enumerate(listed, 1):
        day = overview.updated.partition("T")[0]
        style = "bold" if overview.name == chat.name else ""
        row = f"{number}.".ljust(4) + _row(overview.name, f"{day}  {overview.title}")
        chat.screen.say(row, style, one_line=True)
    if listed:
        chat.screen.say("/sessions with a name or number goes on with that one.", "dim")
    else:
        chat.screen.say("No conversation is stored yet.")


def _stored_name(chat: Conversation, wanted: str) -> str:
    """The conversation of that name, or else of that number in the list."""
    workspace = chat.agent.workspace
    if workspace.session(wanted).exists():
        return wanted
    for number, overview in enumerate(workspace.conversations(limit=_SESSIONS_LISTED), 1):
        if str(number) == wanted:
            return overview.name
    raise NotFound(f"There is no conversation {wanted!r}. /sessions lists them.")


def _new(chat: Conversation, name: str) -> None:
    session = chat.agent.workspace.session(name or None)
    if session.exists():
        raise InvalidInput(f"There is a conversation named {name!r} already. /sessions goes on with it.")
    _switch(chat, session.name)


def _switch(chat: Conversation, name: str) -> None:
    chat.agent.context(name)  # If it cannot be opened, the chat stays where it is.
    chat.name = name
    chat.screen.say(f"Conversation {name}.", "dim")
    chat.recap()


def _model(chat: Conversation, name: str) -> None:
    if name:
        agent = replace(chat.agent, model=model_named(name))
        agent.context(chat.name)  # If this fails, the old model stays.
        chat.agent = agent
    chat.screen.say(f"The model is {chat.agent.model.name}, with a window of {chat.context().window:,} tokens.")


def _skills(chat: Conversation, _: str) -> None:
    skills = chat.agent.workspace.skills
    found = skills.list(manual=True)
    for skill in found:
        chat.screen.say(_row(f"/{skill.name}", skill.description), one_line=True)
    if not found:
        chat.screen.say("No skills. Put a folder with a SKILL.md in skills/, and it is used at once.")
    for problem in skills.problems():
        if problem.skipped:
            chat.screen.say(str(problem), WARNING)


def _memory(chat: Conversation, fact: str) -> None:
    memory = chat.agent.workspace.memory
    if not fact:
        chat.screen.say(memory.read().strip() or "Memory is empty. Add to it with /memory FACT.")
    elif memory.add(fact, session=chat.name, verbatim=True):
        chat.screen.say(f"Saved in {memory.path}.", DECISION)
    else:
        chat.screen.say("Already in memory.", DECISION)


def _context(chat: Conversation, _: str) -> None:
    context = chat.context()
    sizes = Counter[str]()
    for item in context.view.items:
        sizes[_kind_of(item)] += round(item.size.tokens)

    def show(kind: str, size: int, block: str = "█") -> None:
        bar = block * round(_BAR_COLUMNS * size / context.window)
        chat.screen.say(f"{kind:<30}{size:>9,}  {bar}", one_line=True)

    show("prompt, skills, memory, tools", context.tokens - sizes.total())
    for kind, size in sizes.items():
        show(kind, size)
    show("free", max(context.window - context.tokens, 0), "░")
    handoffs = context.view.state.handoffs
    after = f", after {counted(handoffs, 'handoff')}" if handoffs else ""
    chat.screen.say(f"Estimated tokens{after}.", "dim")


def _kind_of(item: Item) -> str:
    if item.is_cleared:
        return "pointers to cleared text"
    if item.original.synthetic:
        return "handoff and notes"
    return _KINDS_BY_ROLE.get(item.original.role, "system messages")


def _compact(chat: Conversation, focus: str) -> None:
    with chat.holding() as context, chat.screen.working():
        if context.view.pending:
            raise InvalidInput("The last turn has calls without results. /resume it, or send a message, first.")
        handoffs_before = context.view.state.handoffs
        context.compact(focus)
        if context.view.state.handoffs == handoffs_before:
            chat.screen.say("There is nothing to compact yet.")


def _pin(chat: Conversation, note: str) -> None:
    if note:
        with chat.holding() as context:
            context.pin(note)
    pins = _numbered_pins(chat)
    chat.screen.say("Pinned:" if pins else "Nothing is pinned.")
    for number, pin in pins.items():
        chat.screen.say(f"{number}. {pin}")


def _unpin(chat: Conversation, number: str) -> None:
    with chat.holding() as context:
        note = _numbered_pins(chat).get(number)
        if not note:
            raise InvalidInput("Give the number of a pin, as /pin lists them.")
        context.unpin(note)
    _pin(chat, "")


def _numbered_pins(chat: Conversation) -> dict[str, str]:
    return {str(number): pin for number, pin in enumerate(chat.context().view.state.pins, 1)}


def _search(chat: Conversation, query: str) -> None:
    if not query:
        raise InvalidInput("Give some words, as in /search march invoice")
    with chat.screen.working():
        hits = chat.agent.workspace.search(query, _HITS_SHOWN)
    for hit in hits:
        excerpt = hit.excerpt(query, _HIT_CHARACTERS)
        chat.screen.space()
        chat.screen.say(excerpt.heading, "cyan")
        chat.screen.say(excerpt.text.strip())
    if not hits:
        chat.screen.say("No hits.")


def _help(chat: Conversation, _: str) -> None:
    for name, command in COMMANDS.items():
        chat.screen.say(_row(f"/{name} {command.takes}", command.does))
    chat.screen.say(_row("/SKILL [REQUEST]", "Start a skill by its name."))
    chat.screen.space()
    chat.screen.say(_KEYS, "dim")


def _quit(chat: Conversation, _: str) -> None:
    raise EOFError  # As Ctrl-D does.


def _row(name: str, about: str) -> str:
    return f"{name:<{_NAME_COLUMNS}} {about}"


COMMANDS = {
    "help": Command(_help, "", "List the commands and keys."),
    "retry": Command(_retry, "", "Get a new answer to your last message."),
    "undo": Command(_undo, "[NUMBER]", "Take back your last message, or several, with the answers."),
    "resume": Command(_resume, "", "Go on with a turn that was stopped."),
    "attach": Command(_attach, "[FILE]", "Send a file with your next message."),
    "detach": Command(_detach, "", "Drop the files that wait to be sent."),
    "sessions": Command(_sessions, "[NAME]", "List the conversations, or go on with one."),
    "new": Command(_new, "[NAME]", "Start another conversation."),
    "model": Command(_model, "[PROVIDER:NAME]", "Show the model, or go on with another."),
    "skills": Command(_skills, "", "List the skills."),
    "memory": Command(_memory, "[FACT]", "Show memory, or add a fact to it."),
    "context": Command(_context, "", "Show what fills the window."),
    "compact": Command(_compact, "[FOCUS]", "Replace the conversation so far by a handoff."),
    "pin": Command(_pin, "[NOTE]", "List the pins, or keep a note in view word for word."),
    "unpin": Command(_unpin, "NUMBER", "Remove a pin."),
    "search": Command(_search, "WORDS", "Search history, results, memory, files and skills."),
    "quit": Command(_quit, "", "Leave. The conversation is stored."),
}
