"""Trying again after throttling or an outage."""

from collections.abc import Callable
from random import uniform

from holdall.concurrency import sleep
from holdall.errors import Unavailable
from holdall.events import Event, Retrying
from holdall.messages import Message

_LONGEST_BACKOFF = 30.0
_LONGEST_WAIT = 120.0
"""A provider that asks for more has a quota to reset, and the caller should know."""


def with_backoff(attempt: Callable[[], Message], retries: int, emit: Callable[[Event], None]) -> Message:
    for failures in range(retries):
        try:
            return attempt()
        except Unavailable as error:
            wait = error.retry_after
            if wait is None:
                wait = min(2**failures, _LONGEST_BACKOFF) * uniform(0.5, 1)
            if wait > _LONGEST_WAIT:
                raise
            emit(Retrying(str(error), wait))
            sleep(wait)
    return attempt()
