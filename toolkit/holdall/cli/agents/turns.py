"""What `run`, `chat` and `plan` share: choosing a conversation, following a turn, and telling how it goes and ends."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import click

from holdall import errors, events
from holdall.cli.common import brief, counted, printable
from holdall.concurrency import Scope, current
from holdall.context.engine import Driver
from holdall.context.items import arguments_of
from holdall.errors import InvalidInput, NotFound, Pause
from holdall.history import Session
from holdall.messages import ToolCall, Usage
from holdall.runtime import Agent, Middleware, Paused, Result, RunStopped
from holdall.runtime.agent import Prompt
from holdall.runtime.run import Run
from holdall.workspace import Workspace

_FAILURES: list[tuple[tuple[type[BaseException], ...], str, int]] = [
    ((InvalidInput, errors.MissingExtra, NotFound), "invalid", 2),
    ((errors.AuthError,), "auth", 3),
    ((errors.Unavailable, errors.Conflict), "unavailable", 4),
    ((errors.ModelError,), "refused", 5),
    ((errors.ContextTooLarge,), "too_large", 6),
    ((KeyboardInterrupt, click.Abort), "interrupted", 130),
]


@dataclass(frozen=True, slots=True)
class _Question(events.Event):
    command: str
    answer: Future[bool] = field(default_factory=Future)


class Turns(Middleware):
    """Brings an agent's events, and its questions from any thread, to the thread that has the terminal."""

    def __init__(self) -> None:
        self.earlier = Usage()
        self._run: Run | None = None

    @property
    def usage(self) -> Usage:
        """Of all turns so far, finished or not."""
        return self.earlier + self._run.usage if self._run else self.earlier

    @property
    def began(self) -> bool:
        return self._run is not None

    @property
    def steps(self) -> int:
        return self._run.steps if self._run else 0

    def around_run(self, run: Run, proceed: Callable[[Run], Result]) -> Result:
        if not run.parent:
            self.earlier, self._run = self.usage, run
        return proceed(run)

    def approve(self, command: str) -> bool:
        assert self._run
        self._run.emit(question := _Question(command))
        return (current.get() or Scope()).result(question.answer)

    def take(
        self,
        agent: Agent,
        prompt: Prompt | None,
        session: str,
        show: Callable[[events.Event], object],
        ask: Callable[[str], bool],
    ) -> Result:
        """Run one turn. Once a question is left open, so are those that follow it."""
        paused = False
        stream: Any = agent.stream(prompt, session)
        with closing(stream):
            while not isinstance(event := next(stream), Result):
                if not isinstance(event, _Question):
                    show(event)
                    continue
                try:
                    if paused:
                        raise Pause
                    event.answer.set_result(ask(event.command))
                except Pause as pause:
                    paused = True
                    event.answer.set_exception(pause)
        return event


def latest(workspace: Workspace) -> str | None:
    """The conversation that was written last, apart from subagents' and plans'."""
    newest = workspace.conversations(limit=1)
    return newest[0].name if newest else None


def choose_session(workspace: Workspace, name: str | None, go_on: bool) -> str:
    if go_on and name is None and (name := latest(workspace)) is None:
        raise NotFound(f"There is no conversation to go on with in {workspace.root.url}.")
    return _stored(workspace, name).name if go_on else workspace.session(name).name


def _stored(workspace: Workspace, name: str | None) -> Session:
    if not (session := workspace.session(name)).exists():
        raise NotFound(f"There is no conversation named {name!r}. `holdall sessions list` shows those there are.")
    return session


def start_from(agent: Agent, session: str, source: str, show: Callable[[events.Event], object]) -> None:
    """Begin `session` with the handoff of `source`, written anew if `source` has gone on since its last."""
    if agent.workspace.session(session).exists():
        raise InvalidInput(f"--from starts a new conversation, and {session!r} has begun already.")
    context = agent.context(_stored(agent.workspace, source))
    with context.driven_by(Driver(emit=show)):
        view = context.view
        if not view.handoff or any(item.record.number > view.handoff.record.number for item in view.items):
            context.compact()
        if not context.view.handoff:
            raise InvalidInput(f"The conversation {source!r} is too short for a handoff. Go on with it with --session.")
    context = agent.context(session)
    with context.driven_by(Driver(emit=show)):
        context.start_from(source)


def describe(event: events.Event) -> tuple[str, str] | None:
    """An event's line and its colour, if it is worth a line."""
    match event:
        case events.ToolCalled(call):
            return f"● {call.name} {_arguments(call)}".rstrip(), "cyan"
        case events.ToolReturned(call, result) if result.is_error:
            return f"  {call.name}: {brief(result.text, 200)}", "red"
        case events.ToolReturned(call, result) if call.name == "remember":
            return f"  {brief(result.text, 200)}", "magenta"
        case events.Offloaded(path, tokens):
            return f"  Offloaded {f'{tokens:,} tokens' if tokens else 'a long result'} to {path}", "magenta"
        case events.Cleared(count, tokens):
            return f"  Cleared {counted(count, 'old result')} ({tokens:,} tokens), kept in the history", "magenta"
        case events.HandedOff(count, _, path):
            return f"  Replaced {counted(count, 'message')} by the handoff {path}", "magenta"
        case events.Recalled(paths):
            return f"  Recalled {counted(len(paths), 'passage')} from earlier", "magenta"
        case events.Retrying(reason, wait):
            return f"  Trying again{f' in {wait:.0f} s' * (wait >= 1)}: {brief(reason, 200)}", "yellow"
        case events.Notice(text, warning):
            return f"  {brief(text, 1000)}", "yellow" if warning else "magenta"
    return None


def show_progress(event: events.Event, quiet: bool = False) -> None:
    if (line := describe(event)) and (not quiet or line[1] == "yellow"):
        note(line[0], fg=line[1])


def note(text: str, **style: Any) -> None:
    click.secho(printable(text), **style, err=True, color=False if os.environ.get("NO_COLOR") else None)


def outcome(error: BaseException) -> tuple[str, int]:
    """The status and the exit code of a run that ended so."""
    if isinstance(error, RunStopped):
        return error.reason, 8 if isinstance(error, Paused) else 7
    return next(((status, code) for kinds, status, code in _FAILURES if isinstance(error, kinds)), ("failed", 1))


def spending(usage: Usage) -> list[str]:
    cached = [f"{usage.cached / usage.input:.0%} cached"] if usage.input else []
    return cached + ([] if usage.cost is None else [f"${usage.cost:,.{2 if usage.cost >= 1 else 4}f}"])


def _arguments(call: ToolCall) -> str:
    given = arguments_of(call)
    shown = (f"{key}=" * bool(place) + brief(str(value), 60) for place, (key, value) in enumerate(given.items()))
    return brief(" ".join(shown), 160)
