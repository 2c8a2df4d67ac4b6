"""What a chat is at any moment: an agent, the conversation that it is in, and the screen."""

from collections.abc import Iterator
from contextlib import contextmanager

from holdall.cli.agents.reporting import WARNING, DamageWatch, spending
from holdall.cli.agents.turns import Turns
from holdall.cli.terminal.screen import Screen
from holdall.context import Context
from holdall.context.engine import Driver
from holdall.errors import Conflict
from holdall.events import Event, Replied
from holdall.messages import Media, Message, Usage
from holdall.request import Model, Request
from holdall.runtime import Agent
from holdall.runtime.agent import Prompt

_RECAP_CHARACTERS = 1000


class Conversation:
    def __init__(self, agent: Agent, name: str, turns: Turns, damage: DamageWatch) -> None:
        self.agent = agent
        self.name = name
        self.turns = turns
        self.screen = Screen(self.status)
        self.attachments: list[Media] = []
        """They go with the next message."""
        self._damage = damage
        self._tokens = 0
        self._window = 0
        damage.show = lambda line: self.screen.say(line.text, line.colour)

    def send(self, text: str) -> None:
        attachments = self.attachments
        self.attachments = []
        try:
            self.take_turn([text, *attachments])
        except Conflict:  # Nothing was stored, so the files still wait for a message.
            self.attachments = attachments
            raise

    def take_turn(self, prompt: Prompt | None) -> None:
        """With no prompt, go on with the last turn."""
        with self.screen.working():
            self.turns.take(self.agent, prompt, self.name, self.show, self.screen.ask)

    def show(self, event: Event) -> None:
        if isinstance(event, Replied):
            self._tokens = event.tokens
            self._window = event.window
        self._damage.on_event(event)
        self.screen.show(event)

    def context(self) -> Context:
        """The conversation as it is stored now. This also brings the status line up to date."""
        context = self.agent.context(self.name)
        self._tokens = context.tokens
        self._window = context.window
        return context

    @contextmanager
    def holding(self) -> Iterator[Context]:
        """Be the conversation's only writer between turns, with its events shown and its summaries paid for."""
        context = self.context()
        with context.driven_by(Driver(emit=self.show, complete=self._complete)):
            yield context

    def status(self) -> str:
        facts = [self.agent.model.name]
        if self._window:
            facts.append(f"{self._tokens:,} of {self._window:,} tokens ({self._tokens / self._window:.0%})")
        facts += spending(self.turns.usage)
        if self.attachments:
            facts.append(f"{len(self.attachments)} attached")
        return " · ".join(facts)

    def recap(self) -> None:
        """Show where a stored conversation stands: the last question, and its answer."""
        items = [item for item in self.context().view.items if item.record.message]
        questions = [item.original for item in items if item.is_from_user]
        if not questions:
            return
        question = " ".join(questions[-1].text[:_RECAP_CHARACTERS].split())
        self.screen.space()
        self.screen.say(f"> {question}", "bold", one_line=True)

        last = items[-1].original
        if last.role == "assistant":
            self.screen.markdown(last.text)
        if last.role != "assistant" or last.calls or last.truncated:
            self.screen.say("That turn did not finish. /resume goes on with it.", WARNING)

    def _complete(self, model: Model, request: Request) -> Message:
        reply = model.complete(request)
        self.turns.spend(reply.usage or Usage())
        return reply
