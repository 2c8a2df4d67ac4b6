"""A recorded conversation through the real engine, with no model and no tool run: its bill, and what stayed in view."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from tempfile import TemporaryDirectory

from holdall import tokens
from holdall.context import Context, Policy
from holdall.context.engine import Driver
from holdall.errors import InvalidInput
from holdall.events import Event
from holdall.formats import openai
from holdall.inspection import billing
from holdall.inspection.billing import Bill, Sizer
from holdall.inspection.calibration import Calibration, calibrate, likely_window
from holdall.inspection.timeline import REPLAYED
from holdall.inspection.visibility import Need, Viewer, Visibility, find_needs
from holdall.messages import Json, Message, Usage, assistant
from holdall.request import Request
from holdall.workspace import Workspace

SUMMARY_TOKENS = 650
"""About the 500 words that a summariser is allowed."""
_IN_PLACE_OF_A_SUMMARY = "(A replay calls no model. This line takes the room of a summary.)\n"


@dataclass(frozen=True, slots=True)
class ReplayedStep:
    number: int
    """As in `holdall inspect`: every reply is a step, also one for which no request could be made."""
    tokens: int
    """The size of the request, with Holdall's prompt and tools."""
    cached: int
    without: int
    """Its size had the whole conversation been sent."""
    events: list[Event]
    """What the engine did since the step before."""
    missed: list[str]
    """What the reply took from earlier tool results, and the request no longer showed."""


@dataclass(slots=True)
class Replay:
    """What `replay` found. Bills are in plain input tokens, and leave out the replies, which cost the same in both."""

    session: str
    window: int
    calibration: Calibration
    steps: list[ReplayedStep] = field(default_factory=list)
    billed: float = 0.0
    """With Holdall, summaries included."""
    billed_without: float = 0.0
    """With no management."""
    summaries: int = 0
    visibility: Visibility = field(default_factory=Visibility)

    @property
    def cost(self) -> float | None:
        """Holdall's bill as a share of the one with no management. None if no request was made."""
        return self.billed / self.billed_without if self.billed_without else None

    @property
    def in_view(self) -> float | None:
        """Of all that replies took from earlier tool results, the share that their requests showed."""
        return self.visibility.in_view

    @property
    def lines_in_view(self) -> float | None:
        """The same for whole lines alone."""
        return self.visibility.lines_in_view


def replay(
    messages: Iterable[Message | Json],
    window: int | None = None,
    *,
    policy: Policy | None = None,
    workspace: Workspace | None = None,
    session: str | None = None,
) -> Replay:
    """Put a recorded conversation through the engine. No model or tool is called.

    Args:
        messages: Holdall's, or in OpenAI's format.
        window: By default the smallest common one that the recording's usage allows, and without usage 32,000.
        policy: Its `tokenizer`, if it has one, counts the tokens.
        workspace: Where the result is stored as a new conversation, to inspect. By default it is not kept.
        session: That conversation's name.
    """
    recorded = [message if isinstance(message, Message) else openai.parse(message) for message in messages]
    if workspace is None:
        with TemporaryDirectory(prefix="holdall-replay-", ignore_cleanup_errors=True) as folder:
            return replay(recorded, window, policy=policy, workspace=Workspace(folder), session=session)
    if window is None:
        window = likely_window(recorded)
    return _Player(recorded, window, policy or Policy(), workspace, session).play()


def placeholder_summary(size: int = SUMMARY_TOKENS) -> Message:
    """A summary that holds no fact, so that it costs what a real one would and keeps nothing in view."""
    lines = max(size // tokens.count(_IN_PLACE_OF_A_SUMMARY), 1)
    return assistant(_IN_PLACE_OF_A_SUMMARY * lines)


class _Summariser:
    name = REPLAYED

    def __init__(self, bill: Bill, size: Sizer, summary: Message) -> None:
        self.calls = 0
        self._bill = bill
        self._summary = summary
        self._output = size(summary)

    def complete(self, request: Request, on_text: Callable[[str], None] | None = None) -> Message:
        self.calls += 1
        return replace(self._summary, usage=self._bill.charge(request, self._output))


class _Player:
    """Plays the provider too. It tells the engine each request's size, so that the engine acts as in a real run."""

    def __init__(
        self, recorded: Sequence[Message], window: int, policy: Policy, workspace: Workspace, session: str | None
    ) -> None:
        calibration = calibrate(recorded, billing.sizer(policy.tokenizer))
        # The recorded usage is that of other requests, and would mislead the engine.
        self._messages = [replace(message, usage=None) if message.usage else message for message in recorded]
        self._size = billing.sizer(policy.tokenizer, calibration.factor)
        self._bill = Bill(self._size, calibration.unrecorded)
        self._viewer = Viewer()
        self._events: list[Event] = []
        self._whole = 0  # The size of all messages so far.

        summary = placeholder_summary(min(SUMMARY_TOKENS, policy.limits(window, 0).summary // 2))
        self._summariser = _Summariser(self._bill, self._size, summary)
        policy = replace(policy, summariser=None, tokenizer=None)
        self._context = Context(workspace, session, window, model=self._summariser, policy=policy)
        self._report = Replay(self._context.session.name, window, calibration)

    def play(self) -> Replay:
        context = self._context
        with context.driven_by(Driver(emit=self._events.append)):
            if context.session.exists():
                raise InvalidInput(f"There is a conversation {context.session.name!r} already. Choose another name.")
            self._add_messages()
            context.flush()
        self._report.billed = self._bill.total
        self._report.summaries = self._summariser.calls
        self._report.visibility = self._viewer.score
        return self._report

    def _add_messages(self) -> None:
        needs = find_needs(self._messages)
        replies = 0
        for message in self._messages:
            size = self._size(message)
            if message.role == "assistant":
                usage = self._step(replies + 1, needs[replies])
                message = replace(message, usage=usage, model=REPLAYED)
                replies += 1
            self._context.add(message, flush=False)
            self._whole += size
        if self._messages and self._messages[-1].role in ("user", "tool"):  # The recording ends while a reply is due.
            self._step(replies + 1, [])

    def _step(self, number: int, needs: Sequence[Need]) -> Usage | None:
        view = self._context.view
        # While a call has no result, preparing would store one that the recording does not have.
        if not view.items or view.pending:
            return None
        request = self._context.prepare()
        usage = self._bill.charge(request)
        missed = [need.text for need in self._viewer.missing(needs, request)]

        report = self._report
        unrecorded = report.calibration.unrecorded
        sent_before = report.steps[-1].without + unrecorded if report.steps else 0
        report.billed_without += billing.price(Usage(self._whole + unrecorded, sent_before))
        report.steps.append(ReplayedStep(number, usage.input, usage.cached, self._whole, self._events.copy(), missed))
        self._events.clear()
        return usage
