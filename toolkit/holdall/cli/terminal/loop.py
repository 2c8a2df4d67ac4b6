"""A conversation in the terminal, and its slash commands."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches

from holdall.cli.agents.options import model_named
from holdall.cli.agents.turns import Turns, spending
from holdall.cli.common import counted
from holdall.cli.terminal.input import prompt_session
from holdall.cli.terminal.screen import Screen
from holdall.context import Context
from holdall.context.engine import Driver
from holdall.errors import HoldallError, InvalidInput, ModelError
from holdall.events import Event, Replied
from holdall.messages import Message, Usage
from holdall.request import Model, Request
from holdall.runtime import Agent, RunStopped

_COMMAND = re.compile(r"/([\w:-]*)(?:\s+(.*))?", re.DOTALL)  # a path such as /files/a.md is a message
_KEYS = "Enter sends, Alt-Enter starts a new line, Ctrl-C stops a turn, Ctrl-D leaves."
_KINDS = {"user": "your messages", "assistant": "replies and calls", "tool": "tool results"}


class Chat:
    """Each `do_` method is a command, and its docstring is its help: what it takes, two spaces, what it does."""

    def __init__(self, agent: Agent, turns: Turns, session: str) -> None:
        self.agent, self.turns, self.session = agent, turns, session
        self.screen = Screen(self._status)
        self._own: dict[str, Callable[[str], None]] = {
            name[3:]: getattr(self, name) for name in vars(Chat) if name.startswith("do_")
        }
        self._tokens = self._window = 0

    def loop(self) -> None:
        screen, workspace = self.screen, self.agent.workspace
        screen.say(f"Holdall in {workspace.root.url}", "bold")
        screen.say(f"Conversation {self.session}. /help lists the commands and keys.", "dim")
        self._recap()
        prompt = prompt_session(workspace, self.session, self._menu, self._status)
        while True:
            try:
                screen.space()
                self._answer(prompt.prompt())
            except KeyboardInterrupt:
                if not prompt.default_buffer.text:
                    screen.say("Ctrl-D or /quit leaves.", "dim")
            except EOFError:
                return

    def _answer(self, line: str) -> None:
        if not line.strip():
            return
        self.screen.say()
        try:
            try:
                self._dispatch(line)
            finally:
                self._context()
        except KeyboardInterrupt:
            self.screen.say("Stopped. All is kept but an unfinished reply. Type on, or /resume.", "yellow")
        except HoldallError as error:
            self.screen.say(str(error), "red")
            if isinstance(error, RunStopped | ModelError):
                self.screen.say("/resume goes on from there.", "dim")

    def _dispatch(self, line: str) -> None:
        if not (found := _COMMAND.fullmatch(line.rstrip())):
            return self._turn(line)
        name, rest = {"": "help", "exit": "quit"}.get(found[1], found[1].lower()), found[2] or ""
        if name in self._own:
            return self._own[name](rest)
        if name not in (known := [*map(str.lower, self._menu())]):
            near = "".join(f" Did you mean /{other}?" for other in get_close_matches(name, known, 1))
            raise InvalidInput(f"There is no command or skill /{name}.{near} To send it as text, start with a space.")
        return self._turn(self.agent.workspace.skills.prompt(name, rest))

    def _turn(self, prompt: str | None) -> None:
        with self.screen.working():
            self.turns.take(self.agent, prompt, self.session, self._show, self.screen.ask)

    def _show(self, event: Event) -> None:
        if isinstance(event, Replied):
            self._tokens, self._window = event.tokens, event.window
        self.screen.show(event)

    def _context(self) -> Context:
        context = self.agent.context(self.session)
        self._tokens, self._window = context.tokens, context.window
        return context

    @contextmanager
    def _holding(self) -> Iterator[Context]:
        context = self._context()
        with context.driven_by(Driver(emit=self._show, complete=self._complete)):
            yield context

    def _complete(self, model: Model, request: Request) -> Message:
        reply = model.complete(request)
        self.turns.earlier += reply.usage or Usage()
        return reply

    def _status(self) -> str:
        window = f"{self._tokens:,} of {self._window:,} tokens ({self._tokens / self._window:.0%})"
        return " · ".join([self.agent.model.name, window, *spending(self.turns.usage)])

    def _menu(self) -> dict[str, str]:
        own = {name: (command.__doc__ or "").rpartition("  ")[2] for name, command in self._own.items()}
        skills = self.agent.workspace.skills.list(manual=True)
        return own | {skill.name: skill.description for skill in skills if skill.name.lower() not in own}

    def _recap(self) -> None:
        """Where a stored conversation stands."""
        items = [item for item in self._context().view.items if item.record.message]
        if asked := [item for item in items if item.is_from_user]:
            self.screen.space()
            self.screen.say(f"> {' '.join(asked[-1].original.text[:1000].split())}", "bold", one_line=True)
            if (last := items[-1].original).role == "assistant":
                self.screen.markdown(last.text)
            if last.role != "assistant" or last.calls or last.truncated:
                self.screen.say("That turn did not finish. /resume goes on with it.", "yellow")

    def do_help(self, _: str) -> None:
        """List the commands and keys."""
        for name, command in self._own.items():
            takes, _, does = (command.__doc__ or "").rpartition("  ")
            self.screen.say(f"{f'/{name} {takes}':<24}{does}")
        self.screen.say(f"{'/SKILL [REQUEST]':<24}Start a skill by its name.")
        self.screen.space()
        self.screen.say(_KEYS, "dim")

    def do_model(self, name: str) -> None:
        """[PROVIDER:NAME]  Show the model, or go on with another."""
        if name:
            agent = replace(self.agent, model=model_named(name))
            agent.context(self.session)  # if this fails, the old model stays
            self.agent = agent
        self.screen.say(f"The model is {self.agent.model.name}, with a window of {self._context().window:,} tokens.")

    def do_skills(self, _: str) -> None:
        """List the skills."""
        skills = self.agent.workspace.skills
        for skill in (found := skills.list(manual=True)):
            self.screen.say(f"{f'/{skill.name}':<23} {skill.description}", one_line=True)
        if not found:
            self.screen.say("No skills. Put a folder with a SKILL.md in skills/, and it is used at once.")
        for problem in skills.problems():
            if problem.skipped:
                self.screen.say(str(problem), "yellow")

    def do_memory(self, fact: str) -> None:
        """[FACT]  Show memory, or add a fact to it."""
        memory = self.agent.workspace.memory
        if fact:
            added = memory.add(fact, session=self.session, verbatim=True)
            self.screen.say(f"Saved in {memory.path}." if added else "Already in memory.", "magenta")
        else:
            self.screen.say(memory.read().strip() or "Memory is empty. Add to it with /memory FACT.")

    def do_context(self, _: str) -> None:
        """Show what fills the window."""
        context, sizes = self._context(), Counter[str]()
        for item in (view := context.view).items:
            kind = "handoff and notes" if item.original.synthetic else _KINDS.get(item.original.role, "system messages")
            sizes["pointers to cleared text" if item.is_cleared else kind] += round(item.size.tokens)
        total, window = context.tokens, context.window
        rows = {"prompt, skills, memory, tools": total - sizes.total(), **sizes, "free": max(window - total, 0)}
        for kind, size in rows.items():
            bar = ("░" if kind == "free" else "█") * round(30 * size / window)
            self.screen.say(f"{kind:<30}{size:>9,}  {bar}", one_line=True)
        after = f", after {counted(view.state.handoffs, 'handoff')}" * bool(view.state.handoffs)
        self.screen.say(f"Estimated tokens{after}.", "dim")

    def do_compact(self, focus: str) -> None:
        """[FOCUS]  Replace the conversation so far by a handoff."""
        with self._holding() as context, self.screen.working():
            if context.view.pending:
                raise InvalidInput("The last turn has calls without results. /resume it, or send a message, first.")
            before = context.view.state.handoffs
            context.compact(focus)
            if context.view.state.handoffs == before:
                self.screen.say("There is nothing to compact yet.")

    def do_pin(self, note: str) -> None:
        """[NOTE]  List the pins, or keep a note in view word for word."""
        with self._holding() as context:
            if note:
                context.pin(note)
            pins = [f"{number}. {pin}" for number, pin in enumerate(context.view.state.pins, 1)]
        self.screen.say("\n".join(["Pinned:", *pins]) if pins else "Nothing is pinned.")

    def do_unpin(self, number: str) -> None:
        """NUMBER  Remove a pin."""
        with self._holding() as context:
            if not (note := {str(n): pin for n, pin in enumerate(context.view.state.pins, 1)}.get(number)):
                raise InvalidInput("Give the number of a pin, as /pin lists them.")
            context.unpin(note)
        self.do_pin("")

    def do_search(self, query: str) -> None:
        """WORDS  Search history, results, memory, files and skills."""
        if not query:
            raise InvalidInput("Give some words, as in /search march invoice")
        with self.screen.working():
            hits = self.agent.workspace.search(query, 5)
        for hit in (hit.excerpt(query, 300) for hit in hits):
            self.screen.space()
            self.screen.say(hit.heading, "cyan")
            self.screen.say(hit.text.strip())
        if not hits:
            self.screen.say("No hits.")

    def do_resume(self, _: str) -> None:
        """Go on with a turn that was stopped."""
        self._turn(None)
        if not self.turns.steps:
            self.screen.say("The last turn is finished.")

    def do_new(self, name: str) -> None:
        """[NAME]  Start another conversation."""
        if (session := self.agent.workspace.session(name or None)).exists():
            raise InvalidInput(f"There is a conversation named {name!r} already.")
        self.session = session.name
        self.screen.say(f"Conversation {self.session}.", "dim")

    def do_quit(self, _: str) -> None:
        """Leave. The conversation is stored."""
        raise EOFError
