"""Which of a conversation's messages still stand, and counting the user's turns among them."""

from collections.abc import Iterable, Sequence

from holdall.history.notes import DayNote, MemoryNote, RecallNote, RestartNote, read_note
from holdall.history.records import Record
from holdall.history.titles import is_from_user

PIPED_INPUT = "Standard input:"
"""In a user's message, this part stands between what they typed and what another program gave `holdall run`."""

_LEADING_NOTES = (RecallNote, MemoryNote, DayNote)
"""These are stored just before the message that they were made for."""


def first_record_after(records: Sequence[Record], turns: int) -> Record | None:
    """The first record that is not part of the first `turns` user turns. None if there are no more turns than that."""
    abandoned = taken_back(records)
    standing = [record.number for record in records if _starts_turn(record) and record.number not in abandoned]
    if len(standing) <= turns:
        return None
    last_kept = standing[turns - 1] if turns else 0
    next_turn = standing[turns]
    for place, record in enumerate(records):
        if not _starts_turn(record) or record.number <= last_kept:
            continue
        # An abandoned turn can stay only together with the note that abandons it.
        if abandoned.get(record.number, next_turn) >= next_turn:
            return _with_its_notes(records, place)
    return None


def _starts_turn(record: Record) -> bool:
    return record.message is not None and is_from_user(record.message)


def taken_back(records: Iterable[Record]) -> dict[int, int]:
    """The number of each message that a retry, undo or edit took back, with the number of that revision's note."""
    abandoned: dict[int, int] = {}
    in_view: set[int] = set()
    summarised: set[int] = set()  # What the handoff in view stands for.
    summarised_by_handoff: dict[int, set[int]] = {}
    for record in records:
        if record.message:
            in_view.add(record.number)
        note = read_note(record.note)
        if not isinstance(note, RestartNote):
            continue
        kept = {*note.before, *note.after}
        standing = summarised | in_view
        handoff = note.state.get("handoffs", 0)
        if note.kind == "revision":
            # A revision that has text keeps a handoff, which may be an earlier one than the last.
            summarised = summarised_by_handoff.get(handoff, summarised) if note.text else set()
            restored = kept & abandoned.keys()
            for number in restored:
                del abandoned[number]
            abandoned |= dict.fromkeys(standing - kept - summarised, record.number)
            in_view = (standing & kept) | restored
        else:
            summarised = standing - kept
            summarised_by_handoff[handoff] = summarised
            in_view = standing & kept
    return abandoned


def _with_its_notes(records: Sequence[Record], place: int) -> Record:
    """The first of the notes that lead up to a user's message, or else the message."""
    for record in reversed(records[:place]):
        if not isinstance(read_note(record.note), _LEADING_NOTES):
            break
        place -= 1
    return records[place]
