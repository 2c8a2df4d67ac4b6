"""When the caller takes back or changes messages, the window follows. The history keeps both versions."""

from collections.abc import Collection, Mapping

from holdall.context.meter import Meter
from holdall.context.past import apply_from_start
from holdall.context.window import UNKNOWN_OUTCOME, Window
from holdall.errors import InvalidInput
from holdall.history import Session
from holdall.history.notes import PinNote, RestartNote, StateNote, TodoNote, TypedNote, read_note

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

    staying = before | after
    reductions = {item.record.number: item.reduction for item in items if item.reduction}
    return RestartNote(
        kind="revision",
        text=handoff.original.text if handoff else "",
        before=tuple(before),
        after=tuple(after),
        parts=tuple(sorted({path.rpartition("/")[2] for path in staying.values()})),
        # A repeat is shown whole again if its first copy has gone.
        reductions={number: form for number, form in reductions.items() if (form.repeats or number) in staying},
        state=state.to_json(),
    )


def rewind(session: Session, window: Window, *, keep_message: bool) -> RestartNote:
    """A note that puts the window back as it was when the user's last message came, or just before that."""
    said = [item.record.number for item in window.items if item.is_from_user]
    if not said:
        raise InvalidInput(f"The conversation {session.name!r} has no message of the user's to go back to.")
    last_kept = said[-1] if keep_message else said[-1] - 1
    then = Window(Meter())
    for record in session.records():
        # What the caller has pinned or set since, such as a revoked permission, holds whatever is taken back.
        if record.number <= last_kept or _is_the_callers(read_note(record.note)):
            apply_from_start(then, record, session)
    then.state.tools = window.state.tools
    return revision(then, {}, (), {})


def _is_the_callers(note: TypedNote | None) -> bool:
    if isinstance(note, PinNote | TodoNote):
        return note.by == "user"
    return isinstance(note, StateNote)
