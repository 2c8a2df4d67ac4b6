"""Conversations whose loop belongs to another framework. This translates its messages and errors for an `Exchange`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from holdall.concurrency import WIND_DOWN_SECONDS
from holdall.context import Context, Exchange, Policy
from holdall.context.engine import Driver
from holdall.context.open_contexts import OpenContexts
from holdall.context.results import as_result
from holdall.context.streams import INTERRUPTED
from holdall.context.window import Window
from holdall.errors import Conflict, InvalidRequest, Overflow, StorageError
from holdall.events import Event, Retrying
from holdall.integrations.frameworks.mirror import Mirror, is_system, made_whole, results_at_end
from holdall.integrations.frameworks.originals import Dialect, HostMessage, Translator
from holdall.integrations.frameworks.values import whole_result
from holdall.messages import Message, ToolCall, Usage, sendable
from holdall.models.failures import from_exception
from holdall.models.quirks import blames_reasoning
from holdall.request import Request, ToolSpec
from holdall.storage import Location
from holdall.workspace import SHARED, User, Workspace, as_workspace

OPEN_CONVERSATIONS = 128
"""Kept in memory. Any other is read from its files on next use."""
_OVERFLOWS = {"ContextOverflowError", "ModelContextWindowExceededError"}

Ask = Callable[[str], Sequence[Any]]
"""Sends one text to the framework's model, and returns the reply in the framework's form."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HostCall:
    """A model call as the framework would make it."""

    messages: Sequence[Any]
    instructions: str
    tools: Sequence[ToolSpec] = ()
    """The framework's own."""
    always: Collection[str] = ()
    """The names of those that must never go on a menu, such as a tool that ends the run."""
    ask: Ask | None = None
    window: int | None = None
    step: str | None = None
    """Stays the same when the framework repeats this call, if it has such an id."""


@dataclass(frozen=True, slots=True)
class FittedCall:
    """What to send in its place."""

    system: str
    """To add after the framework's instructions."""
    messages: list[Any]
    tools: Collection[str]
    """The names of the tools to describe, both the framework's and the built-in ones."""
    may_think: bool
    """False while a turn goes on without its reasoning, which Anthropic accepts only if thinking is off."""


class FrameworkAdapter:
    """
    Args:
        workspace: A `Workspace`, or its location.
        window: The model's window in tokens. By default what the framework knows, or a careful guess.
        policy: What stays in view, and when the rest leaves.
        exclude_tools: Names of built-in tools to leave out.
        on_event: Told of each context decision, in a worker thread if the caller is async.
        user: Whose conversations these are, or a function that tells it from the framework's context of a run.
    """

    dialect: Dialect

    def __init__(
        self,
        workspace: "Workspace | Location | None" = None,
        *,
        window: int | None = None,
        policy: Policy | None = None,
        exclude_tools: Collection[str] = (),
        on_event: Callable[[Event], object] | None = None,
        user: User | Callable[[Any], User] | None = None,
    ) -> None:
        self.workspace = as_workspace(workspace)
        self._user = user
        self._window = window
        self._options: dict[str, Any] = {"policy": policy, "exclude_tools": exclude_tools, "on_event": on_event}
        self._open = OpenContexts[Conversation](OPEN_CONVERSATIONS)
        any_user = self.workspace.user_name or SHARED
        self.specs = {tool.name: tool.spec for tool in Context(self.workspace, user=any_user, **self._options).tools}
        """The built-in tools."""

    def conversation(self, session: str, user: User | None = None, parent: str | None = None) -> "Conversation":
        def open_anew() -> Conversation:
            workspace = self.workspace.for_user(user)
            context = Context(workspace, workspace.session(session, parent=parent), self._window, **self._options)
            return Conversation(context, self.dialect, has_given_window=self._window is not None)

        return self._open.get((user, session), open_anew)

    def user_of(self, run_context: Any) -> User | None:
        return self._user(run_context) if callable(self._user) else self._user


