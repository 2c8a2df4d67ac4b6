"""When the caller takes back or changes messages, the window follows. The history keeps both versions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from holdall.context.meter import Meter
from holdall.context.window import UNKNOWN_OUTCOME, Window
from holdall.errors import InvalidInput
from holdall.history import Record, Session
from holdall.history.notes import (
    ClearNote,
    MemoryNote,
    PinNote,
    RecallNote,
    RestartNote,
    StateNote,
    TodoNote,
    TypedNote,
    read_note,
)
from holdall.storage.paths import name_of

Records = Mapping[int, str]
"""The numbers of stored messages, in order, each with the path of its history file."""


def revision(window: Window, kept: Records, dropped: Collection[int], added: Records) -> RestartNote:
    """A note that names what is in view from here on. The handoff stays, unless it stands for a dropped message."""
    items = [item for item in window.opening + window.items if not item.is_placeholder]
    in_view = {item.record.number for item in items}
    before: dict[int, str] = {}
    after: dict[int, str] = {}
    if in_view.issuperset(dropped):
        handoff = window.handoff
        state = window.state
        moved = {*dropped, *added}
        side = before
        for item in items:
            if item is handoff:
                side = after
            elif item.record.number not in moved and item.original.text != UNKNOWN_OUTCOME:
                side[item.record.number] = item.record.path
    else:
        handoff = None
        state = window.state.without_history()
        before.update(kept)
    after.update(added)
    if dropped:
        state = replace(state, has_taken_back=True)

    staying = before | after
    reductions = {item.record.number: item.reduction for item in items if item.reduction}
    return RestartNote(
        kind="revision",
        text=handoff.original.text if handoff else "",
        before=tuple(before),
        after=tuple(after),
        parts=tuple(sorted({name_of(path) for path in staying.values()})),
        # A repeat is shown whole again if its first copy has gone.
        reductions={number: form for number, form in reductions.items() if (form.repeats or number) in staying},
        state=state.to_json(),
    )


def rewind(session: Session, window: Window, turns: int, *, keep_message: bool) -> RestartNote:
    """A note that puts the window back as it was when one of the user's messages came, or just before that."""
    records = list(session.records())
    then = window
    for _ in range(turns):
        said = [item.record.number for item in then.items if item.is_from_user]
        if not said:
            what = "no message" if then is window else f"fewer than {turns} messages"
            raise InvalidInput(f"The conversation {session.name!r} has {what} of the user's to go back to.")
        last_kept = _last_of_message(records, said[-1]) if keep_message else _first_of_turn(records, said[-1]) - 1
        then = _window_at(records, last_kept)
    then.state.tools = window.state.tools
    then.state.has_taken_back = True
    return revision(then, {}, (), {})


def _window_at(records: Sequence[Record], last_kept: int) -> Window:
    """What the caller has pinned or set since, such as a revoked permission, holds whatever is taken back."""
    kept = [record for record in records if record.number <= last_kept or _is_the_callers(read_note(record.note))]
    window = Window(Meter())
    for index in reversed(range(len(kept))):
        note = read_note(kept[index].note)
        if isinstance(note, RestartNote):
            window.restart(kept[index], note, records)
            del kept[: index + 1]
            break
    for record in kept:
        window.apply(record)
    return window


def _last_of_message(records: Sequence[Record], message: int) -> int:
    """The note with the previews of a message's attachments is stored just after it, and stays with it."""
    following = [read_note(record.note) for record in records if record.number == message + 1]
    if following and isinstance(following[0], ClearNote) and following[0].why == "attachment":
        return message + 1
    return message


def _first_of_turn(records: Sequence[Record], message: int) -> int:
    """What was recalled for a user's message is stored just before it, and goes with it."""
    recalled = {record.number for record in records if isinstance(read_note(record.note), RecallNote | MemoryNote)}
    first = message
    while first - 1 in recalled:
        first -= 1
    return first


def _is_the_callers(note: TypedNote | None) -> bool:
    if isinstance(note, PinNote | TodoNote):
        return note.by == "user"
    return isinstance(note, StateNote)
