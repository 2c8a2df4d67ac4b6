"""Conversations whose loop belongs to another framework: what its adapter calls at each step."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

from holdall.context import Context, Policy
from holdall.context.window import Window
from holdall.errors import Conflict, ContextTooLarge, Overflow
from holdall.events import Event, Retrying
from holdall.integrations.frameworks.mirror import Mirror, is_system
from holdall.integrations.frameworks.originals import Dialect
from holdall.messages import Message, Usage, sendable
from holdall.models.failures import from_exception
from holdall.request import Request, ToolSpec
from holdall.runtime.asking import SHRINKS
from holdall.storage import Location
from holdall.workspace import Workspace, as_workspace

OPEN_CONVERSATIONS = 128
"""Kept in memory. Any other is read from its files on next use."""
_OVERFLOWS = {"ContextOverflowError", "ModelContextWindowExceededError"}

Ask = Callable[[str], Sequence[Any]]
"""Sends one text to the framework's model, and returns the reply in the framework's form."""


class Hosted:
    """
    Args:
        workspace: A `Workspace`, or its location.
        window: The model's window in tokens. By default what the framework knows, or a careful guess.
        exclude_tools: Names of built-in tools to leave out.
        on_event: Told of each context decision, in a worker thread if the caller is async.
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
    ) -> None:
        self.workspace = as_workspace(workspace)
        context = partial(
            Context, self.workspace, window=window, policy=policy, exclude_tools=exclude_tools, on_event=on_event
        )
        self.specs = {tool.name: tool.spec for tool in context().tools}
        self._open = lru_cache(OPEN_CONVERSATIONS)(lambda name: Conversation(context(name), self.dialect, window))
        self._opening = threading.Lock()

    def conversation(self, session: str) -> "Conversation":
        with self._opening:
            return self._open(session)


class Conversation:
    """Its methods read and write files, so async callers run them in a thread."""

    def __init__(self, context: Context, dialect: Dialect, window: int | None) -> None:
        self.context, self.dialect = context, dialect
        self._given, self._known = window, window
        self._trusted = context.window  # to go back to when shrinking does not help: it then says nothing
        self._mirror: tuple[Window, Mirror] | None = None
        self._lock = threading.RLock()
        self._narrator = _Narrator(dialect, context)
        context.policy = replace(context.policy, summariser=context.policy.summariser or self._narrator)

    def prepare(
        self,
        messages: Sequence[Any],
        instructions: str,
        tools: Sequence[ToolSpec],
        ask: Ask,
        window: int | None,
        step: str | None = None,
    ) -> tuple[str, list[Any]]:
        """What to add to the framework's instructions, and the messages to send in place of its own."""
        context, dialect = self.context, self.dialect
        opening = list(takewhile(is_system, dialect.read(messages)))
        instructions = sendable("\n\n".join([instructions, *(entry.message.text for entry in opening)])).strip()
        with self._lock:
            if window and not self._given and window != self._known:  # else keep what overflows have taught
                context.window = self._known = self._trusted = window
            context.set_prompt(instructions, tools)
            if not context.view.pending:  # a new turn: others may have written since the last one
                context.refresh()
            try:
                with self._mirrored() as mirror:
                    mirror.take(messages, step)
            except Conflict:  # another process has served a part of this run
                with self._mirrored() as mirror:
                    mirror.take(messages, step)
            self._narrator.ask = ask
            try:
                request = context.prepare()
            except ContextTooLarge:
                context.window = self._trusted
                raise
            system = "\n\n".join(request.system).replace(instructions, "", 1).strip()
            sent = [dialect.load(entry.original()) for entry in opening]
            return system, sent + [dialect.to_send(item) for item in context.view.items]

    def replied(self, messages: Sequence[Any], usage: Usage | None = None) -> None:
        """`usage` is for a framework whose messages do not carry it."""
        listed = self.dialect.read(messages)
        with self._mirrored() as mirror:
            mirror.add(e._replace(message=replace(e.message, usage=usage)) if usage else e for e in listed)
            self._trusted = self.context.window

    def finish(self, messages: Sequence[Any]) -> None:
        """Store the results that a run ended on, which no model call has brought."""
        with self._mirrored() as mirror:
            if pending := {call.id for call in self.context.view.pending}:
                last = list(self.dialect.read(messages[-len(self.context.view.pending) :]))
                results = takewhile(lambda entry: entry.message.role != "assistant", reversed(last))
                mirror.add([entry for entry in results if entry.message.call_id in pending][::-1])

    def shrinks(self, error: BaseException, attempt: int) -> bool:
        """Whether `error` is an overflow after which a smaller request is worth sending. Attempts count from 1."""
        found = from_exception("The model", "", error)
        if not isinstance(found, Overflow) and _OVERFLOWS & {kind.__name__ for kind in type(error).__mro__}:
            found = Overflow(str(error))
        if not isinstance(found, Overflow):
            return error.__cause__ is not None and self.shrinks(error.__cause__, attempt)
        if attempt > SHRINKS:
            self.context.window = self._trusted
            return False
        self.context.overflowed(found)
        self.context.emit(Retrying(str(found)))
        return True

    @contextmanager
    def _mirrored(self) -> Iterator[Mirror]:
        """The mirror is read anew whenever the window was, and after a failure: it may hold what was not stored."""
        with self._lock:
            self.context.flush()
            view = self.context.view
            mirror = self._mirror[1] if self._mirror and self._mirror[0] is view else Mirror(self.context, self.dialect)
            self._mirror = None
            yield mirror
            self._mirror = self.context.view, mirror


@dataclass(slots=True)
class _Narrator:
    """The framework's model, as the writer of handoffs."""

    dialect: Dialect
    context: Context
    ask: Ask | None = None
    name: str = "The model"

    @property
    def window(self) -> int:
        return self.context.window

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        assert self.ask
        try:
            return next(self.dialect.read(self.ask(request.messages[-1].text))).message
        except Exception as error:
            raise from_exception(self.name, "", error) from error
