"""What a recording's own usage says about its real sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from holdall.context.policy import DEFAULT_WINDOW
from holdall.inspection.billing import Sizer
from holdall.messages import Message

_COMMON_WINDOWS = (DEFAULT_WINDOW, 128_000, 200_000, 400_000, 1_000_000)
_LEAST_EVIDENCE = 1_000
"""Tokens. With fewer, the estimate stays as it is."""
_PLAUSIBLE_FACTORS = (0.5, 2.5)
"""Between two replies, growth outside these bounds means that the recording agent added or removed something."""


@dataclass(frozen=True, slots=True)
class Calibration:
    factor: float = 1.0
    """The provider's tokens for one estimated token."""
    unrecorded: int = 0
    """The tokens of instructions and tools that were sent, but that the recording does not hold."""


def calibrate(messages: Sequence[Message], size: Sizer) -> Calibration:
    """Compare how the reported requests grew with the messages that came between them."""
    points: list[tuple[int, int]] = []  # For each reply: the estimate of all before it, and the reported size.
    estimated = 0
    for message in messages:
        if reported := _reported(message):
            points.append((estimated, reported))
        estimated += size(message)
    if not points:
        return Calibration()

    lowest, highest = _PLAUSIBLE_FACTORS
    estimated_growth = 0
    reported_growth = 0
    for earlier, later in pairwise(points):
        expected = later[0] - earlier[0]
        found = later[1] - earlier[1]
        if expected * lowest <= found <= expected * highest:
            estimated_growth += expected
            reported_growth += found
    factor = reported_growth / estimated_growth if estimated_growth >= _LEAST_EVIDENCE else 1.0
    first_estimate, first_reported = points[0]
    return Calibration(factor, max(round(first_reported - first_estimate * factor), 0))


def likely_window(messages: Sequence[Message]) -> int:
    """The smallest common window that holds the largest request on record."""
    largest = max(map(_reported, messages), default=0)
    return next((window for window in _COMMON_WINDOWS if window >= largest), largest)


def _reported(message: Message) -> int:
    return message.usage.input if message.usage else 0
