"""The agent, and the ways to run it."""

import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, TypedDict, Unpack

from holdall.concurrency import WIND_DOWN_SECONDS, Scope, current, in_this_thread, in_thread
from holdall.context import Context
from holdall.errors import InvalidInput
from holdall.events import Event
from holdall.history import Session
from holdall.messages import Media, Message, user
from holdall.request import Model
from holdall.runtime.contexts import AgentContexts
from holdall.runtime.loop import AgentLoop, instructions_for
from holdall.runtime.output import Output
from holdall.runtime.result import Result
from holdall.runtime.run import Approve, Run
from holdall.runtime.settings import Instructions, Settings
from holdall.runtime.subagents import tools_for
from holdall.workspace import User

Prompt = str | Media | Message | Sequence[str | Media]
"""What the user says: text, a file, or several of those."""
SessionName = str | Session
"""A conversation, or its name."""
_Start = Callable[[Callable[[Event], object] | None], Result]
"""Does one run. It takes the function that gets the run's stream of events, if anyone listens."""


class RunOptions(TypedDict, total=False):
    """What any way of running an agent takes, for that run alone."""

    user: User | None
    """Whose memory, files and conversations the run works on."""
    deps: Any
    """Any object, for tools and middleware to find as `current_run().deps`. It is never stored."""
    instructions: Instructions
    """Added after the agent's own."""
    model: str | Model | None
    """Used in place of the agent's."""
    approve: Approve
    """Decides the calls that wait for approval, when a run resumes."""


@dataclass(eq=False)
class Agent(Settings):
    """A model with tools and a workspace. Any number of runs may use it at once, each on its own conversation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_type is not None:
            Output(self.output_type)  # This refuses a type that has no schema now, and not at the first run.
        self._contexts = AgentContexts(tools_for)

    def run(self, prompt: Prompt, session: SessionName | None = None, **options: Unpack[RunOptions]) -> Result:
        """Work until the model answers. `session` names the conversation to start or go on with."""
        return _run_here(self._starter(_messages(prompt), session, options))

    def resume(self, session: SessionName, **options: Unpack[RunOptions]) -> Result:
        """Go on after a crash, a limit or a pause."""
        return _run_here(self._starter([], session, options))

    def retry(self, session: SessionName, **options: Unpack[RunOptions]) -> Result:
        """Give a new answer to the user's last message. The history keeps the old one."""
        return _run_here(self._starter([], session, options, retry=True))

    async def arun(self, prompt: Prompt, session: SessionName | None = None, **options: Unpack[RunOptions]) -> Result:
        """`run` for async code. Async tools run on the caller's loop. Cancelling stops the run and its subagents."""
        return await in_thread(partial(self._starter(_messages(prompt), session, options), None))

    async def aresume(self, session: SessionName, **options: Unpack[RunOptions]) -> Result:
        """`resume` for async code."""
        return await in_thread(partial(self._starter([], session, options), None))

    async def aretry(self, session: SessionName, **options: Unpack[RunOptions]) -> Result:
        """`retry` for async code."""
        return await in_thread(partial(self._starter([], session, options, retry=True), None))

    def stream(
        self, prompt: Prompt | None, session: SessionName | None = None, **options: Unpack[RunOptions]
    ) -> Iterator[Event]:
        """Events as they happen, and last the `Result`. No prompt resumes. Closing the iterator stops the run."""
        messages = [] if prompt is None else _messages(prompt)
        return _events(self._starter(messages, session, options))

    def astream(
        self, prompt: Prompt | None, session: SessionName | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Event]:
        """`stream` for async code."""
        messages = [] if prompt is None else _messages(prompt)
        scope = Scope(parent=current.get())
        events = _async_events(self._starter(messages, session, options), scope)
        # After a `break`, asyncio closes the generator only some time later. The next run must find this one cancelled.
        weakref.finalize(events, scope.cancel)
        return events

    def context(self, session: SessionName | None = None, *, user: User | None = None) -> Context:
        """A conversation's engine, with this agent's settings: to pin, set state, undo or compact."""
        context = self._contexts.open(self.frozen(workspace=self.workspace.for_user(user)), session)
        if not context.claim.is_in_use:
            context.refresh()
        return context

    def cancel(self, session: str, *, user: User | None = None) -> bool:
        """Stop the run on this conversation, in whichever process it is. Return False if there is none."""
        return self.workspace.for_user(user).session(session).ask_to_stop()

    def _starter(
        self, messages: list[Message], session: SessionName | None, options: RunOptions, *, retry: bool = False
    ) -> _Start:
        """Take the settings now, in the caller's thread. All that touches storage waits for the start."""
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"A run takes {', '.join(RunOptions.__annotations__)}, and not {', '.join(unknown)}.")
        settings = self.frozen()
        if model := options.get("model"):
            settings = settings.frozen(model=model, window=None)
        if more := options.get("instructions"):
            settings = settings.frozen(instructions=partial(_joined, settings.instructions, more))

        def start(stream: Callable[[Event], object] | None) -> Result:
            for_user = settings.frozen(workspace=settings.workspace.for_user(options.get("user")))
            context = self._contexts.open(for_user, session)
            run = Run(
                agent=for_user,
                context=context,
                messages=messages,
                deps=options.get("deps"),
                approve=options.get("approve"),
                stream=stream,
            )
            return AgentLoop(for_user, run).start(retry=retry)

        return start


def _joined(first: Instructions, second: Instructions, run: Run) -> str:
    return f"{instructions_for(run, first)}\n\n{instructions_for(run, second)}".strip()


def _run_here(start: _Start) -> Result:
    return in_this_thread(partial(start, None))


def _events(start: _Start) -> Iterator[Event]:
    events: SimpleQueue[Event | None] = SimpleQueue()
    scope = Scope(parent=current.get())
    run = scope.start(partial(start, events.put))
    run.add_done_callback(lambda _: events.put(None))
    try:
        yield from iter(events.get, None)
        yield run.result()
    finally:
        scope.cancel()
        wait([run], WIND_DOWN_SECONDS)


async def _async_events(start: _Start, scope: Scope) -> AsyncIterator[Event]:
    import asyncio

    events: asyncio.Queue[Event | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(event: Event) -> None:
        loop.call_soon_threadsafe(events.put_nowait, event)

    run = asyncio.ensure_future(in_thread(partial(start, put), scope))
    run.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        yield run.result()
    finally:
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)


def _messages(prompt: Prompt) -> list[Message]:
    if isinstance(prompt, Message):
        return [prompt]
    content = [prompt] if isinstance(prompt, str | Media) else prompt
    if not (isinstance(content, Sequence) and all(isinstance(piece, str | Media) for piece in content)):
        raise InvalidInput(f"A prompt is text, a Media, or a list of those, not {prompt!r:.80}.")
    if not any(isinstance(piece, Media) or piece.strip() for piece in content):
        raise InvalidInput("The prompt is empty. To go on with a conversation, use resume.")
    return [user(*content)]
