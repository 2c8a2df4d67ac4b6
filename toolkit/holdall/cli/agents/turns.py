"""What `run` and `chat` share: choosing a conversation, and following a turn from the thread that has the terminal."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from typing import cast

from holdall.concurrency import Scope, current
from holdall.context.engine import Driver
from holdall.errors import InvalidInput, NotFound, Pause
from holdall.events import Event
from holdall.history import Session
from holdall.messages import Usage
from holdall.runtime import Agent, Middleware, Result
from holdall.runtime.agent import Prompt
from holdall.runtime.run import Run
from holdall.workspace import Workspace

Show = Callable[[Event], None]
Ask = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class _Question(Event):
    """May this shell command run? It travels among the run's events."""

    command: str
    answer: Future[bool] = field(default_factory=Future)


class Turns(Middleware):
    """Brings an agent's events, and its questions from any thread, to the thread that has the terminal."""

    def __init__(self) -> None:
        self._earlier_usage = Usage()
        self._run: Run | None = None

    @property
    def usage(self) -> Usage:
        """Of all turns so far, finished or not."""
        if self._run is None:
            return self._earlier_usage
        return self._earlier_usage + self._run.usage

    @property
    def began(self) -> bool:
        return self._run is not None

    @property
    def steps(self) -> int:
        """Of the latest turn."""
        return self._run.steps if self._run else 0

    def spend(self, usage: Usage) -> None:
        """Count a model call that was made between turns."""
        self._earlier_usage += usage

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        if not run.parent:
            self._earlier_usage = self.usage
            self._run = run
        return proceed(run)

    def approve(self, command: str) -> bool:
        """Called in a tool's thread. It waits for `take` to get the answer."""
        assert self._run
        question = _Question(command)
        self._run.emit(question)
        scope = current.get() or Scope()
        return scope.result(question.answer)

    def take(self, agent: Agent, prompt: Prompt | None, session: str, show: Show, ask: Ask) -> Result:
        """Run one turn. Once a question is left open, so are those that follow it."""
        pause: Pause | None = None
        with closing(cast(Generator[Event, None, None], agent.stream(prompt, session))) as stream:
            while True:
                event = next(stream)
                if isinstance(event, Result):
                    return event
                if not isinstance(event, _Question):
                    show(event)
                elif pause:
                    event.answer.set_exception(Pause())
                else:
                    pause = _ask_and_answer(event, ask)


def _ask_and_answer(question: _Question, ask: Ask) -> Pause | None:
    """Ask, and pass the answer on. Return the pause if there was no answer."""
    try:
        question.answer.set_result(ask(question.command))
    except Pause as pause:
        question.answer.set_exception(pause)
        return pause
    return None


def latest(workspace: Workspace) -> str | None:
    """The conversation that was written last, apart from subagents' and plans'."""
    newest = workspace.conversations(limit=1)
    return newest[0].name if newest else None


def choose_session(workspace: Workspace, name: str | None, go_on: bool) -> str:
    """The name of the conversation to use. With `go_on` it must be stored already, and is by default the latest."""
    if not go_on:
        return workspace.session(name).name
    if name is None:
        name = latest(workspace)
    if name is None:
        raise NotFound(f"There is no conversation to go on with in {workspace.root.url}.")
    return _stored(workspace, name).name


def start_from(agent: Agent, session: str, source: str, show: Show) -> None:
    """Begin `session` with the handoff of `source`, written anew if `source` has gone on since its last."""
    if agent.workspace.session(session).exists():
        raise InvalidInput(f"--from starts a new conversation, and {session!r} has begun already.")

    old = agent.context(_stored(agent.workspace, source))
    with old.driven_by(Driver(emit=show)):
        handoff = old.view.handoff
        if not handoff or any(item.record.number > handoff.record.number for item in old.view.items):
            old.compact()
        if not old.view.handoff:
            raise InvalidInput(f"The conversation {source!r} is too short for a handoff. Go on with it with --session.")

    new = agent.context(session)
    with new.driven_by(Driver(emit=show)):
        new.start_from(source)


def _stored(workspace: Workspace, name: str) -> Session:
    session = workspace.session(name)
    if not session.exists():
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")
    return session
