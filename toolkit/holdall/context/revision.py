"""When the caller edits a conversation, the window follows. The history keeps both versions."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

from holdall.context.carried import Carried
from holdall.context.window import UNKNOWN_OUTCOME, Window, describe_shrunk
from holdall.history import Note


def revision(window: Window, kept: Mapping[int, str], dropped: Collection[int], added: Mapping[int, str]) -> Note:
    """A note that names what is in view from here on. The handoff stays unless it stands for a dropped message."""
    items = [item for item in window.opening + window.items if not item.filler]
    before, after, carried, handoff = dict[int, str](), dict[int, str](), window.carried, window.handoff
    if {item.record.number for item in items}.issuperset(dropped):
        side, moved = before, {*dropped, *added}
        for item in items:
            if item is handoff:
                side = after
            elif item.record.number not in moved and item.whole.text != UNKNOWN_OUTCOME:
                side[item.record.number] = item.record.path
    else:
        before, handoff = dict(kept), None
        carried = Carried(pins=carried.pins, todo=carried.todo, state=carried.state, folders=carried.folders)
    after |= added
    data = {
        "before": list(before),
        "after": list(after),
        "parts": sorted({path.rpartition("/")[2] for path in (before | after).values()}),
        **describe_shrunk({item: item.shrunk for item in items if item.shrunk}),
        "carried": {key: value for key, value in asdict(carried).items() if value},
    }
    return Note("revision", data, handoff.whole.text if handoff else "")
