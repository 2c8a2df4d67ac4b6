"""The rules of a step, written once. `Agent`, `Loop` and each framework adapter drive an `Exchange`:

    with Exchange(context) as exchange:
        while True:
            request = exchange.prepare()
            try:
                return exchange.accept(send(request))
            except ModelError as error:
                if not exchange.should_retry(error):
                    raise

It knows no provider and no framework, and sends nothing itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from holdall.context import policy
from holdall.context.engine import Context, Driver
from holdall.context.results import as_result
from holdall.context.window import UNKNOWN_OUTCOME
from holdall.errors import BadReply, Conflict, ContextTooLarge, InvalidRequest, ModelError, Overflow, StorageError
from holdall.events import Notice, Retrying
from holdall.history import Record
from holdall.history.notes import PauseNote
from holdall.messages import Message, ToolCall, user
from holdall.request import Request

CUT_CALL = "Your reply was cut off by the output limit, so this call was not run. Do it in smaller pieces."
CUT_TEXT = "Your reply was cut off by the output limit. Go on from where it stopped."
NOT_APPROVED = "The user did not approve this call, and it was not run."
MASKED_CALL = (
    "This call was not run: part of its arguments was masked or erased in the history, and the original is gone. "
    "If you cannot write the real values, ask the user for another way."
)
_ID_MARK = "_"


class Exchange:
    """Inside a `with` block it is the conversation's only writer. It may be entered again and again."""

    def __init__(self, context: Context, driver: Driver | None = None) -> None:
        self.context = context
        self._driver = driver or Driver()
        self._open = ExitStack()
        self._retries = 0

    def __enter__(self) -> Self:
        self._open.enter_context(self.context.driven_by(self._driver))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._open:
            if kind:
                self._retries = 0
                self.context.interrupt_streams()
            self.context.flush()

    # One reply

    def prepare(self) -> Request:
        try:
            return self.context.prepare()
        except ContextTooLarge:
            self._give_up()
            raise

    def accept(self, reply: Message, *, flush: bool = True) -> Message:
        """Store a reply, and return it with distinct call ids: results finish in any order, and are paired by id."""
        reply = with_distinct_ids(reply)
        self.add(reply, flush=flush)
        return reply

    def add(self, message: Message, *, flush: bool = True) -> Record:
        """Store a message of any kind, for a caller that does not tell replies from the rest."""
        return self.add_all([message], flush=flush)[0]

    def add_all(self, messages: Sequence[Message], *, flush: bool = True) -> list[Record]:
        if any(message.role == "assistant" for message in messages):
            self._retries = 0
        return self.context.add(*self._paired(messages), flush=flush)

    def should_retry(self, error: ModelError) -> bool:
        """Change the next request so that it may get past `error`. Return False if no change can help."""
        context = self.context
        self._retries += 1
        if self._retries > policy.MAX_RETRIES:
            self._give_up()
            if isinstance(error, Overflow):
                raise self._still_too_large(error) from error
            return False

        if isinstance(error, Overflow):
            context.overflowed(error)
        elif isinstance(error, BadReply):
            context.add(user(str(error), synthetic=True), flush=False)
        elif isinstance(error, InvalidRequest) and context.drop_media("refused"):
            # The error may not say so, but one bad image would otherwise end the conversation for good.
            context.emit(Notice(f"The images and PDFs so far are no longer shown to the model: {error}", warning=True))
        else:
            self._retries = 0
            return False
        context.emit(Retrying(str(error)))
        return True

    # Its calls

    def calls_to_run(self) -> list[ToolCall]:
        """The calls that have no result yet, as the model wrote them. Those that must not run are answered here."""
        view = self.context.view
        if not view.pending:
            return []
        reply = view.items[view.last_reply]
        if reply.original.truncated:
            self.refuse(view.pending, CUT_CALL)
        self.refuse([call for call in view.pending if self.context.as_written(call) is None], MASKED_CALL)
        return [self.context.as_written(call) or call for call in view.pending]

    def add_results(self, results: Iterable[Message], *, flush: bool = True) -> None:
        """A result is never dropped. If it cannot be written now, it is stored with the next write."""
        for result in results:
            self.add(result, flush=False)
        if flush:
            try:
                self.context.flush()
            except Conflict:
                raise
            except StorageError:
                pass  # The other calls go on, and `prepare` reports the failure if it lasts.

    def refuse(self, calls: Sequence[ToolCall], why: str) -> None:
        self.add_results([as_result(call, why, is_error=True) for call in calls], flush=False)

    def pause(self, calls: Iterable[ToolCall]) -> None:
        """Record that these calls wait for approval, and have not run."""
        self.context.record(PauseNote(tuple(call.id for call in calls)))

    # What an earlier run left open

    def begin_turn(self, messages: Sequence[Message]) -> None:
        """Add the user's messages. Sending them rejects any call that waited for approval."""
        view = self.context.view
        paused = view.paused
        open_calls = self.calls_to_run()
        self.refuse([call for call in open_calls if call.id in paused], NOT_APPROVED)
        self.refuse(view.pending, UNKNOWN_OUTCOME)
        self.context.add(*messages, flush=False)

    def resume(self, is_safe_to_repeat: Callable[[ToolCall], bool]) -> list[ToolCall]:
        """Return the open calls that should be made now. One that may have had an effect is never repeated blindly."""
        view = self.context.view
        last = view.last_message
        if last and last.truncated and not last.calls:
            self.context.add(user(CUT_TEXT, synthetic=True))
        paused = view.paused
        open_calls = self.calls_to_run()
        again = [call for call in open_calls if call.id in paused or is_safe_to_repeat(call)]
        self.refuse([call for call in open_calls if call not in again], UNKNOWN_OUTCOME)
        if paused and again:
            self.pause([])  # From here on they may have run.
        return again

    def _paired(self, messages: Sequence[Message]) -> Iterator[Message]:
        """The messages with distinct call ids. A caller that runs tools itself may answer with the model's own ids."""
        waiting = [call.id for call in self.context.view.pending]
        for message in messages:
            if message.calls:
                message = with_distinct_ids(message)
                waiting = [call.id for call in message.calls]
            elif message.role == "tool" and (answered := _find_id(message.call_id, waiting)):
                message = replace(message, call_id=answered)
                waiting.remove(answered)
            yield message

    def _give_up(self) -> None:
        self._retries = 0
        self.context.forget_guessed_window()

    def _still_too_large(self, error: Overflow) -> ContextTooLarge:
        return ContextTooLarge(
            f"The provider still refuses {self.context.tokens:,} tokens after {policy.MAX_RETRIES} smaller tries "
            f"({error}). The work so far is kept in {self.context.session.folder}."
        )


def _find_id(given: str | None, waiting: Sequence[str]) -> str | None:
    if given in waiting:
        return given
    renamed = [call_id for call_id in waiting if call_id.rpartition(_ID_MARK)[0] == given]
    return renamed[0] if renamed else None


def distinct_ids(ids: Sequence[str]) -> list[str]:
    """The same ids, with a number added to each that came before."""
    distinct: list[str] = []
    for place, call_id in enumerate(ids):
        while call_id in distinct:
            call_id = f"{call_id}{_ID_MARK}{place}"
        distinct.append(call_id)
    return distinct


def with_distinct_ids(reply: Message) -> Message:
    given = [call.id for call in reply.calls]
    if len(set(given)) == len(given):
        return reply
    ids = iter(distinct_ids(given))
    parts = [replace(part, id=next(ids)) if isinstance(part, ToolCall) else part for part in reply.parts]
    return replace(reply, parts=tuple(parts))