class Conversation:
    """Its methods read and write files, so async callers run them in a thread.

    A tool's result is stored when the framework's list brings it, since the program may still mask or replace it on
    the way there. Until then it waits here. If the run ends first, for whatever reason, `finish` stores it.
    """

    def __init__(self, context: Context, dialect: Dialect, *, has_given_window: bool) -> None:
        self.context = context
        self._dialect = dialect
        self._translator = Translator(dialect)
        self._summariser = _HostModel(dialect)
        self._exchange = Exchange(context, Driver(summariser=self._summariser))
        self._has_given_window = has_given_window
        self._hosts_window: int | None = None
        self._mirror: tuple[Window, Mirror] | None = None
        self._returned: dict[str, Callable[[], HostMessage]] = {}  # Most are never needed, so they are read late.
        self._lock = threading.RLock()

    @contextmanager
    def holding(self, messages: Sequence[Any] = ()) -> Iterator[None]:
        """Be the only writer. If storage is down, the results at the end of `messages` wait for the next write."""
        is_held = False
        try:
            with self._exchange:
                is_held = True
                yield
        except StorageError as error:
            if not is_held and not isinstance(error, Conflict):
                self.finish_after_failure(messages)
            raise

    def prepare(self, call: HostCall) -> FittedCall:
        context = self.context
        opening = list(takewhile(is_system, self._dialect.read(call.messages)))
        instructions = sendable("\n\n".join([call.instructions, *(entry.message.text for entry in opening)])).strip()
        # The same size again must not undo what overflows have taught.
        if call.window and not self._has_given_window and call.window != self._hosts_window:
            self._hosts_window = call.window
            context.set_window(call.window)
        context.set_instructions(instructions)
        context.set_tools(call.tools, call.always)
        self._summariser.ask = call.ask

        self._take(call)
        request = self._exchange.prepare()
        items = context.view.items
        messages = [self._translator.to_send(item) for item in items]
        return FittedCall(
            system="\n\n".join(request.system).replace(instructions, "", 1).strip(),
            messages=[*(self._dialect.load(entry.original()) for entry in opening), *messages],
            tools={spec.name for spec in request.tools},
            may_think=not self._translator.turn_has_lost_reasoning(items),
        )

    def replied(self, messages: Sequence[Any], usage: Usage | None = None) -> None:
        """`usage` is for a framework whose messages do not carry it."""
        entries = list(self._dialect.read(messages))
        if usage:
            entries = [replace(entry, message=replace(entry.message, usage=usage)) for entry in entries]
        with self._mirrored() as mirror:
            mirror.add(entries)

    def should_retry(self, error: BaseException) -> bool:
        """Whether to prepare and send again, after whatever the framework raised."""
        cause = from_exception("The model", "", error)
        if not isinstance(cause, Overflow) and _is_framework_overflow(error):
            cause = Overflow(str(error))
        is_about_reasoning = isinstance(cause, InvalidRequest) and blames_reasoning(str(cause))
        if is_about_reasoning and self._translator.drop_reasoning(self.context.view.items):
            self.context.emit(Retrying(str(cause)))
            return True
        return self._exchange.should_retry(cause)

    def returned(self, call_id: str, message: Any, whole: Message | None = None) -> None:
        """Take note of a result in the framework's form, and of its `whole` if that form is less. This does no I/O."""
        self._returned[call_id] = lambda: replace(next(self._dialect.read([message])), whole=whole)

    def whole_result(self, call: ToolCall, value: object) -> Message:
        """A value that is not plain, written whole. If a generator is interrupted, what it has given is kept."""
        pieces: list[str] = []

        def so_far() -> HostMessage:
            message = as_result(call, "".join(pieces) + INTERRUPTED, is_error=True)
            return HostMessage(message, original=dict, whole=message)  # The framework has no form of it.

        self._returned[call.id] = so_far
        result = whole_result(call, value, pieces)
        self.forget(call.id)
        return result

    def forget(self, call_id: str) -> None:
        """Undo `returned`."""
        self._returned.pop(call_id, None)

    @property
    def waiting(self) -> Collection[str]:
        """The ids of the calls whose results have been returned, but not stored."""
        return set(self._returned)

    def finish(self, messages: Sequence[Any] = ()) -> None:
        """Store the results that a run ended on, which no model call has brought. `messages` is its list, if known."""
        with self._lock:
            if self._returned and not self.context.view.pending:  # Another process may have stored the calls.
                self.context.refresh()
            pending = [call.id for call in self.context.view.pending]
            results = self._returned_results()
            # Each result may come with a message of the user's, and one more message may say why the run ended.
            last = messages[-2 * len(pending) - 1 :] if pending else ()
            for call_id, listed in results_at_end(list(self._dialect.read(last))).items():
                results[call_id] = made_whole(listed, results.get(call_id, listed))
            if entries := [results[call_id] for call_id in pending if call_id in results]:
                with self._mirrored() as mirror:
                    mirror.add(entries, ends_run=True)
            for call_id in results:
                self.forget(call_id)

    def finish_after_failure(self, messages: Sequence[Any] = ()) -> None:
        """The run's own error is the one to raise. What cannot be written now is stored with the next write."""
        with suppress(StorageError):
            self.finish(messages)

    def _returned_results(self) -> dict[str, HostMessage]:
        return {call.id: self._returned[call.id]() for call in self.context.view.pending if call.id in self._returned}

    def _take(self, call: HostCall) -> None:
        """Store what is new in the framework's list."""
        if not self.context.view.pending:  # This is a new turn, and others may have written since the last one.
            self.context.refresh()
        try:
            with self._mirrored() as mirror:
                mirror.take(call.messages, call.step, self._returned_results())
        except Conflict:  # Another process has served a part of this run.
            with self._mirrored() as mirror:
                mirror.take(call.messages, call.step, self._returned_results())
        self._returned.clear()

    @contextmanager
    def _mirrored(self) -> Iterator[Mirror]:
        """The mirror is read anew whenever the window was, and after a failure, when it may hold too much."""
        with self._lock:
            if self._mirror and self._mirror[0] is self.context.view:
                mirror = self._mirror[1]
            else:
                self.context.flush()
                mirror = Mirror(self._exchange, self._dialect)
            self._mirror = None
            yield mirror
            self._mirror = (self.context.view, mirror)


