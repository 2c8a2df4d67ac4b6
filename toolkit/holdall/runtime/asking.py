"""One model call, and what is done about each way it can fail."""

from collections.abc import Callable
from random import uniform

from holdall.concurrency import Scope, current
from holdall.context import Context
from holdall.errors import ContextTooLarge, InvalidRequest, Overflow, Unavailable
from holdall.events import Event, Retrying
from holdall.messages import Message
from holdall.request import Request

SHRINKS = 5
_LONGEST_WAIT = 120.0  # a provider that asks for more has a quota to reset, and the caller should know


def ask(context: Context, complete: Callable[[Request], Message]) -> tuple[Request, Message]:
    """Prepare a request and get its reply. On overflow, a smaller one is prepared."""
    window = context.window
    try:
        return _ask(context, complete)
    except ContextTooLarge:
        context.window = window  # shrinking did not help, so it says nothing about the real window
        raise


def _ask(context: Context, complete: Callable[[Request], Message]) -> tuple[Request, Message]:
    shrinks = 0
    while True:
        request = context.prepare()
        try:
            return request, complete(request)
        except Overflow as error:
            if (shrinks := shrinks + 1) > SHRINKS:
                raise ContextTooLarge(
                    f"The provider still refuses {request.tokens:,} tokens after {SHRINKS} smaller tries ({error}). "
                    f"The work so far is kept in {context.session.folder}."
                ) from error
            context.overflowed(error)
            context.emit(Retrying(str(error)))
        except InvalidRequest as error:
            if context.drop_media("refused"):  # or one bad image would end the conversation for good
                raise InvalidRequest(f"{error} Its images and PDFs are now left out, so it can be resumed.") from error
            raise


def with_backoff(attempt: Callable[[], Message], retries: int, emit: Callable[[Event], None]) -> Message:
    for failures in range(retries):
        try:
            return attempt()
        except Unavailable as error:
            wait = min(2**failures, 30) * uniform(0.5, 1) if error.retry_after is None else error.retry_after
            if wait > _LONGEST_WAIT:
                raise
            emit(Retrying(str(error), wait))
            (current.get() or Scope()).wait([], wait)
    return attempt()
