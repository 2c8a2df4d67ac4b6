"""A request as it would be now: the prompt and the window together, with their size and their limits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from holdall.context import policy
from holdall.context.capacity import Capacity
from holdall.context.items import weigh
from holdall.context.journal import Journal
from holdall.context.meter import Size
from holdall.context.policy import Limits, Policy, PromptLimits, room_to_reply
from holdall.context.prompt import Prompt, system_prompt
from holdall.context.snapshots import Snapshot, Snapshots
from holdall.context.window import Window
from holdall.errors import Overflow
from holdall.events import Damaged, Event
from holdall.messages import Message
from holdall.models.replies import REQUESTS
from holdall.request import Request, ToolSpec

_MOSTLY_PROMPT = 0.75


@dataclass(frozen=True, slots=True)
class _Sent:
    """The request that waits for its reply."""

    request: Request
    sizes: list[Size]
    prompt: Snapshot
    on_demand: list[str]


class Composer:
    def __init__(self, journal: Journal, prompt: Prompt, capacity: Capacity, policy: Policy, model: str | None) -> None:
        self.journal = journal
        self.prompt = prompt
        self.capacity = capacity
        self.policy = policy
        self._model = model
        self._meter = journal.meter
        self._snapshots = Snapshots(journal.session)
        self._sent: _Sent | None = None
        self._prompt_is_for: Window | None = None
        self._limits: tuple[tuple[int, int], Limits] | None = None

    @property
    def tokens(self) -> int:
        """The size of the next request, before any clearing."""
        return self._meter.total(self._sizes())

    @property
    def prompt_limits(self) -> PromptLimits:
        return self.policy.prompt_limits(self.capacity.window)

    @property
    def limits(self) -> Limits:
        window = self.capacity.window
        fixed = self._sizes(0)
        if sum([size.tokens for size in fixed]) > window * _MOSTLY_PROMPT:
            for size in fixed:  # It cannot shrink, so whether it fits is for the provider to say.
                size.drop_margin()
        key = (window, round(sum([size.tokens for size in fixed])))
        if self._limits is None or self._limits[0] != key:
            self._limits = (key, self.policy.limits(*key))
        return self._limits[1]

    def page_size(self) -> int:
        """How many estimated tokens a built-in tool may return at once."""
        return int(self.limits.page / self._meter.worst_ratio)

    def set_instructions(self, instructions: str) -> None:
        if instructions != self.prompt.instructions:
            self.prompt.instructions = instructions
            self._prompt_is_for = None

    def set_tools(self, tools: Sequence[ToolSpec], always: Collection[str]) -> None:
        if self.prompt.toolbox.set_own(tools, always, self.prompt_limits):
            self._prompt_is_for = None

    def refresh(self, emit: Callable[[Event], None], *, cache_is_lost: bool = False) -> None:
        """Bring the prompt up to date with the workspace and the conversation."""
        window = self.journal.window
        toolbox = self.prompt.toolbox
        limits = self.prompt_limits
        if window is not self._prompt_is_for:
            self._prompt_is_for = window
            for damage in self.journal.session.log.take_damage():
                emit(Damaged(damage))
            toolbox.resume(window)
            toolbox.offer_named_in(self.prompt.instructions)
        if window.last_reply < 0:
            toolbox.offer_named_in("\n".join(item.shown.text for item in window.opening + window.items))

        cache_is_lost |= self.prompt.read_workspace(window, limits, emit)
        toolbox.offer_what_is_needed(window)
        if cache_is_lost or (window.state.written and weigh(window.items) < policy.CHEAP_TO_RESEND):
            toolbox.offer_what_is_useful(window)
        self.prompt.describe_tools(window)
        if window.last_reply < 0 and self._meter.total(self._sizes(0)) > policy.LARGE_PROMPT:
            toolbox.offer_for_stored_text()
            self.prompt.describe_tools(window)
        self._measure_stored_reply()

    def ensure_fresh(self, emit: Callable[[Event], None]) -> None:
        """Refresh if the window was only just read from the files, or the caller changed the prompt."""
        if self.journal.window is not self._prompt_is_for:
            self.refresh(emit)

    def request(self, end: int | None = None) -> Request:
        """The request with the window's first `end` items, and by default all."""
        window = self.journal.window
        tokens = self._meter.total(self._sizes(end))
        return Request(
            system=system_prompt(list(self.prompt.sections.values()), window),
            messages=tuple([item.shown for item in window.items[:end]]),
            tools=self.prompt.tools,
            tokens=tokens,
            max_output=room_to_reply(self.capacity.window, tokens),
            cache_key=self.journal.session.name,
        )

    def request_to_send(self) -> Request:
        """The whole request, remembered so that its reply or its refusal can correct the estimates."""
        request = self.request()
        prompt = Snapshot(tuple(self.prompt.sections.values()), self.prompt.tools)
        self._sent = _Sent(request, self._sizes(), prompt, list(self.prompt.toolbox.on_demand))
        return request

    def replied(self, reply: Message) -> dict[str, Any]:
        """Learn from the reply to the last request. Return what its record should say about that request."""
        sent = self._sent
        if sent is None:
            return {}
        self._sent = None
        limits = self.limits
        facts: dict[str, Any] = {
            "tokens": sent.request.tokens,
            "window": self.capacity.window,
            "prompt": self._snapshots.save(sent.prompt, self.journal.last_prompt),
            "limit": limits.limit,
            "full": limits.full,
        }
        if sent.on_demand != self.journal.window.state.tools:
            facts["tools"] = sent.on_demand
        self._observe(sent.sizes, reply)
        self.capacity.accepted(sent.request.tokens)
        return facts

    def overflowed(self, error: Overflow) -> None:
        """Learn from the provider's refusal of the last request, so that the next is smaller."""
        capacity = self.capacity
        free_before = capacity.window - self.tokens
        if self._sent and error.size:
            self._meter.observe(self._sent.sizes, error.size)
        if error.limit:
            capacity.known = min(capacity.known, error.limit)

        limit = self.limits.limit
        request_fits = bool(error.size and error.limit and error.size < error.limit)
        asks_less_for_the_reply = capacity.window - self.tokens < free_before
        if self.tokens > limit or (request_fits and asks_less_for_the_reply):
            return
        # The error gave no usable limit, so aim lower than what was refused.
        capacity.guess(int(capacity.window * self.tokens * policy.SHRINK_TO / limit), self.tokens)

    def _sizes(self, end: int | None = None) -> list[Size]:
        return [*self.prompt.sizes.values(), *self.journal.window.sizes(end)]

    def _measure_stored_reply(self) -> None:
        """A process that takes over a conversation starts from the provider's last count, if the model is the same."""
        if self.journal.unmeasured:
            reply, sizes = self.journal.unmeasured
            self.journal.unmeasured = None
            if self._model in (None, reply.model):
                self._observe([*self.prompt.sizes.values(), *sizes], reply)
                self.journal.window.measure_again()

    def _observe(self, sizes: list[Size], reply: Message) -> None:
        is_sum_of_requests = REQUESTS in reply.extra
        if reply.usage and not is_sum_of_requests:
            self._meter.observe(sizes, reply.usage.input)