async def with_time_to_finish(call: Awaitable[Any], has_begun: Callable[[], bool] = lambda: True) -> Any:
    """Await a tool that runs in a thread. Once it has begun, cancelling cannot stop it, so it gets a moment to end."""
    task = asyncio.ensure_future(call)
    # Once the caller has left, nobody reads the outcome, and asyncio would log that.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        deadline = time.monotonic() + WIND_DOWN_SECONDS
        while has_begun() and not task.done() and time.monotonic() < deadline:
            with suppress(asyncio.CancelledError):  # Frameworks cancel a task once for each layer that they unwind.
                await asyncio.wait([task], timeout=deadline - time.monotonic())
        raise
    finally:
        task.cancel()


@dataclass(slots=True)
class _HostModel:
    """The framework's model, as the writer of summaries."""

    dialect: Dialect
    ask: Ask | None = None
    name: str = "The model"

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        assert self.ask
        try:
            return next(self.dialect.read(self.ask(request.messages[-1].text))).message
        except Exception as error:
            raise from_exception(self.name, "", error) from error


def _is_framework_overflow(error: BaseException | None) -> bool:
    """Frameworks have errors of their own for this. They are known by name, so that none has to be imported."""
    while error is not None:
        if not _OVERFLOWS.isdisjoint(kind.__name__ for kind in type(error).__mro__):
            return True
        error = error.__cause__
    return False
