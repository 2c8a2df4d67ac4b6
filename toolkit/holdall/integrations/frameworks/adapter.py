"""Conversations whose loop belongs to another framework. This translates its messages and errors for an `Exchange`."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from holdall.context import Context, Exchange, Policy
from holdall.context.engine import Driver
from holdall.context.open_contexts import OpenContexts
from holdall.context.window import Window
from holdall.errors import Conflict, Overflow, StorageError
from holdall.events import Event
from holdall.integrations.frameworks.mirror import Mirror, is_system
from holdall.integrations.frameworks.originals import Dialect, Translator
from holdall.messages import Message, Usage, sendable
from holdall.models.failures import from_exception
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
    """Its methods read and write files, so async callers run them in a thread."""

    def __init__(self, context: Context, dialect: Dialect, *, has_given_window: bool) -> None:
        self.context = context
        self._dialect = dialect
        self._translator = Translator(dialect)
        self._summariser = _HostModel(dialect)
        self._exchange = Exchange(context, Driver(summariser=self._summariser))
        self._has_given_window = has_given_window
        self._hosts_window: int | None = None
        self._mirror: tuple[Window, Mirror] | None = None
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
                with suppress(StorageError):
                    self.finish(messages)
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
        return FittedCall(
            system="\n\n".join(request.system).replace(instructions, "", 1).strip(),
            messages=[
                *(self._dialect.load(entry.original()) for entry in opening),
                *map(self._translator.to_send, context.view.items),
            ],
            tools={spec.name for spec in request.tools},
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
        return self._exchange.should_retry(cause)

    def finish(self, messages: Sequence[Any]) -> None:
        """Store the results that a run ended on, which no model call has brought."""
        pending = {call.id for call in self.context.view.pending}
        if not pending:
            return
        last = list(self._dialect.read(messages[-len(pending) :]))
        results = list(takewhile(lambda entry: entry.message.role != "assistant", reversed(last)))
        with self._mirrored() as mirror:
            mirror.add([entry for entry in reversed(results) if entry.message.call_id in pending])

    def _take(self, call: HostCall) -> None:
        """Store what is new in the framework's list."""
        if not self.context.view.pending:  # This is a new turn, and others may have written since the last one.
            self.context.refresh()
        try:
            with self._mirrored() as mirror:
                mirror.take(call.messages, call.step)
        except Conflict:  # Another process has served a part of this run.
            with self._mirrored() as mirror:
                mirror.take(call.messages, call.step)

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
