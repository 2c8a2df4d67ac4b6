"""The engine: add messages, and get a request that fits."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from holdall.context.capacity import Capacity
from holdall.context.claim import Claim
from holdall.context.composer import Composer
from holdall.context.fitter import Fitter
from holdall.context.intake import Intake
from holdall.context.journal import Journal
from holdall.context.meter import Meter
from holdall.context.policy import DEFAULT_WINDOW, Policy
from holdall.context.prompt import Prompt
from holdall.context.results import OpenStreams, as_result, run_call
from holdall.context.revision import Records, revision, rewind
from holdall.context.steering import Steering, SteeringTools
from holdall.context.streams import INTERRUPTED
from holdall.context.summary import Summariser
from holdall.context.toolbox import Toolbox
from holdall.context.window import UNKNOWN_OUTCOME, Window
from holdall.errors import Conflict, InvalidInput, Overflow, StorageError
from holdall.events import Event, report
from holdall.formats import openai
from holdall.history import Record, Session
from holdall.history.notes import Author, TypedNote
from holdall.history.pointers import without_lines
from holdall.messages import Json, Message, ToolCall, user
from holdall.models import resolve
from holdall.request import Model, Request, ToolSpec
from holdall.storage.paths import HANDOFF_FILE, HISTORY
from holdall.tools import Tool
from holdall.tools.builtin import workspace_tools
from holdall.tools.function import Function, calling_session, calling_user, named_tools, require_distinct
from holdall.workspace import User, Workspace


@dataclass(frozen=True, slots=True)
class Driver:
    """What the loop that drives a conversation lends it, for as long as it does."""

    emit: Callable[[Event], None] | None = None
    """Gets the events, in place of `on_event`."""
    complete: Callable[[Model, Request], Message] | None = None
    """Makes the engine's own model calls, so that an agent can pass them through its middleware."""
    summariser: Model | None = None
    """Writes summaries if the context has no model."""
    on_stop: Callable[[], None] | None = None
    """Called, in any thread, when someone asks this loop to stop."""


def session_in(workspace: Workspace, session: str | Session | None) -> Session:
    """A `Session` from elsewhere is refused: it would put one user's words before another's model and tools."""
    if not isinstance(session, Session):
        return workspace.session(session)
    if session.files.backend(HISTORY).url != workspace.storage.backend(HISTORY).url:
        raise InvalidInput(f"{session!r} belongs to another workspace or user than {workspace.root.url}.")
    return session


