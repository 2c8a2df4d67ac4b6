"""The agent: its settings, and the ways to run it."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, wait
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

from holdall.concurrency import Scope, current, in_this_thread, in_thread
from holdall.context import Context, Policy
from holdall.errors import InvalidInput
from holdall.events import Event
from holdall.messages import Media, Message, user
from holdall.models import resolve
from holdall.request import Model
from holdall.runtime.middleware import Approve, Middleware
from holdall.runtime.output import Output
from holdall.runtime.result import Result
from holdall.runtime.run import Run
from holdall.runtime.subagents import Subagent, check_shared, task_tool
from holdall.storage import Location
from holdall.tools import Tool, tool
from holdall.tools.function import Function
from holdall.workspace import Workspace, as_workspace

Prompt = str | Media | Message | Sequence[str | Media]
_OPEN_CONVERSATIONS = 32


class _Model:
    """Takes a model or its name, and gives a model."""

    def __get__(self, agent: "Agent | None", _: object) -> Model:
        if agent is None:
            raise AttributeError  # the field has no default
        return agent._model

    def __set__(self, agent: "Agent", model: str | Model) -> None:
        agent._model = resolve(model)


class _Workspace:
    """Takes a workspace or its location, and gives a workspace."""

    def __get__(self, agent: "Agent | None", _: object) -> Workspace:
        return agent._workspace if agent else None  # type: ignore[return-value]

    def __set__(self, agent: "Agent", place: "Workspace | Location | None") -> None:
        agent._workspace = as_workspace(place)


@dataclass(eq=False)
class Agent:
    """Holds no conversation itself: any number of runs may use it at once, each on its own session."""

    model: _Model = _Model()
    workspace: _Workspace = _Workspace()
    _: KW_ONLY
    tools: Sequence[Tool | Function] = ()
    instructions: str = ""
    window: int | None = None
    """Overrides the model's known window."""
    policy: Policy = field(default_factory=Policy)
    middleware: Sequence[Middleware] = ()
    exclude_tools: Collection[str] = ()
    """Names of built-in tools to leave out."""
    output_type: Any = None
    """A type that pydantic can validate. The answer is then `Result.output`."""
    on_event: Callable[[Event], object] | None = None
    subagents: Sequence[Subagent] = ()
    executor: Executor | None = None
    """Runs the subagents. By default they run in threads."""
    max_steps: int | None = None
    max_tokens: int | None = None
    """Input and output of one run, with its subagents."""
    max_repeats: int | None = 10
    """The same call with the same result this often in a row stops the run."""
    max_retries: int = 6
    """After throttling or an outage."""
    max_parallel: int = 16
    """Calls of one reply that run at once, subagents included."""
    max_subagents: int = 200
    """Started in one run."""
    max_depth: int = 1
    """Levels of subagents. 0 leaves out the `task` tool."""

    def __post_init__(self) -> None:
        self._model: Model
        self._workspace: Workspace
        if self.max_parallel < 1:
            raise InvalidInput(f"max_parallel is at least 1, not {self.max_parallel}.")
        check_shared(self)
        self.output = None if self.output_type is None else Output(self.output_type)
        self._contexts = WeakValueDictionary[str, Context]()  # all in use: two of one conversation would conflict
        self._recent = deque[Context](maxlen=_OPEN_CONVERSATIONS)
        vars(self).pop("_all_tools", None)

    def __setattr__(self, name: str, value: object) -> None:
        """A changed setting holds from the next run on, also in conversations that are open."""
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__ and "_contexts" in vars(self):
            self.__post_init__()

    def __reduce__(self) -> tuple[Callable[[], "Agent"], tuple[()]]:
        return partial(type(self), **{f.name: getattr(self, f.name) for f in fields(self)}), ()

    def run(self, prompt: Prompt, session: str | None = None) -> Result:
        """Work until the model answers. `session` names the conversation to start or go on with."""
        return in_this_thread(partial(self._run, _messages(prompt), session))

    def resume(self, session: str, *, approve: Approve = None) -> Result:
        """Go on after a crash, a limit or a pause. `approve` decides the calls that wait for approval."""
        return in_this_thread(partial(self._run, [], session, approve))

    async def arun(self, prompt: Prompt, session: str | None = None) -> Result:
        """Async tools run on the caller's loop. Cancelling stops the run and its subagents."""
        return await in_thread(partial(self._run, _messages(prompt), session))

    async def aresume(self, session: str, *, approve: Approve = None) -> Result:
        return await in_thread(partial(self._run, [], session, approve))

    def stream(self, prompt: Prompt | None, session: str | None = None, *, approve: Approve = None) -> Iterator[Event]:
        """Events as they happen, and last the `Result`. No prompt resumes. Closing the iterator stops the run."""
        events: SimpleQueue[Event | None] = SimpleQueue()
        scope = Scope(parent=current.get())
        run = scope.start(partial(self._run, [] if prompt is None else _messages(prompt), session, approve, events.put))
        run.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
            yield run.result()
        finally:
            scope.cancel()
            wait([run])

    async def astream(
        self, prompt: Prompt | None, session: str | None = None, *, approve: Approve = None
    ) -> AsyncIterator[Event]:
        import asyncio

        events: asyncio.Queue[Event | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(event: Event) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        messages = [] if prompt is None else _messages(prompt)
        run = asyncio.ensure_future(in_thread(partial(self._run, messages, session, approve, put)))
        run.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            yield run.result()
        finally:
            run.cancel()
            await asyncio.gather(run, return_exceptions=True)

    def context(self, session: str | None = None) -> Context:
        """A conversation's engine, with this agent's settings: to pin, set state or compact between runs."""
        if not (context := self._contexts.get(session or "")):
            context = Context(
                self.workspace, session, self.window, model=self.model, tools=self._all_tools,
                exclude_tools=self.exclude_tools, instructions=self.instructions, policy=self.policy,
                on_event=self.on_event,
            )  # fmt: skip
            context = self._contexts.setdefault(context.session.name, context)
        context.refresh()
        self._recent.append(context)
        return context

    @property
    def delegates(self) -> bool:
        """Whether the built-in `task` tool is offered."""
        return self.max_depth > 0 and "task" not in {*self.exclude_tools, *(tool(made).name for made in self.tools)}

    @cached_property
    def _all_tools(self) -> list[Tool]:
        own = [tool(function) for function in self.tools]
        named = {made.name: made for made in own}
        if twice := {made.name for made in own if made.function != named[made.name].function}:
            raise InvalidInput(f"Two tools are named {', '.join(twice)}. Rename one with tool(function, name=...).")
        return [*([task_tool(self)] if self.delegates else []), *own, *([self.output.tool] if self.output else [])]

    def _run(
        self,
        messages: list[Message],
        session: str | None,
        approve: Approve = None,
        stream: Callable[[Event], object] | None = None,
    ) -> Result:
        return Run(self, session, messages, approve=approve, stream=stream).start()


def _messages(prompt: Prompt) -> list[Message]:
    if isinstance(prompt, Message):
        return [prompt]
    content = [prompt] if isinstance(prompt, str | Media) else prompt
    if not (isinstance(content, Sequence) and all(isinstance(piece, str | Media) for piece in content)):
        raise InvalidInput(f"A prompt is text, a Media, or a list of those, not {prompt!r:.80}.")
    if not any(isinstance(piece, Media) or piece.strip() for piece in content):
        raise InvalidInput("The prompt is empty. To go on with a conversation, use resume.")
    return [user(*content)]
