"""A recorded conversation through the real engine, with no model and no tool run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from holdall.context.engine import Context, Driver
from holdall.context.meter import Meter
from holdall.events import Event
from holdall.messages import Message
from holdall.request import Request


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    """As `past_calls` counts: every reply is a step, also one for which no request could be made."""
    request: Request
    without: int
    """The estimated size of the request had the whole conversation been sent, with no tools or prompt of Holdall's."""
    events: list[Event]
    """What the engine did since the step before."""


def replay(context: Context, messages: Iterable[Message]) -> Iterator[Step]:
    """A step for each reply, and one more if the recording ends while a reply is due."""
    events: list[Event] = []
    with context.driven_by(Driver(emit=events.append)):
        yield from _steps(context, messages, events)


def _steps(context: Context, messages: Iterable[Message], events: list[Event]) -> Iterator[Step]:
    meter = Meter(context.policy.tokenizer)
    whole, due, replies = 0.0, False, 0

    def step() -> Step:
        made = Step(replies + 1, context.prepare(), round(whole), events.copy())
        events.clear()
        return made

    for message in messages:
        # While a call has no result, preparing would store one that the recording does not have.
        if message.role == "assistant" and context.view.items and not context.view.pending:
            yield step()
        context.add(message, flush=False)
        replies += message.role == "assistant"
        whole, due = whole + meter.message(message).tokens, message.role in ("user", "tool")
    if due and not context.view.pending:
        yield step()
    context.flush()