class Context:
    """One conversation: its history in the workspace, and the part of it that the model is sent.

    Args:
        session: The conversation to start or go on with. By default a new one.
        window: The model's window in tokens. By default `model`'s, or a careful guess.
        model: Writes the summaries in handoffs. Without one, a handoff has only the program's part.
        tools: Functions for the model, beside the built-in tools. One with a built-in's name replaces it.
        exclude_tools: Names of built-in tools to leave out.
        instructions: The start of the system prompt.
        policy: What stays in view, and when the rest leaves.
        on_event: Told of each decision, such as a result that was offloaded.
        user: Whose conversation this is, in a workspace that has users.
    """

    def __init__(
        self,
        workspace: Workspace,
        session: str | Session | None = None,
        window: int | None = None,
        *,
        model: str | Model | None = None,
        tools: Iterable[Tool | Function] = (),
        exclude_tools: Collection[str] = (),
        instructions: str = "",
        policy: Policy | None = None,
        on_event: Callable[[Event], object] | None = None,
        user: User | None = None,
    ) -> None:
        if window is not None and not (isinstance(window, int) and window > 0):
            raise InvalidInput(f"The window is a number of tokens, not {window!r}.")
        self.workspace = workspace.for_user(user)
        self.session = session_in(self.workspace, session)
        self.policy = policy or Policy()
        self.model = resolve(model) if model else None
        self.claim = Claim(self.session, self.workspace.root.url)
        self._listeners = [on_event] if on_event else []
        self._driver: Driver | None = None
        self._streams: OpenStreams = {}

        meter = Meter(self.policy.tokenizer)
        capacity = Capacity(window or getattr(self.model, "window", None) or DEFAULT_WINDOW)
        self._toolbox = Toolbox(self.workspace, self.session.folder)
        self._journal = Journal(self.session, meter, self.claim)
        prompt = Prompt(self.workspace, self._toolbox, meter)
        model_name = self.model.name if self.model else None
        self._composer = Composer(self._journal, prompt, capacity, self.policy, model_name)
        self._intake = Intake(self.workspace, self._composer)
        self._steering = Steering(self._composer)

        own = named_tools(tools)
        built_in = [
            *workspace_tools(self.workspace, self.session.name, self._composer.page_size),
            *SteeringTools(self._steering, self._composer).tools(),
        ]
        built_in = [tool for tool in built_in if tool.name not in exclude_tools and tool.name not in own]
        self._toolbox.set_built_in(tool.spec for tool in built_in)
        self._tools = {tool.name: tool for tool in built_in} | own
        self._keep_tools = {name for name, tool in own.items() if tool.keep}
        self.set_instructions(instructions)
        self.set_tools([tool.spec for tool in own.values()], {name for name, tool in own.items() if tool.always})

    @property
    def tools(self) -> list[Tool]:
        """Every tool that can be called. A request describes only those that can be of use."""
        return list(self._tools.values())

    @property
    def window(self) -> int:
        """The model's window in tokens, as far as it is known."""
        return self._composer.capacity.window

    @property
    def view(self) -> Window:
        """What is in the window now, to read."""
        return self._journal.window

    @property
    def tokens(self) -> int:
        """The size of the next request, before any clearing."""
        self._composer.ensure_fresh(self.emit)
        return self._composer.tokens

    def add(self, *messages: Message | Json, flush: bool = True) -> list[Record]:
        """Store messages, all or none. With `flush=False` they are stored with the next write or `prepare`."""
        parsed = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
        events: list[Event] = []
        # A reply or a result that cannot be written is kept for the next write. The user's words come back to the
        # caller, who may well add them again.
        can_be_repeated = not self.session.log.has_staged and all(message.role == "user" for message in parsed)
        try:
            with self._journal.writing(now=flush), self._journal.all_or_none():
                self._composer.ensure_fresh(events.append)
                records = [self._intake.stage(message, events) for message in parsed]
        except StorageError:
            if can_be_repeated:
                self._journal.discard()
            raise
        for event in events:  # These come last, so that a listener that raises costs no message.
            self.emit(event)
        return records

    def prepare(self) -> Request:
        """The next request: valid, inside the window, and with skills and memory as they are now."""
        with self._journal.lock:
            if pending := self.view.pending:
                self.add(*(as_result(call, UNKNOWN_OUTCOME, is_error=True) for call in pending), flush=False)
            self._intake.note_the_day()
            self._fit()
            return self._composer.request_to_send()

    def call(self, call: ToolCall) -> Message:
        """Run a tool, and return the result for `add`. Calls may run in parallel."""
        user_token = calling_user.set(self.workspace.user_name)
        session_token = calling_session.set(self.session.name)
        try:
            return run_call(call, self._tools, self.session, self._composer.limits.preview, self._streams)
        finally:
            calling_session.reset(session_token)
            calling_user.reset(user_token)

    def compact(self, focus: str = "") -> None:
        """Hand off now, or once the calls under way have their results. `focus` says what the summary must keep."""
        with self._journal.writing():
            self._steering.focus = focus
            if not self.view.pending:
                self._fit()

    def pin(self, note: str, *, by: Author = "user") -> None:
        """Keep a note in view, word for word."""
        self._steering.pin(note, by)

    def unpin(self, note: str, *, by: Author = "user") -> None:
        """Remove a pin. The agent can remove only its own."""
        self._steering.unpin(note, by)

    def set_todo(self, items: Sequence[str], *, by: Author = "user") -> None:
        """Replace the to-do list, which stays in view."""
        self._steering.set_todo(items, by)

    def set_state(self, key: str, value: Any) -> None:
        """Keep a JSON value in view, such as the permissions granted so far. None removes it."""
        self._steering.set_state(key, value)

    def start_from(self, session: str) -> None:
        """Begin this conversation with the latest handoff of another."""
        files = self.workspace.files
        source = self.workspace.session(session)
        path = f"{source.folder}/{HANDOFF_FILE}"
        if not files.stat(path):
            raise InvalidInput(f"The conversation {session!r} has no handoff: it is short, or was never compacted.")
        text = files.read(path).decode("utf-8-sig", "replace")
        self.add(user(without_lines(text), synthetic=True))

    def undo(self, turns: int = 1) -> None:
        """Take the user's last messages out of view, with all that followed them. The history keeps them."""
        if turns < 1:
            raise InvalidInput(f"Undo takes back at least 1 turn, not {turns}.")
        with self.driven_by(Driver()):
            self.rewind(turns, keep_message=False)

    def undo_answer(self) -> None:
        """Take out of view all that followed the user's last message."""
        with self.driven_by(Driver()):
            self.rewind(1, keep_message=True)

    def flush(self) -> None:
        """Store what was added with `flush=False`, or could not be written before."""
        self._journal.flush()

    def refresh(self) -> None:
        """Take in what others have changed: the history, and on a remote backend skills and memory too."""
        self.workspace.refresh()
        self._journal.refresh()

    # The rest is for `Exchange` and the framework adapters.

    @contextmanager
    def driven_by(self, driver: Driver) -> Iterator[None]:
        """Be the conversation's only writer, or raise `Conflict` at once."""
        self.claim.wait_if_cancelled()
        with self._journal.lock:
            if self._driver or self.claim.is_in_use:
                raise Conflict(f"The conversation {self.session.name!r} is in use by another run. Wait for it to end.")
            self.claim.open(driver.on_stop)
            self._driver = driver
        try:
            yield
        finally:
            self._driver = None
            self.claim.close()

    def set_instructions(self, instructions: str) -> None:
        if not isinstance(instructions, str):
            raise InvalidInput(f"Instructions are text, not {type(instructions).__name__}.")
        self._composer.set_instructions(instructions)

    def set_tools(self, tools: Sequence[ToolSpec], always: Collection[str] = ()) -> None:
        """Describe the caller's own tools in requests. Those named in `always` never go on a menu."""
        require_distinct(spec.name for spec in tools if spec.name)
        self._composer.set_tools(tools, always)

    def set_window(self, window: int) -> None:
        self._composer.capacity.known = window

    def overflowed(self, error: Overflow) -> None:
        """The provider refused the last request for its size, so make the next one smaller."""
        with self._journal.lock:
            if not (error.media and self.drop_media("refused", keep_newest=True)):
                self._composer.overflowed(error)

    def forget_guessed_window(self) -> None:
        """Smaller requests did not help, so their refusals said nothing about the window."""
        self._composer.capacity.forget_guess()

    def drop_media(self, why: str, *, keep_newest: bool = False) -> bool:
        """Replace the attachments in view by their paths, and say whether there were any."""
        with self._journal.writing():
            shown = self.view.with_media()
            leaving = shown[: (len(shown) + 1) // 2] if keep_newest else shown
            self._fitter().clear(leaving, why, label="The provider refused a request that showed this.")
            return bool(shown)

    def as_written(self, call: ToolCall) -> ToolCall | None:
        """An open call before redaction. None if it was masked, and only another process saw the original."""
        return self._intake.as_written(call)

    def interrupt_streams(self) -> None:
        """Store what streaming tools have given so far, as the results of their calls."""
        for call in self.view.pending:
            if stream := self._streams.pop(call.id, None):
                self.add(stream.finish(INTERRUPTED), flush=False)

    def revise(self, kept: Records, dropped: Collection[int], added: Records) -> None:
        """Show the stored messages `added` in place of `dropped`, after `kept`."""
        with self._journal.writing():
            self._journal.stage_note(revision(self.view, kept, dropped, added))
            self._journal.reload()

    def rewind(self, turns: int, *, keep_message: bool) -> None:
        """`undo` or `undo_answer`, for the loop that drives the conversation."""
        with self._journal.writing():
            self._journal.flush()
            self._journal.refresh()
            self._journal.stage_note(rewind(self.session, self.view, turns, keep_message=keep_message))
            self._journal.reload()

    def record(self, note: TypedNote, *, flush: bool = True) -> None:
        with self._journal.writing(now=flush):
            self._journal.stage_note(note)

    def emit(self, event: Event) -> None:
        if self._driver and self._driver.emit:
            self._driver.emit(event)
        else:
            report(event, self._listeners)

    def _fit(self) -> None:
        window = self.view
        self._composer.refresh(self.emit)
        window.load_media(self.session.attachments)
        focus = self._steering.focus
        self._steering.focus = None
        try:
            self._fitter().fit(focus)
        finally:
            self._journal.flush()
        if self.view is not window:  # The flush found that the history was edited by hand, so it was read again.
            self._fit()
        self.view.load_media(self.session.attachments)

    def _fitter(self) -> Fitter:
        return Fitter(self._composer, self._keep_tools, self._summariser, self.workspace.timezone, self.emit)

    def _summariser(self) -> Summariser | None:
        driver = self._driver or Driver()
        named = self.policy.summariser
        model = resolve(named) if named else self.model or driver.summariser
        if model is None:
            return None
        complete = partial(driver.complete, model) if driver.complete else model.complete
        window = self.window
        if named and model is not self.model:
            window = getattr(model, "window", None) or DEFAULT_WINDOW
        return Summariser(complete, window, has_cache=model is self.model, prompt=self.policy.summary_prompt)
