"""The engine: add messages, and get a request that fits."""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from holdall.context import recall
from holdall.context.fitting import Fitting
from holdall.context.journal import Journal
from holdall.context.meter import Meter, Size
from holdall.context.policy import DEFAULT_WINDOW, Limits, Policy, room_to_reply
from holdall.context.prompt import Prompt
from holdall.context.results import as_result, run_call
from holdall.context.revision import revision
from holdall.context.steering import Steering
from holdall.context.summary import narrate
from holdall.context.window import UNKNOWN_OUTCOME, Window
from holdall.errors import InvalidInput, Overflow
from holdall.events import Event, Offloaded, report
from holdall.formats import openai
from holdall.history import Note, Record
from holdall.messages import Json, Message, Text, ToolCall, user
from holdall.models import resolve
from holdall.request import Model, Request, ToolSpec
from holdall.storage.paths import HANDOFF_FILE
from holdall.tools import Tool, tool
from holdall.tools.builtin import workspace_tools
from holdall.tools.function import Function
from holdall.workspace import Workspace

Author = Literal["user", "agent"]


class Context:
    """One conversation's window over its history.

    Args:
        session: The conversation to start or go on with. By default a new one.
        window: The model's window in tokens. By default `model`'s, or a careful guess.
        model: Writes the narrative of handoffs. Without one, a handoff has only the program's part.
        tools: Functions for the model, beside the built-in tools. One with a built-in's name replaces it.
        exclude_tools: Names of built-in tools to leave out.
    """

    def __init__(
        self,
        workspace: Workspace,
        session: str | None = None,
        window: int | None = None,
        *,
        model: str | Model | None = None,
        tools: Iterable[Tool | Function] = (),
        exclude_tools: Collection[str] = (),
        instructions: str = "",
        policy: Policy | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        self.workspace, self.session = workspace, workspace.session(session)
        self.policy, self.on_event = policy or Policy(), on_event
        self.model = resolve(model) if model else None
        if window is not None and not (isinstance(window, int) and window > 0):
            raise InvalidInput(f"The window is a number of tokens, not {window!r}.")
        self.window: int = window or getattr(self.model, "window", None) or DEFAULT_WINDOW
        self.complete: Callable[[Model, Request], Message] = lambda model, request: model.complete(request)
        """Makes the engine's own model calls. An agent routes them through its middleware."""
        self._meter, self._lock = Meter(self.policy.tokenizer), threading.RLock()
        built_in = [*workspace_tools(workspace, self.session.name, self._page), *Steering(self).tools()]
        named = {made.name: made for made in built_in if made.name not in exclude_tools}
        self._tools = named | {made.name: made for made in map(tool, tools)}
        self._keep_tools = {name for name, made in self._tools.items() if made.keep}
        self._prompt = Prompt(workspace, instructions, [made.spec for made in self.tools], self._meter)
        self._journal = Journal(self.session, self._meter, self.model.name if self.model else None, self._fixed_at_load)
        self._sent: tuple[Request, list[Size]] | None = None
        self._focus: str | None = None  # set when a handoff was asked for

    @property
    def tools(self) -> list[Tool]:
        return list(self._tools.values())

    @property
    def view(self) -> Window:
        """What is in the window now, to read."""
        if window := self._journal.loaded:  # no lock: middleware reads this while a handoff waits for its summary
            return window
        with self._lock:
            return self._journal.window

    @property
    def tokens(self) -> int:
        """The size of the next request, before any clearing."""
        sizes = self.view.sizes()
        return self._meter.total([*self._prompt.sizes.values(), *sizes])

    def add(self, *messages: Message | Json, flush: bool = True) -> list[Record]:
        """Store messages. With `flush=False` they are stored with the next write, at the latest by `prepare`."""
        parsed = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
        events: list[Event] = []
        with self._lock:
            with self._journal.all_or_none():
                records = [self._stage(message, events) for message in parsed]
            if flush:
                self._journal.flush()
        for event in events:  # last, so that a listener that raises costs no message
            self.emit(event)
        return records

    def flush(self) -> None:
        with self._lock:
            self._journal.flush()

    def prepare(self) -> Request:
        """The next request: valid, inside the window, and with skills and memory as they are now."""
        with self._lock:
            self.add(*(as_result(call, UNKNOWN_OUTCOME, is_error=True) for call in self.view.pending), flush=False)
            self._fit()
            request = self._request()
            self._sent = request, [*self._prompt.sizes.values(), *self.view.sizes()]
            return request

    def call(self, call: ToolCall) -> Message:
        """Run a tool, and return the result for `add`. Calls may run in parallel."""
        return run_call(call, self._tools, self.session, self._limits().preview)

    def overflowed(self, error: Overflow) -> None:
        """Tell the engine that the provider refused the last request for its size. The next one will be smaller."""
        with self._lock:
            if error.media and self.drop_media("refused", keep_newest=True):
                return
            free = self.window - self.tokens
            if self._sent and error.size:
                self._meter.observe(self._sent[1], error.size)
            self.window = min(self.window, error.limit or self.window)
            # The request fits, and only the room asked for the reply was too much.
            reply_only = error.size and error.limit and error.size < error.limit and self.window - self.tokens < free
            if self.tokens <= (limit := self._limits().limit) and not reply_only:  # nothing says what would fit
                self.window = self.window * self.tokens * 3 // (4 * limit)

    def drop_media(self, why: str, *, keep_newest: bool = False) -> bool:
        """Replace the images and PDFs in view by their paths, and say whether there were any."""
        with self._lock:
            shown = [item for item in self.view.items if item.shown.media]
            self._fitting().shrink(shown[: (len(shown) + 1) // 2] if keep_newest else shown, why)
            self._journal.flush()
            return bool(shown)

    def compact(self, focus: str = "") -> None:
        """Hand off now, or once the calls under way have their results. `focus` is for the summariser."""
        with self._lock:
            self._focus = focus
            if not self.view.pending:
                self._fit()

    def pin(self, note: str, *, by: Author = "user") -> None:
        """Keep a note in view, word for word."""
        self._note(Note("pin", {"by": by}, note), replaces=note if note in self.view.carried.pins else "")

    def unpin(self, note: str, *, by: Author = "user") -> None:
        own = [text for text, author in self.view.carried.pins.items() if by in (author, "user")]
        if note not in own:
            raise InvalidInput(f"That is not a pin that you can remove. These are: {own}")
        self._note(Note("unpin", {"by": by}, note), replaces=note)

    def set_todo(self, items: Sequence[str], *, by: Author = "user") -> None:
        text = "\n".join(f"- {item}" if item.startswith("[") else f"- [ ] {item}" for item in items)
        self._note(Note("todo", {"by": by}, text), replaces=self.view.carried.todo)

    def set_state(self, key: str, value: Any) -> None:
        """Keep a JSON value in view, such as the permissions granted so far. None removes it."""
        text = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
        self._note(Note("state", {"by": "user", "key": key}, text), replaces=self.view.carried.state.get(key, ""))

    def start_from(self, session: str) -> None:
        """Begin this conversation with the latest handoff of another."""
        path = f"{self.workspace.session(session).folder}/{HANDOFF_FILE}"
        if not self.workspace.files.stat(path):
            raise InvalidInput(f"The conversation {session!r} has no handoff: it is short, or was never compacted.")
        self.add(user(self.workspace.files.read(path).decode("utf-8-sig", "replace"), synthetic=True))

    def set_prompt(self, instructions: str, tools: Sequence[ToolSpec]) -> None:
        """Replace the instructions and the tools that requests describe, for a caller that runs tools of its own."""
        with self._lock:
            self._prompt.set(instructions, tools)

    def revise(self, kept: Mapping[int, str], dropped: Collection[int], added: Mapping[int, str]) -> None:
        """Show the stored messages `added` in place of `dropped`, after `kept`. Each is a record's number and path."""
        with self._lock:
            self._journal.stage(revision(self.view, kept, dropped, added))
            self._journal.reload()

    def record(self, note: Note) -> None:
        """Store a note of the runtime's own in the history."""
        with self._lock:
            self._journal.stage(note)
            self._journal.flush()

    def refresh(self) -> None:
        """Take in what others have changed: the history, and on a remote backend skills and memory too."""
        with self._lock:
            self.workspace.refresh()
            self._journal.refresh()

    def emit(self, event: Event) -> None:
        report(event, [self.on_event] if self.on_event else [])

    def _stage(self, message: Message, events: list[Event]) -> Record:
        journal, call, offload = self._journal, None, None
        limits = self._limits()
        if message.role == "assistant" and self._sent:
            (request, sizes), self._sent = self._sent, None
            if message.usage:
                self._meter.observe(sizes, message.usage.input)
            prompt = self._prompt.save(self.session, journal.prompt)
            call = {"tokens": request.tokens, "window": self.window, "prompt": prompt}
            call |= {"limit": limits.limit, "full": limits.full}
        elif message.role in ("user", "tool"):
            name = next((c.name for c in journal.window.pending if c.id == message.call_id), message.role)
            text, most = message.text, limits.offload_result if message.role == "tool" else limits.offload_user
            most *= 2 if name == "read_file" else 1  # its pages are sized to fit, and must never be offloaded again
            if len(text) * 4 > most and self._meter.count(text) > most:  # no character takes over four tokens
                offload = (name, limits.preview)
            if message.role == "user" and self.policy.recall and not message.synthetic:
                events += recall.attach(self.workspace, journal, text, limits)
        record = journal.stage(message, call, offload)
        assert record.message
        if path := next((part.path for part in record.message.parts if isinstance(part, Text) and part.path), None):
            events.append(Offloaded(path, self._meter.count(message.text) if offload else None))
        return record

    def _note(self, note: Note, replaces: str) -> None:
        count, budget = self._meter.count, self._limits().notes
        if (more := count(note.text) - count(replaces)) > 0 and count(self.view.carried.notes) + more > budget:
            raise InvalidInput(f"Pins, to-do list and state may take {budget:,} tokens. Shorten or remove some.")
        self.record(note)

    def _fit(self) -> None:
        window = self._journal.window
        self._refresh_prompt(window.carried.folders)
        window.load_media(self.session.attachments)
        try:
            self._fitting().fit(asked=self._focus is not None)
        finally:
            self._focus = None
            self._journal.flush()
        if self._journal.window is not window:  # storing found an edit by hand
            self._fit()
        window.load_media(self.session.attachments)

    def _fitting(self) -> Fitting:
        fixed = {name: round(size.tokens) for name, size in self._prompt.sizes.items()}
        limits = self._limits()
        return Fitting(
            self._journal, self.policy, limits, self._keep_tools, fixed,
            lambda: self.tokens, self._request, partial(narrate, self, limits.summary, self._focus), self.emit,
        )  # fmt: skip

    def _request(self, end: int | None = None) -> Request:
        window, prompt = self._journal.window, self._prompt
        tokens = self._meter.total([*prompt.sizes.values(), *window.sizes(end)])
        return Request(
            system=prompt.system([item.shown.text for item in window.opening]),
            messages=tuple([item.shown for item in window.items[:end]]),
            tools=prompt.tools,
            tokens=tokens,
            max_output=room_to_reply(self.window, tokens),
            cache_key=self.session.name,
        )

    def _limits(self) -> Limits:
        fixed = [*self._prompt.sizes.values(), *(item.size for item in self.view.opening)]
        if sum([size.tokens for size in fixed]) > self.window * 0.75:
            for size in fixed:  # it cannot shrink, so whether it fits is for the provider to say
                size.drop_margin()
        return self.policy.limits(self.window, round(sum([size.tokens for size in fixed])))

    def _page(self) -> int:
        return int(self._limits().page / self._meter.worst_ratio)

    def _refresh_prompt(self, folders: Sequence[str]) -> None:
        self._prompt.refresh(self.policy, self.policy.limit(self.window), folders, self.emit)

    def _fixed_at_load(self) -> list[Size]:
        self._refresh_prompt(())
        return list(self._prompt.sizes.values())
